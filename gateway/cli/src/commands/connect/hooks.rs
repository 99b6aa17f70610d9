//! The part of `connect` that puts the client's own tools before the gateway.

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};
use toolgate_config::Config;

use super::ConnectArgs;
use crate::clients::hooks::{ChangedFile, HookSite, Installation};
use crate::clients::{ClientApp, ClientFile, EntryScope, coverage};
use crate::error::Error;
use crate::output::section;

const INSTALLED: &str = "The client's own shell, file and web tools are governed by hooks in";
const UNKNOWN_FILE: &str = "No hooks were installed, as the client does not read that file by \
    itself. Run this without `--file` to govern its own tools.";

pub enum HookPlan {
    /// The client has no hooks, or the user wants none.
    Unwanted,
    UnknownFile,
    Install(Installation),
}

impl HookPlan {
    /// The hooks are loaded wherever an entry in `entries` is, which is the file as edited.
    pub fn make(
        config: &Config,
        args: &ConnectArgs,
        entries: &mut ClientFile,
    ) -> Result<Self, Error> {
        let app = args.client;
        let Some(client) = app.hook_client().filter(|_| !args.no_hooks) else {
            return Ok(Self::Unwanted);
        };
        let servers = entries.servers();
        let own = servers.iter().filter(|entry| coverage(config, entries, entry).is_some());
        let narrowest =
            if app == ClientApp::ClaudeCode { EntryScope::Local } else { entries.scope() };
        let scope = own.map(|entry| entry.scope).max().unwrap_or(narrowest);
        let Some(site) = HookSite::beside(app, entries, scope)? else {
            return Ok(Self::UnknownFile);
        };
        let principal = args.caller.principal(config)?;
        Installation::plan(config, client, site, &principal.name, entries).map(Self::Install)
    }

    pub fn apply(&self, config: &Config) -> Result<Vec<ChangedFile>, Error> {
        match self {
            Self::Install(installation) => installation.apply(config),
            Self::Unwanted | Self::UnknownFile => Ok(Vec::new()),
        }
    }

    pub fn to_json(&self, changed: &[ChangedFile]) -> Value {
        match self {
            Self::Unwanted => Value::Null,
            Self::UnknownFile => json!({ "files": [], "changed": [], "notes": [UNKNOWN_FILE] }),
            Self::Install(Installation { files, notes, .. }) => {
                let files = Vec::from_iter(files.iter().map(|file| file.to_string_lossy()));
                let changed = Vec::from_iter(changed.iter().map(ChangedFile::to_json));
                json!({ "files": files, "changed": changed, "notes": notes })
            }
        }
    }

    pub fn print(&self, out: &mut impl Write, changed: &[ChangedFile]) -> io::Result<()> {
        let Installation { files, notes, .. } = match self {
            Self::Unwanted => return Ok(()),
            Self::UnknownFile => return writeln!(out, "\n{UNKNOWN_FILE}"),
            Self::Install(installation) => installation,
        };
        let describe = |file: &PathBuf| match changed.iter().find(|changed| changed.file == *file) {
            Some(changed) => changed.describe(),
            None => file.display().to_string(),
        };
        section(out, INSTALLED, files.iter().map(describe))?;
        let removed = changed.iter().filter(|changed| !files.contains(&changed.file));
        section(out, "Earlier hooks were taken out of", removed.map(ChangedFile::describe))?;
        notes.iter().try_for_each(|note| writeln!(out, "\n{note}"))
    }
}
