//! Decides which entries `connect` writes, and in which scope.
//!
//! Each imported entry stays in its place and under its name, and is pointed at its own namespace.
//! Its tools then keep their names, so the client's own rules go on matching. A single entry for
//! all namespaces is written on request, or where the client has no imported servers. It takes the
//! place of those entries that are loaded in the same projects as it is.

use std::path::PathBuf;

use toolgate_config::{Config, RESERVED_PREFIX};
use toolgate_policy::Trust;

use super::entry::EntryWriter;
use super::scan::{ClientScan, ImportedServer, Obstacle, OwnEntry};
use super::{ConnectArgs, forward};
use crate::checkout::are_copied_together;
use crate::clients::{
    ClientApp, ClientFile, Coverage, EntryScope, ServerEntry, claude_code_state, is_toolgate,
};
use crate::commands::import::{Difference, VariableSource};
use crate::error::Error;

pub struct ConnectPlan<'a> {
    /// The one file that is edited.
    pub file: &'a ClientFile,
    /// The scope and name of the entry for all namespaces, if one is written.
    pub gateway_entry: Option<(EntryScope, String)>,
    /// The gateway's earlier entries that it takes the place of.
    pub superseded: Vec<&'a ServerEntry>,
    pub imported: Vec<(&'a ImportedServer, EntryAction)>,
    /// The gateway's earlier entries for one namespace that are written anew, each with that.
    pub renewed: Vec<(&'a ServerEntry, &'a str)>,
    /// The namespaces that get a new entry of their own, each with its scope.
    pub added: Vec<(EntryScope, String)>,
    /// The namespaces that were imported for another client or project, and get no entry.
    pub unserved: Vec<String>,
    /// The names of the servers beside them that no namespace stands for.
    pub not_imported: Vec<String>,
    /// The client's other files that have imported servers.
    pub other_files: Vec<&'a PathBuf>,
}

/// What becomes of an imported server's entry.
pub enum EntryAction {
    /// There was no `--replace`.
    Untouched,
    /// The entry for all namespaces serves it.
    Removed,
    /// It now starts the gateway, for its own namespace.
    Redirected,
    /// It stays in the shared file, and a local entry of its name starts the gateway.
    OverriddenLocally,
    /// It stays as it is, for this reason.
    Kept(String),
}

#[derive(Debug, thiserror::Error)]
enum ConnectRefusal {
    #[error(
        "its entry `{0}` is not for this deployment; add another beside it with `--name NAME`, or \
         remove that entry"
    )]
    NameTaken(String),
    #[error(
        "the gateway would lift a restriction on `{server}`: {gap}; delete \
         namespaces/{namespace}.toml and import again, or remove the client's entry"
    )]
    Widens { server: String, namespace: String, gap: String },
    #[error(
        "the entry would serve in all projects what only some of them have; use `--replace`, \
         which keeps each server in its scope, or choose with `--scope`"
    )]
    WouldSpread,
    #[error(
        "its entry `{0}` serves this project's servers in all projects; remove that entry, or \
         choose with `--scope`"
    )]
    HasSpread(String),
    #[error(
        "every clone shares it, and the deployment is outside this project; move the deployment \
         into the project, or use `--scope user`"
    )]
    DeploymentOutside,
    #[error(
        "every clone shares it, and would reach whichever gateway has that port; leave out \
         `--http`, set `public_url`, or accept that with `--scope project`"
    )]
    LoopbackUrl,
}

