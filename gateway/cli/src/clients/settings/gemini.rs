//! Gemini CLI: its system, user and project settings, its switches for servers and folders, and its
//! policy files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{ClientRules, list_folder, read_settings, switched_off, wildcard};
use crate::clients::locations::{gemini_settings, variable};
use crate::clients::{EntryScope, Exclusion, Restrictions, ServerEntry, ToolPattern};
use crate::error::Error;

const SYSTEM_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli"
} else {
    "/etc/gemini-cli"
};

#[derive(Default)]
pub struct GeminiSettings {
    layers: Vec<(PathBuf, Layer)>,
    /// The servers that were switched off by a command, in lower case, each with that file.
    disabled: Vec<(String, PathBuf)>,
    /// The file that says not to trust this project, whose own servers are then not loaded.
    distrusted_by: Option<PathBuf>,
    rules: Vec<(PathBuf, Rule)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Layer {
    mcp: ServerLists,
    tools: ToolLists,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerLists {
    allowed: Vec<String>,
    excluded: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolLists {
    exclude: Vec<String>,
}

#[derive(Deserialize)]
struct Switch {
    enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PolicyFile {
    rule: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    mcp_name: Option<String>,
    /// A name, or a list of them.
    tool_name: Value,
    decision: String,
}

impl GeminiSettings {
    pub fn read(project: &Path) -> Result<Self, Error> {
        let mut settings = Self::default();
        let system = Path::new(SYSTEM_FOLDER);
        let files = [
            variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
                .or(Some(system.join("system-defaults.json"))),
            gemini_settings("settings.json"),
            Some(project.join(".gemini/settings.json")),
            variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH").or(Some(system.join("settings.json"))),
        ];
        for file in files.into_iter().flatten() {
            settings.layers.push((file.clone(), read_settings(&file)?));
        }
        if let Some(file) = gemini_settings("mcp-server-enablement.json") {
            let switches: BTreeMap<String, Switch> = read_settings(&file)?;
            let off = switches.into_iter().filter(|(_, switch)| !switch.enabled);
            settings.disabled.extend(off.map(|(name, _)| (name.to_lowercase(), file.clone())));
        }
        if let Some(file) = gemini_settings("trustedFolders.json") {
            let folders: BTreeMap<PathBuf, String> = read_settings(&file)?;
            let nearest = project.ancestors().find_map(|folder| folders.get(folder));
            if nearest.is_some_and(|level| level == "DO_NOT_TRUST") {
                settings.distrusted_by = Some(file);
            }
        }
        for folder in gemini_settings("policies").into_iter().chain([system.join("policies")]) {
            let mut files = list_folder(&folder)?;
            files.retain(|file| file.extension().is_some_and(|ending| ending == "toml"));
            for file in files {
                let PolicyFile { rule } = read_settings(&file)?;
                settings.rules.extend(rule.into_iter().map(|rule| (file.clone(), rule)));
            }
        }
        Ok(settings)
    }
}

impl ClientRules for GeminiSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        let is_in =
            |names: &[String]| names.iter().any(|name| name.eq_ignore_ascii_case(&entry.name));
        for (file, Layer { mcp, tools }) in &self.layers {
            if is_in(&mcp.excluded) {
                restrictions.exclude(switched_off("mcp.excluded", file));
            }
            if !mcp.allowed.is_empty() && !is_in(&mcp.allowed) {
                restrictions.exclude(switched_off("mcp.allowed", file));
            }
            for tool in tools.exclude.iter().flat_map(|name| tools_named(name, &entry.name)) {
                if tool.matches_all() {
                    restrictions.exclude(switched_off("tools.exclude", file));
                }
                restrictions.denied.insert(tool);
            }
        }
        for (_, file) in self.disabled.iter().filter(|(name, _)| *name == entry.name.to_lowercase())
        {
            restrictions.exclude(switched_off("enabled", file));
        }
        if let Some(file) = &self.distrusted_by
            && entry.scope == EntryScope::Project
        {
            restrictions.exclude(switched_off("DO_NOT_TRUST", file));
        }
        // Rules have priorities, modes and patterns for arguments, so none is translated.
        for (file, _) in self.rules.iter().filter(|(_, rule)| rule.restricts(&entry.name)) {
            restrictions.exclude(Exclusion::Setting { what: "a rule".into(), file: file.clone() });
        }
    }
}

impl Rule {
    /// A rule for every server holds behind the gateway too, unless it names a tool.
    fn restricts(&self, server: &str) -> bool {
        let names =
            self.tool_name.as_array().map_or(std::slice::from_ref(&self.tool_name), |all| all);
        let mut names = names.iter().filter_map(Value::as_str);
        let is_about_server = match self.mcp_name.as_deref() {
            Some("*") => names.any(|name| name != "*"),
            Some(name) => name == server,
            None => names.any(|name| name != "mcp_*" && !tools_named(name, server).is_empty()),
        };
        is_about_server && self.decision != "allow"
    }
}

/// The tools of `server` that a name of the form `mcp_SERVER_TOOL` covers.
fn tools_named(name: &str, server: &str) -> Vec<ToolPattern> {
    if !name.starts_with("mcp_") {
        return Vec::new();
    }
    let tools = wildcard::remainders(name, &format!("mcp_{server}_"));
    tools.into_iter().filter(|tool| !tool.is_empty()).map(ToolPattern::new).collect()
}
