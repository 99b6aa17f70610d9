//! Charges the call to every limit that covers it: to all of them, or to none.
//!
//! This is the moment at which a call commits to going ahead. So the transaction that spends its
//! allowances also uses up its approval and gathers its labels, having checked that no parallel
//! call has changed what it was authorized on. Redis cannot join that transaction, so it is charged first, and
//! refunded if the call stops here.

mod charge;
mod meters;
mod place;
mod refund;
mod shared;

pub(super) use charge::Charge;
pub(crate) use meters::Meters;
use meters::Taken;
pub(super) use place::circuit_open;
pub(super) use refund::{Spent, refund_if_unsent};
pub(super) use shared::give_back;
use toolgate_catalog::Tool;
use toolgate_policy::{Exceeded, Meter};
use toolgate_store::Durability;

use super::authorize::{Authorized, Grounds};
use super::{Call, repeats};
use crate::failure::{Ends, Failure, Stage, Stop};
use crate::upstream::Slot;

pub(super) struct Admitted<'a> {
    authorized: Authorized,
    /// What keeps it from its own upstream, if it has a fallback to go on to.
    obstacle: Option<Failure>,
    _slot: Option<Slot>,
    taken: Taken<'a>,
}

impl Admitted<'_> {
    /// Until then this process's own charges are given back, as for a call that the ledger turns away.
    pub fn keep_charges(&mut self) {
        self.taken.keep();
    }

    pub fn take_obstacle(&mut self) -> Option<Failure> {
        self.obstacle.take()
    }

    pub fn authorized(&self) -> &Authorized {
        &self.authorized
    }
}

/// Why the transaction changed nothing.
enum Obstacle {
    Exceeded(Charge, Exceeded),
    GroundsChanged,
}

pub(super) async fn limit<'a>(
    call: &mut Call<'a>,
    authorized: Authorized,
) -> Result<Admitted<'a>, Stop> {
    let (engine, resolved) = (call.engine, authorized.valid().resolved());
    if let Some(outage) = engine.store.ledger.outage() {
        return Err(Stage::Limit.lacks_state(outage).into());
    }
    let (slot, obstacle) = match place::take(call, resolved).await? {
        Err(obstacle) if !call.has_fallback(resolved.tool()) => return Err(obstacle.into()),
        Err(obstacle) => (None, Some(obstacle)),
        Ok(slot) => (Some(slot), None),
    };
    let mut charges = Charge::all(call, authorized.valid());
    (call.watchers, call.entry.detail.limits_failed_open) = (Vec::new(), false);
    if let Some(limits) = engine.store.limits.as_ref().filter(|_| !charges.is_empty()) {
        charges = Box::pin(shared::take(call, limits, charges, authorized.valid())).await?;
    }
    let (durable, volatile): (Vec<_>, Vec<_>) =
        charges.into_iter().partition(|charge| charge.meter.is_durable());
    let taken = match engine.meters.take(volatile) {
        Ok(taken) => taken,
        Err((charge, by)) => {
            // "Try again" would be the wrong thing to tell a repeat of an uncertain call.
            Box::pin(repeats::check(call, authorized.valid())).await?;
            return Err(refuse(call, &charge, by).into());
        }
    };
    let Grounds { labels, approval } = authorized.grounds();
    if !durable.is_empty()
        || labels.is_some()
        || approval.is_some()
        || !resolved.tool().policy.tool.labels.is_empty()
    {
        Box::pin(commit(call, &authorized, durable)).await?;
    }
    Ok(Admitted { authorized, obstacle, _slot: slot, taken })
}

