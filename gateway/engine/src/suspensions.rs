//! This process's copy of what operators have stopped: suspensions, and revoked keys.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use toolgate_catalog::Tool;
use toolgate_core::{Digest, Identity, Proof};
use toolgate_store::{Stopped, Store, StoreError, Suspension, Target};

/// No call is judged or sent by a copy older than this. Whoever stops something waits as long, and
/// then knows that it holds in every process.
pub const SUSPENSION_DELAY: Duration = Duration::from_millis(100);

pub struct Suspensions {
    store: Store,
    changed: watch::Sender<()>,
    latest: ArcSwapOption<Reading>,
    /// Held while the store is asked. It has the last failure, and when that question began.
    asking: Mutex<Option<(Instant, String)>>,
}

struct Reading {
    stopped: Arc<InForce>,
    /// When the question to the store began.
    asked_at: Instant,
}

#[derive(Default, PartialEq)]
struct InForce {
    suspensions: Arc<[Suspension]>,
    /// Their digests, in hex.
    revoked_keys: HashSet<String>,
}

impl InForce {
    fn has_revoked(&self, key: &Digest) -> bool {
        !self.revoked_keys.is_empty() && self.revoked_keys.contains(&key.hex())
    }
}

impl Suspensions {
    /// `changed` is told whenever the store is found to have changed.
    pub fn new(store: Store, changed: watch::Sender<()>) -> Self {
        Self { store, changed, latest: ArcSwapOption::empty(), asking: Mutex::default() }
    }

    /// The suspensions in force. To a caller whose key is revoked, its own principal is suspended.
    pub async fn seen_by(&self, caller: &Identity) -> Result<Arc<[Suspension]>, StoreError> {
        let stopped = self.current().await?;
        Ok(match &caller.proof {
            Proof::Key(key) if stopped.has_revoked(key) => Arc::new([Suspension {
                target: Target::Principal,
                name: caller.name.clone(),
                by: "an operator".into(),
                reason: Some("its key is revoked".into()),
            }]),
            _ => Arc::clone(&stopped.suspensions),
        })
    }

    /// Whether a suspension keeps `caller` from `tool` now.
    pub async fn stops(&self, caller: &Identity, tool: &Tool) -> Result<bool, StoreError> {
        let all = self.seen_by(caller).await?;
        Ok(all.iter().any(|suspension| suspension.stops(&caller.name, &tool.policy.tool)))
    }

    pub async fn is_revoked(&self, key: &Digest) -> Result<bool, StoreError> {
        Ok(self.current().await?.has_revoked(key))
    }

    /// Notices a change while no call does, so that clients are told of it.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        self.current().await.map(drop)
    }

    async fn current(&self) -> Result<Arc<InForce>, StoreError> {
        let wanted_at = Instant::now();
        match self.recent_at(wanted_at) {
            Some(stopped) => Ok(stopped),
            None => Box::pin(self.ask(wanted_at)).await,
        }
    }

    fn recent_at(&self, time: Instant) -> Option<Arc<InForce>> {
        let latest = self.latest.load();
        let reading = latest.as_ref().filter(|it| time < it.asked_at + SUSPENSION_DELAY)?;
        Some(Arc::clone(&reading.stopped))
    }

    /// All who wait here together share one question, however long the store takes to answer it.
    async fn ask(&self, wanted_at: Instant) -> Result<Arc<InForce>, StoreError> {
        let mut last_failure = self.asking.lock().await;
        if let Some(stopped) = self.recent_at(wanted_at) {
            return Ok(stopped);
        }
        if let Some((asked_at, why)) = &*last_failure
            && *asked_at > wanted_at
        {
            return Err(StoreError::Shared(why.clone()));
        }
        let asked_at = Instant::now();
        let stored = self.store.stopped().await;
        *last_failure = stored.as_ref().err().map(|error| (asked_at, error.to_string()));
        let Stopped { suspensions, revoked_keys } = stored?;
        let new = InForce { suspensions: suspensions.into(), revoked_keys };
        let old = self.latest.load().as_ref().map(|it| Arc::clone(&it.stopped)).unwrap_or_default();
        let has_changed = *old != new;
        let stopped = if has_changed { Arc::new(new) } else { old };
        self.latest.store(Some(Arc::new(Reading { stopped: Arc::clone(&stopped), asked_at })));
        if has_changed {
            self.changed.send_replace(());
        }
        Ok(stopped)
    }
}
