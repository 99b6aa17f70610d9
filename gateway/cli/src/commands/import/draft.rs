//! One of a client's servers as a namespace's file.

use std::path::{Path, PathBuf};

use serde_json::Value;
use toolgate_config::Gateway;
use toolgate_core::is_credential_name;
use toolgate_wire::json::quote;

use super::{carry, secrets};
use crate::checkout::{self, are_copied_together, real_path, relative_path};
use crate::clients::{ClientApp, FileLocation, Restrictions};
use crate::drafting::{path_from_namespaces, toml_array, toml_key};

/// Cline counts a timeout in seconds and Claude Code in milliseconds. From this number up, it is
/// taken for milliseconds.
const LEAST_MILLISECONDS: u64 = 3601;
/// Claude Code runs each server in the folder where it was started, and names that folder in this
/// variable.
const LAUNCH_FOLDER: &str = "CLAUDE_PROJECT_DIR";
const WORKSPACE_VARIABLES: [&str; 2] = ["workspaceFolder", "workspaceRoot"];

#[derive(Default)]
pub struct NamespaceDraft {
    pub text: String,
    /// The files that it refers to, with what they must hold.
    pub secrets: Vec<(PathBuf, String)>,
    /// The variables that stand for values which the client had from elsewhere.
    pub needed_variables: Vec<String>,
    pub notes: Vec<String>,
}

pub struct Drafter<'a> {
    pub gateway: &'a Gateway,
    pub name: &'a str,
    /// Where the entry comes from.
    pub location: &'a FileLocation,
}

#[derive(Debug, thiserror::Error)]
pub enum BadEntry {
    #[error("it has neither a `command` nor a `url`")]
    NoAddress,
    #[error("its `args` is not a list of strings")]
    Args,
    #[error("its `{0}` is not an object")]
    NotAnObject(&'static str),
    #[error("`{name}` in its `{table}` is not a string")]
    NotAString { name: String, table: &'static str },
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn present<'a>(settings: &'a Value, key: &str) -> Option<&'a Value> {
    settings.get(key).filter(|value| !value.is_null())
}

fn text<'a>(settings: &'a Value, key: &str) -> Option<&'a str> {
    settings.get(key)?.as_str().map(str::trim).filter(|text| !text.is_empty())
}

/// Whether an entry depends on the folder that is open in the editor.
pub fn uses_workspace(settings: &Value) -> bool {
    let json = settings.to_string();
    WORKSPACE_VARIABLES.iter().any(|name| json.contains(&format!("${{{name}}}")))
}

