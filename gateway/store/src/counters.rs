//! The counters of limits that must outlast a process. [`Meter`] has the arithmetic of one.

use std::collections::{BTreeMap, BTreeSet};

use toolgate_policy::{Counter, Meter};

use crate::AdmitOutcome;
use crate::quotas::Quotas;

/// One call against one counter of a limit.
#[derive(Debug, Clone)]
pub struct Charge {
    pub meter: Meter,
    /// Names the counter.
    pub key: String,
    /// For [`Meter::Repeats`], names the counter of the run's progress.
    pub progress_key: Option<String>,
}

impl Charge {
    /// The names of all counters that it reads or changes.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.key.as_str()).chain(self.progress_key.as_deref())
    }
}

/// A transaction's working copy of some counters. A backend locks and loads those that the charges
/// name, calls the methods here, and stores what has [`changed`](Self::changed).
#[derive(Debug, Default)]
pub struct Counters {
    values: BTreeMap<String, Counter>,
    changed: BTreeSet<String>,
    pub quotas: Quotas,
}

impl Counters {
    pub fn load(&mut self, key: String, counter: Counter) {
        self.values.insert(key, counter);
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Makes all of the charges, or else none.
    pub fn charge(&mut self, charges: &[Charge], now: i64) -> Result<(), AdmitOutcome> {
        let mut charged = BTreeMap::new();
        for (index, charge @ Charge { meter, key, .. }) in charges.iter().enumerate() {
            let before = charged.get(key).or_else(|| self.values.get(key)).copied();
            let after = meter.charge(before, self.progress_for(charge), now);
            let after = after.map_err(|by| AdmitOutcome::Exceeded { index, by })?;
            // A repeat counts once its outcome is known.
            if !matches!(meter, Meter::Repeats(_)) {
                charged.insert(key, after);
            }
        }
        for (key, counter) in charged {
            self.set(key, counter);
        }
        Ok(())
    }

    pub fn refund(&mut self, charges: &[Charge]) {
        for Charge { meter, key, .. } in charges {
            if let Some(counter) = self.values.get(key) {
                self.set(key, meter.refund(*counter));
            }
        }
    }

    pub fn observe(&mut self, loops: &[Charge], outcome: i64, now: i64) {
        for charge in loops {
            let Meter::Repeats(repeats) = charge.meter else { continue };
            let before = self.values.get(&charge.key).copied();
            let (after, progress) =
                repeats.observe(before, self.progress_for(charge), outcome, now);
            self.set(&charge.key, after);
            if let (Some(key), Some(progress)) = (&charge.progress_key, progress) {
                self.set(key, progress);
            }
        }
    }

    /// For a counter of repeats, whose expiry tells when it was set.
    pub fn set_if_later(&mut self, key: &str, counter: Counter) {
        if self.values.get(key).is_none_or(|stored| stored.expires_at < counter.expires_at) {
            self.set(key, counter);
        }
    }

    fn progress_for(&self, charge: &Charge) -> Option<Counter> {
        self.values.get(charge.progress_key.as_ref()?).copied()
    }

    pub fn changed(&self) -> impl Iterator<Item = (&str, Counter)> {
        self.changed.iter().filter_map(|key| Some((key.as_str(), *self.values.get(key)?)))
    }

    fn set(&mut self, key: &str, counter: Counter) {
        self.values.insert(key.to_owned(), counter);
        self.changed.insert(key.to_owned());
    }
}
