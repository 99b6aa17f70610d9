//! Claude Code, whose hooks are commands or HTTP requests with the same JSON.

use serde_json::{Value, json};
use toolgate_wire::json::{ObjectWriter, quote};

use super::{Reply, kind_of_unused, moment_of_unknown};
use crate::actions::{Change, replacement};
use crate::fields::{Fields, listed, optional, string};
use crate::output::{emptied, text_of};
use crate::paths::home_of;
use crate::{
    Action, Ending, Event, EventError, EventKind, Folders, HookClient, McpTool, Moment, Report,
    ToolUse, prompt, timing,
};

/// The modes in which a hook's `ask` brings up the dialog. In `dontAsk` nobody could answer it.
const ASKING_MODES: [&str; 5] = ["default", "plan", "acceptEdits", "auto", "bypassPermissions"];

/// Cursor runs Claude Code's hooks as well as its own, with its own events. Those are left to the
/// hooks of `connect cursor`, so that no call is judged twice.
fn is_from_cursor(event: &Fields<'_>) -> bool {
    event.has("cursor_version") && event.has("conversation_id")
}

pub fn moment(event: &Fields<'_>) -> Moment {
    match event.text("hook_event_name").as_deref() {
        _ if is_from_cursor(event) => Moment::Other,
        Some("PreToolUse") => Moment::BeforeCall,
        Some("PostToolUse") => Moment::AfterCall,
        Some("SessionEnd") => Moment::SessionEnd,
        Some("PostToolUseFailure" | "PermissionDenied" | "PermissionRequest") => Moment::Other,
        _ => moment_of_unknown(event),
    }
}

pub fn read(event: &Fields<'_>) -> Result<Event, EventError> {
    let name = event.required("hook_event_name")?;
    let home = home_of(event.text("transcript_path"), "/.claude/projects/");
    let folders = Folders::new(event.text("cwd"), None, home);
    let agent = event.text("agent_id");
    let kind = match name.as_str() {
        _ if is_from_cursor(event) => EventKind::Other,
        "PreToolUse" => {
            let mode = event.text("permission_mode");
            let client_asks = mode.is_none_or(|mode| ASKING_MODES.contains(&mode.as_str()));
            let timeout = HookClient::ClaudeCode.timeout(Moment::BeforeCall);
            let asking = timing::asking(client_asks, timeout);
            EventKind::Before { tool: tool_use(event, &folders)?, asking }
        }
        "PostToolUse" => {
            let tool = tool_use(event, &folders)?;
            EventKind::After { report: report(event, &tool), tool }
        }
        "PostToolUseFailure" | "PermissionDenied" => {
            let tool = tool_use(event, &folders)?;
            let is_cancelled = name == "PermissionDenied" || event.is_true("is_interrupt");
            let ending = if is_cancelled { Ending::Cancelled } else { Ending::Failed };
            let text = event.text("error").or(event.text("reason")).unwrap_or_default();
            EventKind::After { report: Report::of_whole(&tool, text, ending), tool }
        }
        "UserPromptSubmit" if agent.is_none() => prompt::kind_of(event.text("prompt").as_deref()),
        "Stop" | "StopFailure" => EventKind::TurnEnded,
        // Without an id it would end the main agent's turn.
        "SubagentStop" if agent.is_some() => EventKind::TurnEnded,
        "SessionEnd" => EventKind::SessionEnded,
        _ => kind_of_unused(moment(event))?,
    };
    let session = match kind {
        EventKind::Other => event.text("session_id").unwrap_or_default(),
        _ => event.required("session_id")?,
    };
    Ok(Event { client: "claude-code".to_owned(), session, agent, folders, kind })
}

fn tool_use(event: &Fields<'_>, folders: &Folders) -> Result<ToolUse, EventError> {
    let id = event.text("tool_use_id");
    let name = event.required("tool_name")?;
    let input = event.input("tool_input")?;
    if let Some(mcp) = name.strip_prefix("mcp__").and_then(McpTool::split) {
        return Ok(ToolUse::of_mcp(id, name, mcp, &input));
    }
    let actions = match name.as_str() {
        "Monitor" => monitor(&input, folders)?,
        name => vec![action(name, &input, folders)?],
    };
    ToolUse::new(id, name, actions)
}

