//! Has a client hand the gateway the variables that a namespace uses.
//!
//! Some clients pass a server only the variables that its entry names, and some have values that no
//! environment holds. So the entry names each one in the client's own spelling. The client then
//! finds its value, or does without, just as it did for the server itself.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};
use toolgate_config::{Config, read_text};

use crate::clients::{ClientApp, ClientFile, FileLocation, Launch, ServerEntry};
use crate::commands::import::{VariableSource, Variables};
use crate::error::Error;

/// Every client passes these on.
const ALWAYS_PASSED: [&str; 3] = ["HOME", "PATH", "USER"];

static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?<dollars>\$+)\{\s*(?<name>[A-Za-z0-9_]+)\s*(?<end>\}|:-)").ok()
});

/// The variables in the files of one namespace or of all, if `app` would keep them from the
/// gateway.
pub fn needed_by(
    config: &Config,
    app: ClientApp,
    namespace: Option<&str>,
) -> Result<Variables, Error> {
    let mut variables = Variables::new();
    if !matches!(app, ClientApp::Gemini | ClientApp::Codex) {
        return Ok(variables);
    }
    let names = config.namespaces.iter().map(|known| known.name.as_str());
    let served = names.filter(|name| namespace.is_none_or(|only| only == *name));
    for file in served.map(|name| config.gateway.namespace_file(name)) {
        let text = read_text(&file)
            .map_err(|error| Error::Unreadable { file, cause: error.to_string() })?;
        for found in VARIABLE.iter().flat_map(|pattern| pattern.captures_iter(&text)) {
            let (_, [dollars, name, end]) = found.extract();
            if dollars == "$" {
                variables
                    .insert(name.into(), VariableSource::Environment { has_default: end != "}" });
            }
        }
    }
    Ok(variables)
}

/// Whether an entry of `app`'s can hand on the variable of an editor's own `reference`.
pub fn knows(app: ClientApp, reference: &str) -> bool {
    app == ClientApp::VsCode || (app == ClientApp::Cursor && reference.starts_with("workspace"))
}

/// The members of an entry in `file` that hand on `variables`. `earlier` is the entry it replaces.
pub fn members(
    app: ClientApp,
    file: &ClientFile,
    variables: &Variables,
    earlier: Option<&ServerEntry>,
) -> Launch {
    let variables = variables.iter().filter(|(name, _)| !ALWAYS_PASSED.contains(&name.as_str()));
    let earlier = |key| earlier.and_then(|entry| entry.settings.get(key));
    let mut members = Launch::new();
    if app == ClientApp::Codex {
        let mut names = earlier("env_vars").and_then(Value::as_array).cloned().unwrap_or_default();
        for name in variables.map(|(name, _)| Value::from(name.as_str())) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        if !names.is_empty() {
            members.insert("env_vars".into(), names.into());
        }
        return members;
    }

    let mut env = Map::new();
    for (name, source) in variables {
        if let Some(reference) = spelling(app, file, name, source) {
            env.insert(name.clone(), reference.into());
        }
    }
    let cwd = earlier("cwd").and_then(Value::as_str).unwrap_or_default();
    if env.contains_key("WORKSPACE_FOLDER") && cwd.starts_with("${workspace") {
        members.insert("cwd".into(), "${workspaceFolder}".into());
    }
    if !env.is_empty() {
        members.insert("env".into(), env.into());
    }
    members
}

/// `None` if the client has no way to write it.
fn spelling(
    app: ClientApp,
    file: &ClientFile,
    name: &str,
    source: &VariableSource,
) -> Option<String> {
    let has_default = match source {
        VariableSource::Editor { reference, .. } => {
            return knows(app, reference).then(|| format!("${{{reference}}}"));
        }
        VariableSource::Environment { has_default } => *has_default,
        VariableSource::DroppedDefault => true,
    };
    match app {
        ClientApp::ClaudeCode | ClientApp::Gemini if has_default => Some(format!("${{{name}:-}}")),
        ClientApp::ClaudeCode | ClientApp::Gemini => Some(format!("${{{name}}}")),
        ClientApp::Cline if !FileLocation::is_cline_extension(&file.path) => None,
        ClientApp::Cursor | ClientApp::VsCode | ClientApp::Cline => {
            Some(format!("${{env:{name}}}"))
        }
        ClientApp::ClaudeDesktop | ClientApp::Codex => None,
    }
}
