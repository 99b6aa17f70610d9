//! `disconnect`: puts a client's own entries back in the place of those that `connect` wrote, and
//! takes its hooks out.
//!
//! Only the keys that say how a server is started are put back, so what was changed in the client
//! meanwhile stays. They come from the record that `connect` keeps, or else from its backups.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;
use toolgate_config::Config;

use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::FormatArgs;
use crate::checkout::real_path;
use crate::clients::hooks::{self, ChangedFile, FoundHooks, HookSite};
use crate::clients::{
    ClientApp, ClientFile, Coverage, EntryScope, FileLocation, ReplacedEntries, ReplacedEntry,
    ServerEntry, backups, coverage, delete_file, has_absolute_path, is_toolgate, launch_of,
    namespace_for, replace_file,
};
use crate::error::Error;
use crate::output::section;

const NOT_KNOWN: &str = "Still served by the gateway, as their own entries are not known here; \
    take those from version control";

const NOT_SOUND: &str = "No entry was put back, as that takes the deployment's record.";

const OF_ANOTHER: &str = "Still served by another deployment; run this again with its `-c`";

#[derive(Debug, clap::Args)]
pub struct DisconnectArgs {
    #[arg(ignore_case = true)]
    client: ClientApp,
    /// Only this file of the client's [default: all that have entries for this deployment]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

/// What was done to one file.
#[derive(Default, Serialize)]
pub struct Restored {
    pub file: PathBuf,
    pub backup: Option<PathBuf>,
    /// It held nothing but the gateway's entries.
    #[serde(rename = "deleted")]
    pub is_deleted: bool,
    /// The entries that are the client's own again.
    pub restored: Vec<String>,
    /// The gateway's entries that took the place of none.
    pub removed: Vec<String>,
    /// The gateway's entries that took the place of one which is not known.
    pub unknown: Vec<String>,
}

pub fn disconnect(config: &Config, args: &DisconnectArgs) -> CommandResult {
    // Hooks whose deployment is broken or gone stop every tool, so they go first and in any case.
    let hook_files = remove_hooks(config, args)?;
    let is_sound = config.gateway.is_state_known;
    let files = match &args.file {
        _ if !is_sound => Vec::new(),
        Some(file) => vec![file.clone()],
        None => connected_files(config, &[args.client])?,
    };
    let mut all = Vec::new();
    let mut others = Vec::new();
    for path in files {
        let file = ClientFile::read(&path)?;
        all.extend(restore(config, &file, None)?);
        let mut entries = file.servers();
        entries.retain(|entry| is_toolgate(entry) && coverage(config, &file, entry).is_none());
        others.extend(entries.iter().map(|entry| format!("{} in {}", entry.name, path.display())));
    }
    if let Some(client) = args.client.hook_client().filter(|_| args.file.is_none()) {
        let found = hooks::find(config, client, None)?;
        others.extend(found.iter().map(|FoundHooks { file, deployment, .. }| {
            format!("the hooks of {} in {}", deployment.display(), file.display())
        }));
    }
    let verdict = Verdict::good_if(is_sound && all.iter().all(|file| file.unknown.is_empty()));
    let out = &mut io::stdout().lock();
    let written = if args.format.json {
        let hooks = Vec::from_iter(hook_files.iter().map(ChangedFile::to_json));
        writeln!(out, "{}", json!({ "files": all, "hooks": hooks, "other_deployments": others }))
    } else {
        let entries = match &all[..] {
            [] if !is_sound => writeln!(out, "{NOT_SOUND}"),
            [] => writeln!(out, "{} has no entry for this deployment.", args.client.name()),
            all => all.iter().try_for_each(|file| file.print(out)),
        };
        let hooks = hook_files.iter().map(ChangedFile::describe);
        entries
            .and_then(|()| section(out, "The hooks were taken out of", hooks))
            .and_then(|()| section(out, OF_ANOTHER, others.into_iter()))
    };
    verdict_after_output(verdict, written)
}

/// With `--file`, only the hooks that `connect` would put beside that file's entries.
fn remove_hooks(config: &Config, args: &DisconnectArgs) -> Result<Vec<ChangedFile>, Error> {
    let Some(client) = args.client.hook_client() else { return Ok(Vec::new()) };
    let Some(path) = &args.file else { return hooks::uninstall(config, client, None) };
    let file = ClientFile::read(path)?;
    let mut sites = Vec::from_iter(HookSite::beside(args.client, &file, file.scope())?);
    let is_local = |entry: &ServerEntry| entry.scope == EntryScope::Local;
    if file.servers().iter().any(is_local) {
        sites.extend(HookSite::beside(args.client, &file, EntryScope::Local)?);
    }
    hooks::uninstall(config, client, Some(&sites))
}

/// The files of `apps` that exist, and those that `connect` was given by name.
pub fn connected_files(config: &Config, apps: &[ClientApp]) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for app in apps {
        files.extend(app.existing_files()?);
    }
    for path in ReplacedEntries::read(config)?.files(config) {
        // Of the clients, only Claude Code can be given a file of any name.
        let app = FileLocation::of(&path)?.app.unwrap_or(ClientApp::ClaudeCode);
        let is_listed = files.iter().any(|file| real_path(file) == path);
        if apps.contains(&app) && path.exists() && !is_listed {
            files.push(path);
        }
    }
    Ok(files)
}

