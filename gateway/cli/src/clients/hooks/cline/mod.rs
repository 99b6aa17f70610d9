//! Cline's hooks, which are files of toolgate's own: a script for each event, and a plugin.
//!
//! `toolgate_hooks` explains how the two share the work. The CLI runs every script that is named
//! after an event, with or without an ending. The extension runs only one without, and only from
//! its folder among the user's documents.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolgate_config::Config;
use toolgate_hooks::{CLINE_REFUSED_KEY, CLINE_STRICT_TOOLS};

use super::Owner;
use super::change::FileChange;
use super::command::{HookCommand, quote};
use crate::clients::locations::{at_home, cline_folder};
use crate::error::Error;

const PLUGIN: &str = include_str!("plugin.js");
/// The lines of the plugin that are filled in.
const PLUGIN_COMMAND: &str = r#"const COMMAND = ["toolgate", "hook", "cline"];"#;
const PLUGIN_NAME: &str = r#"const NAME = "toolgate";"#;

/// In a comment at the top of each file, before the deployment's path as a JSON string.
const MARK: &str = "Written by `toolgate connect cline` for ";

const BEFORE: &str = "PreToolUse";
/// The events that the plugin reports for the CLI.
const FOR_EXTENSION: [&str; 4] = ["PostToolUse", "UserPromptSubmit", "TaskComplete", "TaskCancel"];
const SCRIPT_ENDINGS: [&str; 4] = ["", ".sh", ".bash", ".zsh"];
const PLUGIN_ENDINGS: [&str; 4] = [".js", "-2.js", "-3.js", "-4.js"];

/// Reads the event, and defines how to print it in the wrapping that `toolgate hook cline` knows.
const WRAP: &str = r#"event=$(cat)
wrap() {
  folder=$(printf '%s' "$PWD" | sed 's/[\\"]/\\&/g')
  printf '{"via":"file","cwd":"%s","event":%s}' "$folder" "$event"
}"#;

fn extension_hooks() -> Option<PathBuf> {
    at_home("Documents/Cline/Hooks")
}

fn names(folder: &Path, stem: &str, endings: [&str; 4]) -> [PathBuf; 4] {
    endings.map(|ending| folder.join(format!("{stem}{ending}")))
}

pub fn candidates() -> Vec<PathBuf> {
    let mut files = Vec::new();
    for folder in [extension_hooks(), cline_folder("hooks")].into_iter().flatten() {
        let events = [BEFORE].into_iter().chain(FOR_EXTENSION);
        files.extend(events.flat_map(|event| names(&folder, event, SCRIPT_ENDINGS)));
    }
    let plugins = cline_folder("plugins").map(|at| names(&at, "toolgate", PLUGIN_ENDINGS));
    files.extend(plugins.into_iter().flatten());
    files
}

/// The `gateway.toml` that `file` was written for. `None` for a user's own hook, which may be a
/// program and no text at all.
pub fn deployment_in(file: &Path) -> Option<PathBuf> {
    let text = toolgate_config::read_text(file).ok()?;
    serde_json::from_str(text.lines().take(2).find_map(|line| Some(line.split_once(MARK)?.1))?).ok()
}

pub fn install(
    config: &Config,
    command: &HookCommand,
    notes: &mut Vec<String>,
) -> Result<Vec<FileChange>, Error> {
    let no_home = || Error::Usage("there is no home folder for the hooks; use `--no-hooks`".into());
    // The extension makes this folder's parent, and the CLI reads it as well.
    let shared = extension_hooks().filter(|hooks| hooks.parent().is_some_and(Path::exists));
    let events = if shared.is_some() { &FOR_EXTENSION[..] } else { &[] };
    let folder = shared.or_else(|| cline_folder("hooks")).ok_or_else(no_home)?;
    let mark = format!("{MARK}{}", json!(command.deployment));

    let mut changes = Vec::new();
    for event in [&BEFORE].into_iter().chain(events) {
        let path = free_name(config, names(&folder, event, SCRIPT_ENDINGS))?;
        if !events.is_empty() && !path.ends_with(event) {
            notes.push(format!(
                "Cline's extension runs only {event} in {}, which is taken. Have that script pipe \
                 its input to {} too, and print the answer.",
                folder.display(),
                path.display()
            ));
        }
        let text = script(command, &mark, *event == BEFORE, &folder);
        changes.push(generated(&path, text)?);
    }

    let plugins = cline_folder("plugins").ok_or_else(no_home)?;
    let path = free_name(config, names(&plugins, "toolgate", PLUGIN_ENDINGS))?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let code = PLUGIN.replacen(PLUGIN_NAME, &format!("const NAME = {};", json!(name)), 1).replacen(
        PLUGIN_COMMAND,
        &format!("const COMMAND = {};", json!(command.words())),
        1,
    );
    changes.push(generated(&path, format!("// {mark}\n{code}"))?);
    Ok(changes)
}

/// The name that this deployment's file has, or else the first that is free.
fn free_name(config: &Config, names: [PathBuf; 4]) -> Result<PathBuf, Error> {
    let is_own = |path: &&PathBuf| {
        deployment_in(path).is_some_and(|main_file| Owner::of(config, &main_file) != Owner::Another)
    };
    let is_free = |path: &&PathBuf| fs::symlink_metadata(path).is_err();
    let chosen = names.iter().find(is_own).or_else(|| names.iter().find(is_free)).cloned();
    let [first, ..] = names;
    chosen.ok_or_else(|| Error::NotEdited {
        file: first,
        cause: "it and its other names are all taken; remove one, or use `--no-hooks`".into(),
    })
}

fn generated(path: &Path, text: String) -> Result<FileChange, Error> {
    Ok(FileChange { after: Some(text), is_generated: true, ..FileChange::read(path)? })
}

fn script(command: &HookCommand, mark: &str, is_before_call: bool, folder: &Path) -> String {
    let mut body = format!("wrap | {}", command.line());
    if is_before_call {
        let advice = command.advice(&format!("delete its files in {}", folder.display()));
        body =
            format!("answer=$({body}) && printf '%s\\n' \"$answer\" && exit\n{}", refusal(&advice));
    }
    format!("#!/bin/sh\n# {mark}\n{WRAP}\n{body}\n")
}

/// Stops the call when toolgate gives no answer, as Cline takes no notice of a hook's status. The
/// CLI shows nobody the reason for a `cancel`, so that is kept for where nothing else will do.
fn refusal(reason: &str) -> String {
    let cancel = json!({ "cancel": true, "errorMessage": reason }).to_string();
    let skip = json!({ "overrideInput": { CLINE_REFUSED_KEY: reason } }).to_string();
    let tools = CLINE_STRICT_TOOLS.map(|tool| format!(r#"{tool}\"*"#)).join("|");
    let lines = [
        &format!("answer={}", quote(&cancel)),
        r#"case $event in *'"tool_call":{"id":"'*)"#,
        r#"  call=${event#*'"tool_call":{"id":"'}"#,
        &format!(r#"  case ${{call#*'","name":"'}} in {tools}) answer={};; esac"#, quote(&skip)),
        "esac",
        r#"printf '%s\n' "$answer""#,
    ];
    lines.join("\n")
}
