//! Gemini CLI. Its calls have no ids, so the events before and after one are joined by its actions.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Reply, kind_of_unused, moment_of_unknown};
use crate::actions::{Change, MAX_ACTIONS, edit};
use crate::fields::{Fields, one_of, optional, string, strings};
use crate::output::{text_of, with_notice};
use crate::paths::{home_of, with_literal_tilde};
use crate::{
    Action, Ending, Event, EventError, EventKind, Folders, HookClient, McpTool, Moment, Report,
    ToolUse, prompt, timing,
};

const PATH: [&str; 2] = ["file_path", "absolute_path"];

pub fn moment(event: &Fields<'_>) -> Moment {
    match event.text("hook_event_name").as_deref() {
        Some("BeforeTool") => Moment::BeforeCall,
        Some("AfterTool") => Moment::AfterCall,
        Some("SessionEnd") => Moment::SessionEnd,
        _ => moment_of_unknown(event),
    }
}

pub fn read(event: &Fields<'_>) -> Result<Event, EventError> {
    let name = event.required("hook_event_name")?;
    let session = event.required("session_id")?;
    let home = home_of(event.text("transcript_path"), "/.gemini/tmp/");
    // A command's `cd` does not outlast it, so the working folder is always the project.
    let folders = Folders::new(event.text("cwd"), event.text("cwd"), home);
    let kind = match name.as_str() {
        "BeforeTool" => {
            let asking = timing::asking(false, HookClient::Gemini.timeout(Moment::BeforeCall));
            EventKind::Before { tool: tool_use(event, &folders)?, asking }
        }
        "AfterTool" => {
            let tool = tool_use(event, &folders)?;
            EventKind::After { report: report(event, &tool), tool }
        }
        "BeforeAgent" => prompt::kind_of(event.text("prompt").as_deref()),
        "AfterAgent" => EventKind::TurnEnded,
        "SessionEnd" => EventKind::SessionEnded,
        _ => kind_of_unused(moment(event))?,
    };
    Ok(Event { client: "gemini".to_owned(), session, agent: None, folders, kind })
}

fn tool_use(event: &Fields<'_>, folders: &Folders) -> Result<ToolUse, EventError> {
    let name = event.required("tool_name")?;
    let input = event.input("tool_input")?;
    if let Some(mcp) = mcp_tool(event, &name) {
        return Ok(ToolUse::of_mcp(None, name, mcp, &input));
    }
    let actions = actions(&name, &input, folders)?;
    ToolUse::new(None, name, actions)
}

/// The name is `mcp_SERVER_TOOL`, which cannot be split if the server's has a `_`.
fn mcp_tool(event: &Fields<'_>, name: &str) -> Option<McpTool> {
    let context = event.object("mcp_context").unwrap_or_default();
    if let Some(tool) = context.text("tool_name") {
        return Some(McpTool { server: context.text("server_name"), tool });
    }
    let (server, tool) = name.strip_prefix("mcp_")?.split_once('_')?;
    Some(McpTool { server: Some(server.to_owned()), tool: tool.to_owned() })
}

fn actions(name: &str, input: &Value, folders: &Folders) -> Result<Vec<Action>, EventError> {
    let paths = || string(input, &PATH).map(readings);
    let folder = optional(input, &["dir_path", "directory", "path"]);
    let folder = folder.map(|folder| folder.map(decoded));
    Ok(match name {
        "run_shell_command" => {
            vec![Action::shell(folders, string(input, &["command"])?, folder?.as_deref())]
        }
        "read_file" => paths()?.iter().map(|path| Action::read(folders, path)).collect(),
        "read_many_files" => many_files(input, folders)?,
        "grep_search" | "search_file_content" => {
            let pattern = optional(input, &["pattern"])?;
            let glob = optional(input, &["include_pattern", "include"])?;
            vec![Action::search(folders, folder?.as_deref(), pattern, glob)]
        }
        "write_file" => {
            let content = string(input, &["content"])?;
            let write = |path: &String| Action::write(folders, path, Change::Content(content));
            paths()?.iter().map(write).collect()
        }
        "replace" => {
            let expected = input.get("expected_replacements").and_then(Value::as_u64);
            let is_for_all =
                input.get("allow_multiple") == Some(&true.into()) || expected > Some(1);
            let edits = vec![edit(input, is_for_all)?];
            // An edit with no old text makes a file, and looks for none.
            let has_old_text = !string(input, &["old_string"])?.is_empty();
            let is_searched = has_old_text && !string(input, &PATH)?.starts_with('/');
            let write = |path: &String| {
                let action = Action::write(folders, path, Change::Edits(edits.clone()));
                if is_searched { action.searched() } else { action }
            };
            paths()?.iter().map(write).collect()
        }
        "web_fetch" => fetches(input)?,
        _ => vec![Action::by_name(name, input)],
    })
}

