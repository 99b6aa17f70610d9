//! The hooks by which a client has its own tools judged: where they go, and how they are put in,
//! found and taken out.
//!
//! Installing is in two steps. [`Installation::plan`] works out the new text of each file, and
//! fails if one cannot be edited. Only [`Installation::apply`] writes.

mod change;
mod cline;
mod command;
mod ignore;
mod places;
mod record;
mod settings;

use std::path::{Path, PathBuf};

pub use change::ChangedFile;
use change::FileChange;
use command::HookCommand;
pub use places::HookSite;
use record::HookRecord;
use toolgate_config::Config;
use toolgate_hooks::HookClient;

use super::{ClientApp, ClientFile};
use crate::checkout::real_path;
use crate::error::Error;

impl ClientApp {
    /// `None` for a client whose hooks toolgate cannot use.
    pub fn hook_client(self) -> Option<HookClient> {
        match self {
            Self::ClaudeCode => Some(HookClient::ClaudeCode),
            Self::Cline => Some(HookClient::Cline),
            Self::Cursor => Some(HookClient::Cursor),
            Self::Codex => Some(HookClient::Codex),
            Self::Gemini => Some(HookClient::Gemini),
            Self::VsCode | Self::ClaudeDesktop => None,
        }
    }
}

/// Whose a hook of toolgate's is, by the `gateway.toml` that its command names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    ThisDeployment,
    Another,
    /// It stops every call, and has no deployment to be disconnected from. So any may remove it.
    Deleted,
}

impl Owner {
    fn of(config: &Config, main_file: &Path) -> Self {
        if real_path(main_file) == real_path(&config.gateway.file) {
            Self::ThisDeployment
        } else if matches!(main_file.try_exists(), Ok(false)) {
            Self::Deleted
        } else {
            Self::Another
        }
    }
}

/// A file with hooks of toolgate's.
pub struct FoundHooks {
    pub file: PathBuf,
    /// The `gateway.toml` that they name.
    pub deployment: PathBuf,
    owner: Owner,
}

impl FoundHooks {
    pub fn is_of_this_deployment(&self) -> bool {
        self.owner == Owner::ThisDeployment
    }

    pub fn is_of_another_deployment(&self) -> bool {
        self.owner == Owner::Another
    }
}

/// The hooks of any deployment that `client` loads here or at `site`, and those that this one has
/// put elsewhere.
pub fn find(
    config: &Config,
    client: HookClient,
    site: Option<&HookSite>,
) -> Result<Vec<FoundHooks>, Error> {
    let mut files = places::candidates(config, client)?;
    files.extend(site.into_iter().flat_map(|site| site.files(client)));
    files.extend(HookRecord::read(config)?.files(client));
    find_in(config, client, files)
}

fn find_in(
    config: &Config,
    client: HookClient,
    files: Vec<PathBuf>,
) -> Result<Vec<FoundHooks>, Error> {
    let mut found: Vec<FoundHooks> = Vec::new();
    for file in files {
        if found.iter().any(|known| real_path(&known.file) == real_path(&file)) {
            continue;
        }
        let deployments = match client {
            HookClient::Cline => Vec::from_iter(cline::deployment_in(&file)),
            _ => settings::deployments_in(client, &file)?,
        };
        for deployment in deployments {
            let owner = Owner::of(config, &deployment);
            found.push(FoundHooks { file: file.clone(), deployment, owner });
        }
    }
    Ok(found)
}

/// Takes this deployment's hooks out, everywhere or `only` at some sites.
pub fn uninstall(
    config: &Config,
    client: HookClient,
    only: Option<&[HookSite]>,
) -> Result<Vec<ChangedFile>, Error> {
    let found = match only {
        Some(sites) => {
            find_in(config, client, sites.iter().flat_map(|at| at.files(client)).collect())?
        }
        None => find(config, client, None)?,
    };
    let mut record = HookRecord::read(config)?;
    let changes = removals(config, client, &record, found)?;
    let changed = change::apply(config, &changes)?;
    if !changes.is_empty() {
        changes.iter().for_each(|change| record.forget(&change.path));
        record.write(config)?;
    }
    Ok(changed)
}

