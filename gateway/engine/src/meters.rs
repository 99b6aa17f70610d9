//! The counters that are this process's own: rates of under a minute, and calls in flight.
//!
//! A call is charged to all of its limits or to none, and a call that the store turns away gets
//! its charges back. `governor` decides each rate, and has no refund. So its one number per key,
//! the theoretical arrival time, is kept here, where a refund can wind it back by one interval.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{NotKeyed, StateStore};
use governor::{Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_core::{Holder, Pool, Share};
use toolgate_policy::{Exceeded, Meter, Rate};
use toolgate_store::Charge;

use crate::clock::TokioClock;

/// Callers choose their runs, and so could choose any number of keys. Counters of running calls
/// need no such bound, as the calls have one.
const MAX_COUNTERS: usize = 100_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
const NO_TELLING: Exceeded = Exceeded { wait: None };

pub struct Meters(Mutex<LocalCounters>);

struct LocalCounters {
    rates: HashMap<String, RateCounter>,
    /// A place for each of `rates`.
    places: Pool,
    /// The number of running calls. A key goes when its last call ends.
    running: HashMap<String, u32>,
    swept_at: Instant,
}

/// The charge at `index` is over its limit.
#[derive(Debug)]
pub struct OverLimit {
    pub index: usize,
    pub by: Exceeded,
}

/// Charges that have been made. Dropping it gives back those that were not kept.
pub struct LocalReservation<'a> {
    meters: &'a Meters,
    charges: Vec<Charge>,
}

impl Meters {
    pub fn new() -> Self {
        let counters = LocalCounters {
            rates: HashMap::new(),
            places: Pool::new(MAX_COUNTERS),
            running: HashMap::new(),
            swept_at: Instant::now(),
        };
        Self(Mutex::new(counters))
    }

    /// Makes all of these charges, or none.
    pub fn reserve<'c>(
        &self,
        holder: &Holder,
        charges: impl Iterator<Item = &'c Charge>,
    ) -> Result<LocalReservation<'_>, OverLimit> {
        let charges: Vec<_> = charges.cloned().collect();
        if !charges.is_empty() {
            self.0.lock().charge_all(holder, &charges)?;
        }
        Ok(LocalReservation { meters: self, charges })
    }
}

impl LocalReservation<'_> {
    /// The call goes ahead, so only its share of the concurrency caps is given back at its end.
    pub fn keep(&mut self) {
        self.charges.retain(|charge| matches!(charge.meter, Meter::Concurrency(_)));
    }
}

impl Drop for LocalReservation<'_> {
    fn drop(&mut self) {
        for charge in &self.charges {
            self.meters.0.lock().refund(charge);
        }
    }
}

impl LocalCounters {
    fn charge_all(&mut self, holder: &Holder, charges: &[Charge]) -> Result<(), OverLimit> {
        if self.swept_at.elapsed() >= SWEEP_INTERVAL {
            self.rates.retain(|_, rate| !rate.is_whole());
            self.swept_at = Instant::now();
        }
        for (index, charge) in charges.iter().enumerate() {
            if let Err(by) = self.charge(holder, charge) {
                charges.iter().take(index).for_each(|made| self.refund(made));
                return Err(OverLimit { index, by });
            }
        }
        Ok(())
    }

    fn charge(&mut self, holder: &Holder, charge: &Charge) -> Result<(), Exceeded> {
        let Charge { meter, key, .. } = charge;
        match *meter {
            Meter::Rate { rate, burst } => {
                let quota = quota_of(rate, burst).ok_or(NO_TELLING)?;
                // If a reload has changed the burst, the rate starts afresh.
                if let Some(counter) = self.rates.get(key).filter(|it| it.quota == quota) {
                    return counter.charge();
                }
                self.rates.remove(key);
                // Forgetting a live counter to make room would let its owner off.
                let place = self.places.try_take(holder, 1).ok_or(NO_TELLING)?;
                self.rates.entry(key.clone()).or_insert(RateCounter::new(quota, place)).charge()
            }
            Meter::Concurrency(max) => {
                let running = self.running.get(key).copied().unwrap_or(0);
                if running >= max {
                    return Err(NO_TELLING);
                }
                self.running.insert(key.clone(), running + 1);
                Ok(())
            }
            // These are the store's to count.
            Meter::Calls(_) | Meter::Duration(_) | Meter::Repeats(_) => Err(NO_TELLING),
        }
    }

