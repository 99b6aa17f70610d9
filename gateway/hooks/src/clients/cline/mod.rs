//! Cline: the hook files of its CLI and of its extension, and the plugin that `connect` installs.
//!
//! A hook file is waited for, but its `cancel` ends the whole run, and it cannot replace an output.
//! A plugin can skip one call and replace an output, but Cline waits only 3 s for it. So `connect`
//! installs both, and each wraps its event as `{"via": …, "cwd": …, "event": …}`:
//!
//! - The file judges a call. It denies one by replacing the input with `{"toolgate_refused": …}`.
//!   The plugin skips a call with that input. If the plugin is not loaded, the tool rejects it.
//! - The plugin reports the rest, in the CLI's format.
//!
//! An event that is not wrapped comes from a user's own hook file, and is denied by `cancel`.

mod tools;

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_wire::json::{ObjectWriter, as_array, is_valid, parse_strict};

pub use tools::STRICT;

use super::{Reply, kind_of_unused, moment_of_unknown};
use crate::fields::Fields;
use crate::output::text_of;
use crate::{
    ActionResult, Ending, Event, EventError, EventKind, Folders, HookClient, Moment, Report,
    ToolUse, prompt, timing,
};

/// The only key of a refused call's input. The plugin has it too.
pub const REFUSED: &str = "toolgate_refused";

const PLUGIN_TIMEOUT: Duration = Duration::from_secs(3);
const EXTENSION_TIMEOUT: Duration = Duration::from_secs(30);

/// Parts of the errors with which Cline reports a call that it was not allowed to run.
const REFUSALS: [&str; 8] = [
    "rejected by the user",
    "denied by user",
    "user denied",
    "user rejected",
    "requires approval",
    "was not approved",
    "is disabled by policy",
    "cancelled because the user",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    UsersFile,
    InstalledFile,
    Plugin,
}

/// An event without its wrapping.
struct Unwrapped<'a> {
    sender: Sender,
    name: String,
    fields: Fields<'a>,
}

impl<'a> Unwrapped<'a> {
    fn new(outer: &Fields<'a>) -> Result<Self, EventError> {
        let (sender, fields) = match outer.text("via").as_deref() {
            Some("file") => (Sender::InstalledFile, outer.object("event")?),
            Some("plugin") => (Sender::Plugin, outer.object("event")?),
            _ => (Sender::UsersFile, outer.clone()),
        };
        Ok(Self { sender, name: fields.required("hookName")?, fields })
    }

    /// The extension names its events `PreToolUse` and so on, and the CLI `tool_call`.
    fn is_from_extension(&self) -> bool {
        self.name.starts_with(char::is_uppercase)
    }

    fn moment(&self) -> Moment {
        match self.name.as_str() {
            "tool_call" | "PreToolUse" => Moment::BeforeCall,
            "tool_result" | "PostToolUse" => Moment::AfterCall,
            _ => moment_of_unknown(&self.fields),
        }
    }

    fn timeout(&self) -> Duration {
        match self.sender {
            Sender::Plugin => PLUGIN_TIMEOUT,
            _ if self.is_from_extension() => EXTENSION_TIMEOUT,
            _ => HookClient::Cline.timeout(self.moment()),
        }
    }

    /// The CLI runs the files that are installed for the extension too.
    fn is_left_to_plugin(&self) -> bool {
        self.sender == Sender::InstalledFile
            && !self.is_from_extension()
            && self.moment() != Moment::BeforeCall
    }

    /// Whether a replaced input is sure to stop the call.
    fn can_refuse_one_call(&self) -> bool {
        let tool = self.fields.object("tool_call").ok().and_then(|call| call.text("name"));
        self.sender == Sender::InstalledFile
            && !self.is_from_extension()
            && tool.is_some_and(|tool| STRICT.contains(&tool.as_str()))
    }
}

pub fn moment(outer: &Fields<'_>) -> Moment {
    Unwrapped::new(outer).map_or(Moment::BeforeCall, |event| event.moment())
}

pub fn timeout(outer: &Fields<'_>) -> Duration {
    Unwrapped::new(outer).map_or(PLUGIN_TIMEOUT, |event| event.timeout())
}

pub fn read(outer: &Fields<'_>) -> Result<Event, EventError> {
    let event = Unwrapped::new(outer)?;
    let fields = &event.fields;
    let project = fields.first("workspaceRoots");
    // The CLI works in the folder where it was started, which may be below the project's root.
    let cwd = if event.is_from_extension() { None } else { outer.text("cwd") };
    let folders = Folders::new(cwd.or(project.clone()), project, None);
    let agent = if fields.has("parent_agent_id") { fields.text("agent_id") } else { None };
    let kind = match event.name.as_str() {
        _ if event.is_left_to_plugin() => EventKind::Other,
        "tool_call" | "PreToolUse" => {
            let call = Call::new(fields, "tool_call", "preToolUse")?;
            let asking = timing::asking(false, event.timeout());
            EventKind::Before { tool: call.tool_use(&folders)?, asking }
        }
        "tool_result" | "PostToolUse" => after(&event, &folders)?,
        "prompt_submit" | "UserPromptSubmit" if agent.is_none() => {
            let prompt = fields.object("userPromptSubmit")?.text("prompt");
            prompt::kind_of(prompt.as_deref().map(without_wrapper))
        }
        "agent_end" | "agent_abort" | "agent_error" => EventKind::TurnEnded,
        "TaskComplete" | "TaskCancel" | "TaskError" => EventKind::TurnEnded,
        "session_shutdown" | "SessionShutdown" if agent.is_none() => EventKind::SessionEnded,
        _ => kind_of_unused(event.moment())?,
    };
    // A subagent has a task of its own, in the same session.
    let root = fields.object("sessionContext").unwrap_or_default().text("rootSessionId");
    let session = root.map_or_else(|| fields.required("taskId"), Ok)?;
    let version = fields.text("clineVersion");
    let client = version.map_or_else(|| "cline".to_owned(), |version| format!("cline/{version}"));
    Ok(Event { client, session, agent, folders, kind })
}