fn action(name: &str, input: &Value, folders: &Folders) -> Result<Action, EventError> {
    // Claude Code trims a path before it opens the file.
    let path = || string(input, &["file_path", "notebook_path"]).map(str::trim);
    let write = |change| Ok(Action::write(folders, path()?, change));
    match name {
        "Bash" | "PowerShell" => Ok(Action::shell(folders, string(input, &["command"])?, None)),
        "Read" | "NotebookRead" => Ok(Action::read(folders, path()?)),
        "Grep" => Ok(Action::search(
            folders,
            optional(input, &["path"])?.map(str::trim),
            optional(input, &["pattern"])?,
            optional(input, &["glob"])?,
        )),
        "Write" => write(Change::Content(string(input, &["content"])?)),
        "Edit" => write(Change::Edits(vec![replacement(input)?])),
        "MultiEdit" => {
            let edits = listed(input.get("edits").unwrap_or(&Value::Null));
            write(Change::Edits(edits.iter().map(replacement).collect::<Result<_, _>>()?))
        }
        "NotebookEdit" => Ok(Action::write(folders, path()?, Change::Patch(&cell_patch(input)?))),
        "WebFetch" => Ok(Action::fetch(string(input, &["url"])?, optional(input, &["prompt"])?)),
        _ => Ok(Action::by_name(name, input)),
    }
}

/// A monitor watches a command's output or a WebSocket.
fn monitor(input: &Value, folders: &Folders) -> Result<Vec<Action>, EventError> {
    let command = optional(input, &["command"])?;
    let url = optional(input.get("ws").unwrap_or(&Value::Null), &["url"])?;
    let shell = command.map(|command| Action::shell(folders, command, None));
    Ok(shell.into_iter().chain(url.map(|url| Action::fetch(url, None))).collect())
}

/// A change to a notebook's cell, which is no replacement in the text of its file.
fn cell_patch(input: &Value) -> Result<String, EventError> {
    let mode = optional(input, &["edit_mode"])?.unwrap_or("replace");
    let cell = optional(input, &["cell_id"])?.unwrap_or_default();
    let source = optional(input, &["new_source"])?.unwrap_or_default();
    let added: String = source.lines().flat_map(|line| ["+", line, "\n"]).collect();
    Ok(format!("@@ {mode} cell {cell}\n{added}"))
}

/// The output that the model is to get something of. After a write it gets only a confirmation,
/// though the event has the whole file.
fn shown_output<'a>(event: &Fields<'a>) -> Option<&'a str> {
    let name = event.text("tool_name").unwrap_or_default();
    let is_write = matches!(name.as_str(), "Write" | "Edit" | "MultiEdit" | "NotebookEdit");
    if is_write { None } else { event.json("tool_response") }
}

fn report(event: &Fields<'_>, tool: &ToolUse) -> Report {
    let Some(output) = shown_output(event) else {
        return Report::of_whole(tool, String::new(), Ending::Succeeded);
    };
    let fields = Fields::salvage(output);
    let file = fields.object("file").unwrap_or_default();
    if fields.is_true("isImage") || file.has("base64") {
        return Report::of_whole(tool, String::new(), Ending::Succeeded);
    }
    // These outputs repeat the path or the address, which the model has not learned from them.
    let part = match tool.name.as_str() {
        "Read" => file.json("content"),
        "WebFetch" => fields.json("result"),
        _ => None,
    };
    let ending = if fields.is_true("interrupted") { Ending::Cancelled } else { Ending::Succeeded };
    Report::of_whole(tool, text_of(part.unwrap_or(output)), ending).replacing(Some(output))
}

pub fn write(event: &Fields<'_>, reply: Reply<'_>) -> Option<String> {
    match reply {
        Reply::Nothing => None,
        Reply::Warn(_) if is_from_cursor(event) => None,
        Reply::Warn(message) => Some(json!({ "systemMessage": message }).to_string()),
        Reply::Deny(reason) => Some(denial(reason)),
        Reply::Ask { reason, hint } => {
            let mut answer = ObjectWriter::default();
            answer.raw("hookSpecificOutput", &decision("ask", reason).to_string());
            if !hint.is_empty() {
                answer.string("systemMessage", hint);
            }
            Some(answer.finish())
        }
        Reply::Replace { output, notice } => Some(new_output(Some(output), notice)),
        Reply::Withhold(reason) => {
            let is_mcp = event.text("tool_name").is_some_and(|name| name.starts_with("mcp__"));
            let output = if is_mcp { Some(quote(reason)) } else { withheld(event) };
            Some(new_output(output.as_deref(), reason))
        }
    }
}

fn withheld(event: &Fields<'_>) -> Option<String> {
    emptied(shown_output(event)?)
}

pub(super) fn denial(reason: &str) -> String {
    json!({ "hookSpecificOutput": decision("deny", reason) }).to_string()
}

fn decision(decision: &str, reason: &str) -> Value {
    json!({
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    })
}

fn new_output(output: Option<&str>, notice: &str) -> String {
    let mut specific = ObjectWriter::default();
    specific.string("hookEventName", "PostToolUse");
    if let Some(output) = output {
        specific.raw("updatedToolOutput", output);
    }
    if !notice.is_empty() {
        specific.string("additionalContext", notice);
    }
    ObjectWriter::default().raw("hookSpecificOutput", &specific.finish()).finish()
}
