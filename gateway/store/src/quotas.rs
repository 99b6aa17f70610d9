//! What has been charged to quotas. [`Spending`] has the arithmetic of one counter.
//!
//! Quotas are kept in the database alone, whatever their window, and are charged in the transaction
//! that admits a call. Redis can lose a key, and a lost counter would look like an unused one.

use std::collections::BTreeMap;

use toolgate_policy::{Quota, QuotaCharge, Shortfall, Spending, worst_shortfall};

use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;
use crate::{Store, clock};

impl Store {
    /// The charge that would keep a call from being admitted right now, by its index, if one would.
    /// This charges nothing.
    pub async fn quota_shortfall(
        &self,
        charges: &[QuotaCharge],
    ) -> Result<Option<(usize, Shortfall)>> {
        let read = self.backend().quotas(charges.to_vec());
        let quotas = self.perform(StoreOperation::QuotaShortfall, read).await?;
        Ok(quotas.shortfall(charges, clock::now()))
    }
}

/// A row of the table `quotas`.
pub(crate) struct QuotaRow<'a> {
    pub key: &'a str,
    pub spending: String,
    pub expires_at: i64,
}

/// A transaction's working copy of some counters of quotas. A backend locks and loads those that
/// the charges name, calls the methods here, and stores what has [`changed`](Self::changed).
#[derive(Debug, Default)]
pub struct Quotas {
    values: BTreeMap<String, Spending>,
    /// The quota under which each changed counter was last changed.
    changed: BTreeMap<String, Quota>,
}

impl Quotas {
    /// The keys of those `charges` whose counter is not here yet.
    pub(crate) fn missing<'a>(&self, charges: &'a [QuotaCharge]) -> Vec<&'a str> {
        let keys = charges.iter().map(|charge| charge.key.as_str());
        keys.filter(|key| !self.values.contains_key(*key)).collect()
    }

    pub(crate) fn load(&mut self, key: String, json: &str) -> Result<()> {
        let spending = serde_json::from_str(json).map_err(|_| malformed())?;
        self.values.insert(key, spending);
        Ok(())
    }

    pub(crate) fn shortfall(
        &self,
        charges: &[QuotaCharge],
        now: i64,
    ) -> Option<(usize, Shortfall)> {
        worst_shortfall(charges, |key| self.values.get(key), now)
    }

    pub(crate) fn add(&mut self, charges: &[QuotaCharge], now: i64) {
        for charge in charges {
            self.change(charge).add(charge, now);
        }
    }

    pub(crate) fn refund(&mut self, charges: &[QuotaCharge], now: i64) {
        for charge in charges {
            self.change(charge).refund(charge, now);
        }
    }

    pub(crate) fn changed(&self) -> Result<Vec<QuotaRow<'_>>> {
        let mut rows = Vec::new();
        for (key, quota) in &self.changed {
            let Some(value) = self.values.get(key) else { continue };
            let spending = serde_json::to_string(value).map_err(|_| malformed())?;
            rows.push(QuotaRow { key, spending, expires_at: value.expires_at(quota) });
        }
        Ok(rows)
    }

    fn change(&mut self, charge: &QuotaCharge) -> &mut Spending {
        self.changed.insert(charge.key.clone(), charge.quota);
        self.values.entry(charge.key.clone()).or_default()
    }
}

fn malformed() -> StoreError {
    StoreError::Malformed("a damaged row in the table `quotas`".into())
}