async fn commit(
    call: &mut Call<'_>,
    authorized: &Authorized,
    charges: Vec<Charge>,
) -> Result<(), Stop> {
    let (principal, run, started_at) =
        (call.entry.principal.clone(), call.entry.run.clone(), call.entry.started_at);
    let Grounds { labels, approval } = authorized.grounds().clone();
    let gathered = authorized.valid().resolved().tool().policy.tool.labels.clone();
    // A power cut must not bring a used approval back.
    let durability = if approval.is_some() { Durability::Synced } else { Durability::Written };
    let spent = call.engine.store.governance.write(durability, move |tables| {
        let labels_changed =
            labels.map(|seen| tables.labels(&principal, &run).map(|now| now != seen));
        if labels_changed.transpose()? == Some(true)
            || approval.map(|a| tables.spend(&a)).transpose()? == Some(false)
        {
            return Ok(Err(Obstacle::GroundsChanged));
        }
        tables.gather(&principal, &run, &gathered, started_at)?;
        for charge in &charges {
            match charge.meter.charge(tables.counter(&charge.key)?, tables.now) {
                // A repeat counts once its outcome is known.
                Ok(_) if matches!(charge.meter, Meter::Repeats { .. }) => {}
                Ok(counter) => tables.set_counter(&charge.key, counter)?,
                Err(by) => return Ok(Err(Obstacle::Exceeded(charge.clone(), by))),
            }
        }
        Ok(Ok(charges))
    });
    match spent.await.map_err(|cause| Stage::Limit.lacks_state(cause))? {
        Ok(charges) => {
            let (allowances, watchers): (Vec<_>, Vec<_>) =
                charges.into_iter().partition(|charge| charge.meter.is_allowance());
            call.watchers.extend(watchers);
            call.spent.charges = allowances;
            call.spent.approval.clone_from(&authorized.grounds().approval);
        }
        Err(Obstacle::Exceeded(charge, by)) => return Err(refuse(call, &charge, by).into()),
        Err(Obstacle::GroundsChanged) => return Err(Stop::Reconsider),
    }
    Ok(())
}

fn refuse(call: &mut Call<'_>, charge: &Charge, by: Exceeded) -> Failure {
    call.entry.detail.limit = Some(charge.limit.id.clone());
    charge.refusal(by)
}

/// For a stored result, which reaches this run like any other of the tool's.
pub(super) async fn gather_labels(call: &Call<'_>, tool: &Tool) -> Result<(), Failure> {
    let (entry, labels) = (&call.entry, tool.policy.tool.labels.clone());
    if labels.is_empty() {
        return Ok(());
    }
    let (principal, run, since) = (entry.principal.clone(), entry.run.clone(), entry.started_at);
    let gathered =
        call.engine.store.governance.update(Durability::Written, move |tables| {
            tables.gather(&principal, &run, &labels, since)
        });
    gathered.await.map_err(|cause| Stage::Limit.lacks_state(cause))
}

/// Tells the limits that look for loops how the call ended.
pub(super) async fn report_outcome(call: &mut Call<'_>) {
    let entry = &call.entry;
    let outcome =
        entry.detail.result_hash.as_deref().or(entry.detail.message.as_deref()).unwrap_or_default();
    let digest = toolgate_wire::digest::sha256_hex(outcome.as_bytes());
    let outcome =
        digest.get(..15).and_then(|hex| i64::from_str_radix(hex, 16).ok()).unwrap_or_default();
    let watchers = std::mem::take(&mut call.watchers);
    let store = &call.engine.store;
    let reported = match store.limits.as_ref().filter(|_| !entry.detail.limits_failed_open) {
        Some(limits) => limits.observe(watchers.iter().map(Charge::counter), outcome).await,
        None => {
            store
                .governance
                .update(Durability::Written, move |tables| {
                    for Charge { meter, key, .. } in watchers {
                        if let Some(counter) =
                            meter.observe(tables.counter(&key)?, outcome, tables.now)
                        {
                            tables.set_counter(&key, counter)?;
                        }
                    }
                    Ok(())
                })
                .await
        }
    };
    if let Err(cause) = reported {
        tracing::warn!(
            call_id = entry.id,
            run = entry.run,
            "the call does not count toward loops: {cause}"
        );
    }
}
