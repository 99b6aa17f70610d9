//! The inputs of Cline's tools, in every spelling that they accept.

use serde_json::{Value, json};

use crate::actions::{Change, MAX_ACTIONS, command_line};
use crate::fields::{listed, one_of, optional, string, strings};
use crate::paths::with_literal_tilde;
use crate::{Action, EventError, Folders, McpTool, ToolUse, patch};

/// The tools that reject an input without the fields that they need, and so do nothing with it.
pub const STRICT: [&str; 6] =
    ["run_commands", "read_files", "search_codebase", "editor", "apply_patch", "fetch_web_content"];

const PATH: [&str; 3] = ["path", "file_path", "filePath"];

pub fn tool_use(
    id: Option<String>,
    name: String,
    input: &Value,
    folders: &Folders,
) -> Result<ToolUse, EventError> {
    if let Some(mcp) = McpTool::split(&name) {
        return Ok(ToolUse::of_mcp(id, name, mcp, input));
    }
    if name == "use_mcp_tool" {
        let server = Some(string(input, &["server_name"])?.to_owned());
        let mcp = McpTool { server, tool: string(input, &["tool_name"])?.to_owned() };
        return Ok(ToolUse::of_mcp(id, name, mcp, input.get("arguments").unwrap_or(&Value::Null)));
    }
    let actions = actions(&name, input, folders)?;
    ToolUse::new(id, name, actions)
}

/// Of two names for a tool, the second is that of extensions before version 4.
fn actions(name: &str, input: &Value, folders: &Folders) -> Result<Vec<Action>, EventError> {
    let write = |change| {
        let path = with_literal_tilde(string(input, &["path", "absolutePath"])?);
        Ok(vec![Action::write(folders, &path, change)])
    };
    match name {
        "run_commands" | "execute_command" => {
            let commands = commands(input)?;
            Ok(commands.iter().map(|command| Action::shell(folders, command, None)).collect())
        }
        "read_files" | "read_file" => {
            let read = |path| Action::read(folders, &with_literal_tilde(path));
            Ok(files(input)?.into_iter().map(read).collect())
        }
        "search_codebase" => {
            let queries = strings(input.get("queries").unwrap_or(input), "queries")?;
            let search = |query| Action::search(folders, None, Some(query), None);
            Ok(queries.into_iter().map(search).collect())
        }
        "search_files" => {
            let path = optional(input, &["path"])?;
            let glob = optional(input, &["file_pattern"])?;
            Ok(vec![Action::search(folders, path, optional(input, &["regex"])?, glob)])
        }
        "editor" => write(change(input)?),
        "write_to_file" => write(Change::Content(string(input, &["content"])?)),
        "replace_in_file" => write(Change::Patch(string(input, &["diff"])?)),
        "apply_patch" => {
            let text = input.as_str().map_or_else(|| string(input, &["input"]), Ok)?;
            Ok(patch::writes(folders, text))
        }
        "fetch_web_content" | "web_fetch" => {
            let fetch = |at| Ok(Action::fetch(string(at, &["url"])?, optional(at, &["prompt"])?));
            one_of(input, &["requests", "url"])?;
            listed(input.get("requests").unwrap_or(input)).iter().map(fetch).collect()
        }
        _ => Ok(vec![Action::by_name(name, input)]),
    }
}

/// The commands as Cline runs them. It joins a here-document that was split into several.
fn commands(input: &Value) -> Result<Vec<String>, EventError> {
    let entries = match one_of(input, &["commands", "command", "cmd"])? {
        Some(("commands" | "cmd", entries)) => listed(entries),
        _ => listed(input),
    };
    if entries.len() > MAX_ACTIONS {
        return Err(EventError::TooManyActions);
    }
    let mut commands = Vec::new();
    let mut rest = entries;
    while let Some((entry, later)) = rest.split_first() {
        let mut command = command(entry)?;
        let (body, after) = later.split_at(here_document_length(entry, later));
        for line in body.iter().filter_map(Value::as_str) {
            command.extend(["\n", line]);
        }
        commands.push(command);
        rest = after;
    }
    Ok(commands)
}

fn command(entry: &Value) -> Result<String, EventError> {
    if let Some(command) = entry.as_str() {
        return Ok(command.to_owned());
    }
    let expected = "a list of commands, each a string";
    let program = optional(entry, &["command"])?;
    let program = program.ok_or(EventError::Input { field: "commands", expected })?;
    match entry.get("args") {
        Some(args @ Value::Array(words)) if !words.is_empty() => {
            command_line([program].into_iter().chain(strings(args, "args")?))
        }
        // Cline may hand this to a shell, so it is judged as a whole command line.
        None | Some(Value::Null | Value::Array(_)) => Ok(program.to_owned()),
        // Cline drops these and gives `command` to a shell, which is not what was meant.
        Some(_) => Err(EventError::Input { field: "args", expected: "a list of strings" }),
    }
}

/// How many of the `later` entries are the body and the end of a here-document that `entry` begins.
fn here_document_length(entry: &Value, later: &[Value]) -> usize {
    let Some(delimiter) = entry.as_str().and_then(delimiter) else { return 0 };
    let mut lines = later.iter().map_while(Value::as_str);
    lines.position(|line| line.trim() == delimiter).map_or(0, |last| last + 1)
}

/// The word after the first `<<`, as Cline finds it: with no regard for quotes around it.
fn delimiter(command: &str) -> Option<&str> {
    command.match_indices("<<").find_map(|(at, _)| {
        let (before, rest) = command.split_at_checked(at)?;
        if before.ends_with('<') {
            return None;
        }
        let rest = rest.strip_prefix("<<")?;
        let rest = rest.strip_prefix('-').unwrap_or(rest).trim_start();
        let quoted = |quote| Some(rest.strip_prefix(quote)?.split_once(quote)?.0);
        let bare =
            || rest.split(|c: char| !c.is_ascii_alphanumeric() && !"_./-".contains(c)).next();
        quoted('"').or_else(|| quoted('\'')).or_else(bare).filter(|word| !word.is_empty())
    })
}

fn files(input: &Value) -> Result<Vec<&str>, EventError> {
    let spellings = ["files", "paths", "file_paths", "path", "file_path", "filePath"];
    let entries = match one_of(input, &spellings)? {
        Some((key, entries)) if !PATH.contains(&key) => listed(entries),
        _ => listed(input),
    };
    // Cline adds a range that stands alone to the file before it.
    let is_range = |entry: &Value| {
        let is_bound = |key: &String| key == "start_line" || key == "end_line";
        entry.as_object().is_some_and(|fields| fields.keys().all(is_bound))
    };
    let requests = entries.iter().filter(|entry| !is_range(entry));
    requests.map(|entry| entry.as_str().map_or_else(|| string(entry, &PATH), Ok)).collect()
}

fn change(input: &Value) -> Result<Change<'_>, EventError> {
    let new = string(input, &["new_text"])?;
    if let Some((field, line)) = one_of(input, &["insert_line"])? {
        let line = line.as_u64().or_else(|| line.as_str()?.trim().parse().ok());
        let line = line.ok_or(EventError::Input { field, expected: "a line's number" })?;
        return Ok(Change::Edits(vec![json!({ "line": line, "new_text": new })]));
    }
    Ok(match optional(input, &["old_text"])? {
        None | Some("") => Change::Content(new),
        Some(old) => Change::Edits(vec![json!({ "old_text": old, "new_text": new })]),
    })
}
