//! Why an event cannot be judged. No message quotes a value, which could be a secret.

use toolgate_wire::json::JsonError;

use crate::actions::MAX_ACTIONS;

#[derive(Debug, thiserror::Error)]
pub enum EventError {
    #[error("the event is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("the event is not a JSON object with each key once: {0}")]
    NotAnObject(#[from] JsonError),
    #[error("the event has no `{0}`; check that the hook's command names the client that runs it")]
    Missing(&'static str),
    #[error("the event is about a tool, but is of a kind that toolgate does not know")]
    UnknownEvent,
    #[error("the tool's input needs `{field}`, as {expected}")]
    Input { field: &'static str, expected: &'static str },
    #[error("the tool's input has both `{0}` and `{1}`; give only one of them")]
    TwoSpellings(&'static str, &'static str),
    #[error("the tool's input names no command, file or address")]
    NoAction,
    #[error("the tool's input names over {MAX_ACTIONS} commands, files or addresses; split it")]
    TooManyActions,
}
