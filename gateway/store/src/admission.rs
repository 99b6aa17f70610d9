//! Admitting a call: the moment at which it commits to going ahead.
//!
//! An admission happens whole or not at all. It is decided in this order, and nothing is written
//! until every check has passed:
//!
//! 1. The call repeats no earlier one that stands in its way.
//! 2. The labels are still those that the call was judged by.
//! 3. Its approval still stands.
//! 4. Every quota and every other counter has room for it.
//!
//! Then the approval is spent, the counters are charged, the labels are gathered, and the `started`
//! entry is written. The ledger's writer does all that in its next batch, so that admissions share
//! a sync. A read has no `started` entry: its claims share a transaction with other reads', and a
//! read without claims touches no database.

use std::collections::BTreeSet;
use std::time::SystemTime;

use toolgate_core::CallRecord;
use toolgate_policy::guard::Traits;
use toolgate_policy::{Exceeded, Labels, QuotaCharge, Shortfall};

use crate::counters::Counters;
use crate::error::Result;
use crate::faults::StoreOperation;
use crate::labels::{Gathering, LabelQuery};
use crate::{Approval, Charge, EarlierCall, GrantScope, RepeatKey, Ruling, Store};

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
    /// The tool's traits that the run does not have yet.
    pub traits_gathered: Traits,
    /// The approval that lets the call through. It must still stand.
    pub approval: Option<Box<Approval>>,
    pub charges: Vec<Charge>,
    pub quotas: Vec<QuotaCharge>,
}

impl Claims {
    /// Those of a call that uses up nothing and gathers nothing.
    pub fn none(principal: &str, run: &str, started_at: SystemTime) -> Self {
        Self {
            principal: principal.to_owned(),
            run: run.to_owned(),
            started_at,
            labels_judged: None,
            labels_gathered: BTreeSet::new(),
            traits_gathered: Traits::new(),
            approval: None,
            charges: Vec::new(),
            quotas: Vec::new(),
        }
    }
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
    /// The charge to a quota at this index does not fit.
    OverQuota { index: usize, by: Box<Shortfall> },
}

impl AdmitOutcome {
    /// For a call without a `started` entry, whose claims have been `decided`.
    pub(crate) fn of_read(decided: Result<(), Self>) -> Self {
        decided.err().unwrap_or(Self::Admitted { step: None })
    }
}

/// The stored state of what a call was judged by, as a backend reads it under its locks.
#[derive(Debug, Default)]
pub(crate) struct Grounds {
    /// The answer to [`Claims::label_query`].
    pub labels: Option<Labels>,
    /// The row of [`Claims::approval`], unless it has expired.
    pub approval: Option<Approval>,
}

impl Store {
    /// Checks and stores all of `admission`, or none of it. It waits while the ledger's writer is
    /// behind, and fails during an outage. A `started` entry is on disk when this returns.
    pub async fn admit(&self, admission: Admission) -> Result<AdmitOutcome> {
        let Admission { claims, start } = admission;
        self.inner.faults.before(StoreOperation::Admit)?;
        self.wait_for_room().await?;
        self.save_loop_counts(&claims.charges).await?;
        let outcome = match start {
            Some(start) => self.inner.ledger.admit(start, claims).await?,
            None if claims.is_empty() => AdmitOutcome::Admitted { step: None },
            None => self.inner.batchers.claims.run(claims).await?,
        };
        self.inner.faults.after(StoreOperation::Admit)?;
        Ok(outcome)
    }

    /// Spends a single-use approval whose call has been admitted without it.
    pub async fn use_up_approval(&self, approval: Approval) -> Result<()> {
        let none = Claims::none(&approval.ask.principal, &approval.ask.run, approval.requested_at);
        let claims = Claims { approval: Some(Box::new(approval)), ..none };
        self.inner.batchers.claims.run(claims).await.map(drop)
    }

    /// Gives back the approval, the allowances and the costs of an admitted call that was never
    /// sent. Its labels stay, which errs on the safe side.
    pub async fn refund(&self, claims: Claims) -> Result<()> {
        match claims.refundable() {
            Some(claims) => {
                self.perform(StoreOperation::Refund, self.backend().refund(claims)).await
            }
            None => Ok(()),
        }
    }

    /// What would turn a call with this key away from [`admit`](Self::admit) right now.
    pub async fn earlier_call(&self, key: &RepeatKey) -> Result<Option<EarlierCall>> {
        self.perform(StoreOperation::EarlierCall, self.backend().earlier_call(key)).await
    }
}

impl Claims {
    /// Whether there is nothing to check or to store.
    pub fn is_empty(&self) -> bool {
        !self.involves_labels()
            && self.approval.is_none()
            && self.charges.is_empty()
            && self.quotas.is_empty()
    }

    pub(crate) fn involves_labels(&self) -> bool {
        self.labels_judged.is_some() || self.gathers()
    }

    fn gathers(&self) -> bool {
        !self.labels_gathered.is_empty() || !self.traits_gathered.is_empty()
    }

    /// The labels to read for [`Grounds`], if the call was judged by any.
    pub(crate) fn label_query(&self) -> Option<LabelQuery> {
        self.labels_judged.is_some().then(|| LabelQuery::current(&self.principal, &self.run))
    }

    /// Decides the claims. If they hold, `counters` has been charged, and the backend must store
    /// that, spend the [single-use approval](Self::single_use_approval), and add the
    /// [labels](Self::gathering). A refusal leaves `counters` as it was.
    pub(crate) fn decide(
        &self,
        grounds: &Grounds,
        counters: &mut Counters,
        now: i64,
    ) -> Result<(), AdmitOutcome> {
        if self.labels_judged != grounds.labels {
            return Err(AdmitOutcome::GroundsChanged);
        }
        if let Some(judged) = &self.approval
            && !grounds.approval.as_ref().is_some_and(|stored| stored.upholds(judged))
        {
            return Err(AdmitOutcome::GroundsChanged);
        }
        if let Some((index, by)) = counters.quotas.shortfall(&self.quotas, now) {
            return Err(AdmitOutcome::OverQuota { index, by: Box::new(by) });
        }
        counters.charge(&self.charges, now)?;
        counters.quotas.add(&self.quotas, now);
        Ok(())
    }

    /// The approval that admitting the call spends. A wider grant outlasts its use.
    pub(crate) fn single_use_approval(&self) -> Option<&Approval> {
        let approval = self.approval.as_deref();
        approval.filter(|approval| approval.ruling == Some(Ruling::Approved(GrantScope::Once)))
    }

    /// The labels that admitting the call adds, if its tool has any.
    pub(crate) fn gathering(&self) -> Option<Gathering> {
        if !self.gathers() {
            return None;
        }
        Some(Gathering {
            principal: self.principal.clone(),
            run: self.run.clone(),
            labels: self.labels_gathered.clone(),
            traits: self.traits_gathered.clone(),
            since: self.started_at,
        })
    }

    /// The part that a call which is never sent gets back, if there is any.
    pub(crate) fn refundable(mut self) -> Option<Self> {
        self.labels_judged = None;
        self.labels_gathered.clear();
        self.traits_gathered.clear();
        self.charges.retain(|charge| charge.meter.is_allowance());
        if self.single_use_approval().is_none() {
            self.approval = None;
        }
        if self.is_empty() { None } else { Some(self) }
    }
}
