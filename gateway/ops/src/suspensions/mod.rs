//! Stopping a tool, a namespace or a principal, and lifting that again.
//!
//! A suspension matches by exact name, so a glob, a misspelling or another letter case would stop
//! nothing and look as if it had. Every name is therefore checked first; see [`NameLookup`].
//!
//! Gateways judge calls by a copy of the suspensions that is at most [`SUSPENSION_DELAY`] old.
//! Each action here waits that long, so once it has returned it holds in every process.

mod names;

pub use names::NameLookup;
use toolgate_engine::SUSPENSION_DELAY;
use toolgate_store::{Store, StoreError, Suspension, Target};

use crate::{Operator, sessions, storable_note};

#[derive(Debug, thiserror::Error)]
pub enum SuspensionError {
    #[error("there is no {} `{name}`{}", target.as_str(), spelling_hint(name, nearest.as_deref()))]
    UnknownName { target: Target, name: String, nearest: Option<String> },
    /// The identity provider could give this name out, but it is much like a caller's.
    #[error(
        "`{name}` has made no call; did you mean `{nearest}`? \
         If not, add `[principals.{name:?}]` to gateway.toml first"
    )]
    LikelyMisspelt { name: String, nearest: String },
    #[error(
        "nothing was suspended, as the tools of `{namespace}` cannot be listed ({cause}); \
         `toolgate suspend namespace {namespace}` stops them all"
    )]
    Unlisted { namespace: String, cause: String },
    #[error("`{0}` is not suspended")]
    NotSuspended(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn spelling_hint(name: &str, nearest: Option<&str>) -> String {
    match nearest {
        _ if name.contains(['*', '?']) => "; give one whole name, not a pattern".to_owned(),
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None => String::new(),
    }
}

/// A suspension that is in force.
#[derive(Debug)]
pub struct Suspended {
    pub suspension: Suspension,
    /// It is of a principal that has made no call yet, so its spelling could not be checked.
    pub is_unverified: bool,
}

pub async fn list(store: &Store) -> Result<Vec<Suspension>, StoreError> {
    Ok(store.stopped().await?.suspensions)
}

pub async fn suspend(
    store: &Store,
    lookup: &NameLookup<'_>,
    reason: Option<&str>,
    operator: &Operator,
) -> Result<Suspended, SuspensionError> {
    let checked = lookup.check(store).await?;
    let suspension = Suspension {
        target: lookup.target,
        name: checked.canonical,
        by: operator.name.clone(),
        reason: storable_note(lookup.config, reason),
    };
    store.suspend(suspension.clone()).await?;
    tokio::time::sleep(SUSPENSION_DELAY).await;
    // After the delay, when no gateway lets the principal sign in any more.
    if suspension.target == Target::Principal {
        sessions::end_all_of(store, &suspension.name).await?;
    }
    Ok(Suspended { suspension, is_unverified: checked.is_unverified })
}

/// Refuses the names that [`suspend`] does, and says whether this one could not be checked.
pub(crate) async fn is_unverified(
    store: &Store,
    lookup: &NameLookup<'_>,
) -> Result<bool, SuspensionError> {
    Ok(lookup.check(store).await?.is_unverified)
}

/// Lifts a suspension, even of something that no longer exists. Returns what the ledger records.
pub async fn resume(
    store: &Store,
    lookup: &NameLookup<'_>,
    reason: Option<&str>,
    operator: &Operator,
) -> Result<Suspension, SuspensionError> {
    let lifted = Suspension {
        target: lookup.target,
        name: lookup.canonical().unwrap_or(lookup.name).to_owned(),
        by: operator.name.clone(),
        reason: storable_note(lookup.config, reason),
    };
    // A `suspend` that was interrupted has left sessions behind, which must not come back.
    let is_lifted = |own: &Suspension| own.target == lifted.target && own.name == lifted.name;
    if lifted.target == Target::Principal && list(store).await?.iter().any(is_lifted) {
        sessions::end_all_of(store, &lifted.name).await?;
    }
    if !store.resume(lifted.clone()).await? {
        return Err(SuspensionError::NotSuspended(lifted.name));
    }
    tokio::time::sleep(SUSPENSION_DELAY).await;
    Ok(lifted)
}
