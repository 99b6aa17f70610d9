//! Whether this caller may make this call.

mod ask;
mod hold;

use std::sync::Arc;
use std::time::SystemTime;

pub(super) use hold::Hold;
pub(crate) use hold::MAX_HELD_CALLS;
use toolgate_catalog::Tool;
use toolgate_config::Config;
use toolgate_core::{AuditMatch, cpu_bound};
use toolgate_policy::{Action, CallFacts, Decision, Labels, Limit, Principal, ToolPolicy};
use toolgate_store::{Approval, Suspension};
use toolgate_wire::Method;

use super::validate::Valid;
use super::{Call, Origin, repeats};
use crate::failure::{Code, Ends, Failure, Stage, Stop, sentence};
use crate::instances::delegation;

/// Only this module can make one, and nothing is dispatched without one.
pub(super) struct Authorized {
    valid: Valid,
    grounds: Grounds,
}

/// What a decision rested on that a parallel call could change. The limit stage checks it again,
/// in the transaction that spends.
#[derive(Clone)]
pub(super) struct Grounds {
    pub labels: Option<Labels>,
    pub approval: Option<Box<Approval>>,
}

impl Authorized {
    pub fn valid(&self) -> &Valid {
        &self.valid
    }

    pub fn grounds(&self) -> &Grounds {
        &self.grounds
    }
}

pub(super) async fn authorize(call: &mut Call<'_>, valid: Valid) -> Result<Authorized, Stop> {
    let resolved = valid.resolved();
    let (policy, principal) = (&resolved.tool().policy, resolved.principal());
    let mut labels = None;
    if policy.reads_labels(principal) {
        let (principal, run) = (principal.name.clone(), call.entry.run.clone());
        let stored = Box::pin(
            call.engine.store.governance.read(move |tables| tables.labels(&principal, &run)),
        );
        labels = Some(stored.await.map_err(|cause| Stage::Authorize.lacks_state(cause))?);
    }
    let facts = CallFacts {
        principal,
        client: call.entry.client.as_deref(),
        run: &call.entry.run,
        labels: &labels.clone().unwrap_or_default(),
        arguments: valid.value(),
        now: SystemTime::now(),
    };
    let decision = cpu_bound(call.entry.detail.arguments_bytes, || policy.decide(&facts));
    note(call, resolved.config(), &decision);
    if decision.action != Action::Deny && call.origin != Origin::Canary {
        call.delegation = delegation(resolved.upstream(), &call.identity).map_err(|lack| {
            let message =
                format!("Upstream {} {lack}. Nothing was sent.", resolved.namespace().name);
            Stage::Authorize.refuses(Code::PolicyDenied, message)
        })?;
    }
    let is_durable = |limit: &Arc<Limit>| limit.meters.iter().any(|meter| meter.is_durable());
    let would_spend = decision.action == Action::Ask
        || call.agent.is_some()
        || policy.limits_for(principal).any(is_durable);
    let may_repeat = call.params.idempotency_key.is_some()
        || (would_spend && !resolved.tool().behaviour.safe_to_repeat);
    if decision.action != Action::Deny && (may_repeat || call.has_precedent) {
        Box::pin(repeats::check(call, &valid)).await?;
    }
    let approval = match decision.action {
        Action::Ask if call.origin == Origin::Canary => {
            return Err(Stage::Authorize
                .refuses(
                    Code::ApprovalRequired,
                    "A canary asks for no approval, so a rule must allow it.",
                )
                .into());
        }
        Action::Ask if call.params.method == Method::Complete => {
            let message = "Nobody is asked to approve a completion, so a rule must allow it.";
            return Err(Stage::Authorize.refuses(Code::ApprovalRequired, message).into());
        }
        Action::Allow => None,
        Action::Ask => Some(Box::new(Box::pin(ask::obtain(call, &valid, &decision)).await?)),
        Action::Deny => return Err(denied(&decision).into()),
    };
    Ok(Authorized { valid, grounds: Grounds { labels, approval } })
}

/// A tool that is denied to the caller whatever the arguments answers like an unknown one. This
/// comes before validation, whose errors would give its schema away.
pub(super) fn check_visible(
    call: &mut Call<'_>,
    config: &Config,
    policy: &ToolPolicy,
    principal: &Principal,
    suspensions: &[Suspension],
) -> Result<(), Failure> {
    if let Some(stop) = suspensions.iter().find(|stop| stop.stops(&principal.name, &policy.tool)) {
        let why = stop.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let message =
            format!("The {} was suspended by {}{}", stop.target.as_str(), stop.by, sentence(why));
        return Err(Stage::Resolve.refuses(Code::PolicyDenied, message).hidden());
    }
    let decision = policy.standing_decision(principal);
    if decision.action == Action::Deny {
        note(call, config, &decision);
        return Err(denied(&decision).hidden());
    }
    Ok(())
}

/// The tool that made a stored result, if the caller may still use it. The run gathers its labels.
pub(super) async fn source_tool(
    call: &mut Call<'_>,
    name: &str,
) -> Result<Option<(Arc<Tool>, Arc<Principal>)>, Failure> {
    let suspensions = call
        .engine
        .suspensions
        .seen_by(&call.identity)
        .await
        .map_err(|cause| Stage::Authorize.lacks_state(cause))?;
    let snapshot = call.engine.snapshot();
    let found = snapshot
        .catalog
        .maker(name)
        .zip(snapshot.config.gateway.principals.resolve(&call.identity));
    let Some((tool, principal)) = found.filter(|(tool, principal)| {
        check_visible(call, &snapshot.config, &tool.policy, principal, &suspensions).is_ok()
    }) else {
        return Ok(None);
    };
    super::limit::gather_labels(call, tool).await?;
    Ok(Some((Arc::clone(tool), principal)))
}

fn denied(decision: &Decision) -> Failure {
    let message =
        format!("The call is denied. Reason: {} Nothing was sent.", sentence(decision.reason()));
    Stage::Authorize.refuses(Code::PolicyDenied, message)
}

fn note(call: &mut Call<'_>, config: &Config, decision: &Decision) {
    let detail = &mut call.entry.detail;
    detail.decision = Some(decision.action);
    detail.reason = Some(decision.reason());
    detail.rule = decision.rule().map(|rule| rule.id.clone());
    detail.policy_hash = Some(config.policies.policy.hash().to_owned());
    let audited =
        decision.audited().map(|rule| AuditMatch { rule: rule.id.clone(), action: rule.action });
    detail.audit = audited.collect();
}