impl<'a> ConnectPlan<'a> {
    pub fn make(
        config: &Config,
        args: &ConnectArgs,
        scan: &'a ClientScan,
        writer: &EntryWriter<'_>,
    ) -> Result<Self, Error> {
        // The file with the servers is also the one to edit, unless the entry cannot be shared.
        let source = choose_file(args, scan)?;
        let mut file = source;
        if let Some(refusal) = why_not_shared(config, args, source, writer) {
            let state = claude_code_state().and_then(|path| scan.file(&path));
            match state {
                Some(state) if args.client == ClientApp::ClaudeCode && args.scope.is_none() => {
                    file = state
                }
                _ if args.write => return Err(refusal.about(source)),
                _ => {}
            }
        }
        let planner = Planner { args, scan, source, file };

        let gateway_entry = planner.gateway_entry().map_err(|refusal| refusal.about(file))?;
        let gateway_scope = gateway_entry.as_ref().map(|(scope, _)| *scope);
        let imported = planner.servers().map(|own| (own, planner.action(own, gateway_scope)));
        let beside = scan.others.iter().filter(|(path, _)| *path == source.path);
        let not_imported = beside.filter(|(_, entry)| !is_toolgate(entry));
        let elsewhere = scan.imported.iter().filter(|server| server.file != source.path);
        let replaceable = elsewhere.filter(|server| server.obstacle_to_redirection().is_none());
        let mut other_files = Vec::from_iter(replaceable.map(|server| &server.file));
        other_files.dedup();

        let mut added = Vec::new();
        let mut unserved = Vec::new();
        let served = config.namespaces.iter().filter(|namespace| namespace.trust != Trust::Blocked);
        for namespace in served.filter(|namespace| !scan.has_entry_for(&namespace.name)) {
            match planner.scope() {
                _ if gateway_entry.is_some() => {}
                Ok(scope) if namespace.trust != Trust::Guarded => {
                    added.push((scope, namespace.name.clone()));
                }
                _ => unserved.push(namespace.name.clone()),
            }
        }
        Ok(Self {
            file,
            gateway_entry,
            superseded: planner.superseded(gateway_scope),
            renewed: planner.renewed(gateway_scope),
            imported: imported.collect(),
            added,
            unserved,
            not_imported: not_imported.map(|(_, entry)| entry.name.clone()).collect(),
            other_files,
        })
    }
}

impl ConnectRefusal {
    fn about(self, file: &ClientFile) -> Error {
        Error::NotEdited { file: file.path.clone(), cause: self.to_string() }
    }
}

fn choose_file<'a>(args: &ConnectArgs, scan: &'a ClientScan) -> Result<&'a ClientFile, Error> {
    let app = args.client;
    if let Some(scope) = args.scope.filter(|scope| !app.has_scope(*scope)) {
        return Err(Error::Usage(format!("{} has no {} scope", app.name(), scope.as_str())));
    }
    let fits = |file: &&ClientFile| {
        args.scope.is_none_or(|scope| file.location.is_shared == (scope == EntryScope::Project))
    };
    if let Some(path) = &args.file {
        let mismatch = || format!("{} holds no servers of that scope", path.display());
        return scan.file(path).filter(fits).ok_or_else(|| Error::Usage(mismatch()));
    }

    let replaceable = scan.imported.iter().filter(|it| it.obstacle_to_redirection().is_none());
    let mut paths = Vec::from_iter(replaceable.map(|server| server.file.clone()));
    paths.extend(scan.own.iter().map(|own| own.file.clone()));
    paths.extend(scan.imported.iter().map(|server| server.file.clone()));
    paths.extend(app.project_file().map(PathBuf::from));
    paths.extend(app.user_files().into_iter().filter(|path| path.exists()));
    paths.extend(app.user_files());
    paths.iter().filter_map(|path| scan.file(path)).find(fits).ok_or_else(|| {
        Error::Usage("there is no home folder; name the client's file with --file".into())
    })
}

/// Why the entry would be wrong in another clone of `file`, if it would.
fn why_not_shared(
    config: &Config,
    args: &ConnectArgs,
    file: &ClientFile,
    writer: &EntryWriter<'_>,
) -> Option<ConnectRefusal> {
    if !file.location.is_shared {
        None
    } else if args.http {
        let is_accepted = args.scope == Some(EntryScope::Project);
        (writer.is_loopback() && !is_accepted).then_some(ConnectRefusal::LoopbackUrl)
    } else {
        let is_inside = are_copied_together(&file.location.project, &config.gateway.folder);
        (!is_inside).then_some(ConnectRefusal::DeploymentOutside)
    }
}

