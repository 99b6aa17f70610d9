//! The hook events of coding agents, and the answers that each understands. No I/O.

mod event;

pub use event::{
    Action, ActionResult, Asking, Ending, Event, EventKind, Folders, McpTool, Report, ToolUse,
    Verdict,
};
use strum::{EnumString, IntoStaticStr, VariantNames};

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum HookClient {
    ClaudeCode,
    Cline,
    Cursor,
    Codex,
    Gemini,
}

#[derive(Debug, thiserror::Error)]
pub enum EventError {
    #[error("the event is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
}

/// What a hook hands back to its client. Over HTTP, `stdout` is the body of a 200.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Answer {
    pub stdout: String,
    pub stderr: String,
    pub status: u8,
}

impl HookClient {
    pub fn read(self, _text: &str) -> Result<Event, EventError> {
        unimplemented!()
    }

    /// The answer to the event in `text`, which has been [read](Self::read).
    pub fn answer(self, _text: &str, _verdict: &Verdict) -> Answer {
        unimplemented!()
    }

    /// The answer when `text` cannot be read or judged. It stops a call that has yet to run.
    pub fn failure(self, _text: &str, _problem: &str) -> Answer {
        unimplemented!()
    }

    /// How long a hook may take over the event in `text` before it must give its
    /// [failure](Self::failure), as the client would soon stop waiting.
    pub fn deadline(self, _text: &str) -> std::time::Duration {
        unimplemented!()
    }
}
