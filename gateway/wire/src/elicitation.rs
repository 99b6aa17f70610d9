//! The gateway's approval question: a yes-or-no elicitation, in both eras.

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
    Yes,
    No,
    /// The question was dismissed or failed, or the response is unreadable.
    None,
}

/// The params of the `elicitation/create` request.
///
/// The form has a box to tick, so that a client which accepts forms unseen approves nothing.
pub fn params(message: &str) -> String {
    let approve = json!({ "type": "boolean", "title": "Allow this call", "default": false });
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
        let ticked = result.object("content").and_then(|content| content.get("approve"));
        match (result.string("action").as_deref(), ticked) {
            (Some("accept"), Some("true")) => Self::Yes,
            (Some("accept"), Some("false")) | (Some("decline"), _) => Self::No,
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
