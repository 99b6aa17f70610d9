//! What a call is to be charged to quotas, and what it is told when one has too little left.

use std::sync::Arc;
use std::time::SystemTime;

use toolgate_core::{Code, Stage, micros};
use toolgate_policy::{Amount, Limit, LimitMatch, QuotaCharge, Shortfall};

use super::charge::{FINAL, for_group, spender};
use crate::call::{Call, Draft, Failure, rounded_up, sentence};
use crate::path::authorize::Authorized;

/// One call's charges to all quotas that count it.
#[derive(Default)]
pub struct QuotaCharges {
    charges: Vec<QuotaCharge>,
    /// The limit and the group of each charge.
    owners: Vec<(Arc<Limit>, Option<String>)>,
}

impl QuotaCharges {
    pub(super) fn of(call: &Call<'_>, draft: &Draft, authorized: &Authorized) -> Self {
        let mut all = Self::default();
        let spender = spender(call, authorized.outbound());
        for matched in authorized.limits().iter().filter(|one| one.limit.quota.is_some()) {
            for (group, mut charge) in matched.quota_charges(spender, micros(SystemTime::now())) {
                charge.deduct(&draft.prepaid);
                if charge.cost > Amount::ZERO {
                    all.charges.push(charge);
                    all.owners.push((Arc::clone(&matched.limit), group.map(String::from)));
                }
            }
        }
        all
    }

    pub fn charges(&self) -> &[QuotaCharge] {
        &self.charges
    }

    /// The refusal of the call, whose charge at `index` does not fit.
    pub fn refuse(&self, draft: &mut Draft, index: usize, shortfall: Shortfall) -> Failure {
        let Some((charge, (limit, group))) = self.charges.get(index).zip(self.owners.get(index))
        else {
            return Failure::store_unavailable(Stage::Limit, "the store named no quota");
        };
        draft.entry.detail.limit = Some(limit.id.clone());
        let Shortfall { left, wait } = shortfall;
        let whose = for_group(group.as_deref());
        let standing = format!("Limit {} ({}{whose}) has {left} left", limit.id, charge.quota);
        let (code, message) = match wait.map(rounded_up) {
            Some(wait) => (
                Code::RateLimited,
                format!("{standing}, which is too little for this call. Try again in {wait}."),
            ),
            None => (
                Code::BudgetExhausted,
                format!("{standing}, and this call costs more than it ever allows. {FINAL}"),
            ),
        };
        Failure::refused(Stage::Limit, code, message)
    }
}

/// Refuses a call that one of its limits cannot count.
pub(super) fn check_countable(draft: &mut Draft, limits: &[LimitMatch]) -> Result<(), Failure> {
    let Some((id, fault)) = limits.iter().find_map(|one| Some((&one.limit.id, one.fault()?)))
    else {
        return Ok(());
    };
    draft.entry.detail.limit = Some(id.clone());
    let message =
        format!("Limit {id} cannot count this call: {} Nothing was sent.", sentence(fault));
    Err(Failure::refused(Stage::Limit, Code::PolicyDenied, message))
}

/// Refuses a call that a quota would refuse now, so that nobody is asked to approve it in vain.
/// This charges nothing: the quota decides again as the call is admitted.
pub async fn look_ahead(
    call: &Call<'_>,
    draft: &mut Draft,
    authorized: &Authorized,
) -> Result<(), Failure> {
    let outcome = check_room(call, draft, authorized).await;
    if outcome.is_err() {
        draft.enter(Stage::Limit);
    }
    outcome
}

async fn check_room(
    call: &Call<'_>,
    draft: &mut Draft,
    authorized: &Authorized,
) -> Result<(), Failure> {
    check_countable(draft, authorized.limits())?;
    let quotas = QuotaCharges::of(call, draft, authorized);
    if quotas.charges.is_empty() {
        return Ok(());
    }
    match call.store().quota_shortfall(&quotas.charges).await {
        Ok(None) => Ok(()),
        Ok(Some((index, shortfall))) => Err(quotas.refuse(draft, index, shortfall)),
        Err(cause) => Err(Failure::store_unavailable(Stage::Limit, cause)),
    }
}
