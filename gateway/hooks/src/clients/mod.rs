//! One module for each client's format.

pub mod claude_code;
pub mod cline;
pub mod codex;
pub mod cursor;
pub mod gemini;

use crate::fields::Fields;
use crate::{EventError, EventKind, Moment};

/// What a hook has to say, before it is put in a client's words.
#[derive(Clone, Copy)]
pub enum Reply<'a> {
    Nothing,
    /// A client that cannot ask is told to deny.
    Ask {
        reason: &'a str,
        hint: &'a str,
    },
    Deny(&'a str),
    /// The model is to get these words in place of the output.
    Withhold(&'a str),
    Replace {
        output: &'a str,
        notice: &'a str,
    },
    /// Words for the user, which stop nothing.
    Warn(&'a str),
}

/// The moment of an event whose name toolgate does not know. One about a tool may be a call that
/// is about to run, as when a hook's command names the wrong client.
fn moment_of_unknown(event: &Fields<'_>) -> Moment {
    let is_about_a_tool = ["tool_name", "tool_input", "command", "tool_call", "preToolUse"];
    let is_named = event.text("hook_event_name").or(event.text("hookName")).is_some();
    if !is_named || is_about_a_tool.iter().any(|key| event.has(key)) {
        return Moment::BeforeCall;
    }
    Moment::Other
}

/// The kind of an event that a client's module has no use for, and puts at `moment`.
fn kind_of_unused(moment: Moment) -> Result<EventKind, EventError> {
    if moment == Moment::BeforeCall { Err(EventError::UnknownEvent) } else { Ok(EventKind::Other) }
}
