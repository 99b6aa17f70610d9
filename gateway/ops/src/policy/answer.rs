//! The answer that a real call would get, which the rules are only a part of.

use serde::Serialize;
use toolgate_core::Code;
use toolgate_engine::{Engine, Rehearsal, RehearsedAnswer};
use toolgate_policy::Action;
use toolgate_store::{Ruling, StoreError};
use utoipa::ToSchema;

use super::arguments::assumed_place;
use super::{HypotheticalCall, Subject};

/// What would become of the call now. Checks, accounts, rates and the upstream are not tried.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct CallAnswer {
    /// `allow` if it would be sent, `ask` if it would wait for a person, and otherwise `deny`.
    #[schema(value_type = String)]
    pub decision: Action,
    /// The code of the error that its caller would get.
    #[schema(required)]
    pub code: Option<&'static str>,
    /// Why it would be refused, or whose ruling answers it.
    #[schema(required)]
    pub message: Option<String>,
    /// The id of the request that has that ruling.
    #[schema(required)]
    pub approval: Option<String>,
}

/// `arguments` is the call's JSON text, as an approval holds for that spelling only.
pub async fn answer(
    engine: &Engine,
    subject: &Subject,
    call: &HypotheticalCall<'_>,
    arguments: &str,
) -> Result<CallAnswer, StoreError> {
    let rehearsal = Rehearsal {
        principal: subject.identity.clone(),
        client: call.client.map(String::from),
        run: call.run.map(String::from),
        tool: call.tool.trim().to_owned(),
        arguments: arguments.trim().to_owned(),
        place: assumed_place(&engine.snapshot().config),
    };
    let plain = |decision| CallAnswer { decision, code: None, message: None, approval: None };
    Ok(match engine.rehearse(rehearsal).await? {
        RehearsedAnswer::Passes => plain(Action::Allow),
        RehearsedAnswer::Asks => plain(Action::Ask),
        RehearsedAnswer::Refused { code, message } => CallAnswer {
            code: code.map(Code::as_str),
            message: Some(message),
            ..plain(Action::Deny)
        },
        RehearsedAnswer::Ruled(request) => {
            let (decision, code, verb) = match request.ruling {
                Some(Ruling::Approved(_)) => (Action::Allow, None, "approved"),
                _ => (Action::Deny, Some(Code::ApprovalRejected.as_str()), "rejected"),
            };
            let by = request.decided_by.unwrap_or_default();
            let message = Some(format!("It needs approval, and {by} has {verb} it."));
            CallAnswer { decision, code, message, approval: Some(request.id) }
        }
    })
}