struct Planner<'a, 'b> {
    args: &'b ConnectArgs,
    scan: &'a ClientScan,
    source: &'a ClientFile,
    file: &'a ClientFile,
}

impl<'a> Planner<'a, '_> {
    fn servers(&self) -> impl Iterator<Item = &'a ImportedServer> + use<'a> {
        let source = self.source;
        self.scan.imported.iter().filter(move |server| server.file == source.path)
    }

    /// The servers are in a shared file, and the entries go into Claude Code's local scope.
    fn is_diverted(&self) -> bool {
        self.source.path != self.file.path
    }

    fn own_entries(&self) -> impl Iterator<Item = &'a OwnEntry> + use<'a> {
        let file = self.file;
        self.scan.own.iter().filter(move |own| own.file == file.path)
    }

    /// The entry for all namespaces that an earlier `connect` wrote, and that this one renews.
    fn existing_entry(&self) -> Option<&OwnEntry> {
        self.own_entries().find(|own| {
            own.coverage == Coverage::AllNamespaces
                && self.args.scope.is_none_or(|scope| scope == own.entry.scope)
                && self.args.name.as_ref().is_none_or(|name| *name == own.entry.name)
        })
    }

    fn superseded(&self, gateway_scope: Option<EntryScope>) -> Vec<&'a ServerEntry> {
        let is_superseded = |own: &&OwnEntry| match own.coverage {
            Coverage::AllNamespaces => {
                self.args.scope.is_some_and(|scope| scope != own.entry.scope)
            }
            Coverage::Namespace(_) => self.args.replace && gateway_scope == Some(own.entry.scope),
            Coverage::Contract => false,
        };
        self.own_entries().filter(is_superseded).map(|own| &own.entry).collect()
    }

    /// So that `--http`, `--principal` and a binary that has moved take effect.
    fn renewed(&self, gateway_scope: Option<EntryScope>) -> Vec<(&'a ServerEntry, &'a str)> {
        let mut renewed = Vec::new();
        for OwnEntry { entry, coverage, .. } in self.own_entries() {
            let is_in_search_mode = entry.settings.to_string().contains("--search")
                || entry.url().is_some_and(|url| url.contains('?'));
            if let Coverage::Namespace(namespace) = coverage
                && self.args.replace
                && gateway_scope != Some(entry.scope)
                && !is_in_search_mode
            {
                renewed.push((entry, namespace.as_str()));
            }
        }
        renewed
    }

    fn gateway_entry(&self) -> Result<Option<(EntryScope, String)>, ConnectRefusal> {
        if let Some(OwnEntry { entry, .. }) = self.existing_entry() {
            let has_narrower = self.scan.scopes().iter().any(|scope| *scope != EntryScope::User);
            if entry.scope == EntryScope::User
                && has_narrower
                && self.args.write
                && self.args.scope.is_none()
            {
                return Err(ConnectRefusal::HasSpread(entry.name.clone()));
            }
            return Ok(Some((entry.scope, entry.name.clone())));
        }
        if !self.needs_gateway_entry() {
            return Ok(None);
        }
        let scope = self.scope()?;
        let name = self.name(scope);
        if self.args.write {
            self.check_is_free(scope, &name)?;
            self.check_widens_nothing()?;
        }
        Ok(Some((scope, name)))
    }

    fn needs_gateway_entry(&self) -> bool {
        let args = self.args;
        if !args.write || args.single || args.scope.is_some() || args.name.is_some() {
            return true;
        }
        let has_own_entries = self.own_entries().next().is_some();
        let has_entries_to_replace = args.replace && self.servers().next().is_some();
        !has_own_entries && !has_entries_to_replace
    }

    /// The narrowest scope that any of the deployment's servers has.
    fn scope(&self) -> Result<EntryScope, ConnectRefusal> {
        if let Some(scope) = self.args.scope {
            return Ok(scope);
        }
        if self.file.location.is_shared {
            return Ok(EntryScope::Project);
        }
        let is_for_some_projects = self.is_diverted()
            || self.scan.scopes().iter().any(|scope| *scope != EntryScope::User)
            || self.scan.imported.iter().any(|server| server.is_stricter_elsewhere);
        match self.file.location.app {
            Some(ClientApp::ClaudeCode) if is_for_some_projects => Ok(EntryScope::Local),
            Some(_) if is_for_some_projects && self.args.write => Err(ConnectRefusal::WouldSpread),
            _ => Ok(EntryScope::User),
        }
    }

    /// Of two entries with one name a client loads only one, so a name is avoided that another
    /// deployment has in another scope.
    fn name(&self, scope: EntryScope) -> String {
        if let Some(name) = &self.args.name {
            return name.clone();
        }
        let mut foreign = self.scan.foreign_entries();
        let is_used_here =
            foreign.any(|(_, entry)| entry.name == RESERVED_PREFIX && entry.scope != scope);
        let mut projects = self.scan.other_projects.iter().flatten();
        let is_used_elsewhere = scope == EntryScope::User
            && projects.any(|project| project.has_project_server(RESERVED_PREFIX));
        if is_used_here || is_used_elsewhere {
            format!("{RESERVED_PREFIX}-{}", scope.as_str())
        } else {
            RESERVED_PREFIX.into()
        }
    }

    fn check_is_free(&self, scope: EntryScope, name: &str) -> Result<(), ConnectRefusal> {
        let own = self.own_entries().map(|own| (&own.file, &own.entry));
        let mut entries = self.scan.foreign_entries().chain(own);
        if entries
            .any(|(file, one)| *file == self.file.path && one.scope == scope && one.name == name)
        {
            return Err(ConnectRefusal::NameTaken(name.into()));
        }
        Ok(())
    }

    fn check_widens_nothing(&self) -> Result<(), ConnectRefusal> {
        for server in &self.scan.imported {
            if let Some(Obstacle::Widens(gap)) = &server.obstacle {
                return Err(ConnectRefusal::Widens {
                    server: server.entry.name.clone(),
                    namespace: server.namespace.clone(),
                    gap: gap.to_string(),
                });
            }
        }
        for OwnEntry { entry, coverage, gap, .. } in &self.scan.own {
            if let (Coverage::Namespace(namespace), Some(gap)) = (coverage, gap) {
                let server = entry.name.clone();
                let namespace = namespace.clone();
                return Err(ConnectRefusal::Widens { server, namespace, gap: gap.to_string() });
            }
        }
        Ok(())
    }

    fn action(&self, server: &ImportedServer, gateway_scope: Option<EntryScope>) -> EntryAction {
        let action = if self.is_diverted() {
            EntryAction::OverriddenLocally
        } else if gateway_scope == Some(server.entry.scope) && !self.scan.hides_another(server) {
            EntryAction::Removed
        } else {
            EntryAction::Redirected
        };
        let keeps_name = !matches!(action, EntryAction::Removed);
        let obstacle =
            if keeps_name { server.obstacle_to_redirection() } else { server.obstacle.as_ref() };
        if let Some(obstacle) = obstacle {
            EntryAction::Kept(obstacle.to_string())
        } else if let Some(name) = self.lacking_variable(server, keeps_name && !self.args.http) {
            EntryAction::Kept(Difference::UnsetVariable(name.clone()).to_string())
        } else if self.args.replace {
            action
        } else {
            EntryAction::Untouched
        }
    }

    /// A variable whose value only the server's own entry had, and that is not set in its place.
    fn lacking_variable<'s>(
        &self,
        server: &'s ImportedServer,
        forwards: bool,
    ) -> Option<&'s String> {
        let needed = server.variables.iter().filter(|(_, source)| match source {
            // These two hand on nothing for an unset variable, and the namespace would be down.
            VariableSource::Environment { has_default } => {
                !has_default && matches!(self.args.client, ClientApp::Cline | ClientApp::Codex)
            }
            VariableSource::Editor { reference, has_default } => {
                !(*has_default || (forwards && forward::knows(self.args.client, reference)))
            }
            VariableSource::DroppedDefault => true,
        });
        needed.map(|(name, _)| name).find(|name| std::env::var_os(name).is_none())
    }
}
