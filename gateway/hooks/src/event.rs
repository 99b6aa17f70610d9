//! A hook's event and its verdict, in terms that are the same for every client.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Event {
    /// `name/version`, or the name alone.
    pub client: String,
    /// The client's id for the session, which is the run.
    pub session: String,
    /// The subagent that the event is about, if it is not the main one.
    pub agent: Option<String>,
    pub folders: Folders,
    pub kind: EventKind,
}

/// Absolute paths on the client's machine, as far as the event tells.
#[derive(Debug, Clone, Default)]
pub struct Folders {
    pub cwd: Option<PathBuf>,
    pub project: Option<PathBuf>,
    pub home: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub enum EventKind {
    Before {
        tool: ToolUse,
        asking: Asking,
    },
    After {
        tool: ToolUse,
        report: Report,
    },
    /// The user's own words. They begin a turn, so they end the one before as well.
    Prompt(String),
    /// The agent has stopped, so a call that it has not reported on did not run to its end.
    TurnEnded,
    /// The whole session is over, with its subagents.
    SessionEnded,
    /// Nothing that toolgate needs.
    Other,
}

/// How a call that needs approval can get it.
#[derive(Debug, Clone, Copy)]
pub struct Asking {
    /// The client puts a [`Verdict::Ask`] to its user, and never runs the call unasked.
    pub client_asks: bool,
    /// How long the call can be held, with time to spare before the client gives up on the hook.
    pub patience: Duration,
}

/// One use of a tool, as the client counts them.
#[derive(Debug, Clone)]
pub struct ToolUse {
    /// The client's id for it, if the events before and after it both have one.
    pub id: Option<String>,
    /// The client's name for the tool.
    pub name: String,
    /// Set if the tool is an MCP server's.
    pub mcp: Option<McpTool>,
    /// One for each command, file or page, so that a rule sees each. Never empty.
    pub actions: Vec<Action>,
    /// The client may have announced this use already. An action that is open under the same id,
    /// with the same arguments, is that one and no new call.
    pub may_come_twice: bool,
}

#[derive(Debug, Clone)]
pub struct McpTool {
    /// The name of the client's entry for the server, if the event tells.
    pub server: Option<String>,
    /// The server's name for the tool, as far as the client has kept it.
    pub tool: String,
}

/// A call as rules and the ledger know it.
///
/// | `tool` | `arguments` |
/// |---|---|
/// | `shell` | `command`; `cwd` if the call names a folder of its own |
/// | `read` | `path`; `pattern` and `glob` for a search in files |
/// | `write` | `path`, and one of `content`, `edits`, `patch` and `delete: true` |
/// | `fetch` | `url`, and perhaps `prompt` |
/// | `mcp__SERVER__TOOL` | As they came |
/// | Any other, by the client's name for it | As they came |
///
/// `edits` is a list of `{old_text, new_text}`, with `all: true` for every occurrence, or of
/// `{line, new_text}` for an insertion before that line. `patch` is this file's part of a patch.
/// `path` and `cwd` are absolute if the working folder is known. A `write` has `searched: true` if
/// the client, finding no such file, would edit one of that name elsewhere in the project.
#[derive(Debug, Clone)]
pub struct Action {
    pub tool: String,
    /// An object.
    pub arguments: Value,
}

/// What the client says of a use that has run.
#[derive(Debug, Clone)]
pub struct Report {
    /// One for each action, in their order.
    pub results: Vec<ActionResult>,
    /// The output in the client's own form, as JSON text. `None` unless a hook can replace it.
    pub replaceable: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ActionResult {
    /// The text that the model would read.
    pub text: String,
    pub ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// It was refused in the client, or interrupted there.
    Cancelled,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// The client goes on as it would without the hook. It never grants anything.
    NoObjection,
    /// The client is to ask its user. `hint` is for the user alone, and never for the model.
    Ask { reason: String, hint: String },
    /// With words for the model.
    Deny(String),
    /// The model is to get `output`, a [`Report::replaceable`] that is redacted, and `notice`.
    Replace { output: String, notice: String },
}
