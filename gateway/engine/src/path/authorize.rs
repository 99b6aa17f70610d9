//! Whether this caller may make this call, with exactly these arguments.
//!
//! Every call that is sent or replayed is judged here, on each of its passes: tools, prompts,
//! resources, tasks, canaries, compensations and each fallback. So this is the one place for a
//! check on calls. It can refuse, or ask for approval, and it spends nothing.
//!
//! A check that waits, as for another service, should do so in `Call::unless_interrupted`. It runs
//! again on each pass, and a call that needs approval makes two.

use std::sync::Arc;
use std::time::SystemTime;

use toolgate_adapter::Delegation;
use toolgate_core::{Code, Stage, cpu_bound};
use toolgate_policy::{Action, CallFacts, Decision, Labels};
use toolgate_wire::Method;

use crate::call::{Call, Draft, Failure, Origin};
use crate::path::resolve::Resolved;
use crate::path::validate::{Outbound, Valid};
use crate::upstream::delegation;

/// A call that policy allows, or will allow once a person has approved it.
pub struct Authorized {
    outbound: Arc<Outbound>,
    decision: Decision,
    labels_judged: Option<Labels>,
    delegation: Option<Arc<Delegation>>,
}

impl Authorized {
    pub fn outbound(&self) -> &Arc<Outbound> {
        &self.outbound
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    pub fn needs_approval(&self) -> bool {
        self.decision.action == Action::Ask
    }

    /// The labels that the decision read. A parallel call could add to them, so the store checks
    /// them again as it admits this one.
    pub fn labels_judged(&self) -> Option<&Labels> {
        self.labels_judged.as_ref()
    }

    /// The caller's own credentials, where the upstream takes such.
    pub fn delegation(&self) -> Option<&Arc<Delegation>> {
        self.delegation.as_ref()
    }
}

pub async fn authorize(
    call: &Call<'_>,
    draft: &mut Draft,
    valid: Valid,
) -> Result<Authorized, Failure> {
    let outbound = Arc::clone(valid.outbound());
    let resolved = outbound.resolved();
    let labels_judged = labels_for(call, resolved).await?;
    let decision = decide(call, &valid, labels_judged.as_ref());
    resolved.pass().enforce(draft, &decision)?;
    draft.note_decision(&resolved.pass().config, &decision);

    let delegation = credentials_for(call, resolved)?;
    if decision.action == Action::Ask {
        check_someone_can_approve(call)?;
    }
    Ok(Authorized { outbound, decision, labels_judged, delegation })
}

/// The labels of the caller and its run. `None` if no rule for this tool reads any.
async fn labels_for(call: &Call<'_>, resolved: &Resolved) -> Result<Option<Labels>, Failure> {
    if !resolved.tool().policy.reads_labels(&resolved.pass().principal) {
        return Ok(None);
    }
    match Box::pin(call.store().labels(call.principal(), &call.run.name)).await {
        Ok(labels) => Ok(Some(labels)),
        Err(cause) => Err(Failure::store_unavailable(Stage::Authorize, cause)),
    }
}

fn decide(call: &Call<'_>, valid: &Valid, labels: Option<&Labels>) -> Decision {
    let outbound = valid.outbound();
    let no_labels = Labels::default();
    let facts = CallFacts {
        principal: &outbound.resolved().pass().principal,
        client: call.client.as_deref(),
        run: &call.run.name,
        labels: labels.unwrap_or(&no_labels),
        arguments: valid.tree(),
        now: SystemTime::now(),
    };
    let bytes = outbound.arguments().map_or(0, str::len);
    cpu_bound(bytes, || outbound.tool().policy.decide(&facts))
}

fn credentials_for(
    call: &Call<'_>,
    resolved: &Resolved,
) -> Result<Option<Arc<Delegation>>, Failure> {
    // A canary has no caller of its own, and goes with the namespace's credentials.
    if call.origin == Origin::Canary {
        return Ok(None);
    }
    delegation(resolved.upstream(), &call.identity).map_err(|lack| {
        let message = format!("Upstream {} {lack}. Nothing was sent.", resolved.namespace().name);
        Failure::refused(Stage::Authorize, Code::PolicyDenied, message)
    })
}

fn check_someone_can_approve(call: &Call<'_>) -> Result<(), Failure> {
    let message = if call.origin == Origin::Canary {
        "A canary asks for no approval, so a rule must allow it."
    } else if call.method == Method::Complete {
        "Nobody is asked to approve a completion, so a rule must allow it."
    } else {
        return Ok(());
    };
    Err(Failure::refused(Stage::Authorize, Code::ApprovalRequired, message))
}
