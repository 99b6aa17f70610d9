//! A yes-or-no question to the person at the client, in both eras.

use serde_json::json;

use crate::json::{Object, ObjectWriter};
use crate::result::RESULT_TYPE;

pub const METHOD: &str = "elicitation/create";
/// Names the question in a modern exchange.
const KEY: &str = "toolgate-approval";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    /// Dismissed, failed or unreadable.
    None,
}

/// Whether a client with these capabilities can show a form. Declaring no mode means forms.
pub fn is_supported(capabilities: &Object<'_>) -> bool {
    let modes = capabilities.object("elicitation");
    modes.is_some_and(|modes| modes.present("form").is_some() || modes.present("url").is_none())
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
    let request = ObjectWriter::default().string("method", METHOD).raw("params", params).finish();
    ObjectWriter::default()
        .string(RESULT_TYPE, "input_required")
        .raw("inputRequests", &ObjectWriter::default().raw(KEY, &request).finish())
        .string("requestState", state)
        .finish()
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
        Some((params.string("requestState")?.into_owned(), answer.map_or(Self::None, Self::read)))
    }
}
