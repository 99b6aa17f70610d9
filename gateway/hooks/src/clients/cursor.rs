//! Cursor, which announces a call twice: as `preToolUse`, and by an older event for its kind of
//! tool. `connect` installs only the first, as that covers every tool and has an id. Both are read.

use serde_json::{Value, json};
use toolgate_wire::json::{ObjectWriter, is_valid, parse_strict};

use super::{Reply, kind_of_unused, moment_of_unknown};
use crate::actions::{Change, replacement};
use crate::fields::{Fields, listed, optional, string};
use crate::output::text_of;
use crate::paths::home_of;
use crate::{
    Action, Ending, Event, EventError, EventKind, Folders, HookClient, McpTool, Moment, Report,
    ToolUse, prompt, timing,
};

const PATH: [&str; 3] = ["file_path", "path", "target_file"];

pub fn moment(event: &Fields<'_>) -> Moment {
    match event.text("hook_event_name").as_deref() {
        Some(
            "preToolUse"
            | "beforeShellExecution"
            | "beforeMCPExecution"
            | "beforeReadFile"
            | "beforeTabFileRead",
        ) => Moment::BeforeCall,
        Some(
            "postToolUse"
            | "postToolUseFailure"
            | "afterShellExecution"
            | "afterMCPExecution"
            | "afterFileEdit",
        ) => Moment::AfterCall,
        Some("sessionEnd") => Moment::SessionEnd,
        _ => moment_of_unknown(event),
    }
}

pub fn read(event: &Fields<'_>) -> Result<Event, EventError> {
    let name = event.required("hook_event_name")?;
    let project = event.first("workspace_roots");
    let home = home_of(event.text("transcript_path"), "/.cursor/projects/");
    let folders = Folders::new(event.text("cwd").or(project.clone()), project, home);
    let kind = match (moment(event), name.as_str()) {
        (Moment::BeforeCall, _) => {
            let asking = timing::asking(false, HookClient::Cursor.timeout(Moment::BeforeCall));
            EventKind::Before { tool: tool_use(event, &name, &folders)?, asking }
        }
        (Moment::AfterCall, _) => {
            let tool = tool_use(event, &name, &folders)?;
            EventKind::After { report: report(event, &name, &tool), tool }
        }
        (_, "beforeSubmitPrompt") => prompt::kind_of(event.text("prompt").as_deref()),
        (_, "stop") => EventKind::TurnEnded,
        (_, "sessionEnd") => EventKind::SessionEnded,
        (moment, _) => kind_of_unused(moment)?,
    };
    let session = match event.text("conversation_id").or(event.text("session_id")) {
        None if !matches!(kind, EventKind::Other) => {
            return Err(EventError::Missing("conversation_id"));
        }
        session => session.unwrap_or_default(),
    };
    let version = event.text("cursor_version");
    let client = version.map_or_else(|| "cursor".to_owned(), |version| format!("cursor/{version}"));
    Ok(Event { client, session, agent: None, folders, kind })
}

fn tool_use(event: &Fields<'_>, kind: &str, folders: &Folders) -> Result<ToolUse, EventError> {
    let single = |name: &str, action| ToolUse::new(None, name.to_owned(), vec![action]);
    match kind {
        "preToolUse" | "postToolUse" | "postToolUseFailure" => {
            let id = event.text("tool_use_id");
            let name = event.required("tool_name")?;
            if let Some(tool) = name.strip_prefix("MCP:") {
                return mcp_use(event, id, tool);
            }
            let action = action(&name, &input(event)?, folders)?;
            ToolUse::new(id, name, vec![action])
        }
        "beforeMCPExecution" | "afterMCPExecution" => {
            mcp_use(event, None, &event.required("tool_name")?)
        }
        // The event after a command has no `cwd`, so the action has none.
        "beforeShellExecution" | "afterShellExecution" => {
            single("Shell", Action::shell(folders, &event.required("command")?, None))
        }
        "beforeReadFile" | "beforeTabFileRead" => {
            single("Read", Action::read(folders, &event.required("file_path")?))
        }
        "afterFileEdit" => {
            let change = edits(&event.input("edits")?)?;
            single("Write", Action::write(folders, &event.required("file_path")?, change))
        }
        _ => Err(EventError::UnknownEvent),
    }
}

