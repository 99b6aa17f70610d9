//! Carries out a plan on a copy of the client's file, and notes what it takes to undo that.

use serde_json::{Map, Value};

use super::entry::EntryWriter;
use super::plan::{ConnectPlan, EntryAction};
use crate::clients::{ClientApp, ClientFile, EntryScope, ReplacedEntry};
use crate::error::Error;

/// Each client's key for how long it waits for a server's calls, with its default.
const TIMEOUTS: [(ClientApp, &str, u64); 3] = [
    (ClientApp::Cline, "timeout", 60),
    (ClientApp::Codex, "tool_timeout_sec", 60),
    (ClientApp::Gemini, "timeout", 600_000),
];

pub struct Edit {
    pub file: ClientFile,
    pub replaced: Vec<ReplacedEntry>,
}

pub fn edit(
    plan: &ConnectPlan<'_>,
    writer: &EntryWriter<'_>,
    app: ClientApp,
) -> Result<Edit, Error> {
    let before = plan.file;
    let mut file = before.draft()?;
    let mut replaced = Vec::new();
    let added = |table, name: &str| ReplacedEntry { table, name: name.into(), earlier: None };
    if let Some((scope, name)) = &plan.gateway_entry {
        let table = before.table(app, *scope);
        file.set_launch(&table, name, &writer.new_entry(before, name, None)?)?;
        file.set_members(&table, name, &longest_timeout(plan, app, name))?;
    }
    for (scope, name) in &plan.added {
        let table = before.table(app, *scope);
        file.set_launch(&table, name, &writer.new_entry(before, name, Some(name))?)?;
        replaced.push(added(table, name));
    }
    for (entry, namespace) in &plan.renewed {
        file.set_launch(&entry.table, &entry.name, &writer.renewal(before, entry, namespace)?)?;
    }
    for entry in &plan.superseded {
        file.remove(entry);
    }
    for (server, action) in &plan.imported {
        let entry = &server.entry;
        let launch = || writer.redirection(before, entry, &server.namespace, &server.variables);
        match action {
            EntryAction::Removed => {
                file.remove(entry);
                replaced.push(ReplacedEntry::of(entry));
            }
            EntryAction::Redirected => {
                file.set_launch(&entry.table, &entry.name, &launch()?)?;
                replaced.push(ReplacedEntry::of(entry));
            }
            EntryAction::OverriddenLocally => {
                let table = before.table(app, EntryScope::Local);
                let members = entry.with_launch(launch()?).written;
                file.set_members(&table, &entry.name, members.as_object().unwrap_or(&Map::new()))?;
                replaced.push(added(table, &entry.name));
            }
            EntryAction::Untouched | EntryAction::Kept(_) => {}
        }
    }
    Ok(Edit { file, replaced })
}

/// The single entry `name` must wait as long as any entry that it takes the place of.
fn longest_timeout(plan: &ConnectPlan<'_>, app: ClientApp, name: &str) -> Map<String, Value> {
    let mut members = Map::new();
    for (_, key, default) in TIMEOUTS.into_iter().filter(|(own, ..)| *own == app) {
        let timeout = |entry: &Value| Some(entry.get(key)?.as_f64()?.ceil() as u64);
        let own = plan.file.servers().into_iter().find(|entry| entry.name == name);
        let present = own.and_then(|entry| timeout(&entry.written)).unwrap_or(default);
        let removed = plan.imported.iter().filter(|(_, it)| matches!(it, EntryAction::Removed));
        let longest = removed.filter_map(|(server, _)| timeout(&server.entry.written)).max();
        if let Some(longest) = longest.filter(|longest| *longest > present) {
            members.insert(key.into(), longest.into());
        }
    }
    members
}
