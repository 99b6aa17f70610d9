//! Whether this caller may make this call.

use toolgate_policy::{Action, Decision};

use super::Call;
use super::validate::Valid;
use crate::failure::{Code, Failure, Stage};

/// Only this module can make one, and nothing is dispatched without one.
pub(super) struct Authorized<'a>(Valid<'a>);

impl<'a> Authorized<'a> {
    pub fn valid(&self) -> &Valid<'a> {
        &self.0
    }
}

pub(super) fn authorize<'a>(
    call: &mut Call<'a>,
    valid: Valid<'a>,
) -> Result<Authorized<'a>, Failure> {
    let decision @ Decision { action, reason } = valid.resolved().tool().decision;
    note(call, decision);
    match action {
        Action::Allow => Ok(Authorized(valid)),
        Action::Ask => Err(Stage::Authorize.refuses(
            Code::ApprovalRequired,
            format!(
                "The call needs a person's approval, because {reason}. Nothing was sent. Tell the \
                 user what you wanted to do."
            ),
        )),
        Action::Deny => {
            let message = format!("The call is denied, because {reason}.");
            Err(Stage::Authorize.refuses(Code::PolicyDenied, message))
        }
    }
}

pub(super) fn note(call: &mut Call<'_>, decision: Decision) {
    call.entry.detail.decision = Some(decision.action.as_str().into());
    call.entry.detail.reason = Some(decision.reason.into());
}
