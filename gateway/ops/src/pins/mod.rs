//! Pinning tool definitions, reviewing how they have drifted, and approving that.
//!
//! An approval must be of what the reviewer saw, and not of whatever the upstream offers by the
//! time that it is given. So either it names a version's hash, or it is held to the store's record
//! of what a review last showed of that namespace. An approval, by whichever front, takes its
//! changes off that record.
//!
//! A review sees more than the servers that it starts: see [`Sightings`].

mod approve;
mod first;
mod review;
mod selection;

pub use approve::{approve_served, approve_surveyed};
pub use first::pin_new;
pub use review::{Review, check, diff};
pub use selection::{SHORT_HASH_CHARS, Selection};
use toolgate_catalog::{Change, Listing, Lock, LockError, Scanner, Sightings};
use toolgate_config::{Config, Namespace};
use toolgate_store::StoreError;

use crate::Survey;

#[derive(Debug, thiserror::Error)]
pub enum PinError {
    #[error("the hash after `{0}` is too short; give at least 32 of its digits")]
    ShortHash(String),
    #[error("`{name}` is no tool or namespace here; {}", unknown_name_hint(nearest.as_deref()))]
    UnknownName { name: String, nearest: Option<String> },
    #[error("nothing of the name `{0}` has changed")]
    Unchanged(String),
    #[error("`{0}` is now in a version that you were not shown, so nothing was approved")]
    NotReviewed(String),
    #[error("`{namespace}` cannot be listed, so nothing was approved: {cause}")]
    Unreachable { namespace: String, cause: String },
    #[error("the gateway is `frozen`; run `toolgate lock approve` where the lock is kept")]
    Frozen,
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn unknown_name_hint(nearest: Option<&str>) -> String {
    match nearest {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "`toolgate lock diff` shows what has changed".to_owned(),
    }
}

/// What an action on pins found or did.
#[derive(Debug, Default)]
pub struct PinReport {
    pub entries: Vec<PinEntry>,
}

#[derive(Debug)]
pub struct PinEntry {
    /// The name of a namespace, or of one of its items.
    pub name: String,
    pub status: PinStatus,
}

#[derive(Debug)]
pub enum PinStatus {
    /// The namespace has its first pins.
    Pinned {
        tools: usize,
    },
    Warning(String),
    /// The scan objects to the item, so it was left out of its namespace's first pins.
    Quarantined(Change),
    Approved(Change),
    /// The pins of a stale namespace were removed.
    Dropped,
    Drifted(Change),
    Unpinned,
    /// The namespace has pins, and is no longer configured.
    Stale,
    /// The definition cannot be pinned, for this reason.
    Unreadable(String),
    /// The upstream cannot be listed, for this reason.
    Unreachable(String),
}

impl PinStatus {
    pub fn is_problem(&self) -> bool {
        !matches!(self, Self::Pinned { .. } | Self::Warning(_) | Self::Approved(_) | Self::Dropped)
    }

    pub fn change(&self) -> Option<&Change> {
        match self {
            Self::Quarantined(change) | Self::Approved(change) | Self::Drifted(change) => {
                Some(change)
            }
            _ => None,
        }
    }
}

impl PinReport {
    /// A report of the upstreams in `survey` that could not be listed.
    pub fn of_unreachable(survey: &Survey<'_>) -> Self {
        let mut report = Self::default();
        for (namespace, listing) in survey {
            if let Err(cause) = listing {
                report.add(&namespace.name, PinStatus::Unreachable(cause.clone()));
            }
        }
        report
    }

    /// Whether every upstream could be listed.
    pub fn is_complete(&self) -> bool {
        !self.entries.iter().any(|entry| matches!(entry.status, PinStatus::Unreachable(_)))
    }

    pub fn has_problems(&self) -> bool {
        self.entries.iter().any(|entry| entry.status.is_problem())
    }

    fn add(&mut self, name: &str, status: PinStatus) {
        self.entries.push(PinEntry { name: name.to_owned(), status });
    }

    fn add_change(&mut self, change: Change, status: fn(Change) -> PinStatus) {
        self.entries.push(PinEntry { name: change.name.clone(), status: status(change) });
    }
}

type Listed<'a> = (&'a Namespace, &'a Listing);

/// The upstreams in `survey` that could be listed.
fn listed<'a>(survey: &'a Survey<'_>) -> Vec<Listed<'a>> {
    let reached = survey.iter().filter_map(|(own, listing)| Some((*own, listing.as_ref().ok()?)));
    reached.collect()
}

/// `survey`, with what this deployment has seen of those upstreams before. Blocks.
fn with_sightings<'a>(
    config: &Config,
    lock: &Lock,
    survey: &Survey<'a>,
) -> Result<Survey<'a>, LockError> {
    let mut survey = survey.clone();
    for (namespace, listing) in &mut survey {
        if let Ok(listing) = listing {
            Sightings::of(config, namespace).complete(listing, lock)?;
        }
    }
    Ok(survey)
}

/// Keeps the definitions that `report` shows, so that just those can be approved. Blocks.
fn note_shown(config: &Config, report: &PinReport) -> Result<(), LockError> {
    for namespace in &config.namespaces {
        let changes = report.entries.iter().filter_map(|entry| entry.status.change());
        let own = Vec::from_iter(changes.filter(|change| change.namespace == namespace.name));
        if !own.is_empty() {
            Sightings::of(config, namespace).note_shown(&own)?;
        }
    }
    Ok(())
}

fn scanner<'a>(config: &'a Config, lock: &'a Lock, listings: &[Listed<'a>]) -> Scanner<'a> {
    let by_name = listings.iter().map(|&(namespace, listing)| (&*namespace.name, listing));
    Scanner::new(config, lock).beside(by_name)
}

/// The namespaces that have pins and are no longer configured. Such pins stay until they are
/// approved away, or moving a namespace's file out and back would pin its tools afresh, unreviewed.
fn stale<'a>(config: &'a Config, lock: &'a Lock) -> impl Iterator<Item = &'a String> {
    lock.namespaces.keys().filter(|name| config.namespace(name).is_none())
}
