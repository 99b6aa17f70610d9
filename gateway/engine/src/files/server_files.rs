//! The files that a call of a local server names, for the rules and for `undo`.

use serde_json::Value;
use toolgate_config::{Config, SEPARATOR};
use toolgate_policy::{Effect, ToolFacts};
use toolgate_store::files::NamedPath;

use super::ServerFolders;
use super::names::{self, Names};
use crate::call::Call;
use crate::path::Outbound;

pub struct ServerFiles {
    pub folders: ServerFolders,
    pub(super) names: Names,
}

impl ServerFiles {
    /// `None` unless `tool` is a program on this machine, and can change something.
    pub fn of(config: &Config, tool: &ToolFacts, arguments: &Value) -> Option<Self> {
        if tool.effect == Effect::Read {
            return None;
        }
        let folders = ServerFolders::of(config, tool)?;
        let (_, own_name) = tool.name.split_once(SEPARATOR)?;
        Some(Self { folders, names: names::find(own_name, arguments) })
    }

    /// Asks the client for its roots, if a path may start from one.
    pub async fn add_roots(&mut self, call: &Call<'_>, outbound: &Outbound) {
        if self.names.paths.iter().any(|name| name.is_relative()) {
            self.folders.add_roots(call, outbound).await;
        }
    }

    /// All that may be paths. To keep a file too many does no harm.
    pub fn all(&self) -> Vec<NamedPath> {
        self.folders.resolve(&self.names.paths, &self.names)
    }

    /// Those that surely are, so that a rule may refuse the call over one.
    pub fn sure(&self) -> Vec<NamedPath> {
        self.folders.resolve(&self.names.sure, &self.names)
    }
}