fn removals(
    config: &Config,
    client: HookClient,
    record: &HookRecord,
    mut found: Vec<FoundHooks>,
) -> Result<Vec<FileChange>, Error> {
    found.retain(|hooks| !hooks.is_of_another_deployment());
    found.dedup_by(|a, b| a.file == b.file);
    let mut changes = Vec::new();
    for FoundHooks { file, .. } in found {
        let mut change = FileChange::read(&file)?;
        change.after = match (client, record.earlier_text(&change)) {
            (HookClient::Cline, _) => None,
            (_, Some(earlier)) => earlier,
            (_, None) => settings::without_hooks(config, client, &change)?,
        };
        let is_deleted = change.after.is_none();
        changes.push(change);
        if is_deleted && ignore::has(&file) {
            changes.push(ignore::remove(&file)?);
        }
    }
    Ok(changes)
}

/// The changes that leave a client with one set of this deployment's hooks.
pub struct Installation {
    client: HookClient,
    record: HookRecord,
    changes: Vec<FileChange>,
    /// The files that then have the hooks.
    pub files: Vec<PathBuf>,
    /// What the user must know or do.
    pub notes: Vec<String>,
}

impl Installation {
    /// `entries` is the client's file of servers as it is about to be written. Gemini CLI keeps its
    /// hooks in the same file, and they are then added to it.
    pub fn plan(
        config: &Config,
        client: HookClient,
        site: HookSite,
        principal: &str,
        entries: &mut ClientFile,
    ) -> Result<Self, Error> {
        let mut record = HookRecord::read(config)?;
        let mut found = find(config, client, Some(&site))?;
        let users_files = HookSite::User.files(client);
        let is_for_user = |hooks: &FoundHooks| users_files.contains(&hooks.file);
        // The user's hooks run in the project too.
        let is_covered = found.iter().any(|at| at.is_of_this_deployment() && is_for_user(at));
        let site = if is_covered { HookSite::User } else { site };
        let command = HookCommand::new(config, client, principal)?;

        let mut notes = Vec::new();
        let mut changes = match client {
            HookClient::Cline => cline::install(config, &command, &mut notes)?,
            _ => settings::install(config, &command, &site, entries, &mut notes)?,
        };
        let hook_files = changes.iter().filter(|change| !ignore::is_list(&change.path));
        let files = Vec::from_iter(hook_files.map(|change| change.path.clone()));
        let others = found.iter().filter(|hooks| hooks.is_of_another_deployment());
        let mut others = Vec::from_iter(others.map(|hooks| hooks.deployment.display().to_string()));
        others.dedup();
        notes.extend(others.iter().map(|other| {
            format!("The hooks of {other} run here too, so a call must pass both deployments.")
        }));

        for change in changes.iter().filter(|change| files.contains(&change.path)) {
            let mut replaced = found.iter().filter(|hooks| !hooks.is_of_another_deployment());
            let had_hooks = replaced.any(|hooks| real_path(&hooks.file) == real_path(&change.path));
            record.add(client, change, had_hooks);
        }

        // Hooks for the user take the place of a project's. Another project's stay as they are.
        found.retain(|hooks| {
            let is_superseded = site == HookSite::User && hooks.is_of_this_deployment();
            let is_rewritten = files.iter().any(|file| real_path(file) == real_path(&hooks.file));
            let is_shared = !is_for_user(hooks) && !places::is_private(client, &hooks.file);
            (is_superseded || hooks.owner == Owner::Deleted) && !is_rewritten && !is_shared
        });
        let removals = removals(config, client, &record, found)?;
        removals.iter().for_each(|change| record.forget(&change.path));
        changes.retain(|change| real_path(&change.path) != real_path(&entries.path));
        changes.extend(removals);
        Ok(Self { client, record, changes, files, notes })
    }

    pub fn apply(&self, config: &Config) -> Result<Vec<ChangedFile>, Error> {
        // Cline's files are toolgate's alone, and are always where they can be found.
        if self.client != HookClient::Cline {
            self.record.write(config)?;
        }
        change::apply(config, &self.changes)
    }
}
