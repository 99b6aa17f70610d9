//! What a client's files hold, in relation to this deployment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolgate_config::Config;

use super::ConnectArgs;
use super::entry::EntryWriter;
use crate::checkout::real_path;
use crate::clients::{
    ClientApp, ClientFile, ClientSettings, Coverage, EntryScope, Exclusion, ServerEntry,
    ToolPattern, coverage, is_toolgate, namespace_for,
};
use crate::commands::doctor::is_about_credentials;
use crate::commands::import::{
    Counterpart, Difference, RestrictionGap, Variables, find_counterpart, find_gap,
    is_stricter_elsewhere,
};
use crate::error::Error;
use crate::survey::survey;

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
    /// A restriction of the client's on this entry that its namespace lacks.
    pub gap: Option<RestrictionGap>,
}

pub struct ImportedServer {
    pub file: PathBuf,
    pub entry: ServerEntry,
    pub namespace: String,
    pub obstacle: Option<Obstacle>,
    /// The variables that the client expands in the entry.
    pub variables: Variables,
    /// The tools that the client always asks about.
    pub asked: BTreeSet<ToolPattern>,
    /// For a server of all projects, the tools that are denied in this one and perhaps not in
    /// others.
    pub denied_by_project: BTreeSet<ToolPattern>,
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
    #[error("the client would not start the gateway in its place: {0}")]
    GatewayRefused(Exclusion),
    #[error("the client's login is its own; run `toolgate login {0}`, and then this again")]
    NeedsLogin(String),
}

impl ImportedServer {
    /// Why the entry cannot be pointed at its namespace, under its own name.
    pub fn obstacle_to_redirection(&self) -> Option<&Obstacle> {
        match &self.obstacle {
            Some(Obstacle::Widens(gap)) if gap.is_left_to_client(self.entry.scope) => None,
            obstacle => obstacle.as_ref(),
        }
    }
}

impl ClientScan {
    pub fn take(
        config: &Config,
        args: &ConnectArgs,
        writer: &EntryWriter<'_>,
    ) -> Result<Self, Error> {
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
                scan.add(config, args, writer, file?)?;
            }
        }
        if args.replace {
            scan.find_missing_logins(config)?;
        }
        Ok(scan)
    }

    /// A client keeps the tokens of its OAuth logins to itself, and its entry does not show whether
    /// it has one. So each remote server without a credential is tried.
    fn find_missing_logins(&mut self, config: &Config) -> Result<(), Error> {
        let is_replaceable = |name: &str| {
            let mut servers = self.imported.iter();
            servers.any(|server| {
                server.namespace == name && server.obstacle_to_redirection().is_none()
            })
        };
        let tried = survey(config, |namespace| {
            namespace.mcp().is_some_and(|mcp| mcp.oauth.is_some())
                && is_replaceable(&namespace.name)
        })?;
        for (namespace, listing) in tried {
            if listing.is_err_and(|cause| is_about_credentials(&cause)) {
                for server in self.imported.iter_mut().filter(|it| it.namespace == namespace.name) {
                    server.obstacle = Some(Obstacle::NeedsLogin(namespace.name.clone()));
                }
            }
        }
        Ok(())
    }

    pub fn file(&self, path: &Path) -> Option<&ClientFile> {
        self.files.iter().find(|file| real_path(&file.path) == real_path(path))
    }

    fn add(
        &mut self,
        config: &Config,
        args: &ConnectArgs,
        writer: &EntryWriter<'_>,
        file: ClientFile,
    ) -> Result<(), Error> {
        let entries = file.servers();
        let settings = ClientSettings::read(args.client, &file.location.project)?;
        let has_users_servers = entries.iter().any(|entry| entry.scope == EntryScope::User);
        let is_chosen = args.file.is_some() || args.scope == Some(EntryScope::User);
        if (has_users_servers || is_chosen) && self.other_projects.is_empty() {
            self.other_projects = settings.of_other_projects();
        }
        for entry in entries {
            let path = file.path.clone();
            let restrictions = settings.restrictions(&entry);
            let gap_in = |name: &str| find_gap(config, config.namespace(name)?, &restrictions);
            if let Some(coverage) = coverage(config, &file, &entry) {
                let gap =
                    if let Coverage::Namespace(name) = &coverage { gap_in(name) } else { None };
                self.own.push(OwnEntry { file: path, entry, coverage, gap });
                continue;
            }
            let counterpart =
                if is_toolgate(&entry) { None } else { find_counterpart(config, &file, &entry)? };
            let Some(counterpart) = counterpart else {
                self.others.push((path, entry));
                continue;
            };

            let Counterpart { namespace, difference, variables, denied_at_import } = counterpart;
            let launch = writer.redirection(&file, &entry, &namespace, &variables)?;
            let refusal = settings.restrictions(&entry.with_launch(launch)).exclusion;
            let lost_key = restrictions.lost_keys.first().cloned().map(Difference::LostKey);
            let is_offered =
                |glob: &String| !restrictions.denied.iter().any(|tool| tool.glob == *glob);
            let lost_tool = denied_at_import.into_iter().find(is_offered).map(Difference::Excluded);
            let difference = difference.or(lost_key).or(lost_tool);
            let obstacle = match (gap_in(&namespace), difference, refusal) {
                (Some(RestrictionGap::Excluded(why @ Exclusion::Overridden(_))), ..) => {
                    Some(Obstacle::Overridden(why))
                }
                (Some(gap), ..) if !gap.is_left_to_client(entry.scope) => {
                    Some(Obstacle::Widens(gap))
                }
                (_, Some(difference), _) => Some(Obstacle::Differs(difference)),
                (_, _, Some(why @ Exclusion::SwitchedOff { .. })) => {
                    Some(Obstacle::GatewayRefused(why))
                }
                (gap, ..) => gap.map(Obstacle::Widens),
            };
            let is_stricter_elsewhere = entry.scope == EntryScope::User
                && is_stricter_elsewhere(&entry, &restrictions, &self.other_projects);
            let follows_projects =
                entry.scope == EntryScope::User && args.client == ClientApp::ClaudeCode;
            let denied_by_project =
                if follows_projects { restrictions.denied } else { BTreeSet::new() };
            self.imported.push(ImportedServer {
                file: path,
                entry,
                namespace,
                obstacle,
                variables,
                asked: restrictions.asked,
                denied_by_project,
                is_stricter_elsewhere,
            });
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

    /// Whether some entry serves the namespace, or has its name.
    pub fn has_entry_for(&self, namespace: &str) -> bool {
        let own = self.own.iter().map(|own| &own.entry);
        let mut entries = self.foreign_entries().map(|(_, entry)| entry).chain(own);
        entries.any(|entry| namespace_for(&entry.name) == namespace)
            || self.own.iter().any(|own| match &own.coverage {
                Coverage::AllNamespaces => true,
                Coverage::Namespace(name) => name == namespace,
                Coverage::Contract => false,
            })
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