/// The words within `<user_input mode="…">`, if the prompt has that around them.
fn without_wrapper(prompt: &str) -> &str {
    let inner = prompt.strip_prefix("<user_input").and_then(|rest| rest.split_once('>'));
    let words = inner.and_then(|(_, rest)| rest.split_once("</user_input>"));
    words.map_or(prompt, |(words, _)| words)
}

/// The part of an event that is about its call.
struct Call<'a> {
    fields: Fields<'a>,
    name: String,
    input: Value,
}

impl<'a> Call<'a> {
    /// The CLI's events have both parts. Only `exact` has the input as the tool gets it.
    fn new(
        event: &Fields<'a>,
        exact: &'static str,
        as_strings: &'static str,
    ) -> Result<Self, EventError> {
        if event.has(exact) {
            let fields = event.object(exact)?;
            return Ok(Self {
                name: fields.required("name")?,
                input: fields.input("input")?,
                fields,
            });
        }
        let fields = event.object(as_strings)?;
        let input = decode_parameters(fields.input("parameters")?)?;
        Ok(Self { name: fields.required("toolName")?, input, fields })
    }

    fn tool_use(&self, folders: &Folders) -> Result<ToolUse, EventError> {
        tools::tool_use(self.fields.text("id"), self.name.clone(), &self.input, folders)
    }
}

/// The extension gives each parameter as a string, which holds JSON if it was anything else.
fn decode_parameters(mut parameters: Value) -> Result<Value, EventError> {
    const STRUCTURED: [&str; 9] = [
        "commands",
        "args",
        "files",
        "paths",
        "file_paths",
        "queries",
        "requests",
        "arguments",
        "insert_line",
    ];
    for (key, value) in parameters.as_object_mut().into_iter().flatten() {
        let Some(text) = value.as_str() else { continue };
        let is_json = text == "null" || (text.starts_with(['[', '{']) && is_valid(text));
        if is_json && STRUCTURED.contains(&key.as_str()) {
            *value = parse_strict(text)?;
        }
    }
    Ok(parameters)
}

fn after(event: &Unwrapped<'_>, folders: &Folders) -> Result<EventKind, EventError> {
    let call = Call::new(&event.fields, "tool_result", "postToolUse")?;
    let tool = call.tool_use(folders)?;
    let output = call.fields.json("output").or(call.fields.json("result"));
    let has_failed = call.fields.has("error") || call.fields.json("success") == Some("false");
    let each = output.and_then(as_array).filter(|each| each.len() == tool.actions.len());
    let report = match each {
        Some(each) if tool.mcp.is_none() && !has_failed => {
            Report { results: each.into_iter().map(result).collect(), replaceable: None }
        }
        _ => {
            let ActionResult { text, ending } = result(output.unwrap_or("null"));
            let ending = match has_failed {
                true if is_refusal(&text) => Ending::Cancelled,
                true => Ending::Failed,
                false => ending,
            };
            Report::of_whole(&tool, text, ending)
        }
    };
    let report = if event.sender == Sender::Plugin { report.replacing(output) } else { report };
    Ok(EventKind::After { tool, report })
}

/// One of Cline's own tools gives `{query, result, error, success}` for each command or file.
fn result(json: &str) -> ActionResult {
    let fields = Fields::salvage(json);
    let text = match fields.has("query") {
        true => {
            let parts = ["result", "error"].into_iter().filter_map(|key| fields.json(key));
            Vec::from_iter(parts.map(text_of).filter(|text| !text.is_empty())).join("\n")
        }
        false => text_of(json),
    };
    let has_failed = fields.json("success") == Some("false") || fields.is_true("isError");
    ActionResult { text, ending: Ending::failed_if(has_failed) }
}

fn is_refusal(error: &str) -> bool {
    let error = error.to_lowercase();
    REFUSALS.iter().any(|words| error.contains(words))
}

pub fn write(outer: &Fields<'_>, reply: Reply<'_>) -> Option<String> {
    let event = Unwrapped::new(outer).ok();
    let is_plugin = event.as_ref().is_some_and(|event| event.sender == Sender::Plugin);
    let answer = match reply {
        Reply::Deny(reason) | Reply::Ask { reason, .. } => {
            match event.is_some_and(|event| event.can_refuse_one_call()) {
                true => json!({ "overrideInput": { REFUSED: reason } }),
                false => json!({ "cancel": true, "errorMessage": reason }),
            }
        }
        Reply::Replace { output, notice } if is_plugin => {
            return Some(
                ObjectWriter::default().raw("output", output).string("notice", notice).finish(),
            );
        }
        Reply::Withhold(reason) if is_plugin => json!({ "output": { "error": reason } }),
        Reply::Nothing | Reply::Replace { .. } | Reply::Withhold(_) | Reply::Warn(_) => {
            return None;
        }
    };
    Some(answer.to_string())
}
