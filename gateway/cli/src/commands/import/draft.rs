//! One of a client's servers as a namespace's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolgate_config::{Gateway, HostEnvironment, is_variable_name, may_name_folder};
use toolgate_core::is_credential_name;
use toolgate_policy::Trust;
use toolgate_wire::json::quote;

use super::variables::{LAUNCH_FOLDER, Translator, VariableSource, Variables};
use super::{carry, secrets};
use crate::checkout::{self, are_copied_together, real_path, relative_path};
use crate::clients::{ClientApp, EntryScope, FileLocation, Restrictions, ServerEntry};
use crate::drafting::{path_from_namespaces, toml_array, toml_key};
use crate::packages;

/// Where the client's unit for `timeout` is not known, this number and more are milliseconds.
const LEAST_MILLISECONDS: f64 = 3601.0;
/// The longest time that a namespace takes. People write more than this to mean "never".
const MAX_SECONDS: f64 = 7.0 * 24.0 * 3600.0;
/// A namespace's default `start_timeout`.
const USUAL_START_SECONDS: f64 = 120.0;

#[derive(Default)]
pub struct NamespaceDraft {
    pub text: String,
    /// The files that it refers to, with what they must hold.
    pub secrets: Vec<(PathBuf, String)>,
    pub variables: Variables,
    /// The entry has a `cwd` that its client does not heed, and the namespace does.
    pub heeds_ignored_cwd: bool,
    pub notes: Vec<String>,
}

pub struct Drafter<'a> {
    pub gateway: &'a Gateway,
    pub name: &'a str,
    pub entry: &'a ServerEntry,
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

