//! The counters of limits in Redis, where all replicas spend from the same ones.
//!
//! A call is charged to all of its counters, or to none, by one script. Its slots under concurrency
//! limits are leased, and this process renews them every second, so a dead replica's come free.
//! Redis is no part of an admission's transaction: the caller takes a [`Reservation`] first, and
//! gives it back if the call is then not admitted.

mod connection;
mod script;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use connection::Connection;
use parking_lot::Mutex;
use script::{Command, Operand};
use toolgate_config::Stores;
use toolgate_policy::{Counter, Exceeded};
use ulid::Ulid;

use crate::Charge;
use crate::blocking::blocking;
use crate::error::Result;

const RENEWAL: Duration = Duration::from_secs(1);
/// The most counters in one run of the script, during which Redis serves nobody else.
const PER_SCRIPT: usize = 500;

#[derive(Clone)]
pub struct SharedLimits(Arc<Shared>);

struct Shared {
    connection: Connection,
    lease: Duration,
    /// The concurrency slots that each live reservation holds.
    slots: Mutex<HashMap<Ulid, Vec<Operand>>>,
    fails_open: bool,
}

/// Charges that have been made. If it is only dropped, its slots come free when their lease ends.
pub struct Reservation {
    limits: SharedLimits,
    id: Ulid,
    charges: Vec<Operand>,
}

impl fmt::Debug for SharedLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedLimits").finish_non_exhaustive()
    }
}

impl SharedLimits {
    /// `None` if `stores` names no Redis. It connects only when it is used.
    pub(crate) async fn named_in(stores: &Stores) -> Result<Option<Self>> {
        let Some(url) = stores.redis.clone() else { return Ok(None) };
        let ca_file = stores.ca_file.clone();
        let shared = Shared {
            connection: blocking(move || Connection::new(&url, ca_file.as_deref())).await?,
            lease: stores.lease,
            slots: Mutex::default(),
            fails_open: stores.limits_fail_open,
        };
        Ok(Some(Self(Arc::new(shared))))
    }

    /// Whether calls may pass uncounted while Redis is away.
    pub fn fails_open(&self) -> bool {
        self.0.fails_open
    }

    /// Why Redis cannot be used right now, if it cannot.
    pub fn outage(&self) -> Option<String> {
        self.0.connection.outage()
    }

    /// Charges a call to all of these counters. If one is exceeded, it charges none and gives that
    /// one's index.
    pub async fn take(
        &self,
        charges: &[&Charge],
    ) -> Result<Result<Reservation, (usize, Exceeded)>> {
        let id = Ulid::generate();
        let charges = self.operands(charges.iter().copied(), &id.to_string());
        if let Some(refusal) = self.0.connection.run(Command::Take, &charges).await? {
            return Ok(Err(refusal));
        }
        let slots = Vec::from_iter(charges.iter().filter(|charge| charge.is_slot()).cloned());
        if !slots.is_empty() {
            self.0.slots.lock().insert(id, slots);
        }
        Ok(Ok(Reservation { limits: self.clone(), id, charges }))
    }

    /// Tells the counters that look for loops how a call has ended. `outcome` is a digest.
    pub async fn observe(&self, loops: &[Charge], outcome: i64) -> Result<()> {
        let loops = self.operands(loops.iter(), &outcome.to_string());
        self.run_in_parts(Command::Observe, &loops).await
    }

    /// Takes over counters that were kept elsewhere, where Redis has none of its own.
    pub(crate) async fn adopt(&self, counters: &[(String, Counter)]) -> Result<()> {
        let operands = counters.iter().map(|(key, counter)| Operand::adopting(key, *counter));
        self.run_in_parts(Command::Adopt, &Vec::from_iter(operands)).await
    }

    /// Tries the connection anew, and renews the leases.
    pub async fn probe(&self) -> Result<()> {
        self.0.connection.probe().await?;
        let mut renewed = self.0.slots.lock().clone();
        let slots = Vec::from_iter(renewed.values().flatten().cloned());
        self.run_in_parts(Command::Renew, &slots).await?;
        // Renewing puts back a slot that Redis has lost, and so also one that was freed meanwhile.
        renewed.retain(|id, _| !self.0.slots.lock().contains_key(id));
        let freed = Vec::from_iter(renewed.into_values().flatten());
        self.run_in_parts(Command::Refund, &freed).await
    }

    /// Probes once a second. It must run for as long as calls do.
    pub async fn upkeep(self) {
        loop {
            // A failure shows as the outage.
            let _ = self.probe().await;
            tokio::time::sleep(RENEWAL).await;
        }
    }

    fn operands<'a>(
        &self,
        charges: impl Iterator<Item = &'a Charge>,
        subject: &str,
    ) -> Vec<Operand> {
        charges.map(|charge| Operand::new(charge, subject, self.0.lease)).collect()
    }

    async fn run_in_parts(&self, command: Command, operands: &[Operand]) -> Result<()> {
        for part in operands.chunks(PER_SCRIPT) {
            self.0.connection.run(command, part).await?;
        }
        Ok(())
    }
}

impl Reservation {
    /// Moves its allowances into a reservation of their own, which can be given back later.
    pub fn split_off_allowances(&mut self) -> Self {
        let charges = self.charges.extract_if(.., |charge| charge.is_allowance()).collect();
        Self { limits: self.limits.clone(), id: Ulid::generate(), charges }
    }

    /// The call goes ahead. Only its concurrency slots are given back at its end.
    pub fn keep(&mut self) {
        self.charges.retain(Operand::is_slot);
    }

    pub async fn give_back(self) {
        self.limits.0.slots.lock().remove(&self.id);
        // What cannot be given back stays spent, which errs on the side of the limit.
        let _ = self.limits.run_in_parts(Command::Refund, &self.charges).await;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.limits.0.slots.lock().remove(&self.id);
    }
}
