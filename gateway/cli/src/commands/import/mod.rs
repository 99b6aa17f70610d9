//! `import`: a client's servers become namespaces. It replaces no file, and pins nothing.
//!
//! It never widens what an agent can do. A server comes with the client's restrictions on it, or
//! it stays where it is.

mod carry;
mod compare;
mod draft;
mod report;
mod secrets;
mod source;
mod variables;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub(super) use carry::{RestrictionGap, find_gap, is_stricter_elsewhere, leave_to_client};
pub(super) use compare::{Counterpart, Difference, find_counterpart};
use draft::{BadEntry, Drafter, NamespaceDraft};
use report::{ImportReport, Imported};
pub use secrets::find as find_secrets;
use source::ImportSource;
use toolgate_config::{Config, Diagnostic, Purpose, Severity};
pub(super) use variables::{VariableSource, Variables};

use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::FormatArgs;
use crate::clients::{
    ClientFile, ClientSettings, Coverage, EntryScope, Exclusion, Restrictions, ServerEntry,
    coverage, is_toolgate, namespace_for,
};
use crate::drafting::write;
use crate::error::Error;
use crate::logging::Logs;
use crate::process::with_store;

#[derive(Debug, clap::Args)]
pub struct ImportArgs {
    /// A configuration of Claude Code, Claude Desktop, Cline, Codex, Cursor, Gemini CLI or VS Code
    /// [default: the first that is found]
    file: Option<PathBuf>,
    #[arg(long, default_value = "guarded", ignore_case = true)]
    #[arg(value_parser = ["trusted", "guarded", "reviewed", "untrusted"])]
    trust: String,
    /// Do not start the servers to see their tools
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    format: FormatArgs,
}

/// Why a server was not imported.
#[derive(Debug, thiserror::Error)]
enum NotImported {
    #[error("namespaces/{0}.toml exists")]
    Exists(String),
    #[error("namespaces/{0}.toml exists, but {1}; delete it and import again")]
    ExistsWithGap(String, RestrictionGap),
    #[error(transparent)]
    Restricted(#[from] Exclusion),
    #[error(
        "it is not meant for all your projects, and {} serves this deployment in all of them; \
         import it into another with `-c FOLDER`",
        .0.display()
    )]
    WouldSpread(PathBuf),
    #[error("an earlier entry has the same name")]
    Repeated,
    #[error("`{0}` has taken its name; rename one of them")]
    NameTaken(String),
    #[error("a namespace's name needs an ASCII letter or digit; rename it")]
    NoName,
    #[error(transparent)]
    BadEntry(#[from] BadEntry),
    #[error("{0}")]
    Invalid(String),
    #[error("its files cannot be written: {0}")]
    Unwritable(#[from] io::Error),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl NotImported {
    /// Whether all is as it should be, with nothing for the user to mend.
    fn is_harmless(&self) -> bool {
        matches!(self, Self::Exists(_) | Self::Restricted(_) | Self::Repeated)
    }
}

struct Importer<'a> {
    config: &'a Config,
    source: &'a ImportSource,
    trust: &'a str,
    /// The client's file that serves every namespace in all of the user's projects, if one does.
    served_everywhere_by: Option<PathBuf>,
    /// Read only if a new namespace would be served in them.
    other_projects: Vec<Result<ClientSettings, Error>>,
}

impl ImportArgs {
    pub fn prepare(&self, config: &Path) -> Result<ImportSource, Error> {
        ImportSource::open(self.file.as_deref(), config)
    }
}

pub fn import(
    config: &Config,
    args: &ImportArgs,
    source: ImportSource,
    logs: &Logs,
) -> CommandResult {
    let trust = args.trust.to_ascii_lowercase();
    let importer = Importer::new(config, &source, &trust)?;
    let mut imported = Vec::new();
    let mut skipped = Vec::new();
    for entry in source.file.servers() {
        if is_toolgate(&entry) || coverage(config, &source.file, &entry).is_some() {
            continue;
        }
        match importer.import(&entry, &imported) {
            Ok(new) => imported.push(new),
            Err(why) => skipped.push((entry.name, why)),
        }
    }
    let verdict = Verdict::good_if(skipped.iter().all(|(_, why)| why.is_harmless()));

    let loaded = toolgate_config::load(&config.gateway.file, Purpose::Run);
    config.secrets.absorb(&loaded.config.secrets);
    let is_new = |problem: &Diagnostic| imported.iter().any(|new| is_about(problem, &new.name));
    logs.report(&Vec::from_iter(loaded.diagnostics.into_iter().filter(is_new)));
    let skipped = skipped.into_iter().map(|(name, why)| (name, why.to_string())).collect();
    let mut report = ImportReport { source, trust, imported, skipped };
    if !args.offline {
        report.look_at_tools(&loaded.config)?;
    }
    verdict_after_output(
        verdict,
        report.print(&mut io::stdout().lock(), &loaded.config, args.format),
    )
}

fn is_about(problem: &Diagnostic, namespace: &str) -> bool {
    problem.file.as_ref().is_some_and(|file| file.ends_with(format!("namespaces/{namespace}.toml")))
}

