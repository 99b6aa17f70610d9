//! Admitting a call: the moment at which it commits to going ahead.

use std::collections::BTreeSet;
use std::time::SystemTime;

use toolgate_core::CallRecord;
use toolgate_policy::{Exceeded, Labels, Meter};

use crate::{Approval, Durability, EarlierCall, RepeatKey, Store, StoreError};

/// All that must be stored before a call is sent.
#[derive(Debug)]
pub struct Admission {
    pub claims: Claims,
    /// `None` for a read without an idempotency key, which has no `started` entry.
    pub start: Option<Start>,
}

/// A call's `started` entry, and what its repeats are known by.
#[derive(Debug)]
pub struct Start {
    pub record: CallRecord,
    pub repeat_key: RepeatKey,
}

/// What a call uses up or gathers by going ahead.
#[derive(Debug, Clone)]
pub struct Claims {
    pub principal: String,
    pub run: String,
    pub started_at: SystemTime,
    /// The labels that the call was judged by, if a rule read any. They must still be the same.
    pub labels_judged: Option<Labels>,
    /// The tool's labels, which the run and the principal gather.
    pub labels_gathered: BTreeSet<String>,
    /// The approval that lets the call through. It must still stand.
    pub approval: Option<Box<Approval>>,
    pub charges: Vec<Charge>,
}

/// One call against one counter of a limit.
#[derive(Debug, Clone)]
pub struct Charge {
    pub meter: Meter,
    /// Names the counter.
    pub key: String,
}

/// Every outcome but `Admitted` leaves the store as it was.
#[derive(Debug, PartialEq, Eq)]
pub enum AdmitOutcome {
    /// With the call's step in its run, if it has a `started` entry.
    Admitted { step: Option<i64> },
    /// An [`EarlierCall`] stands in the way. This is checked before any claim.
    Repeat,
    /// The labels have changed, or the approval no longer stands.
    GroundsChanged,
    /// The charge at this index is over its limit.
    Exceeded { index: usize, by: Exceeded },
}

impl Claims {
    /// Whether there is nothing to check or to store.
    pub fn is_empty(&self) -> bool {
        self.labels_judged.is_none()
            && self.labels_gathered.is_empty()
            && self.approval.is_none()
            && self.charges.is_empty()
    }
}

impl Store {
    /// Checks and stores all of `admission`, or none of it. It waits while the ledger's writer is
    /// behind, and fails during an outage. A `started` entry is on disk when this returns.
    pub async fn admit(&self, admission: Admission) -> Result<AdmitOutcome, StoreError> {
        let Admission { claims, start } = admission;
        self.wait_for_room().await?;
        if let Some(start) = &start
            && !claims.is_empty()
            && self.earlier_call(&start.repeat_key).await?.is_some()
        {
            return Ok(AdmitOutcome::Repeat);
        }
        if !claims.is_empty()
            && let Err(refusal) = self.spend(claims.clone()).await?
        {
            return Ok(refusal);
        }
        let Some(Start { record, repeat_key }) = start else {
            return Ok(AdmitOutcome::Admitted { step: None });
        };
        let started = self.ledger.start(record, repeat_key).await;
        if !matches!(started, Ok(Some(_))) {
            let _ = self.refund(claims).await;
        }
        Ok(started?
            .map_or(AdmitOutcome::Repeat, |step| AdmitOutcome::Admitted { step: Some(step) }))
    }

    async fn spend(&self, claims: Claims) -> Result<Result<(), AdmitOutcome>, StoreError> {
        let durability =
            if claims.approval.is_some() { Durability::Synced } else { Durability::Written };
        let spent = self.governance.write(durability, move |tables| {
            let Claims { principal, run, .. } = &claims;
            if let Some(judged) = &claims.labels_judged
                && tables.labels(principal, run)? != *judged
            {
                return Ok(Err(AdmitOutcome::GroundsChanged));
            }
            if let Some(approval) = &claims.approval
                && !tables.spend(approval)?
            {
                return Ok(Err(AdmitOutcome::GroundsChanged));
            }
            tables.gather(principal, run, &claims.labels_gathered, claims.started_at)?;
            for (index, Charge { meter, key }) in claims.charges.iter().enumerate() {
                match meter.charge(tables.counter(key)?, tables.now) {
                    // A repeat counts once its outcome is known.
                    Ok(_) if matches!(meter, Meter::Repeats { .. }) => {}
                    Ok(counter) => tables.set_counter(key, counter)?,
                    Err(by) => return Ok(Err(AdmitOutcome::Exceeded { index, by })),
                }
            }
            Ok(Ok(()))
        });
        spent.await
    }

    /// Gives back the approval and the allowances of an admitted call that was never sent. Its
    /// labels stay, which errs on the safe side.
    pub async fn refund(&self, claims: Claims) -> Result<(), StoreError> {
        let Claims { approval, mut charges, .. } = claims;
        charges.retain(|charge| charge.meter.is_allowance());
        if approval.is_none() && charges.is_empty() {
            return Ok(());
        }
        let refund = self.governance.update(Durability::Written, move |tables| {
            approval.iter().try_for_each(|approval| tables.restore(approval))?;
            for Charge { meter, key } in &charges {
                if let Some(counter) = tables.counter(key)? {
                    tables.set_counter(key, meter.refund(counter))?;
                }
            }
            Ok(())
        });
        refund.await
    }

    /// Tells the counters that look for loops how a call has ended. `outcome` is a digest.
    pub async fn observe_outcome(
        &self,
        loops: Vec<Charge>,
        outcome: i64,
    ) -> Result<(), StoreError> {
        let observe = self.governance.update(Durability::Written, move |tables| {
            for Charge { meter, key } in loops {
                if let Some(counter) = meter.observe(tables.counter(&key)?, outcome, tables.now) {
                    tables.set_counter(&key, counter)?;
                }
            }
            Ok(())
        });
        observe.await
    }

    /// What would turn a call with this key away from [`admit`](Self::admit) right now.
    pub async fn earlier_call(&self, key: &RepeatKey) -> Result<Option<EarlierCall>, StoreError> {
        self.lookups.precedent(key.clone()).await
    }

    pub async fn labels(&self, principal: &str, run: &str) -> Result<Labels, StoreError> {
        let (principal, run) = (principal.to_owned(), run.to_owned());
        self.governance.read(move |tables| tables.labels(&principal, &run)).await
    }

    /// The labels as a call that started at `time` found them, as far as they are still kept.
    pub async fn labels_at(
        &self,
        principal: &str,
        run: &str,
        time: SystemTime,
    ) -> Result<Labels, StoreError> {
        let (principal, run) = (principal.to_owned(), run.to_owned());
        self.governance.read(move |tables| tables.labels_at(&principal, &run, time)).await
    }

    /// For a stored result, which reaches a run with no admission. `since` is when its call started.
    pub async fn gather_labels(
        &self,
        principal: &str,
        run: &str,
        labels: &BTreeSet<String>,
        since: SystemTime,
    ) -> Result<(), StoreError> {
        let (principal, run, labels) = (principal.to_owned(), run.to_owned(), labels.clone());
        let gather = self.governance.update(Durability::Written, move |tables| {
            tables.gather(&principal, &run, &labels, since)
        });
        gather.await
    }
}
