//! Codex: which projects it trusts, and an organisation's list of servers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{ClientRules, read_settings, switched_off};
use crate::checkout;
use crate::clients::locations::codex_settings;
use crate::clients::{EntryScope, Exclusion, Restrictions, ServerEntry};
use crate::error::Error;

const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

pub struct CodexSettings {
    /// The file that says not to trust this project, whose own servers are then not loaded.
    distrusted_by: Option<PathBuf>,
    /// Servers are admitted by their commands or URLs, which the gateway's would not match.
    has_allowlist: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserConfig {
    projects: BTreeMap<PathBuf, Project>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    trust_level: Option<String>,
}

impl CodexSettings {
    pub fn read(project: &Path) -> Result<Self, Error> {
        let mut distrusted_by = None;
        if let Some(file) = codex_settings() {
            let UserConfig { projects } = read_settings(&file)?;
            let own = projects.get(project).or(projects.get(&checkout::main_root(project)?));
            if own.is_some_and(|own| own.trust_level.as_deref() == Some("untrusted")) {
                distrusted_by = Some(file);
            }
        }
        let requirements: Value = read_settings(Path::new(REQUIREMENTS))?;
        Ok(Self { distrusted_by, has_allowlist: requirements.get("mcp_servers").is_some() })
    }
}

impl ClientRules for CodexSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        if let Some(file) = &self.distrusted_by
            && entry.scope == EntryScope::Project
        {
            restrictions.exclude(switched_off("trust_level", file));
        }
        if self.has_allowlist {
            let what = "`mcp_servers`".into();
            restrictions.exclude(Exclusion::Setting { what, file: REQUIREMENTS.into() });
        }
    }
}
