//! Claude Code: `.claude.json`, its managed, user, project and local settings, and its subagents.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use toolgate_config::{RESERVED_PREFIX, read_text};

use super::server_lists::{ServerMatcher, is_allowed};
use super::{
    ClientRules, ProjectServer, interpret, is_absent, list_folder, read_settings, sanitize,
    switched_off, unreadable, wildcard,
};
use crate::checkout;
use crate::clients::locations::{claude_code_settings, claude_code_state, current_folder};
use crate::clients::{EntryScope, Exclusion, Restrictions, ServerEntry, ToolPattern};
use crate::error::Error;

const MANAGED_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// `.claude.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaudeCodeState {
    #[serde(skip)]
    file: PathBuf,
    /// By the top of each project's main checkout. Each is read as a [`Layer`] when it is needed.
    projects: BTreeMap<PathBuf, Value>,
    #[serde(rename = "disabledMcpServers")]
    disabled_everywhere: Vec<String>,
}

pub struct ClaudeCodeSettings {
    layers: Vec<Layer>,
    /// An organisation's `managed-mcp.json`, beside which no other server is loaded.
    exclusive_list: Option<PathBuf>,
    /// Each subagent's file with its `disallowedTools`.
    subagents: Vec<(PathBuf, String)>,
}

/// One settings file, or a project's part of `.claude.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Layer {
    #[serde(skip)]
    file: PathBuf,
    #[serde(skip)]
    is_managed: bool,
    disabled_mcp_servers: Vec<String>,
    disabled_mcpjson_servers: Vec<String>,
    enabled_mcpjson_servers: Vec<String>,
    enable_all_project_mcp_servers: bool,
    denied_mcp_servers: Vec<ServerMatcher>,
    allowed_mcp_servers: Option<Vec<ServerMatcher>>,
    allow_managed_mcp_servers_only: bool,
    strict_plugin_only_customization: Value,
    permissions: PermissionRules,
    hooks: Hooks,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PermissionRules {
    deny: Vec<String>,
    ask: Vec<String>,
}

/// The events whose hooks can refuse a call.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Hooks {
    pre_tool_use: Vec<HookGroup>,
    permission_request: Vec<HookGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookGroup {
    matcher: Option<String>,
    hooks: Vec<Value>,
}

impl ClaudeCodeState {
    pub fn read() -> Result<Self, Error> {
        let Some(file) = claude_code_state() else { return Ok(Self::default()) };
        let state: Self = read_settings(&file)?;
        Ok(Self { file, ..state })
    }

    pub fn projects(&self) -> Vec<PathBuf> {
        self.projects.keys().cloned().collect()
    }

    pub fn local_servers(&self, project: &Path) -> Result<Vec<ProjectServer>, Error> {
        let own = self.projects.get(&checkout::main_root(project)?);
        let servers = own.and_then(|own| own.get("mcpServers")?.as_object());
        let server = |(name, settings): (&String, &Value)| ProjectServer {
            name: name.clone(),
            scope: EntryScope::Local,
            settings: settings.clone(),
            file: self.file.clone(),
        };
        Ok(servers.into_iter().flatten().map(server).collect())
    }
}