impl Drafter<'_> {
    pub fn draft(
        &self,
        trust: &str,
        restrictions: &Restrictions,
    ) -> Result<NamespaceDraft, BadEntry> {
        let mut draft = NamespaceDraft::default();
        let mut file = format!("trust = {}\non_drift = \"pinned\"\n", quote(trust));
        file += &self.timeouts();
        file += &carry::filters(restrictions);
        file += "\n[mcp]\n";
        file += &self.may_ask(trust);
        file += &match text(&self.entry.settings, "command") {
            Some(program) => self.program_keys(&mut draft, program)?,
            None => self.url_keys(&mut draft)?,
        };
        draft.text = file + &carry::labels(restrictions);
        let notes = draft.variables.iter().filter_map(|(name, source)| source.note(name));
        draft.notes.extend(notes);
        Ok(draft)
    }

    fn timeouts(&self) -> String {
        let number = |key| self.entry.settings.get(key).and_then(Value::as_f64);
        let call = match self.location.app {
            Some(ClientApp::Codex) => number("tool_timeout_sec"),
            Some(ClientApp::Cline) => number("timeout"),
            Some(ClientApp::ClaudeCode | ClientApp::Gemini) => number("timeout").map(|ms| ms / 1e3),
            _ => number("timeout").map(|n| if n < LEAST_MILLISECONDS { n } else { n / 1e3 }),
        };
        let start =
            number("startup_timeout_sec").or(number("startup_timeout_ms").map(|ms| ms / 1e3));
        let mut keys = String::new();
        // Claude Code ignores a timeout of under a second.
        if let Some(seconds) = call.filter(|seconds| *seconds >= 1.0) {
            keys += &format!("timeout = \"{}s\"\n", seconds.ceil().min(MAX_SECONDS));
        }
        if let Some(seconds) = start.filter(|seconds| *seconds > USUAL_START_SECONDS) {
            keys += &format!("start_timeout = \"{}s\"\n", seconds.ceil().min(MAX_SECONDS));
        }
        keys
    }

    /// A server that is told of questions which its client cannot answer would ask them and fail,
    /// where it did without before. Empty if the client answers all, or it is not known which.
    fn may_ask(&self, trust: &str) -> String {
        let answered: &[&str] = match self.location.app {
            Some(ClientApp::ClaudeCode) => &["elicitation", "roots"],
            Some(ClientApp::Cline) => &[],
            Some(ClientApp::Codex) => &["elicitation"],
            Some(ClientApp::Gemini) => &["roots"],
            _ => return String::new(),
        };
        let is_untrusted = trust == Trust::Untrusted.as_str();
        let allowed = answered.iter().filter(|kind| !is_untrusted || **kind == "elicitation");
        let kinds = Vec::from_iter(allowed.map(|kind| (*kind).to_owned()));
        format!("may_ask = {} # What the client can answer.\n", toml_array(&kinds))
    }

    fn follow_roots(&self) -> &'static str {
        match self.location.app {
            Some(ClientApp::Cline | ClientApp::Codex) => "",
            _ => "follow_roots = true\n",
        }
    }

    fn program_keys(&self, draft: &mut NamespaceDraft, program: &str) -> Result<String, BadEntry> {
        let words = self.command(draft, program)?;
        draft.notes.extend(packages::unpinned_warning(&words));
        let mut keys = format!("command = {}\n", toml_array(&words));
        if let Some(cwd) = self.working_folder(draft) {
            keys += &format!("cwd = {}\n", quote(&cwd));
        }
        keys += "inherit_env = true\n";

        let env = self.pairs(draft, "env")?;
        let args = words.iter().skip(1).map(|word| ("", word));
        let named = args.chain(env.iter().map(|(name, value)| (name.as_str(), value)));
        let folders = named.filter(|(name, word)| self.may_name_folder(name, word));
        let folders = Vec::from_iter(folders.map(|(_, word)| word.clone()));
        if folders.is_empty() {
            keys += self.follow_roots();
        } else {
            keys += "# As in the client, its roots may take the place of these.\n";
            keys += &format!("roots_may_widen = {}\n", toml_array(&folders));
        }
        Ok(keys + &table("env", &env))
    }

    fn url_keys(&self, draft: &mut NamespaceDraft) -> Result<String, BadEntry> {
        let url = self.value(draft, "", self.entry.url().ok_or(BadEntry::NoAddress)?);
        let mut headers = self.pairs(draft, "headers")?;
        headers.extend(self.pairs(draft, "http_headers")?);
        // Codex names the variable that holds a header's value.
        let settings = &self.entry.settings;
        let mut from_variable = |header: &str, scheme: &str, variable: Option<&str>| {
            let Some(variable) = variable.filter(|variable| is_variable_name(variable)) else {
                return;
            };
            headers.insert(header.into(), format!("{scheme}${{{variable}}}"));
            let source = VariableSource::Environment { has_default: false };
            draft.variables.insert(variable.into(), source);
        };
        from_variable("Authorization", "Bearer ", text(settings, "bearer_token_env_var"));
        let by_variable = settings.get("env_http_headers").and_then(Value::as_object);
        for (header, variable) in by_variable.into_iter().flatten() {
            from_variable(header, "", variable.as_str());
        }
        let is_the_gateways_own = |name: &str| {
            ["accept", "content-type", "mcp-protocol-version"]
                .contains(&&*name.to_ascii_lowercase())
        };
        headers.retain(|name, _| !is_the_gateways_own(name));
        Ok(format!("url = {}\n{}{}", quote(&url), self.follow_roots(), table("headers", &headers)))
    }

    fn command(&self, draft: &mut NamespaceDraft, program: &str) -> Result<Vec<String>, BadEntry> {
        let args = present(&self.entry.settings, "args")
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

    /// Whether the value `word` of an argument, or of the variable `name`, may name a folder. One
    /// with a variable in it may, unless it is plainly an address or a credential.
    fn may_name_folder(&self, name: &str, word: &str) -> bool {
        let Some((_, reference)) = word.split_once("${") else {
            let cwd =
                self.location.project.join(text(&self.entry.settings, "cwd").unwrap_or_default());
            return may_name_folder(word, &cwd, &HostEnvironment);
        };
        let variable = reference.split(['}', ':']).next().unwrap_or_default();
        let is_address = word.contains("://") || variable.ends_with("URL");
        !is_address
            && variable != "file"
            && !is_credential_name(variable)
            && !is_credential_name(name)
    }

    /// `None` for the deployment's folder, which is the default.
    fn working_folder(&self, draft: &mut NamespaceDraft) -> Option<String> {
        let written = text(&self.entry.settings, "cwd").unwrap_or_default();
        let mut cwd = self.translator().translate("", written, &mut draft.variables);
        if let Some(rest) = cwd.strip_prefix(&format!("${{{LAUNCH_FOLDER}:-.}}")) {
            cwd = rest.trim_start_matches('/').to_owned();
        }
        let FileLocation { app, project, is_shared } = self.location;
        let folder = real_path(&project.join(&cwd));
        draft.heeds_ignored_cwd = *app == Some(ClientApp::ClaudeCode) && folder != *project;
        if let Some(rest) = cwd.strip_prefix("${WORKSPACE_FOLDER:-.}") {
            // The editor is told to start the gateway in the folder that is open.
            return Some(format!("${{cwd:.}}{rest}"));
        }
        if cwd.starts_with(['$', '~']) {
            return Some(cwd);
        }
        let below = if cwd.is_empty() || cwd == "." { String::new() } else { format!("/{cwd}") };
        match app {
            _ if Path::new(&cwd).is_absolute() => {}
            // So it stays in the worktree or subfolder that is being worked in.
            Some(ClientApp::ClaudeCode) if self.entry.scope != EntryScope::User => {
                return Some(format!("${{{LAUNCH_FOLDER}:-{}}}{below}", self.portable(project)));
            }
            // The client starts the gateway wherever it would have started the server.
            Some(app) if !is_shared || ClientApp::IN_TERMINAL.contains(app) => {
                return Some(format!("${{cwd:.}}{below}"));
            }
            _ => {}
        }
        (folder != real_path(&self.gateway.folder)).then(|| self.portable(&folder))
    }

    fn translator(&self) -> Translator<'_> {
        let project = self.absolute_in_any_clone(&self.location.project);
        Translator { location: self.location, settings: &self.entry.settings, project }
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

    /// The entry's variables or headers under `key`.
    fn pairs(
        &self,
        draft: &mut NamespaceDraft,
        key: &'static str,
    ) -> Result<BTreeMap<String, String>, BadEntry> {
        let mut pairs = BTreeMap::new();
        let Some(members) = present(&self.entry.settings, key) else { return Ok(pairs) };
        let members = members.as_object().ok_or(BadEntry::NotAnObject(key))?;
        for (name, value) in members.iter().filter(|(_, value)| !value.is_null()) {
            let not_a_string = || BadEntry::NotAString { name: name.clone(), table: key };
            let value = scalar(value).ok_or_else(not_a_string)?;
            pairs.insert(name.clone(), self.value(draft, name, &value));
        }
        Ok(pairs)
    }

    /// A value for the namespace's file, with each credential moved to a file of its own.
    fn value(&self, draft: &mut NamespaceDraft, name: &str, text: &str) -> String {
        let mut text = self.translator().translate(name, text, &mut draft.variables);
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
}

/// `[mcp.env]` or `[mcp.headers]`. Empty if there are no `pairs`.
fn table(name: &str, pairs: &BTreeMap<String, String>) -> String {
    let line = |(key, value): (&String, &String)| format!("{} = {}\n", toml_key(key), quote(value));
    let lines = String::from_iter(pairs.iter().map(line));
    if lines.is_empty() { lines } else { format!("\n[mcp.{name}]\n{lines}") }
}
