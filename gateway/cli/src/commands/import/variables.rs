//! A client's references to variables, in toolgate's spelling.
//!
//! Each client has its own forms, and takes any other for plain text. That matters, since programs
//! such as `mcp-remote` and `sh` expand `${NAME}` in their arguments themselves.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use toolgate_config::is_variable_name;
use toolgate_core::is_credential_name;

use super::secrets;
use crate::clients::{ClientApp, FileLocation};

/// Claude Code runs each server in the folder where it was started, and names that folder in this
/// variable.
pub const LAUNCH_FOLDER: &str = "CLAUDE_PROJECT_DIR";
/// How the variables begin whose values only VS Code knows.
const EDITORS_OWN: [&str; 11] = [
    "input:",
    "config:",
    "command:",
    "workspaceFolder:",
    "cwd",
    "execPath",
    "file",
    "relativeFile",
    "lineNumber",
    "selectedText",
    "defaultBuildTask",
];
/// An input of one of these names must not take the place of the system's variable.
const SYSTEM_VARIABLES: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "PWD"];

static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<braced>[^}]*)\}|\$\{|\$(?<bare>[A-Za-z_][A-Za-z0-9_]*)").ok()
});

/// Where the value of a variable in a namespace came from in the client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum VariableSource {
    Environment {
        has_default: bool,
    },
    /// The editor's own `${reference}`.
    Editor {
        reference: String,
        has_default: bool,
    },
    /// The entry had a default that is a credential, which a file for git must not have.
    DroppedDefault,
}

/// The variables that a namespace uses, by name.
pub type Variables = BTreeMap<String, VariableSource>;

pub struct Translator<'a> {
    pub location: &'a FileLocation,
    /// The entry whose values are translated.
    pub settings: &'a Value,
    /// Text that expands to the project's folder.
    pub project: String,
}

impl Translator<'_> {
    /// `name` is that of the value's variable, header or option. Adds to `used`.
    pub fn translate(&self, name: &str, text: &str, used: &mut Variables) -> String {
        let Some(pattern) = &*REFERENCE else { return text.into() };
        let translated = pattern.replace_all(text, |found: &Captures<'_>| {
            let whole = found.get_match().as_str();
            let reference = match (found.name("braced"), found.name("bare")) {
                (Some(braced), _) => Some(braced),
                (_, bare) if self.location.app == Some(ClientApp::Gemini) => bare,
                _ => None,
            };
            let variable = reference.and_then(|found| self.variable(name, found.as_str(), used));
            variable.unwrap_or_else(|| whole.replace("${", "$${"))
        });
        translated.into_owned()
    }

    /// `None` if the client takes `reference` for plain text.
    fn variable(&self, name: &str, reference: &str, used: &mut Variables) -> Option<String> {
        if matches!(self.location.app, Some(ClientApp::ClaudeDesktop | ClientApp::Codex)) {
            return None;
        }
        if let Some(variable) = reference.strip_prefix("env:").filter(|rest| is_variable_name(rest))
        {
            if matches!(self.location.app, Some(ClientApp::ClaudeCode | ClientApp::Gemini)) {
                return None;
            }
            used.insert(variable.into(), VariableSource::Environment { has_default: false });
            return Some(format!("${{{variable}}}"));
        }
        if let Some(translated) = self.predefined(reference, used) {
            return Some(translated);
        }

        let (variable, default) = reference.split_once(":-").unzip();
        let variable = variable.unwrap_or(reference);
        if !is_variable_name(variable) || !self.expands(name, variable, default.is_some()) {
            return None;
        }
        let telling_name = if is_credential_name(name) { name } else { variable };
        if default.is_some_and(|default| !secrets::find(telling_name, default).is_empty()) {
            used.insert(variable.into(), VariableSource::DroppedDefault);
            return Some(format!("${{{variable}}}"));
        }
        if variable != LAUNCH_FOLDER {
            let has_default = default.is_some();
            used.entry(variable.into()).or_insert(VariableSource::Environment { has_default });
        }
        Some(format!("${{{reference}}}"))
    }

    /// Whether the client expands a plain `${variable}` in the value of `name`.
    fn expands(&self, name: &str, variable: &str, has_default: bool) -> bool {
        let is_set = std::env::var_os(variable).is_some();
        let own = self.settings.get("env").and_then(|env| env.get(variable));
        // An unset variable stays as it is written, and the program finds it in its own `env`.
        let is_the_programs = own.is_some() && name != variable && !is_set && !has_default;
        match self.location.app {
            Some(ClientApp::ClaudeCode | ClientApp::Gemini) | None => !is_the_programs,
            // Cursor documents only `${env:NAME}`, so this form counts only where it has a value.
            Some(ClientApp::Cursor) => is_set || has_default,
            Some(_) => false,
        }
    }

    fn predefined(&self, reference: &str, used: &mut Variables) -> Option<String> {
        let app = self.location.app;
        let mut from_editor = |variable: &str, default: Option<&str>| {
            let has_default = default.is_some();
            let source = VariableSource::Editor { reference: reference.into(), has_default };
            used.insert(variable.into(), source);
            match default {
                Some(default) => format!("${{{variable}:-{default}}}"),
                None => format!("${{{variable}}}"),
            }
        };
        Some(match reference {
            LAUNCH_FOLDER if app == Some(ClientApp::ClaudeCode) => {
                format!("${{{LAUNCH_FOLDER}:-.}}")
            }
            "workspaceFolder" | "workspaceRoot" if app.is_some() && !self.location.is_shared => {
                from_editor("WORKSPACE_FOLDER", Some("."))
            }
            LAUNCH_FOLDER | "workspaceFolder" | "workspaceRoot" => self.project.clone(),
            "workspaceFolderBasename" | "workspaceRootFolderName" => {
                let here = self.location.project.file_name().unwrap_or_default().to_string_lossy();
                from_editor("WORKSPACE_FOLDER_BASENAME", Some(&here.replace('}', "")))
            }
            "userHome" => "${HOME}".into(),
            "pathSeparator" | "/" => "/".into(),
            _ if reference.starts_with("input:")
                || (app == Some(ClientApp::VsCode)
                    && EDITORS_OWN.iter().any(|start| reference.starts_with(start))) =>
            {
                from_editor(&variable_for(reference), None)
            }
            _ => return None,
        })
    }
}

/// The environment variable that stands for one of an editor's own.
fn variable_for(reference: &str) -> String {
    let spell =
        |text: &str| text.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    match reference.strip_prefix("input:").map(spell) {
        Some(input) if !SYSTEM_VARIABLES.contains(&input.as_str()) => input,
        _ => spell(reference),
    }
}

impl VariableSource {
    /// What `import` tells the user about the variable `name`.
    pub fn note(&self, name: &str) -> Option<String> {
        match self {
            Self::Editor { reference, has_default: false } => Some(format!(
                "to start it outside the editor, set the variable {name} in place of `${{{reference}}}`"
            )),
            Self::DroppedDefault => Some(format!(
                "set the variable {name}; its default is a credential, and was left out"
            )),
            Self::Environment { .. } | Self::Editor { .. } => None,
        }
    }
}