/// Takes this deployment out of `file`, or `only` that namespace, which is going away. `None` if
/// there was nothing to do.
pub fn restore(
    config: &Config,
    file: &ClientFile,
    only: Option<&str>,
) -> Result<Option<Restored>, Error> {
    let entries = file.servers_of_all_projects();
    let mut record = ReplacedEntries::read(config)?;
    let recorded = record.of_file(config, file);
    let here = file.servers();
    // Other deployments have the same port, and other projects the same relative paths.
    let is_certain = |entry: &&ServerEntry| {
        let is_here = here.iter().any(|own| own.table == entry.table);
        let is_recorded = recorded.iter().any(|known| known.table == entry.table);
        is_recorded
            || has_absolute_path(entry)
            || (is_here && (only.is_none() || entry.url().is_none()))
    };
    let candidates = entries.iter().filter(is_certain);
    let own = Vec::from_iter(
        candidates.filter_map(|entry| Some((entry, coverage(config, file, entry)?))),
    );
    if own.is_empty() {
        return Ok(None);
    }
    let known = earlier_entries(config, file, &record, &entries);
    let mut edited = file.draft()?;
    let mut done = Restored { file: file.path.clone(), ..Restored::default() };
    let is_wanted = |namespace: &str| only.is_none_or(|only| only == namespace);

    for (entry, coverage) in &own {
        let replaced = known.iter().find(|known| known.is_at(&entry.table, &entry.name));
        match (coverage, replaced.map(|replaced| &replaced.earlier)) {
            (Coverage::Contract, _) => continue,
            (Coverage::AllNamespaces, _) if only.is_some() => continue,
            (Coverage::Namespace(namespace), _) if !is_wanted(namespace) => continue,
            (Coverage::Namespace(_), Some(Some(earlier))) => {
                edited.set_launch(&entry.table, &entry.name, &launch_of(earlier))?;
                done.restored.push(entry.name.clone());
            }
            (Coverage::Namespace(_), None) if only.is_none() => {
                done.unknown.push(entry.name.clone())
            }
            _ => {
                edited.remove(entry);
                done.removed.push(entry.name.clone());
            }
        }
        replaced.into_iter().for_each(|replaced| record.forget(config, file, replaced));
    }

    // The entries that a single entry took the place of.
    let single = own.iter().filter(|(_, coverage)| *coverage == Coverage::AllNamespaces);
    for replaced in known.iter().filter(|known| is_wanted(&namespace_for(&known.name))) {
        if single.clone().any(|(entry, _)| entry.table == replaced.table)
            && !entries.iter().any(|entry| replaced.is_at(&entry.table, &entry.name))
            && let Some(members) = replaced.earlier.as_ref().and_then(|it| it.as_object())
        {
            edited.set_members(&replaced.table, &replaced.name, members)?;
            done.restored.push(replaced.name.clone());
            record.forget(config, file, replaced);
        }
    }

    if edited.text() != file.text() {
        let tables = own.iter().map(|(entry, _)| entry.table.as_slice());
        match as_before_connect(config, edited, tables)? {
            Some(edited) => done.backup = replace_file(config, file, &edited)?,
            None => {
                delete_file(&file.path)?;
                done.is_deleted = true;
            }
        }
        record.write(config)?;
    } else if done.unknown.is_empty() {
        return Ok(None);
    }
    Ok(Some(done))
}

