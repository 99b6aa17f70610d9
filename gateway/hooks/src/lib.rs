//! The hook events of coding agents, and the answers that each understands. No I/O.
//!
//! Each module of `clients` has three functions. `moment` says where in a call an event stands,
//! and works on events that cannot be read. `read` makes an [`Event`]. `write` puts a `Reply` in
//! the client's words. This module decides which reply a verdict or a failure calls for.

mod actions;
mod clients;
mod error;
mod event;
mod fields;
mod output;
mod patch;
mod paths;
mod prompt;
mod timing;

use std::time::Duration;

pub use clients::cline::{REFUSED as CLINE_REFUSED_KEY, STRICT as CLINE_STRICT_TOOLS};
use clients::{Reply, claude_code, cline, codex, cursor, gemini};
pub use error::EventError;
pub use event::{
    Action, ActionResult, Asking, Ending, Event, EventKind, Folders, McpTool, Report, ToolUse,
    Verdict,
};
use fields::Fields;
use strum::{EnumString, IntoStaticStr, VariantNames};
pub use timing::Moment;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum HookClient {
    ClaudeCode,
    Cline,
    Cursor,
    Codex,
    Gemini,
}

/// What a hook hands back to its client. Over HTTP, `stdout` is the body of a 200.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Answer {
    pub stdout: String,
    pub stderr: String,
    pub status: u8,
}

/// The exit status by which a hook stops a call, whatever it has printed.
const BLOCKING_STATUS: u8 = 2;

impl HookClient {
    pub fn read(self, text: &str) -> Result<Event, EventError> {
        let event = Fields::parse(text)?;
        match self {
            Self::ClaudeCode => claude_code::read(&event),
            Self::Cline => cline::read(&event),
            Self::Cursor => cursor::read(&event),
            Self::Codex => codex::read(&event),
            Self::Gemini => gemini::read(&event),
        }
    }

    /// The answer to the event in `text`, which has been [read](Self::read).
    pub fn answer(self, text: &str, verdict: &Verdict) -> Answer {
        let event = Fields::salvage(text);
        let reply = match (self.moment(&event), verdict) {
            (Moment::BeforeCall, Verdict::Deny(reason)) => Reply::Deny(reason),
            (Moment::BeforeCall, Verdict::Ask { reason, hint }) => Reply::Ask { reason, hint },
            (Moment::AfterCall, Verdict::Deny(reason)) => Reply::Withhold(reason),
            (Moment::AfterCall, Verdict::Replace { output, notice }) => {
                Reply::Replace { output, notice }
            }
            _ => Reply::Nothing,
        };
        Answer { stdout: self.write(&event, reply), ..Answer::default() }
    }

    /// The answer when `text` cannot be read or judged. It stops a call that has yet to run.
    pub fn failure(self, text: &str, problem: &str) -> Answer {
        let event = Fields::salvage(text);
        let moment = self.moment(&event);
        let consequence = match moment {
            Moment::BeforeCall => "could not check this call, so it did not run",
            Moment::AfterCall => "could not check the output of this call, which has run",
            Moment::SessionEnd | Moment::Other => "could not take note of this event",
        };
        let message = format!(
            "toolgate {consequence}: {}\nIf this goes on, the user can run `toolgate doctor` to \
             find the cause, or `toolgate disconnect {}` to remove the hooks.",
            problem.trim_end(),
            <&str>::from(self),
        );
        let reply = match moment {
            Moment::BeforeCall => Reply::Deny(&message),
            Moment::AfterCall => Reply::Withhold(&message),
            Moment::SessionEnd | Moment::Other => Reply::Warn(&message),
        };
        // At any other moment the status would block the prompt, or keep the agent from stopping.
        // Cline takes no notice of it.
        let is_blocking = moment == Moment::BeforeCall && self != Self::Cline;
        Answer {
            stdout: self.write(&event, reply),
            stderr: format!("{message}\n"),
            status: if is_blocking { BLOCKING_STATUS } else { 0 },
        }
    }

    /// How long a hook may take over the event in `text` before it must give its
    /// [failure](Self::failure), as the client would soon stop waiting.
    pub fn deadline(self, text: &str) -> Duration {
        let event = Fields::salvage(text);
        timing::deadline(match self {
            Self::Cline => cline::timeout(&event),
            _ => self.timeout(self.moment(&event)),
        })
    }

    /// An event that does not say what it is counts as one before a call, so that it fails closed.
    fn moment(self, event: &Fields<'_>) -> Moment {
        match self {
            Self::ClaudeCode => claude_code::moment(event),
            Self::Cline => cline::moment(event),
            Self::Cursor => cursor::moment(event),
            Self::Codex => codex::moment(event),
            Self::Gemini => gemini::moment(event),
        }
    }

    fn write(self, event: &Fields<'_>, reply: Reply<'_>) -> String {
        let json = match self {
            Self::ClaudeCode => claude_code::write(event, reply),
            Self::Cline => cline::write(event, reply),
            Self::Cursor => Some(cursor::write(event, reply)),
            Self::Codex => codex::write(reply),
            Self::Gemini => gemini::write(reply),
        };
        json.map(|json| json + "\n").unwrap_or_default()
    }
}
