//! Cursor: the editor's switches, and the permissions and disabled servers of its CLI.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::editor_state::{self, EditorState};
use super::{ClientRules, read_settings, switched_off, wildcard};
use crate::clients::locations::{among_settings, at_home, variable};
use crate::clients::{EntryScope, Restrictions, ServerEntry, ToolPattern};
use crate::error::Error;

const DISABLED_KEYS: [&str; 2] = ["cursor/disabledMcpServers", "cursor/disabledGlobalMcpServers"];

#[derive(Default)]
pub struct CursorSettings {
    /// Each id of a disabled server, with the file that lists it.
    disabled: Vec<(String, PathBuf)>,
    /// Each rule under `permissions.deny`, with its file.
    denied: Vec<(String, PathBuf)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CliConfig {
    permissions: CliPermissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CliPermissions {
    deny: Vec<String>,
}

impl CursorSettings {
    pub fn read(editor: &EditorState, project: &Path) -> Result<Self, Error> {
        let mut settings = Self::default();
        for database in editor.databases(project) {
            for key in DISABLED_KEYS {
                let ids: Vec<String> = editor_state::read_item(&database, key)?;
                settings.disabled.extend(ids.into_iter().map(|id| (id, database.clone())));
            }
        }

        let path = project.to_string_lossy();
        let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|one| !one.is_empty());
        let slug = Vec::from_iter(words).join("-");
        if let Some(file) = at_home(&format!(".cursor/projects/{slug}/mcp-disabled.json")) {
            let ids: Vec<String> = read_settings(&file)?;
            settings.disabled.extend(ids.into_iter().map(|id| (id, file.clone())));
        }

        let folders = [variable("CURSOR_CONFIG_DIR"), among_settings("cursor"), at_home(".cursor")];
        let files = folders.into_iter().flatten().map(|folder| folder.join("cli-config.json"));
        for file in files.chain([project.join(".cursor/cli.json")]) {
            let config: CliConfig = read_settings(&file)?;
            let rules = config.permissions.deny.into_iter();
            settings.denied.extend(rules.map(|rule| (rule, file.clone())));
        }
        Ok(settings)
    }
}

impl ClientRules for CursorSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        // The editor's ids are `user-NAME` and `project-INDEX-FOLDER-NAME`.
        let own_id = match entry.scope {
            EntryScope::User => format!("user-{}", entry.name),
            EntryScope::Local | EntryScope::Project => format!("project-*-{}", entry.name),
        };
        for (id, file) in &self.disabled {
            if *id == entry.name || wildcard::matches(&own_id, id) {
                restrictions.exclude(switched_off(id, file));
            }
        }
        for (rule, file) in &self.denied {
            let Some((kind, rest)) = rule.trim().split_once('(') else { continue };
            let target = rest.trim_end_matches(')');
            let (server, tool) = target.split_once(':').unwrap_or((target, "*"));
            if !kind.eq_ignore_ascii_case("mcp") || !wildcard::matches(server.trim(), &entry.name) {
                continue;
            }
            let tool = ToolPattern::new(tool.trim());
            if tool.matches_all() {
                restrictions.exclude(switched_off(rule, file));
            } else {
                restrictions.denied.insert(tool);
            }
        }
    }
}