/// Some events have the input as JSON in a string.
fn input(event: &Fields<'_>) -> Result<Value, EventError> {
    match event.input("tool_input")? {
        Value::String(json) if is_valid(&json) => Ok(parse_strict(&json)?),
        input => Ok(input),
    }
}

fn mcp_use(event: &Fields<'_>, id: Option<String>, tool: &str) -> Result<ToolUse, EventError> {
    let mcp = McpTool { server: event.text("mcp_server_name"), tool: tool.to_owned() };
    Ok(ToolUse::of_mcp(id, format!("MCP:{tool}"), mcp, &input(event)?))
}

fn action(name: &str, input: &Value, folders: &Folders) -> Result<Action, EventError> {
    let write = |change| Ok(Action::write(folders, string(input, &PATH)?, change));
    match name {
        "Shell" => {
            let cwd = optional(input, &["cwd", "working_directory"])?;
            Ok(Action::shell(folders, string(input, &["command"])?, cwd))
        }
        "Read" => Ok(Action::read(folders, string(input, &PATH)?)),
        "Grep" => Ok(Action::search(
            folders,
            optional(input, &PATH)?,
            optional(input, &["pattern"])?,
            optional(input, &["glob"])?,
        )),
        "Write" | "Edit" | "StrReplace" => match optional(input, &["content", "contents"])? {
            Some(content) => write(Change::Content(content)),
            None => write(edits(input.get("edits").unwrap_or(input))?),
        },
        "Delete" => write(Change::Delete),
        "Fetch" | "WebFetch" => Ok(Action::fetch(string(input, &["url"])?, None)),
        _ => Ok(Action::by_name(name, input)),
    }
}

fn edits(edits: &Value) -> Result<Change<'static>, EventError> {
    Ok(Change::Edits(listed(edits).iter().map(replacement).collect::<Result<_, _>>()?))
}

fn report(event: &Fields<'_>, kind: &str, tool: &ToolUse) -> Report {
    if kind == "postToolUseFailure" {
        let is_refused = event.text("failure_type").as_deref() == Some("permission_denied");
        let is_cancelled = is_refused || event.is_true("is_interrupt");
        let ending = if is_cancelled { Ending::Cancelled } else { Ending::Failed };
        return Report::of_whole(tool, event.text("error_message").unwrap_or_default(), ending);
    }
    if kind == "afterShellExecution" {
        return Report::of_whole(tool, event.text("output").unwrap_or_default(), Ending::Succeeded);
    }
    let key = if kind == "afterMCPExecution" { "result_json" } else { "tool_output" };
    // The output is JSON in a string, as a rule.
    let inner = event.text(key).filter(|json| is_valid(json));
    let output = inner.as_deref().or(event.json(key));
    let fields = Fields::salvage(output.unwrap_or_default());
    let has_failed =
        fields.is_true("isError") || fields.json("exitCode").is_some_and(|status| status != "0");
    let text = output.map(text_of).unwrap_or_default();
    let report = Report::of_whole(tool, text, Ending::failed_if(has_failed));
    if is_replaceable(event) { report.replacing(output) } else { report }
}

fn is_replaceable(event: &Fields<'_>) -> bool {
    event.text("hook_event_name").as_deref() == Some("postToolUse")
        && event.text("tool_name").is_some_and(|name| name.starts_with("MCP:"))
}

/// There is always an answer: with `failClosed`, Cursor takes an empty one for a failure.
pub fn write(event: &Fields<'_>, reply: Reply<'_>) -> String {
    let mut answer = ObjectWriter::default();
    match reply {
        Reply::Deny(reason) | Reply::Ask { reason, .. } => {
            // Some of Cursor's agents give the model the user's message.
            answer.string("permission", "deny");
            answer.string("user_message", reason).string("agent_message", reason);
        }
        Reply::Replace { output, notice } => {
            answer.raw("updated_mcp_tool_output", output).string("additional_context", notice);
        }
        Reply::Withhold(reason) if is_replaceable(event) => {
            let output = json!({ "content": [{ "type": "text", "text": reason }] });
            answer.raw("updated_mcp_tool_output", &output.to_string());
        }
        Reply::Nothing | Reply::Withhold(_) | Reply::Warn(_) => {}
    }
    answer.finish()
}
