//! What a client's files hold, in relation to this deployment.

use std::path::{Path, PathBuf};

use toolgate_config::Config;

use super::ConnectArgs;
use crate::checkout::real_path;
use crate::clients::{
    ClientFile, ClientSettings, Coverage, EntryScope, Exclusion, ServerEntry, coverage, is_toolgate,
};
use crate::commands::import::{
    Difference, RestrictionGap, find_counterpart, find_gap, is_stricter_elsewhere,
};
use crate::error::Error;

pub struct ClientScan {
    /// Every file that `connect` may write. One that does not exist yet is empty.
    pub files: Vec<ClientFile>,
    /// The entries for this deployment.
    pub own: Vec<OwnEntry>,
    /// The entries that a namespace stands for.
    pub imported: Vec<ImportedServer>,
    /// All other entries, each with its file.
    pub others: Vec<(PathBuf, ServerEntry)>,
    /// Read only if an entry may go into the user's scope.
    pub other_projects: Vec<Result<ClientSettings, Error>>,
}

pub struct OwnEntry {
    pub file: PathBuf,
    pub entry: ServerEntry,
    pub coverage: Coverage,
}

pub struct ImportedServer {
    pub file: PathBuf,
    pub entry: ServerEntry,
    pub namespace: String,
    pub obstacle: Option<Obstacle>,
    /// It is the user's, and another project restricts it further than this one.
    pub is_stricter_elsewhere: bool,
}

/// Why a namespace cannot take the place of an entry.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    /// Serving the namespace lets the agent do more than the client does.
    #[error(transparent)]
    Widens(RestrictionGap),
    #[error(transparent)]
    Differs(Difference),
    #[error(transparent)]
    Overridden(Exclusion),
}

impl ClientScan {
    pub fn take(config: &Config, args: &ConnectArgs) -> Result<Self, Error> {
        let app = args.client;
        let mut scan = Self {
            files: Vec::new(),
            own: Vec::new(),
            imported: Vec::new(),
            others: Vec::new(),
            other_projects: Vec::new(),
        };
        let mut paths = Vec::from_iter(args.file.clone());
        paths.extend(app.existing_files()?);
        paths.extend(app.user_files());
        paths.extend(app.project_file().map(PathBuf::from));
        for path in paths {
            if scan.file(&path).is_none() {
                let exists = path.symlink_metadata().is_ok();
                let file = if exists { ClientFile::read(&path) } else { ClientFile::empty(&path) };
                scan.add(config, args, file?)?;
            }
        }
        Ok(scan)
    }

    pub fn file(&self, path: &Path) -> Option<&ClientFile> {
        self.files.iter().find(|file| real_path(&file.path) == real_path(path))
    }

    fn add(&mut self, config: &Config, args: &ConnectArgs, file: ClientFile) -> Result<(), Error> {
        let entries = file.servers();
        let settings = ClientSettings::read(args.client, &file.location.project)?;
        let has_users_servers = entries.iter().any(|entry| entry.scope == EntryScope::User);
        let is_chosen = args.file.is_some() || args.scope == Some(EntryScope::User);
        if (has_users_servers || is_chosen) && self.other_projects.is_empty() {
            self.other_projects = settings.of_other_projects();
        }
        for entry in entries {
            let path = file.path.clone();
            if let Some(coverage) = coverage(config, &file, &entry) {
                self.own.push(OwnEntry { file: path, entry, coverage });
                continue;
            }
            let counterpart =
                if is_toolgate(&entry) { None } else { find_counterpart(config, &file, &entry)? };
            let Some(counterpart) = counterpart else {
                self.others.push((path, entry));
                continue;
            };

            let restrictions = settings.restrictions(&entry);
            let namespace = config.namespace(&counterpart.namespace);
            let gap = namespace.and_then(|namespace| find_gap(config, namespace, &restrictions));
            let lost_key = restrictions.lost_keys.first().cloned().map(Difference::LostKey);
            let obstacle = match gap {
                Some(RestrictionGap::Excluded(why @ Exclusion::Overridden(_))) => {
                    Some(Obstacle::Overridden(why))
                }
                Some(gap) => Some(Obstacle::Widens(gap)),
                None => counterpart.difference.or(lost_key).map(Obstacle::Differs),
            };
            let is_stricter_elsewhere = entry.scope == EntryScope::User
                && is_stricter_elsewhere(&entry, &restrictions, &self.other_projects);
            let namespace = counterpart.namespace;
            let server =
                ImportedServer { file: path, entry, namespace, obstacle, is_stricter_elsewhere };
            self.imported.push(server);
        }
        self.files.push(file);
        Ok(())
    }

    /// The scopes that the deployment's servers have in this client, narrowest first.
    pub fn scopes(&self) -> Vec<EntryScope> {
        let imported = self.imported.iter().map(|server| server.entry.scope);
        let mut scopes = Vec::from_iter(imported.chain(self.own.iter().map(|own| own.entry.scope)));
        scopes.sort();
        scopes.dedup();
        scopes
    }

    /// Each entry that is not for this deployment, with its file.
    pub fn foreign_entries(&self) -> impl Iterator<Item = (&PathBuf, &ServerEntry)> {
        let imported = self.imported.iter().map(|server| (&server.file, &server.entry));
        imported.chain(self.others.iter().map(|(file, entry)| (file, entry)))
    }

    /// Whether removing the server's entry would bring a wider one of its name into use.
    pub fn hides_another(&self, server: &ImportedServer) -> bool {
        let own = &server.entry;
        self.foreign_entries().any(|(file, other)| {
            let is_behind = other.scope > own.scope
                || (own.scope == EntryScope::Project
                    && other.scope == own.scope
                    && *file != server.file);
            other.name == own.name && is_behind
        })
    }
}