impl ClaudeCodeSettings {
    pub fn read(state: &ClaudeCodeState, project: &Path) -> Result<Self, Error> {
        // Some settings come from the folder that the client starts in, and some from the main
        // checkout.
        let mut folders = BTreeSet::from_iter(checkout::up_to_root(project).map(PathBuf::from));
        folders.insert(checkout::main_root(project)?);
        let here = current_folder()?;
        folders.extend(here.ancestors().filter(|one| one.starts_with(project)).map(PathBuf::from));

        let mut layers = vec![Layer {
            file: state.file.clone(),
            disabled_mcp_servers: state.disabled_everywhere.clone(),
            ..Layer::default()
        }];
        for own in folders.iter().filter_map(|folder| state.projects.get(folder)) {
            layers.push(Layer { file: state.file.clone(), ..interpret(&state.file, own)? });
        }

        let managed = Path::new(MANAGED_FOLDER);
        let mut managed_files = list_folder(&managed.join("managed-settings.d"))?;
        managed_files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
        managed_files.push(managed.join("managed-settings.json"));
        managed_files.extend(claude_code_settings("remote-settings.json"));
        let mut files = Vec::from_iter(claude_code_settings("settings.json"));
        let mut subagents = Vec::new();
        for folder in folders.iter().map(|folder| folder.join(".claude")) {
            files.extend([folder.join("settings.json"), folder.join("settings.local.json")]);
            read_subagents(&folder.join("agents"), &mut subagents)?;
        }
        if let Some(folder) = claude_code_settings("agents") {
            read_subagents(&folder, &mut subagents)?;
        }
        for file in files.iter().chain(&managed_files) {
            let is_managed = managed_files.contains(file);
            layers.push(Layer { file: file.clone(), is_managed, ..read_settings(file)? });
        }
        let exclusive_list = Some(managed.join("managed-mcp.json")).filter(|file| !is_absent(file));
        Ok(Self { layers, exclusive_list, subagents })
    }

    /// A user who has approved some of a project's servers has not approved the others. One who has
    /// not been asked yet approves them by importing.
    fn apply_approvals(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        let approves = |layer: &Layer| {
            let mut names = layer.enabled_mcpjson_servers.iter();
            layer.enable_all_project_mcp_servers
                || names.any(|name| sanitize(name) == sanitize(&entry.name))
        };
        let has_chosen = |layer: &&Layer| {
            layer.enabled_mcpjson_servers.iter().any(|name| name != RESERVED_PREFIX)
        };
        if entry.scope == EntryScope::Project
            && !self.layers.iter().any(approves)
            && let Some(layer) = self.layers.iter().find(has_chosen)
        {
            restrictions.exclude(Exclusion::Unapproved(layer.file.clone()));
        }
    }

    /// The allowlists of all layers add up, unless a managed layer says that only its own counts.
    fn apply_allowlists(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        let is_locked = self
            .layers
            .iter()
            .any(|layer| layer.is_managed && layer.allow_managed_mcp_servers_only);
        let mut file = None;
        let mut allowed = Vec::new();
        for layer in self.layers.iter().filter(|layer| layer.is_managed || !is_locked) {
            if let Some(list) = &layer.allowed_mcp_servers {
                file = Some(&layer.file);
                allowed.extend(list);
            }
        }
        if let Some(file) = file
            && !is_allowed(&allowed, entry)
        {
            restrictions.exclude(switched_off("allowedMcpServers", file));
        }
    }
}

impl ClientRules for ClaudeCodeSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        if let Some(file) = &self.exclusive_list {
            restrictions.exclude(switched_off("mcpServers", file));
        }
        self.apply_allowlists(entry, restrictions);
        let server = sanitize(&entry.name);
        for layer in &self.layers {
            if let Some(setting) = layer.setting_that_switches_off(entry) {
                restrictions.exclude(switched_off(setting, &layer.file));
            }
            layer.apply_permissions(&server, restrictions);
            layer.apply_hooks(&server, restrictions);
        }
        self.apply_approvals(entry, restrictions);
        for (file, disallowed) in &self.subagents {
            if names_server(disallowed, &server) {
                let what = "`disallowedTools`".into();
                restrictions.exclude(Exclusion::Setting { what, file: file.clone() });
            }
        }
    }
}

