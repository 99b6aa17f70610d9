//! The counters that are this process's own: short rates, and calls in flight.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_policy::{Counter, Exceeded, Meter};

use super::Charge;

/// Callers choose their runs, and so could choose any number of keys.
const MAX_COUNTERS: usize = 100_000;
const SWEEP_MICROS: i64 = 5_000_000;

pub struct Meters {
    epoch: Instant,
    /// With the time of the last sweep.
    counters: Mutex<(HashMap<String, Counter>, i64)>,
}

/// Charges that have been made. Dropping it gives back those that were not kept.
pub struct Taken<'a> {
    meters: &'a Meters,
    charges: Vec<Charge>,
}

impl Meters {
    pub fn new() -> Self {
        Self { epoch: Instant::now(), counters: Mutex::default() }
    }

    pub(super) fn take(&self, charges: Vec<Charge>) -> Result<Taken<'_>, (Charge, Exceeded)> {
        if !charges.is_empty() {
            let now = self.epoch.elapsed().as_micros().try_into().unwrap_or(i64::MAX);
            let (counters, swept_at) = &mut *self.counters.lock();
            if now - *swept_at >= SWEEP_MICROS {
                counters.retain(|_, counter| counter.expires_at > now);
                *swept_at = now;
            }
            let next = |charge: &Charge| {
                let charged = match counters.get(&charge.key) {
                    // Forgetting a live counter instead would let its owner off.
                    None if counters.len() >= MAX_COUNTERS => Err(Exceeded { wait: None }),
                    counter => charge.meter.charge(counter.copied(), now),
                };
                charged
                    .map(|counter| (charge.key.clone(), counter))
                    .map_err(|by| (charge.clone(), by))
            };
            let charged = charges.iter().map(next).collect::<Result<Vec<_>, _>>()?;
            counters.extend(charged);
        }
        Ok(Taken { meters: self, charges })
    }
}

impl Taken<'_> {
    /// The call goes ahead. Only its places among the running calls are given back at its end.
    pub fn keep(&mut self) {
        self.charges.retain(|charge| matches!(charge.meter, Meter::Concurrency(_)));
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        for Charge { meter, key, .. } in &self.charges {
            if let Some(counter) = self.meters.counters.lock().0.get_mut(key) {
                *counter = meter.refund(*counter);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use toolgate_policy::Limit;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn new_keys_are_refused_when_the_table_is_full_and_expired_ones_make_room() {
        let meter = Meter::Rate { rate: "1/s".parse().unwrap(), burst: 1 };
        let limit = Arc::new(Limit {
            id: "l".into(),
            scope: Default::default(),
            per: Default::default(),
            meters: Vec::new(),
        });
        let meters = Meters::new();
        let passes = |key: usize| {
            let charge = Charge { limit: Arc::clone(&limit), meter, key: key.to_string() };
            meters.take(vec![charge]).map(|mut taken| taken.keep()).is_ok()
        };
        assert_eq!((0..MAX_COUNTERS + 50).filter(|key| passes(*key)).count(), MAX_COUNTERS);
        tokio::time::advance(Duration::from_secs(5)).await;
        assert!(passes(usize::MAX));
        assert_eq!(meters.counters.lock().0.len(), 1);
    }
}
