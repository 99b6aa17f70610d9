//! A yes-or-no question to the person at the client, in both eras.

use serde_json::json;

use crate::input::{self, Input};
use crate::json::Object;

pub const METHOD: &str = crate::abilities::ELICIT;
/// Names the question in a modern exchange.
pub const KEY: &str = "toolgate-approval";
/// The state that goes with it is so many hex digits.
const STATE_DIGITS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    /// Dismissed, failed or unreadable.
    None,
}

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

impl Answer {
    pub fn read(result: &str) -> Self {
        let result = Object::parse(result).unwrap_or_default();
        let ticked = result.object("content").and_then(|content| content.get("approve"));
        match (result.string("action").as_deref(), ticked) {
            (Some("accept"), Some("true")) => Self::Yes,
            (Some("accept"), Some("false")) | (Some("decline"), _) => Self::No,
            _ => Self::None,
        }
    }

    /// The state and the answer that a repeated modern call brings.
    pub(crate) fn in_retry(params: &Object<'_>) -> Option<(String, Self)> {
        let answer = params.object("inputResponses").and_then(|responses| responses.get(KEY));
        let is_own = |state: &str| {
            answer.is_some()
                || (state.len() == STATE_DIGITS
                    && state.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let state = params.string("requestState").filter(|state| is_own(state))?;
        Some((state.into_owned(), answer.map_or(Self::None, Self::read)))
    }
}
