//! Puts a call that policy does not deny to the operator's checks, one after another.
//!
//! A rewrite starts the call over with the new arguments, so that they are validated and judged
//! like any others, and shown to all other checks. A check that has rewritten is not asked again.
//! That ends the rounds, and keeps the arguments that a person is asked about from changing.

use std::sync::Arc;

use toolgate_config::{Check, Config};
use toolgate_core::{CheckPoint, CheckVerdict, Code, Stage};
use toolgate_policy::{Action, Decision, Rule};
use toolgate_wire::Method;

use crate::call::{Call, Draft, Failure, Stop, exact_hash, sentence};
use crate::checks::{Finding, Inquiry, Verdict, seeing};
use crate::path::validate::{Outbound, Rewrite};

/// The rewrites of a call, over all of its passes.
#[derive(Default)]
pub struct Rewrites {
    latest: Option<Box<Rewrite>>,
    /// The checks that have made one.
    authors: Vec<Arc<Check>>,
}

impl Rewrites {
    /// The arguments to validate in place of the caller's. A reload takes back all rewrites.
    pub fn in_force(&mut self, config: &Config) -> Option<&Rewrite> {
        let is_current = |old| config.gateway.checks.iter().any(|check| Arc::ptr_eq(check, old));
        if !self.authors.iter().all(is_current) {
            *self = Self::default();
        }
        self.latest.as_deref()
    }
}

/// Adds each refusal and question to `decision`.
pub async fn consult(
    call: &Call<'_>,
    draft: &mut Draft,
    outbound: &Outbound,
    decision: &mut Decision,
    rewrites: &mut Rewrites,
) -> Result<(), Stop> {
    // The call that began the task has been checked, and these say nothing new.
    if matches!(call.method, Method::GetTask | Method::CancelTask) {
        return Ok(());
    }
    let pass = outbound.resolved().pass();
    let tool = &outbound.tool().policy.tool;
    let mut inquiry = None;
    for check in seeing(&pass.config, CheckPoint::Call, tool, &pass.principal) {
        if decision.action == Action::Deny {
            break;
        }
        if rewrites.authors.iter().any(|author| Arc::ptr_eq(author, check)) {
            continue;
        }
        let inquiry = inquiry.get_or_insert_with(|| {
            Inquiry::new(call, draft, &pass.principal, tool, outbound.arguments())
        });
        let asked = call.unless_interrupted(inquiry.ask(check, None)).await;
        let mut finding = asked.map_err(|interrupt| interrupt.at(Stage::Authorize))?;
        if let Verdict::Rewrite(json) = &finding.verdict {
            if exact_hash(json) == outbound.exact_hash() {
                finding.verdict = Verdict::Pass;
            } else if !can_be_rewritten(call) {
                refuse_in_place_of_rewrite(&mut finding);
            }
        }
        draft.note_check(finding.record.clone());
        let as_rule =
            |action| Rule { action, reason: finding.record.reason.clone(), ..check.rule.clone() };
        match &finding.verdict {
            Verdict::Pass => {}
            Verdict::Ask => decision.add_match(as_rule(Action::Ask)),
            Verdict::Refuse => decision.add_match(as_rule(Action::Deny)),
            Verdict::Failed => return Err(unavailable(&finding).into()),
            Verdict::Rewrite(json) => {
                rewrites.latest = Some(Box::new(outbound.rewritten(&check.name, json)));
                rewrites.authors.push(Arc::clone(check));
                return Err(Stop::Reconsider);
            }
        }
    }
    Ok(())
}

/// A client runs its own tool as it has the call, and other requests are routed by their arguments.
fn can_be_rewritten(call: &Call<'_>) -> bool {
    call.hook.is_none() && matches!(call.method, Method::CallTool | Method::GetPrompt)
}

fn refuse_in_place_of_rewrite(finding: &mut Finding) {
    let words = "It does not pass the call as it is, and such a call cannot be rewritten";
    finding.record.reason = Some(format!("{words}{}", finding.because()));
    finding.record.verdict = CheckVerdict::Refuse;
    finding.verdict = Verdict::Refuse;
}

fn unavailable(finding: &Finding) -> Failure {
    let message = format!(
        "The check {} gave no verdict{} Nothing was sent. Try again later, or tell the user.",
        finding.record.name,
        sentence(finding.because())
    );
    Failure::refused(Stage::Authorize, Code::CheckUnavailable, message)
}
