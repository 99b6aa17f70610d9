//! Events that say how keys, principals, roles and the policy have changed.
//!
//! The store has a [record](Recorded) of what the ledger has been told. A process that puts files
//! in force compares them with it, [subject](subjects) by subject. It writes the events only if it
//! is the one that replaces the record, so each change is told once.
//!
//! The state folder [remembers](Remembered) what its own files had. That spares a command the look
//! at the store while they stay the same. It also tells a replica whose files were changed back
//! from one whose files are not up to date yet. The latter must not undo, in the ledger, each step
//! of a rolling upgrade.

mod events;
mod recorded;
mod subjects;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use recorded::{Change, Recorded, Sighting};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use subjects::Subjects;
use toolgate_config::{Config, memory};
use toolgate_core::{Digest, Event, cpu_heavy};
use toolgate_store::{Store, StoreError, Stored};

use crate::Operator;

/// How a change came to be known.
#[derive(Debug, Clone, Copy)]
pub enum Cause<'a> {
    /// The files were like this when a process read them.
    Found,
    Reload,
    Command(&'a Operator),
}

/// Whether the ledger tells what this process has in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agreement {
    Agrees,
    /// The ledger knows of later files. If these stay in force, that must be recorded too.
    IsBehind,
}

/// The two parts of a configuration, which are not always read together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Part {
    Access,
    Policy,
}

/// Which subjects are compared with the store's record.
#[derive(Clone, Copy)]
enum Scope<'a> {
    All,
    /// Those that have changed in these files.
    Edited,
    /// These, as the others may not have been read.
    Only(&'a [String]),
}

/// What a state folder's files had when they were last compared.
#[derive(Serialize, Deserialize)]
struct Remembered {
    read_at: SystemTime,
    subjects: Subjects,
}

struct Comparison<'a> {
    config: &'a Config,
    store: &'a Store,
    part: Part,
    scope: Scope<'a>,
    cause: Cause<'a>,
}

/// Records what has been edited in these files, which have just been put in force. A failure is
/// only logged: it must not keep a stricter policy out, and the next process tries again.
pub async fn record_edits(config: &Config, store: &Store, cause: Cause<'_>) {
    for part in Part::read_in(config) {
        log_failure(Comparison { config, store, part, scope: Scope::Edited, cause }.run().await);
    }
}

/// Records every way in which these files differ from what the ledger has been told.
pub async fn record_all(
    config: &Config,
    store: &Store,
    cause: Cause<'_>,
) -> Result<Agreement, StoreError> {
    let mut agreement = Agreement::Agrees;
    for part in Part::read_in(config) {
        let comparison = Comparison { config, store, part, scope: Scope::All, cause };
        if comparison.run().await? == Agreement::IsBehind {
            agreement = Agreement::IsBehind;
        }
    }
    Ok(agreement)
}

/// Records earlier edits of `gateway.toml`, so that they are not put down to a command that is
/// about to change it. `config` need not have its policy.
pub async fn record_earlier_edits(config: &Config, store: &Store) {
    if config.gateway.is_complete {
        let (part, scope, cause) = (Part::Access, Scope::Edited, Cause::Found);
        log_failure(Comparison { config, store, part, scope, cause }.run().await);
    }
}

/// Records that `operator` has given `principal` this `key`, which `config` has.
pub async fn record_new_key(
    config: &Config,
    store: &Store,
    principal: &str,
    key: &str,
    operator: &Operator,
) {
    let names = [subjects::principal_subject(principal), subjects::key_subject(&Digest::of(key))];
    let scope = Scope::Only(&names);
    let cause = Cause::Command(operator);
    log_failure(Comparison { config, store, part: Part::Access, scope, cause }.run().await);
}

fn log_failure(outcome: Result<Agreement, StoreError>) {
    if let Err(error) = outcome {
        tracing::error!("changes to the configuration are not in the ledger yet: {error}");
    }
}

impl Part {
    /// A key in a variable that is not set here must not seem to have been removed.
    fn read_in(config: &Config) -> Vec<Self> {
        let access = config.gateway.is_complete.then_some(Self::Access);
        access.into_iter().chain([Self::Policy]).collect()
    }

    fn name(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Policy => "policy",
        }
    }
}