/// Gemini CLI drops NULs from a path and decodes its `%` escapes.
fn decoded(path: &str) -> String {
    let path = path.replace('\0', "");
    with_literal_tilde(&percent_decode_str(&path).decode_utf8().unwrap_or(path.as_str().into()))
}

/// The files that `path` may stand for. A leading `@` is dropped unless a file has that name.
fn readings(path: &str) -> Vec<String> {
    let path = path.replace('\0', "");
    let bare = path.strip_prefix('@').map(|rest| rest.trim_start_matches(['/', '\\']));
    bare.into_iter().chain([path.as_str()]).map(decoded).collect()
}

fn many_files(input: &Value, folders: &Folders) -> Result<Vec<Action>, EventError> {
    let mut actions = Vec::new();
    // Versions that have `paths` read what `include` names as well.
    for field in ["paths", "include"] {
        let Some((_, patterns)) = one_of(input, &[field])? else { continue };
        for pattern in strings(patterns, field)? {
            let pattern = pattern.replace('\\', "/");
            actions.push(match pattern.contains(['*', '?', '[', '{', '(']) {
                true => Action::search(folders, None, None, Some(&pattern)),
                false => Action::read(folders, &with_literal_tilde(&pattern)),
            });
        }
    }
    Ok(actions)
}

/// The addresses are the words of the prompt that have `://`, and `url` if there is one.
fn fetches(input: &Value) -> Result<Vec<Action>, EventError> {
    let prompt = optional(input, &["prompt"])?;
    let words = prompt.unwrap_or_default().split(|c: char| c.is_whitespace() || c == '\u{feff}');
    let mut urls = Vec::from_iter(optional(input, &["url"])?);
    urls.extend(words.filter(|word| word.contains("://")));
    urls.dedup();
    if urls.len() > MAX_ACTIONS {
        return Err(EventError::TooManyActions);
    }
    Ok(urls.into_iter().map(|url| Action::fetch(url, prompt)).collect())
}

fn report(event: &Fields<'_>, tool: &ToolUse) -> Report {
    let response = event.object("tool_response").unwrap_or_default();
    let error = response.object("error").unwrap_or_default();
    // Of a call that has failed, the model reads only the error's message.
    let output = error.json("message").or(response.json("llmContent"));
    let text = output.map(text_of).unwrap_or_default();
    // A command's status is among the last lines, and is left out if it is 0.
    let is_status = |line: &str| line.starts_with("Exit Code: ") && line != "Exit Code: 0";
    let has_status = tool.name == "run_shell_command" && text.lines().rev().take(4).any(is_status);
    let ending = Ending::failed_if(response.has("error") || has_status);
    Report::of_whole(tool, text, ending).replacing(output)
}

pub fn write(reply: Reply<'_>) -> Option<String> {
    // After a call, the reason for a denial takes the place of the output.
    let deny = |reason: &str| json!({ "decision": "deny", "reason": reason }).to_string();
    match reply {
        Reply::Nothing => None,
        Reply::Warn(message) => Some(json!({ "systemMessage": message }).to_string()),
        Reply::Deny(reason) | Reply::Ask { reason, .. } | Reply::Withhold(reason) => {
            Some(deny(reason))
        }
        Reply::Replace { output, notice } => Some(deny(&with_notice(output, notice))),
    }
}
