//! Keeps one machine's paths out of the pins.
//!
//! Servers write the folders that they were given into their descriptions. Pins hold a placeholder
//! for each, so that the lock tells nothing about one machine and holds on the next.

use std::cmp::Reverse;
use std::path::{Component, Path, PathBuf};

use toolgate_wire::json;

use crate::program::option_value;
use crate::{Environment, McpTransport, Program, UpstreamSource};

const PLACEHOLDER_START: &str = "${toolgate:";

/// The paths that a server was given, the longest first.
#[derive(Debug, Default)]
pub struct LocalPaths(Vec<LocalPath>);

#[derive(Debug)]
struct LocalPath {
    path: String,
    placeholder: String,
}

impl LocalPaths {
    pub(crate) fn of(
        source: &UpstreamSource,
        folder: &Path,
        environment: &dyn Environment,
    ) -> Self {
        let UpstreamSource::Mcp(mcp) = source else { return Self::default() };
        let McpTransport::Stdio(program) = &mcp.endpoint else { return Self::default() };
        let mut paths = Vec::new();
        for (name, path) in candidates(program, folder, environment) {
            if !path.is_absolute() {
                continue;
            }
            let spellings =
                [environment.canonicalize(&path).ok(), Some(path.components().collect())];
            for spelling in spellings.into_iter().flatten().filter(|path| is_specific(path)) {
                paths.push(LocalPath {
                    path: spelling.to_string_lossy().into_owned(),
                    placeholder: format!("{PLACEHOLDER_START}{name}}}"),
                });
            }
        }
        paths.sort_by_key(|local| Reverse(local.path.len()));
        Self(paths)
    }

    /// Replaces the paths in the strings of `json` with their placeholders.
    pub fn to_placeholders(&self, json: String) -> String {
        let replace =
            |text, local: &LocalPath| replace_whole(text, &local.path, &local.placeholder);
        edit_strings(json, |text| self.0.iter().fold(text, replace))
    }

    /// Undoes [`to_placeholders`](Self::to_placeholders), with this machine's paths.
    pub fn restore(&self, json: String) -> String {
        if !json.contains(PLACEHOLDER_START) {
            return json;
        }
        let replace =
            |text: String, local: &LocalPath| text.replace(&local.placeholder, &local.path);
        edit_strings(json, |text| self.0.iter().fold(text, replace))
    }
}

/// Whatever `program` is told that could be a path, with the name for its placeholder.
fn candidates(
    program: &Program,
    folder: &Path,
    environment: &dyn Environment,
) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for (index, arg) in program.args.iter().enumerate() {
        found.push((format!("arg{}", index + 1), option_value(arg).into()));
    }
    for (name, value) in &program.env {
        found.push((format!("env.{name}"), value.into()));
    }
    found.push(("folder".to_owned(), folder.to_owned()));
    found.push(("cwd".to_owned(), program.cwd.clone()));
    found.extend(environment.home().map(|home| ("home".to_owned(), home)));
    found
}

/// `/tmp` or `/root` is more likely an example than a fact about this machine.
fn is_specific(path: &Path) -> bool {
    path.components().filter(|part| matches!(part, Component::Normal(_))).count() > 1
}

fn edit_strings(json: String, edit: impl Fn(String) -> String) -> String {
    let edited = json::replace_strings(&json, |token| {
        let text = json::as_str(token)?;
        let new = edit(text.to_string());
        (new != text).then(|| json::quote(&new))
    });
    edited.unwrap_or(json)
}

/// `/home/ann` is no part of `/home/anna`, or of `/backup/home/ann`.
fn replace_whole(text: String, path: &str, placeholder: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut replaced = String::new();
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once(path) {
        replaced.push_str(before);
        let is_part = replaced.ends_with(is_in_name) || after.starts_with(is_in_name);
        replaced.push_str(if is_part { path } else { placeholder });
        rest = after;
    }
    if replaced.is_empty() { text } else { replaced + rest }
}
