//! VS Code: its `chat.*` settings, and the servers and tools that were switched off in its UI.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::editor_state::{self, EditorState};
use super::server_lists::{ServerMatcher, is_allowed};
use super::{ClientRules, read_settings, switched_off, wildcard};
use crate::clients::locations::among_settings;
use crate::clients::{EntryScope, Restrictions, ServerEntry, ToolPattern};
use crate::error::Error;

pub const EDITOR: &str = "Code";
/// A tool's id is `mcp_SERVER_TOOL`. The part before `TOOL` is cut to this length.
const MAX_PREFIX_LENGTH: usize = 18;
/// The whole id is cut to this length.
const MAX_ID_LENGTH: usize = 64;

#[derive(Default)]
pub struct VsCodeSettings {
    files: Vec<(PathBuf, SettingsFile)>,
    /// By server id, whether it is enabled, and the database that says so.
    switches: BTreeMap<String, (bool, PathBuf)>,
    /// The ids of the tools and the servers that are unticked in the tool picker.
    unticked: Vec<(String, PathBuf)>,
    /// The start of the tools' ids, for each server that is configured here.
    known_prefixes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SettingsFile {
    #[serde(rename = "chat.mcp.enabled")]
    is_enabled: Option<bool>,
    #[serde(rename = "chat.mcp.access")]
    access: Option<String>,
    #[serde(rename = "chat.mcp.allowedServers")]
    allowed: Option<Vec<ServerMatcher>>,
    #[serde(rename = "chat.mcp.deniedServers")]
    denied: Option<Vec<ServerMatcher>>,
    /// By `SERVER/TOOL`. One that is `false` always needs a person's approval.
    #[serde(rename = "chat.tools.eligibleForAutoApproval")]
    may_be_auto_approved: BTreeMap<String, bool>,
}

/// The tool picker's state, in its present form and in its earlier one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SelectedTools {
    tool_entries: Vec<(String, bool)>,
    tool_set_entries: Vec<(String, bool)>,
    disabled_tools: Vec<String>,
    disabled_tool_sets: Vec<String>,
}

impl VsCodeSettings {
    pub fn read(editor: &EditorState, project: &Path) -> Result<Self, Error> {
        let mut settings = Self::default();
        let user_folder = among_settings(EDITOR).map(|folder| folder.join("User"));
        for folder in user_folder.into_iter().chain([project.join(".vscode")]) {
            let file = folder.join("settings.json");
            settings.files.push((file.clone(), read_settings(&file)?));
            let servers: Value = read_settings(&folder.join("mcp.json"))?;
            let servers = servers.get("servers").and_then(Value::as_object).into_iter().flatten();
            settings.known_prefixes.extend(servers.map(|(name, _)| tool_prefix(name)));
        }
        // The workspace's database comes last, as its switches win.
        for database in editor.databases(project) {
            let switches: Vec<(String, bool)> =
                editor_state::read_item(&database, "mcp.enablement")?;
            for (id, is_enabled) in switches {
                settings.switches.insert(id, (is_enabled, database.clone()));
            }
            let picker: SelectedTools = editor_state::read_item(&database, "chat/selectedTools")?;
            let entries = picker.tool_entries.into_iter().chain(picker.tool_set_entries);
            let unticked = entries.filter(|(_, is_ticked)| !is_ticked).map(|(id, _)| id);
            let ids = unticked.chain(picker.disabled_tools).chain(picker.disabled_tool_sets);
            settings.unticked.extend(ids.map(|id| (id, database.clone())));
        }
        Ok(settings)
    }

    /// The names that the tool with this id can have, if it can be one of `server`'s.
    fn possible_names<'a>(&self, id: &'a str, server: &str) -> Vec<&'a str> {
        if let Some(name) = id.strip_prefix(&tool_prefix(server)) {
            return vec![name];
        }
        if !id.starts_with("mcp_") || self.known_prefixes.iter().any(|own| id.starts_with(own)) {
            return Vec::new();
        }
        // The id has the name that some server announces for itself, which could be this server.
        let prefix_ends = id.match_indices('_').skip(1).map(|(index, _)| index + 1);
        prefix_ends
            .filter(|end| *end <= MAX_PREFIX_LENGTH)
            .filter_map(|end| id.get(end..))
            .collect()
    }
}

impl ClientRules for VsCodeSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        for (file, settings) in &self.files {
            if let Some(setting) = settings.setting_that_switches_off(entry) {
                restrictions.exclude(switched_off(setting, file));
            }
            for (name, _) in settings.may_be_auto_approved.iter().filter(|(_, may)| !**may) {
                let (server, tool) = name.rsplit_once('/').unwrap_or((name, "*"));
                if server.eq_ignore_ascii_case(&entry.name) {
                    restrictions.asked.insert(ToolPattern::new(tool));
                }
            }
        }

        let own_id = match entry.scope {
            EntryScope::User => format!("mcp.config.usr*.{}", entry.name),
            EntryScope::Local | EntryScope::Project => format!("mcp.config.w*.{}", entry.name),
        };
        for (id, (is_enabled, file)) in &self.switches {
            if !is_enabled && wildcard::matches(&own_id, id) {
                restrictions.exclude(switched_off("mcp.enablement", file));
            }
        }
        for (id, file) in &self.unticked {
            if wildcard::matches(&own_id, id) {
                restrictions.exclude(switched_off("chat/selectedTools", file));
            }
            let cut_part = if id.len() == MAX_ID_LENGTH { "*" } else { "" };
            for name in self.possible_names(id, &entry.name).iter().filter(|one| !one.is_empty()) {
                restrictions.denied.insert(ToolPattern::of_sanitized(&format!("{name}{cut_part}")));
            }
        }
    }
}

impl SettingsFile {
    fn setting_that_switches_off(&self, entry: &ServerEntry) -> Option<&'static str> {
        let is_from_registry = entry.settings.get("gallery").is_some_and(|own| *own != false);
        let has_access = match self.access.as_deref() {
            None | Some("all") => true,
            Some("registry") => is_from_registry,
            Some(_) => false,
        };
        if self.is_enabled == Some(false) {
            Some("chat.mcp.enabled")
        } else if !has_access {
            Some("chat.mcp.access")
        } else if self.denied.iter().flatten().any(|matcher| matcher.matches(entry)) {
            Some("chat.mcp.deniedServers")
        } else if self
            .allowed
            .as_ref()
            .is_some_and(|list| !is_allowed(&Vec::from_iter(list), entry))
        {
            Some("chat.mcp.allowedServers")
        } else {
            None
        }
    }
}

fn tool_prefix(server: &str) -> String {
    let mut prefix = String::from("mcp_");
    let mut is_in_gap = false;
    for character in server.to_lowercase().chars() {
        let is_kept = character.is_ascii_alphanumeric() || "_.-".contains(character);
        if is_kept || !is_in_gap {
            prefix.push(if is_kept && character != '.' { character } else { '_' });
        }
        is_in_gap = !is_kept;
    }
    prefix.truncate(MAX_PREFIX_LENGTH - 1);
    prefix + "_"
}