/// Takes out of `edited` the empty `tables` that `connect` has made, and gives it back its earlier
/// layout. `None` if `connect` has made the file, and nothing is left in it.
fn as_before_connect<'a>(
    config: &Config,
    mut edited: ClientFile,
    tables: impl Iterator<Item = &'a [String]>,
) -> Result<Option<ClientFile>, Error> {
    let path = edited.path.clone();
    let is_unconnected = |copy: &ClientFile| {
        copy.servers_of_all_projects().iter().all(|entry| coverage(config, copy, entry).is_none())
    };
    let copies = backups(config, &path).into_iter();
    let original =
        copies.filter_map(|backup| ClientFile::read_copy(&path, &backup).ok()).find(is_unconnected);
    tables.for_each(|table| edited.prune(table, original.as_ref()));
    let is_empty = edited.differs_only_in_layout(&ClientFile::empty(&path)?);
    Ok(match original {
        Some(original) if edited.differs_only_in_layout(&original) => Some(original),
        None if is_empty && !path.is_symlink() => None,
        _ => Some(edited),
    })
}

/// What the client had before, by the record and then by the backups, newest first.
fn earlier_entries(
    config: &Config,
    file: &ClientFile,
    record: &ReplacedEntries,
    present: &[ServerEntry],
) -> Vec<ReplacedEntry> {
    let mut known = record.of_file(config, file);
    let has_record = !known.is_empty();
    // A backup that cannot be read is passed over, as it may be another client's of the same name.
    let copies = backups(config, &file.path).into_iter();
    for copy in copies.filter_map(|backup| ClientFile::read_copy(&file.path, &backup).ok()) {
        for entry in copy.servers_of_all_projects() {
            let is_present =
                present.iter().any(|it| it.table == entry.table && it.name == entry.name);
            // Where there is a record, an entry that is gone and is not in it was deleted by hand.
            if !is_toolgate(&entry)
                && coverage(config, file, &entry).is_none()
                && config.namespace(&namespace_for(&entry.name)).is_some()
                && (is_present || !has_record)
                && !known.iter().any(|known| known.is_at(&entry.table, &entry.name))
            {
                known.push(ReplacedEntry::of(&entry));
            }
        }
    }
    known
}

impl Restored {
    pub fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let file = self.file.display();
        match &self.backup {
            Some(backup) => {
                let backup = backup.display();
                writeln!(out, "Wrote {file}; the earlier one is {backup}. Restart the client.")?;
            }
            None if self.is_deleted => {
                writeln!(out, "Deleted {file}, which held nothing else. Restart the client.")?;
            }
            None => writeln!(out, "{file} is unchanged.")?,
        }
        let direct = "The client reaches these directly again, past the gateway";
        section(out, direct, self.restored.iter().cloned())?;
        section(out, "Taken out", self.removed.iter().cloned())?;
        section(out, NOT_KNOWN, self.unknown.iter().cloned())
    }
}
