//! The gateway's approval question: an elicitation with one choice, in both eras.

use serde_json::json;

use crate::input::{self, Input};
use crate::json::Object;

pub const METHOD: &str = crate::abilities::ELICIT;
/// The question's key in `inputRequests` and `inputResponses`.
pub const KEY: &str = "toolgate-approval";
/// The `requestState` that the gateway sends with its question is this many hex digits.
const STATE_DIGITS: usize = 32;

/// What the user said to the approval question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UserAnswer {
    Yes(Reach),
    No,
    /// The question was dismissed or failed, or the response is unreadable.
    None,
}

/// How far the user's approval is to reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Once,
    Run,
    Always,
}

impl Reach {
    pub const ALL: [Self; 3] = [Self::Once, Self::Run, Self::Always];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Run => "run",
            Self::Always => "always",
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Once => "Once",
            Self::Run => "For this run",
            Self::Always => "Always",
        }
    }
}

/// The params of the `elicitation/create` request.
///
/// The default is what Claude Code sends when Enter is pressed twice. Refusing is the dialog's own
/// button, as a last choice in the list is easily overshot there. An answer without a choice
/// approves nothing, so neither does a client that accepts forms unseen. `enumNames` is the one way
/// to title choices that every revision with forms has.
pub fn params(message: &str, offered: &[Reach], explanation: &str) -> String {
    let approve = json!({
        "type": "string",
        "title": "Allow",
        "description": explanation,
        "enum": Vec::from_iter(offered.iter().map(|reach| reach.as_str())),
        "enumNames": Vec::from_iter(offered.iter().map(|reach| reach.title())),
        "default": Reach::Once.as_str(),
    });
    let schema =
        json!({ "type": "object", "properties": { "approve": approve }, "required": ["approve"] });
    json!({ "message": message, "requestedSchema": schema }).to_string()
}

/// The result that makes a modern client ask, and then repeat its call with `state`.
pub fn input_required(params: &str, state: &str) -> String {
    let question = Input { key: KEY.into(), method: METHOD.into(), params: params.into() };
    input::input_required([&question], state)
}

impl UserAnswer {
    /// Reads the result of an `elicitation/create` request.
    pub fn read(result: &str) -> Self {
        let result = Object::parse(result).unwrap_or_default();
        let content = result.object("content").unwrap_or_default();
        let chosen = content.string("approve");
        let reach = Reach::ALL.into_iter().find(|reach| chosen.as_deref() == Some(reach.as_str()));
        match (result.string("action").as_deref(), reach, content.get("approve")) {
            (Some("accept"), Some(reach), _) => Self::Yes(reach),
            // A program that answers for its user may say just yes or no.
            (Some("accept"), _, Some("true")) => Self::Yes(Reach::Once),
            (Some("accept"), _, Some("false")) | (Some("decline"), ..) => Self::No,
            _ => Self::None,
        }
    }

    /// The request state and the answer, if a modern call is the retry after an approval question.
    pub(crate) fn in_retry(params: &Object<'_>) -> Option<(String, Self)> {
        let answer = params.object("inputResponses").and_then(|responses| responses.get(KEY));
        let state = params.string("requestState")?;
        let is_approval_state =
            state.len() == STATE_DIGITS && state.bytes().all(|byte| byte.is_ascii_hexdigit());
        if answer.is_none() && !is_approval_state {
            return None;
        }
        Some((state.into_owned(), answer.map_or(Self::None, Self::read)))
    }
}
