//! Claude Desktop: the file of its per-tool switches.
//!
//! The file's format is not published and has changed more than once. So it is not translated, and
//! a server that it mentions is left alone.

use std::path::PathBuf;

use serde_json::Value;

use super::{ClientRules, read_settings};
use crate::clients::locations::among_settings;
use crate::clients::{Exclusion, Restrictions, ServerEntry};
use crate::error::Error;

#[derive(Default)]
pub struct ClaudeDesktopSettings {
    file: PathBuf,
    switches: Value,
}

impl ClaudeDesktopSettings {
    pub fn read() -> Result<Self, Error> {
        match among_settings("Claude/mcp-user-tool-toggles.json") {
            Some(file) => Ok(Self { switches: read_settings(&file)?, file }),
            None => Ok(Self::default()),
        }
    }
}

impl ClientRules for ClaudeDesktopSettings {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions) {
        if mentions(&self.switches, &entry.name) {
            let what = "a tool's switch".into();
            restrictions.exclude(Exclusion::Setting { what, file: self.file.clone() });
        }
    }
}

/// A switch that is plainly on does not count.
fn mentions(value: &Value, server: &str) -> bool {
    let is_about =
        |id: &str| id.split(':').flat_map(|part| part.split("__")).any(|own| own == server);
    match value {
        Value::String(id) => is_about(id),
        Value::Array(items) => items.iter().any(|item| mentions(item, server)),
        Value::Object(members) => members
            .iter()
            .any(|(id, value)| (is_about(id) && *value != true) || mentions(value, server)),
        _ => false,
    }
}
