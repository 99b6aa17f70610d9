//! Cline: `disabledTools` in its global settings.

use serde::Deserialize;

use super::{ClientRules, read_settings, sanitize};
use crate::clients::locations::{cline_settings, variable};
use crate::clients::{Restrictions, ServerEntry, ToolPattern};
use crate::error::Error;

/// Cline calls a tool `SERVER__TOOL`. If it must alter that name or cut it to this length, it adds
/// a hash.
const MAX_NAME_LENGTH: usize = 64;
const HASH_LENGTH: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClineSettings {
    disabled_tools: Vec<String>,
}

impl ClineSettings {
    pub fn read() -> Result<Self, Error> {
        match variable("CLINE_GLOBAL_SETTINGS_PATH").or(cline_settings("global-settings.json")) {
            Some(file) => read_settings(&file),
            None => Ok(Self::default()),
        }
    }
}

impl ClientRules for ClineSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        let prefix = format!("{}__", sanitize(&entry.name));
        for name in &self.disabled_tools {
            let Some(tool) = name.trim().strip_prefix(&prefix) else { continue };
            restrictions.denied.insert(ToolPattern::new(tool));
            if let Some((stem, hash)) = tool.rsplit_once('_')
                && hash.len() == HASH_LENGTH
                && hash.chars().all(|c| c.is_ascii_hexdigit())
            {
                let cut_part = if name.len() == MAX_NAME_LENGTH { "*" } else { "" };
                restrictions.denied.insert(ToolPattern::of_sanitized(&format!("{stem}{cut_part}")));
            }
        }
    }
}