impl<'a> Importer<'a> {
    fn new(config: &'a Config, source: &'a ImportSource, trust: &'a str) -> Result<Self, Error> {
        let mut importer =
            Self { config, source, trust, served_everywhere_by: None, other_projects: Vec::new() };
        let user_files = source.file.location.app.map(|app| app.user_files()).unwrap_or_default();
        for path in user_files.into_iter().filter(|path| path.exists()) {
            let file = ClientFile::read(&path)?;
            let serves_all = |entry: &ServerEntry| {
                entry.scope == EntryScope::User
                    && coverage(config, &file, entry) == Some(Coverage::AllNamespaces)
            };
            if file.servers().iter().any(serves_all) {
                importer.served_everywhere_by = Some(path);
                importer.other_projects = source.settings.of_other_projects();
            }
        }
        Ok(importer)
    }

    fn import(&self, entry: &ServerEntry, earlier: &[Imported]) -> Result<Imported, NotImported> {
        let name = namespace_for(&entry.name);
        let restrictions = self.source.settings.restrictions(entry);
        self.check_not_imported(&name, entry, &restrictions)?;
        self.check_widens_nothing(entry, &restrictions)?;
        if let Some(other) = earlier.iter().find(|other| other.name.eq_ignore_ascii_case(&name)) {
            let is_same = other.server == entry.name;
            return Err(if is_same {
                NotImported::Repeated
            } else {
                NotImported::NameTaken(other.server.clone())
            });
        }
        if name.is_empty() {
            return Err(NotImported::NoName);
        }

        let location = &self.source.file.location;
        let drafter = Drafter { gateway: &self.config.gateway, name: &name, entry, location };
        let draft = drafter.draft(self.trust, &restrictions)?;
        if !restrictions.asked.is_empty() {
            carry::ensure_ask_rule(self.config)?;
        }
        self.write_namespace(&name, &draft)?;

        let mut notes = draft.notes;
        notes.extend(carry::notes(&restrictions));
        for key in restrictions.lost_keys {
            notes.push(format!("{}, so `connect` keeps its entry", Difference::LostKey(key)));
        }
        if draft.heeds_ignored_cwd {
            notes.push(format!("{}, or `connect` keeps its entry", Difference::IgnoredCwd));
        }
        Ok(Imported::new(name, &entry.name, draft.secrets.len(), notes))
    }

    fn check_not_imported(
        &self,
        name: &str,
        entry: &ServerEntry,
        restrictions: &Restrictions,
    ) -> Result<(), NotImported> {
        let mut namespaces = self.config.namespaces.iter();
        let Some(existing) = namespaces.find(|known| known.name.eq_ignore_ascii_case(name)) else {
            return Ok(());
        };
        let is_same_server = find_counterpart(self.config, &self.source.file, entry)?.is_some()
            && !matches!(restrictions.exclusion, Some(Exclusion::Overridden(_)));
        match find_gap(self.config, existing, restrictions) {
            Some(gap) if is_same_server && !gap.is_left_to_client(entry.scope) => {
                Err(NotImported::ExistsWithGap(existing.name.clone(), gap))
            }
            _ => Err(NotImported::Exists(existing.name.clone())),
        }
    }

    fn check_widens_nothing(
        &self,
        entry: &ServerEntry,
        restrictions: &Restrictions,
    ) -> Result<(), NotImported> {
        if let Some(exclusion) = restrictions.obstacle_to_import() {
            return Err(exclusion.into());
        }
        let is_users = entry.scope == EntryScope::User;
        if let Some(file) = &self.served_everywhere_by
            && (!is_users || is_stricter_elsewhere(entry, restrictions, &self.other_projects))
        {
            return Err(NotImported::WouldSpread(file.clone()));
        }
        Ok(())
    }

    fn write_namespace(&self, name: &str, draft: &NamespaceDraft) -> Result<(), NotImported> {
        let gateway = &self.config.gateway;
        let folder = gateway.folder.join("namespaces");
        fs::create_dir_all(&folder)?;
        if !draft.secrets.is_empty() {
            // That makes the state folder, for its owner only.
            with_store(self.config, async |_| Ok(()))?;
            let secrets = gateway.state.join("secrets");
            fs::create_dir_all(&secrets)?;
            fs::write(secrets.join(".gitignore"), "*\n")?;
            draft.secrets.iter().try_for_each(|(file, secret)| write(file, secret, true))?;
        }
        let tried = toolgate_config::load_with_namespace(&gateway.file, name, &draft.text);
        let mut problems = tried.diagnostics.iter();
        if let Some(problem) = problems.find(|problem| problem.severity == Severity::Error) {
            for (file, _) in &draft.secrets {
                let _ = fs::remove_file(file);
            }
            let help = problem.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
            let message = format!("{}{help}", problem.message);
            return Err(NotImported::Invalid(tried.config.secrets.redact(&message).into_owned()));
        }
        Ok(write(&gateway.namespace_file(name), &draft.text, false)?)
    }
}
