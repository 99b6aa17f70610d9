//! Gives back the approval and the allowances of a call that was never sent. Its labels stay, which errs on the safe side.

use toolgate_store::{Approval, Durability, Reservation};

use super::Charge;
use crate::path::Call;

/// What one pass through the stages has used up.
#[derive(Default)]
pub struct Spent {
    pub approval: Option<Box<Approval>>,
    /// In the database.
    pub charges: Vec<Charge>,
    /// In Redis.
    pub loan: Option<Reservation>,
}

pub async fn refund_if_unsent(call: &mut Call<'_>) {
    let Spent { approval, charges, loan } = std::mem::take(&mut call.spent);
    // The attempts of its fallbacks are among its own.
    if call
        .entry
        .detail
        .attempts
        .iter()
        .any(|attempt| attempt.outcome != toolgate_core::AttemptOutcome::NotSent)
    {
        return;
    }
    if let Some(loan) = loan {
        Box::pin(loan.give_back()).await;
    }
    if approval.is_none() && charges.is_empty() {
        return;
    }
    let refund = call.engine.store.governance.update(Durability::Written, move |tables| {
        approval.iter().try_for_each(|approval| tables.restore(approval))?;
        for Charge { meter, key, .. } in &charges {
            if let Some(counter) = tables.counter(key)? {
                tables.set_counter(key, meter.refund(counter))?;
            }
        }
        Ok(())
    });
    if let Err(cause) = Box::pin(refund).await {
        tracing::warn!(
            call_id = call.entry.id,
            "the call was not sent, and what it spent cannot be given back: {cause}"
        );
    }
}
