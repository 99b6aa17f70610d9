//! Codex. Its events have Claude Code's shape, but it runs a call that a hook asks about.

use serde_json::{Value, json};

use super::{Reply, claude_code, kind_of_unused, moment_of_unknown};
use crate::actions::command_line;
use crate::fields::{Fields, one_of, optional, string, strings};
use crate::output::{text_of, with_notice};
use crate::paths::{home_of, with_literal_tilde};
use crate::{
    Action, Ending, Event, EventError, EventKind, Folders, HookClient, McpTool, Moment, Report,
    ToolUse, patch, prompt, timing,
};

pub fn moment(event: &Fields<'_>) -> Moment {
    match event.text("hook_event_name").as_deref() {
        Some("PreToolUse") => Moment::BeforeCall,
        Some("PostToolUse") => Moment::AfterCall,
        Some("SessionEnd" | "Interrupt") => Moment::SessionEnd,
        Some("PermissionRequest") => Moment::Other,
        _ => moment_of_unknown(event),
    }
}

pub fn read(event: &Fields<'_>) -> Result<Event, EventError> {
    let name = event.required("hook_event_name")?;
    let session = event.required("session_id")?;
    let home = home_of(event.text("transcript_path"), "/.codex/sessions/");
    let folders = Folders::new(event.text("cwd"), event.text("workspace_cwd"), home);
    let agent = event.text("agent_id");
    let kind = match name.as_str() {
        "PreToolUse" => {
            let asking = timing::asking(false, HookClient::Codex.timeout(Moment::BeforeCall));
            EventKind::Before { tool: tool_use(event, &folders)?, asking }
        }
        "PostToolUse" => {
            let tool = tool_use(event, &folders)?;
            EventKind::After { report: report(event, &tool), tool }
        }
        // A subagent's prompt is written by the agent that started it.
        "UserPromptSubmit" if agent.is_none() => prompt::kind_of(event.text("prompt").as_deref()),
        "Stop" | "Interrupt" => EventKind::TurnEnded,
        "SubagentStop" if agent.is_some() => EventKind::TurnEnded,
        "SessionEnd" => EventKind::SessionEnded,
        _ => kind_of_unused(moment(event))?,
    };
    Ok(Event { client: "codex".to_owned(), session, agent, folders, kind })
}

fn tool_use(event: &Fields<'_>, folders: &Folders) -> Result<ToolUse, EventError> {
    let id = event.text("tool_use_id");
    let name = event.required("tool_name")?;
    let input = event.input("tool_input")?;
    if let Some(mcp) = name.strip_prefix("mcp__").and_then(McpTool::split) {
        return Ok(ToolUse::of_mcp(id, name, mcp, &input));
    }
    let actions = match name.as_str() {
        "Bash" | "shell" | "shell_command" | "local_shell" | "exec_command" => {
            shell(&input, folders)?
        }
        "apply_patch" => {
            let text = input.as_str().map_or_else(|| string(&input, &["command", "input"]), Ok)?;
            patch::writes(folders, text)
        }
        "view_image" => {
            vec![Action::read(folders, &with_literal_tilde(string(&input, &["path"])?))]
        }
        name => vec![Action::by_name(name, &input)],
    };
    // A patch in a shell command is announced again under an id of its own, and only that is
    // reported on. The command's id makes one use of the two.
    let parent = if name == "apply_patch" { event.text("parent_tool_use_id") } else { None };
    let may_come_twice = parent.is_some();
    Ok(ToolUse { may_come_twice, ..ToolUse::new(parent.or(id), name, actions)? })
}

fn shell(input: &Value, folders: &Folders) -> Result<Vec<Action>, EventError> {
    let cwd = optional(input, &["workdir", "cwd"])?;
    let Some((field, argv @ Value::Array(_))) = one_of(input, &["command", "cmd"])? else {
        return Ok(patch::shell_actions(folders, string(input, &["command", "cmd"])?, cwd));
    };
    let words = strings(argv, field)?;
    let patched = match words.as_slice() {
        [] => return Err(EventError::NoAction),
        [program, text] if patch::is_program(program) => {
            return Ok(patch::writes(&folders.within(cwd.unwrap_or(".")), text));
        }
        [_, "-c" | "-lc", script] => patch::shell_actions(folders, script, cwd),
        _ => Vec::new(),
    };
    let whole = Action::shell(folders, &command_line(words)?, cwd);
    Ok([whole].into_iter().chain(patched.into_iter().filter(|at| at.tool == "write")).collect())
}

/// Codex gives no exit status for a command, so only a patch or an MCP tool is seen to fail.
fn report(event: &Fields<'_>, tool: &ToolUse) -> Report {
    let output = event.json("tool_response");
    let text = output.map(text_of).unwrap_or_default();
    let status = text.lines().next().and_then(|line| line.strip_prefix("Exit code: "));
    let has_failed = status.is_some_and(|status| status != "0")
        || output.is_some_and(|output| Fields::salvage(output).is_true("isError"));
    Report::of_whole(tool, text, Ending::failed_if(has_failed)).replacing(output)
}

pub fn write(reply: Reply<'_>) -> Option<String> {
    // After a call, the reason for a block takes the place of the output.
    let block = |reason: &str| json!({ "decision": "block", "reason": reason }).to_string();
    match reply {
        Reply::Nothing => None,
        Reply::Warn(message) => Some(json!({ "systemMessage": message }).to_string()),
        Reply::Deny(reason) | Reply::Ask { reason, .. } => Some(claude_code::denial(reason)),
        Reply::Withhold(reason) => Some(block(reason)),
        Reply::Replace { output, notice } => Some(block(&with_notice(output, notice))),
    }
}