impl Drafter<'_> {
    pub fn draft(
        &self,
        settings: &Value,
        trust: &str,
        restrictions: &Restrictions,
    ) -> Result<NamespaceDraft, BadEntry> {
        let mut draft = NamespaceDraft::default();
        let mut file = format!("trust = {}\n", quote(trust));
        if let Some(time) = settings.get("timeout").and_then(Value::as_u64).filter(|time| *time > 0)
        {
            let seconds = if time < LEAST_MILLISECONDS { time } else { time.div_ceil(1000) };
            file += &format!("timeout = \"{seconds}s\"\n");
        }
        file += &carry::filters(restrictions);

        file += "\n[mcp]\n";
        if let Some(program) = text(settings, "command") {
            let words = self.command(&mut draft, program, settings)?;
            file += &format!("command = {}\n", toml_array(&words));
            if let Some(cwd) = self.working_folder(&mut draft, text(settings, "cwd")) {
                file += &format!("cwd = {}\n", quote(&cwd));
            }
            file += &self.table(&mut draft, "env", settings)?;
        } else {
            let url = text(settings, "url").or(text(settings, "serverUrl"));
            let url = self.value(&mut draft, "", url.ok_or(BadEntry::NoAddress)?);
            file += &format!("url = {}\n", quote(&url));
            file += &self.table(&mut draft, "headers", settings)?;
        }
        draft.text = file + &carry::labels(restrictions);
        Ok(draft)
    }

    fn command(
        &self,
        draft: &mut NamespaceDraft,
        program: &str,
        settings: &Value,
    ) -> Result<Vec<String>, BadEntry> {
        let args = present(settings, "args")
            .map_or(Some(Vec::new()), |args| args.as_array()?.iter().map(scalar).collect())
            .ok_or(BadEntry::Args)?;
        // Cursor takes a whole command line there.
        let is_line = args.is_empty()
            && !program.contains(['"', '\''])
            && !self.location.project.join(program).exists()
            && !program.starts_with(['/', '$']);
        let program = if is_line {
            program.split_whitespace().map(String::from).collect()
        } else {
            vec![program.to_owned()]
        };

        let mut words = Vec::new();
        // The option that the next word is the value of, which may mark that word as a credential.
        let mut option = "";
        for word in program.iter().chain(&args) {
            let is_option = word.starts_with('-');
            words.push(self.value(draft, if is_option { "" } else { option }, word));
            option = if is_option && !word.contains('=') { word } else { "" };
        }
        Ok(words)
    }

    /// `None` for the deployment's folder, which is the default.
    fn working_folder(&self, draft: &mut NamespaceDraft, cwd: Option<&str>) -> Option<String> {
        let mut cwd = cwd.map(|cwd| self.translate_variables(draft, "", cwd)).unwrap_or_default();
        if let Some(rest) = cwd.strip_prefix(&format!("${{{LAUNCH_FOLDER}:-.}}")) {
            cwd = rest.trim_start_matches('/').to_owned();
        }
        if cwd.starts_with(['$', '~']) {
            return Some(cwd);
        }
        if self.follows_launch_folder() && Path::new(&cwd).is_relative() {
            // So it stays in the worktree or subfolder that is being worked in.
            let base = format!("${{{LAUNCH_FOLDER}:-{}}}", self.portable(&self.location.project));
            return Some(if cwd.is_empty() { base } else { format!("{base}/{cwd}") });
        }
        let folder = real_path(&self.location.project.join(cwd));
        (folder != real_path(&self.gateway.folder)).then(|| self.portable(&folder))
    }

    fn follows_launch_folder(&self) -> bool {
        self.location.app == Some(ClientApp::ClaudeCode)
    }

    /// A real path as the namespace's file names it: relative, if a clone has it in the same place.
    fn portable(&self, path: &Path) -> String {
        let folder = real_path(&self.gateway.folder);
        if path.starts_with(&self.location.project)
            && are_copied_together(&self.location.project, &folder)
        {
            return relative_path(&folder.join("namespaces"), path).to_string_lossy().into_owned();
        }
        path_from_namespaces(&path.to_string_lossy(), &folder)
    }

    /// Text that expands to the folder's absolute path, in whichever clone the namespace is read.
    fn absolute_in_any_clone(&self, folder: &Path) -> String {
        let path = self.portable(folder);
        if Path::new(&path).is_absolute() { path } else { format!("${{path:{path}}}") }
    }

    /// A private entry may spell out this clone's folder, which a file for git must not. A shared
    /// entry that does so means that very folder in every clone, and is left as it is.
    fn without_clone_path(&self, text: &str) -> String {
        let top = checkout::root(&self.location.project).unwrap_or(&self.location.project);
        let holds_home = std::env::home_dir().is_some_and(|home| home == top);
        if self.location.is_shared || holds_home || top.parent().is_none() {
            return text.into();
        }
        let spelled_out = top.to_string_lossy();
        let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let mut parts = text.split(&*spelled_out);
        let mut out = parts.next().unwrap_or_default().to_owned();
        for after in parts {
            let is_whole_path = !out.ends_with(is_in_name) && !after.starts_with(is_in_name);
            // One variable cannot hold another.
            let is_in_variable = out.rsplit_once("${").is_some_and(|(_, rest)| !rest.contains('}'));
            if is_whole_path && !is_in_variable {
                out += &self.absolute_in_any_clone(top);
            } else {
                out += &spelled_out;
            }
            out += after;
        }
        out
    }

    /// `[mcp.env]` or `[mcp.headers]`. Empty if the entry has none.
    fn table(
        &self,
        draft: &mut NamespaceDraft,
        table: &'static str,
        settings: &Value,
    ) -> Result<String, BadEntry> {
        let Some(pairs) = present(settings, table) else { return Ok(String::new()) };
        let pairs = pairs.as_object().ok_or(BadEntry::NotAnObject(table))?;
        let mut lines = String::new();
        for (name, value) in pairs.iter().filter(|(_, value)| !value.is_null()) {
            let value =
                scalar(value).ok_or_else(|| BadEntry::NotAString { name: name.clone(), table })?;
            let is_the_gateways_own = table == "headers"
                && ["accept", "content-type"].contains(&name.to_ascii_lowercase().as_str());
            if !is_the_gateways_own {
                lines +=
                    &format!("{} = {}\n", toml_key(name), quote(&self.value(draft, name, &value)));
            }
        }
        Ok(if lines.is_empty() { lines } else { format!("\n[mcp.{table}]\n{lines}") })
    }

    /// A value for the namespace's file, with each credential moved to a file of its own.
    fn value(&self, draft: &mut NamespaceDraft, name: &str, text: &str) -> String {
        let mut text = self.translate_variables(draft, name, text);
        let ranges = secrets::find(name, &text);
        if !ranges.is_empty() && !name.is_empty() {
            draft.notes.push(format!(
                "`{name}` is taken for a credential, so results will not show its value"
            ));
        }
        let label: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
        // From the last, so that the earlier ranges stay right.
        for range in ranges.into_iter().rev() {
            let file_name = format!("{}.{}.{label}", self.name, draft.secrets.len() + 1);
            let file = self.gateway.state.join("secrets").join(file_name.trim_end_matches('.'));
            let path = path_from_namespaces(&file.to_string_lossy(), &self.gateway.folder);
            draft.secrets.push((file, text.get(range.clone()).unwrap_or_default().into()));
            text.replace_range(range, &format!("${{file:{path}}}"));
        }
        self.without_clone_path(&text)
    }

    /// Each client's `${…}` in toolgate's spelling.
    fn translate_variables(&self, draft: &mut NamespaceDraft, name: &str, text: &str) -> String {
        let mut parts = text.split("${");
        let mut out = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (reference, rest) = part.split_once('}').unwrap_or((":", part));
            let is_name = |name: &str| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            };
            out += &match (reference, reference.split_once(':')) {
                (LAUNCH_FOLDER, _) if self.follows_launch_folder() => {
                    format!("${{{LAUNCH_FOLDER}:-.}}")
                }
                _ if reference == LAUNCH_FOLDER || WORKSPACE_VARIABLES.contains(&reference) => {
                    self.absolute_in_any_clone(&self.location.project)
                }
                ("userHome", _) => "${HOME}".into(),
                ("pathSeparator" | "/", _) => "/".into(),
                (_, Some(("env", variable))) if is_name(variable) => format!("${{{variable}}}"),
                (_, Some(("input", id))) => {
                    let variable =
                        id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                    draft
                        .notes
                        .push(format!("set the variable {variable}, for which VS Code would ask"));
                    draft.needed_variables.push(variable.clone());
                    format!("${{{variable}}}")
                }
                (_, Some((variable, default))) if is_name(variable) && default.starts_with('-') => {
                    let default = default.get(1..).unwrap_or_default();
                    let telling_name = if is_credential_name(name) { name } else { variable };
                    let is_secret = !secrets::find(telling_name, default).is_empty();
                    if is_secret {
                        let why = "its default is a credential, and was left out";
                        draft.notes.push(format!("set the variable {variable}; {why}"));
                        draft.needed_variables.push(variable.into());
                    }
                    format!("${{{}}}", if is_secret { variable } else { reference })
                }
                (_, None) if is_name(reference) => format!("${{{reference}}}"),
                // It is no variable, so it stays text.
                _ => format!("$${{{}", part.strip_suffix(rest).unwrap_or_default()),
            };
            out += rest;
        }
        out
    }
}