    fn refund(&mut self, Charge { key, .. }: &Charge) {
        if let Some(rate) = self.rates.get(key) {
            rate.refund();
        } else if let Some(running @ 2..) = self.running.get_mut(key) {
            *running -= 1;
        } else {
            self.running.remove(key);
        }
    }
}

fn quota_of(rate: Rate, burst: u32) -> Option<Quota> {
    let interval = Duration::from_micros(rate.interval().unsigned_abs());
    Some(Quota::with_period(interval)?.allow_burst(NonZeroU32::new(burst)?))
}

struct RateCounter {
    limiter: RateLimiter<NotKeyed, ArrivalTime, TokioClock, NoOpMiddleware<std::time::Instant>>,
    arrival: ArrivalTime,
    quota: Quota,
    /// The limiter counts its time from here.
    created: Instant,
    _place: Share,
}

/// When the allowance will be whole again. `None` before the first charge.
#[derive(Clone, Default)]
struct ArrivalTime(Arc<Mutex<Option<Nanos>>>);

impl StateStore for ArrivalTime {
    type Key = NotKeyed;

    fn measure_and_replace<T, F, E>(&self, _: &NotKeyed, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut time = self.0.lock();
        let (decision, next) = decide(*time)?;
        *time = Some(next);
        Ok(decision)
    }
}

impl RateCounter {
    fn new(quota: Quota, place: Share) -> Self {
        let arrival = ArrivalTime::default();
        let limiter = RateLimiter::new(quota, arrival.clone(), TokioClock);
        Self { limiter, arrival, quota, created: Instant::now(), _place: place }
    }

    fn charge(&self) -> Result<(), Exceeded> {
        let refusal = self.limiter.check().err();
        let wait = refusal.map(|not_until| not_until.wait_time_from(TokioClock.now()));
        wait.map_or(Ok(()), |wait| Err(Exceeded { wait: Some(wait) }))
    }

    fn refund(&self) {
        if let Some(time) = &mut *self.arrival.0.lock() {
            *time = time.saturating_sub(self.quota.replenish_interval().into());
        }
    }

    /// A counter whose allowance is whole is the same as none.
    fn is_whole(&self) -> bool {
        self.arrival.0.lock().is_none_or(|time| Duration::from(time) <= self.created.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(text: &str, key: &str) -> Charge {
        let rate: Rate = text.parse().unwrap();
        Charge {
            meter: Meter::Rate { rate, burst: rate.calls },
            key: key.into(),
            progress_key: None,
        }
    }

    /// The index of the charge that is refused, if one is.
    fn refused(meters: &Meters, charges: &[&Charge]) -> Option<usize> {
        let reserved = meters.reserve(&Holder::Sole, charges.iter().copied());
        reserved.map(|mut reservation| reservation.keep()).err().map(|over| over.index)
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_or_abandoned_call_uses_up_no_rate() {
        let meters = Meters::new();
        let wide = rate("2/10s", "wide");
        let narrow = rate("1/10s", "narrow");
        drop(meters.reserve(&Holder::Sole, [&wide, &narrow].into_iter()).unwrap());
        assert_eq!(refused(&meters, &[&wide, &narrow]), None);
        assert_eq!(refused(&meters, &[&wide, &narrow]), Some(1));
        assert_eq!(refused(&meters, &[&wide]), None);
        assert_eq!(refused(&meters, &[&wide]), Some(0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_sweep_keeps_a_counter_that_is_not_whole() {
        let meters = Meters::new();
        let slow = rate("1/30s", "slow");
        assert_eq!(refused(&meters, &[&slow]), None);
        tokio::time::advance(Duration::from_secs(29)).await;
        assert_eq!(refused(&meters, &[&slow]), Some(0));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(refused(&meters, &[&slow]), None);
    }

    #[tokio::test(start_paused = true)]
    async fn new_keys_are_refused_when_the_table_is_full_and_expired_ones_make_room() {
        let meters = Meters::new();
        let passes = |key: usize| refused(&meters, &[&rate("1/s", &key.to_string())]).is_none();
        assert_eq!((0..MAX_COUNTERS + 50).filter(|key| passes(*key)).count(), MAX_COUNTERS);
        tokio::time::advance(SWEEP_INTERVAL).await;
        assert!(passes(usize::MAX));
        assert_eq!(meters.0.lock().rates.len(), 1);
    }
}
