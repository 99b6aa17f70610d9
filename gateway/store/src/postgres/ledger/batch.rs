//! Turns a batch into entries, and decides its admissions, within one transaction.
//!
//! Each admission is decided before anything of it is written, so a refusal needs no rollback.
//! Locks are taken in one order by all replicas: the advisory locks of all the admissions, then a
//! chain, then the rows of the runs.

use std::collections::HashSet;

use toolgate_core::CallState;

use super::append::Appender;
use super::repeats;
use crate::error::{Result, StoreError};
use crate::ledger::queue::{PendingAdmission, QueuedRecord, Record, admissions};
use crate::ledger::repeats::fingerprint;
use crate::ledger::steps::Steps;
use crate::postgres::admissions::{Spending, locks_for};
use crate::postgres::connection::Transaction;
use crate::postgres::locks::AdvisoryLock;
use crate::{AdmitOutcome, RepeatKey};

/// The locks that deciding an admission needs.
pub fn locks_of(admission: &PendingAdmission) -> Vec<AdvisoryLock<'_>> {
    let RepeatKey { call_hash, key, .. } = &admission.repeat_key;
    let mut locks = locks_for(&admission.claims);
    locks.push(AdvisoryLock::Repeat(call_hash));
    locks.extend(key.as_deref().map(AdvisoryLock::Repeat));
    locks
}

/// Returns what became of each admission. `me` is this process. If the locks of claims could not be
/// had, `contention` says why, and the admissions that have claims fail without waiting again.
pub async fn append_all(
    transaction: &Transaction<'_>,
    me: &str,
    batch: &[QueuedRecord],
    contention: Option<&str>,
) -> Result<Vec<Result<AdmitOutcome>>> {
    let failure_of = |admission: &PendingAdmission| match contention {
        Some(why) if !admission.claims.is_empty() => Some(StoreError::Contended(why.to_owned())),
        _ => None,
    };
    let to_decide = admissions(batch).filter(|admission| failure_of(admission).is_none()).collect();
    let mut admitter = Admitter::prepare(transaction, me, batch, to_decide).await?;
    let mut appender = Appender::new(transaction, me).await?;
    let mut steps = Steps::needed_by(batch);
    reserve_steps(transaction, &mut steps, appender.now()).await?;

    let mut outcomes = Vec::new();
    for QueuedRecord { record, .. } in batch {
        match record {
            Record::Call(call) => appender.append_call(call, steps.take(call)).await?,
            Record::Event(event) => appender.append_event(event),
            Record::Settlement(settlement) => drop(appender.settle(settlement).await?),
            Record::Admission(admission) => {
                if let Some(failure) = failure_of(admission) {
                    outcomes.push(Err(failure));
                } else if let Err(refusal) = admitter.admit(admission, appender.now()).await? {
                    outcomes.push(Ok(refusal));
                } else {
                    let step = steps.take(&admission.record);
                    appender.append_call(&admission.record, step).await?;
                    outcomes.push(Ok(AdmitOutcome::Admitted { step: Some(step) }));
                }
            }
        }
    }

    admitter.spending.store(transaction).await?;
    return_steps(transaction, &mut steps).await?;
    appender.flush().await?;
    Ok(outcomes)
}

/// What is read once for all admissions of a batch, so that most need no request of their own.
struct Admitter<'a> {
    transaction: &'a Transaction<'a>,
    me: &'a str,
    /// The hashes of the calls that an earlier one may stand in the way of, even without a key.
    suspects: HashSet<String>,
    spending: Spending,
}

impl<'a> Admitter<'a> {
    async fn prepare(
        transaction: &'a Transaction<'a>,
        me: &'a str,
        batch: &[QueuedRecord],
        to_decide: Vec<&PendingAdmission>,
    ) -> Result<Self> {
        let mut locks = Vec::new();
        let mut call_hashes = Vec::new();
        let mut claims = Vec::new();
        for admission in to_decide {
            locks.extend(locks_of(admission));
            call_hashes.push(admission.repeat_key.call_hash.as_str());
            claims.push(&admission.claims);
        }
        transaction.lock(&locks).await?;
        let mut suspects = repeats::known_fingerprints(transaction, &call_hashes, me).await?;
        for call in batch.iter().filter_map(|pending| pending.record.as_call()) {
            if call.state == CallState::Uncertain {
                suspects.extend(fingerprint(call).map(String::from));
            }
        }
        let spending = Spending::load(transaction, &claims).await?;
        Ok(Self { transaction, me, suspects, spending })
    }

    /// Checks for a repeat, and then spends the claims. A refusal has written nothing.
    async fn admit(
        &mut self,
        admission: &PendingAdmission,
        now: i64,
    ) -> Result<Result<(), AdmitOutcome>> {
        let key = &admission.repeat_key;
        let may_repeat = key.key.is_some() || self.suspects.contains(&key.call_hash);
        if may_repeat && repeats::earlier_call(self.transaction, key, self.me, now).await?.is_some()
        {
            return Ok(Err(AdmitOutcome::Repeat));
        }
        self.spending.spend(self.transaction, &admission.claims).await
    }
}

async fn reserve_steps(
    transaction: &Transaction<'_>,
    steps: &mut Steps<'_>,
    now: i64,
) -> Result<()> {
    let runs = steps.runs();
    if runs.is_empty() {
        return Ok(());
    }
    let principals = Vec::from_iter(runs.iter().map(|run| run.principal));
    let names = Vec::from_iter(runs.iter().map(|run| run.run));
    let implicit = Vec::from_iter(runs.iter().map(|run| run.is_implicit));
    let wanted = Vec::from_iter(runs.iter().map(|run| run.unused));
    // Both columns have the collation "C", so the counts come back in the order of `runs`.
    let sql = "WITH saved AS (
            INSERT INTO runs
            SELECT *, $5::BIGINT FROM unnest($1::TEXT[], $2::TEXT[], $3::BOOLEAN[], $4::BIGINT[])
            ON CONFLICT (principal, run) DO UPDATE
            SET steps = runs.steps + excluded.steps, active_at = excluded.active_at
            RETURNING *
        ) SELECT steps FROM saved ORDER BY principal, run";
    let counts = transaction.column(sql, &[&principals, &names, &implicit, &wanted, &now]).await?;
    for (run, count) in runs.into_iter().zip(counts) {
        run.last_reserved = count;
    }
    Ok(())
}

async fn return_steps(transaction: &Transaction<'_>, steps: &mut Steps<'_>) -> Result<()> {
    let sql = "UPDATE runs SET steps = steps - $3 WHERE principal = $1 AND run = $2";
    for run in steps.runs() {
        transaction.run(sql, &[&run.principal, &run.run, &run.unused]).await?;
    }
    Ok(())
}
