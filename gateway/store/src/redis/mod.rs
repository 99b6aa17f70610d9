//! The counters of limits in Redis, where all replicas spend from the same ones.

mod link;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use link::{Link, Operand};
use parking_lot::Mutex;
use toolgate_config::Stores;
use toolgate_policy::{BUDGET_MEMORY, Counter, Exceeded, Meter};
use ulid::Ulid;

use crate::error::Outcome;

const RENEWAL: Duration = Duration::from_secs(1);
const PER_SCRIPT: usize = 500;

#[derive(Clone)]
pub struct SharedLimits(Arc<Shared>);

struct Shared {
    link: Link,
    lease: Duration,
    /// The places among running calls that each loan holds. They are leased, so that a dead replica's come free.
    places: Mutex<HashMap<Ulid, Vec<Operand>>>,
    fails_open: bool,
}

/// Charges that have been made. If it is only dropped, its places come free when their lease ends.
pub struct Reservation {
    limits: SharedLimits,
    id: Ulid,
    charges: Vec<Operand>,
}

impl std::fmt::Debug for SharedLimits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SharedLimits(..)")
    }
}

impl SharedLimits {
    /// It connects only when it is used. Blocks.
    pub(crate) fn named_in(stores: &Stores) -> Outcome<Option<Self>> {
        let Some(url) = &stores.redis else { return Ok(None) };
        let link = Link::new(url, stores.ca_file.as_deref())?;
        Ok(Some(Self(Arc::new(Shared {
            link,
            lease: stores.lease,
            places: Mutex::default(),
            fails_open: stores.limits_fail_open,
        }))))
    }

    pub fn fails_open(&self) -> bool {
        self.0.fails_open
    }

    /// Why Redis cannot be used right now, if it cannot.
    pub fn outage(&self) -> Option<String> {
        self.0.link.outage()
    }

    /// Charges a call to all of these counters, or else says which is exceeded and charges none.
    pub async fn take(
        &self,
        charges: impl Iterator<Item = (Meter, &str)>,
    ) -> Outcome<Result<Reservation, (usize, Exceeded)>> {
        let id = Ulid::generate();
        let charges =
            Vec::from_iter(charges.map(|(meter, key)| self.operand(meter, key, id.to_string())));
        if let Some((index, wait)) = self.0.link.run("take", &charges).await? {
            return Ok(Err((
                index,
                Exceeded { wait: u64::try_from(wait).ok().map(Duration::from_micros) },
            )));
        }
        let places = Vec::from_iter(charges.iter().filter(|charge| charge.is_place()).cloned());
        if !places.is_empty() {
            self.0.places.lock().insert(id, places);
        }
        Ok(Ok(Reservation { limits: self.clone(), id, charges }))
    }

    /// Tells counters of repeats how a call has ended.
    pub async fn observe(
        &self,
        watchers: impl Iterator<Item = (Meter, &str)>,
        outcome: i64,
    ) -> Outcome<()> {
        let watchers = Vec::from_iter(
            watchers.map(|(meter, key)| self.operand(meter, key, outcome.to_string())),
        );
        self.0.link.run("observe", &watchers).await.map(drop)
    }

    /// Takes over counters that were kept elsewhere, where it has none of its own.
    pub(crate) async fn adopt(&self, counters: Vec<(String, Counter)>) -> Outcome<()> {
        let operand = |(key, counter): (String, Counter)| {
            Operand::new(&key, "", counter.count, counter.expires_at, counter.mark.to_string())
        };
        self.in_parts("adopt", &Vec::from_iter(counters.into_iter().map(operand))).await
    }

    /// Tries the connection anew, and renews the leases.
    pub async fn probe(&self) -> Outcome<()> {
        self.0.link.probe().await?;
        let mut loans = self.0.places.lock().clone();
        self.in_parts("renew", &Vec::from_iter(loans.values().flatten().cloned())).await?;
        // That puts back a place that Redis has lost, and so also one that was given back meanwhile.
        loans.retain(|id, _| !self.0.places.lock().contains_key(id));
        self.in_parts("refund", &Vec::from_iter(loans.into_values().flatten())).await
    }

    /// Runs for as long as calls do.
    pub async fn upkeep(self) {
        loop {
            // It shows as the outage.
            let _ = self.probe().await;
            tokio::time::sleep(RENEWAL).await;
        }
    }

    async fn in_parts(&self, operation: &str, operands: &[Operand]) -> Outcome<()> {
        for part in operands.chunks(PER_SCRIPT) {
            self.0.link.run(operation, part).await?;
        }
        Ok(())
    }

    fn operand(&self, meter: Meter, key: &str, subject: String) -> Operand {
        let micros = |time: Duration| time.as_micros().try_into().unwrap_or(i64::MAX);
        let (kind, max, span) = match meter {
            Meter::Rate { rate, burst } => ("rate", burst.into(), rate.interval()),
            Meter::Concurrency(max) => (link::PLACE, max.into(), micros(self.0.lease)),
            Meter::Calls(max) => ("calls", max.into(), micros(BUDGET_MEMORY)),
            Meter::Duration(max) => ("duration", micros(max), micros(BUDGET_MEMORY)),
            Meter::Repeats { max, window } => {
                ("repeats", max.into(), micros(window.min(BUDGET_MEMORY)))
            }
        };
        let mut operand = Operand::new(key, kind, max, span, subject);
        operand.is_allowance = meter.is_allowance();
        operand
    }
}

impl Reservation {
    /// Moves its allowances into a loan of their own, which can be given back later than the rest.
    pub fn split_off_allowances(&mut self) -> Self {
        let charges = self.charges.extract_if(.., |charge| charge.is_allowance).collect();
        Self { limits: self.limits.clone(), id: Ulid::generate(), charges }
    }

    /// The call goes ahead. Only its places among the running calls are given back at its end.
    pub fn keep(&mut self) {
        self.charges.retain(Operand::is_place);
    }

    pub async fn give_back(self) {
        self.limits.0.places.lock().remove(&self.id);
        // What cannot be given back stays spent, which errs on the side of the limit.
        let _ = self.limits.in_parts("refund", &self.charges).await;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.limits.0.places.lock().remove(&self.id);
    }
}