impl Layer {
    fn setting_that_switches_off(&self, entry: &ServerEntry) -> Option<&'static str> {
        let is_in =
            |names: &[String]| names.iter().any(|one| sanitize(one) == sanitize(&entry.name));
        let plugins_only = &self.strict_plugin_only_customization;
        let is_plugins_only = *plugins_only == true
            || plugins_only.as_array().is_some_and(|kinds| kinds.contains(&"mcp".into()));
        if is_in(&self.disabled_mcp_servers) {
            Some("disabledMcpServers")
        } else if entry.scope == EntryScope::Project && is_in(&self.disabled_mcpjson_servers) {
            Some("disabledMcpjsonServers")
        } else if self.denied_mcp_servers.iter().any(|matcher| matcher.matches(entry)) {
            Some("deniedMcpServers")
        } else if self.is_managed && is_plugins_only {
            Some("strictPluginOnlyCustomization")
        } else {
            None
        }
    }

    fn apply_permissions(&self, server: &str, restrictions: &mut Restrictions) {
        let PermissionRules { deny, ask } = &self.permissions;
        for rule in deny.iter().chain(ask) {
            let (name, condition) = rule.split_once('(').unwrap_or((rule, ")"));
            let tools = tools_named(name, server);
            if tools.is_empty() {
                continue;
            }
            if ![")", "*)"].contains(&condition.trim()) {
                // The condition is left out, as it holds an argument's value.
                let what = format!("the rule `{name}(…)`");
                restrictions.exclude(Exclusion::Setting { what, file: self.file.clone() });
            } else if !deny.contains(rule) {
                restrictions.asked.extend(tools);
            } else if tools.iter().any(ToolPattern::matches_all) {
                restrictions.exclude(switched_off(rule, &self.file));
            } else {
                restrictions.denied.extend(tools);
            }
        }
    }

    /// A hook for all tools still runs behind the gateway. One for this server's no longer would.
    fn apply_hooks(&self, server: &str, restrictions: &mut Restrictions) {
        for group in self.hooks.pre_tool_use.iter().chain(&self.hooks.permission_request) {
            let conditions = group.hooks.iter().filter_map(|hook| hook.get("if")?.as_str());
            let mut filters = conditions.chain(group.matcher.as_deref());
            if let Some(filter) = filters.find(|filter| names_server(filter, server)) {
                let what = format!("the hook for `{}`", filter.split('(').next().unwrap_or(filter));
                restrictions.exclude(Exclusion::Setting { what, file: self.file.clone() });
            }
        }
    }
}

/// The tools of `server` that a permission rule's name covers: `mcp__SERVER`, `mcp__SERVER__TOOL`,
/// or a glob over such names.
fn tools_named(rule_name: &str, server: &str) -> Vec<ToolPattern> {
    let pattern = sanitize(rule_name.trim());
    let whole_server = format!("mcp__{server}");
    // The client takes the server's name to end at the first `__`.
    let is_for_whole_server = pattern == whole_server
        || (pattern.split("__").count() == 2
            && pattern.starts_with("mcp__")
            && whole_server.starts_with(&format!("{pattern}__")));
    if is_for_whole_server {
        return vec![ToolPattern::new("*")];
    }
    let tools = wildcard::remainders(&pattern, &format!("{whole_server}__"));
    tools.into_iter().filter(|tool| !tool.is_empty()).map(ToolPattern::of_sanitized).collect()
}

/// Whether a list of tools, or a regular expression over them, has the server's name in it.
fn names_server(text: &str, server: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-');
    let is_its_own = |word: &str| {
        let name = word.strip_prefix("mcp__").unwrap_or(word).trim_start_matches('_');
        name.strip_prefix(server).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
    };
    words.any(is_its_own)
}

/// Adds each subagent that has `disallowedTools` in its front matter, with that key's lines.
fn read_subagents(folder: &Path, found: &mut Vec<(PathBuf, String)>) -> Result<(), Error> {
    for path in list_folder(folder)? {
        if path.is_dir() && !path.is_symlink() {
            read_subagents(&path, found)?;
        } else if path.extension().is_some_and(|ending| ending == "md") {
            let text = read_text(&path).map_err(|error| unreadable(&path, error))?;
            let front_matter = text.lines().skip(1).take_while(|line| line.trim() != "---");
            let mut lines = front_matter.skip_while(|line| !line.starts_with("disallowedTools"));
            let Some(first) = lines.next() else { continue };
            let rest = lines.take_while(|line| !line.starts_with(char::is_alphabetic));
            found.push((path, Vec::from_iter([first].into_iter().chain(rest)).join("\n")));
        }
    }
    Ok(())
}
