//! Caps on calls at once, for a client's own tools. No process holds such a call while it runs, so
//! those that are open in the ledger are counted: in the caller's run alone, as nothing tells when
//! another session has died.

use serde_json::Value;
use toolgate_core::{CallRecord, Stage};
use toolgate_policy::{ClientTool, Exceeded, Limit, Meter};

use super::LimitCharge;
use crate::call::{Call, Failure};
use crate::meters::OverLimit;

/// The first of `charges` whose cap is reached, if any is.
pub async fn over_cap(
    call: &Call<'_>,
    charges: &[LimitCharge],
) -> Result<Option<OverLimit>, Failure> {
    let cap_of = |one: &LimitCharge| match one.charge.meter {
        Meter::Concurrency(max) => usize::try_from(max).ok(),
        _ => None,
    };
    if charges.iter().all(|one| cap_of(one).is_none()) {
        return Ok(None);
    }
    let open = call.store().open_client_calls(call.principal(), &call.run.name).await;
    let open = open.map_err(|cause| Failure::store_unavailable(Stage::Limit, cause))?;
    let is_reached = |one: &LimitCharge| {
        let running = open.iter().filter(|entry| counts(&one.limit, call, entry));
        cap_of(one).is_some_and(|cap| running.count() >= cap)
    };
    let index = charges.iter().position(is_reached);
    Ok(index.map(|index| OverLimit { index, by: Exceeded { wait: None } }))
}

/// Whether the limit's `when`, if it has one, made it count the call when that was judged.
pub fn has_met_condition(entry: &CallRecord, limit: &Limit) -> bool {
    limit.when.is_none() || entry.detail.conditional_limits.contains(&limit.id)
}

fn counts(limit: &Limit, call: &Call<'_>, entry: &CallRecord) -> bool {
    if !has_met_condition(entry, limit) {
        return false;
    }
    if limit.per.tool {
        return entry.tool == call.name;
    }
    let facts = ClientTool::own_name(&entry.tool).map(|name| ClientTool::facts(name, &Value::Null));
    facts.is_some_and(|facts| limit.scope.tool_mismatch(&facts).is_none())
}