impl Comparison<'_> {
    async fn run(&self) -> Result<Agreement, StoreError> {
        let files = match self.part {
            Part::Access => subjects::of_access(self.config),
            Part::Policy => subjects::of_policy(self.config),
        };
        let remembered = self.read_memory();
        let before = remembered.as_ref().map(|own| &own.subjects);
        if before == Some(&files) && matches!(self.scope, Scope::Edited) {
            return Ok(Agreement::Agrees);
        }
        // Another process has read the same files later, and found them changed.
        let later = self.config.gateway.read_at..SystemTime::now();
        let is_outdated = remembered.as_ref().is_some_and(|own| {
            own.subjects != files && own.read_at != later.start && later.contains(&own.read_at)
        });
        if is_outdated {
            return Ok(Agreement::IsBehind);
        }
        let agreement = self.tell_ledger(&files, before).await?;
        if let Some(subjects) = self.to_remember(files, remembered) {
            let memory = Remembered { read_at: self.config.gateway.read_at, subjects };
            let path = self.memory_file();
            cpu_heavy(|| memory::write(&path, &memory))
                .map_err(|source| StoreError::File { path, source })?;
        }
        Ok(agreement)
    }

    async fn tell_ledger(
        &self,
        files: &Subjects,
        before: Option<&Subjects>,
    ) -> Result<Agreement, StoreError> {
        let records = self.store.records::<Recorded>();
        let has_peers = self.has_peers().await?;
        loop {
            let stored = records.get(self.part.name()).await?;
            let is_first = stored.is_none();
            let mut record = stored.unwrap_or_else(|| {
                Stored::new(self.part.name(), "", Recorded::new(self.baseline(files, before)), None)
            });
            let now = SystemTime::now();
            let names = self.names(files, before, &record.value.subjects);
            let sighting = Sighting { names, files, files_before: before, has_peers, now };
            let (changes, is_behind) = record.value.compare(&sighting);
            let agreement = if is_behind { Agreement::IsBehind } else { Agreement::Agrees };
            if changes.is_empty() && !is_first {
                return Ok(agreement);
            }
            let events = self.events(&changes, is_first && self.part == Part::Access).await?;
            record.value.apply(&changes, now);
            let is_mine = if is_first {
                records.add(&mut record).await?
            } else {
                records.replace(&mut record).await?
            };
            if is_mine {
                events.into_iter().for_each(|event| self.store.append_event(event));
                return Ok(agreement);
            }
        }
    }

    /// What to compare with if the store has no record. Whoever has access at first is worth
    /// knowing. The first policy is no change, and every call names the one that it was judged by.
    fn baseline(&self, files: &Subjects, before: Option<&Subjects>) -> Subjects {
        match self.part {
            Part::Access => Subjects::new(),
            Part::Policy => before.unwrap_or(files).clone(),
        }
    }

    fn names<'s>(
        &'s self,
        files: &'s Subjects,
        before: Option<&'s Subjects>,
        recorded: &'s Subjects,
    ) -> BTreeSet<&'s String> {
        match (self.scope, before) {
            (Scope::Only(names), _) => names.iter().collect(),
            (Scope::Edited, Some(before)) => {
                let all = files.keys().chain(before.keys());
                all.filter(|name| files.get(*name) != before.get(*name)).collect()
            }
            _ => files.keys().chain(recorded.keys()).collect(),
        }
    }

    async fn events(&self, changes: &[Change], is_first: bool) -> Result<Vec<Event>, StoreError> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let drafts = match self.part {
            Part::Policy => events::of_policy(changes, self.config.policies.policy.hash()),
            Part::Access => events::of_access(&self.without_revoked_keys(changes).await?),
        };
        let (cause, by) = match self.cause {
            Cause::Command(operator) => ("command", Some(&operator.name)),
            _ if is_first => ("first_seen", None),
            Cause::Found => ("found", None),
            Cause::Reload => ("reload", None),
        };
        let event = |(name, mut detail): events::Draft| {
            detail.insert("cause".into(), cause.into());
            detail.extend(by.map(|by| ("by".into(), by.as_str().into())));
            Event::now(name, self.redacted(detail.into()))
        };
        Ok(drafts.into_iter().map(event).collect())
    }

    /// A revocation is an event already, and the key's leaving the file is only its sequel.
    async fn without_revoked_keys(&self, changes: &[Change]) -> Result<Vec<Change>, StoreError> {
        let revoked = self.store.stopped().await?.revoked_keys;
        let revoked =
            BTreeSet::from_iter(revoked.iter().map(|hex| subjects::subject_of_digest(hex)));
        Ok(changes.iter().filter(|change| !revoked.contains(&change.subject)).cloned().collect())
    }

    fn redacted(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.config.secrets.redact(&text).into(),
            Value::Array(elements) => elements.into_iter().map(|own| self.redacted(own)).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, own)| (key, self.redacted(own))).collect()
            }
            other => other,
        }
    }

    async fn has_peers(&self) -> Result<bool, StoreError> {
        match self.store.replicas() {
            Some(replicas) => Ok(!replicas.others().await?.is_empty()),
            None => Ok(self.store.serving().await?.iter().any(|own| own.pid != std::process::id())),
        }
    }

    /// `None` if the memory stays as it is.
    fn to_remember(&self, mut files: Subjects, remembered: Option<Remembered>) -> Option<Subjects> {
        let before = remembered.map(|own| own.subjects);
        let Scope::Only(names) = self.scope else {
            return (before.as_ref() != Some(&files)).then_some(files);
        };
        let mut subjects = before?;
        subjects.extend(names.iter().filter_map(|name| files.remove_entry(name)));
        Some(subjects)
    }

    /// Without it, every subject is compared, so one that is damaged loses nothing.
    fn read_memory(&self) -> Option<Remembered> {
        let path = self.memory_file();
        let warn = |error: &io::Error| tracing::warn!("{} is made anew: {error}", path.display());
        cpu_heavy(|| memory::read(&path)).inspect_err(warn).ok()?
    }

    fn memory_file(&self) -> PathBuf {
        memory::in_state(&self.config.gateway, self.part.name())
    }
}
