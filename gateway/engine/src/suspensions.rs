//! This process's copy of what operators have stopped: suspensions, and revoked keys.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use toolgate_catalog::Tool;
use toolgate_core::{Digest, Identity, Proof};
use toolgate_store::{Store, StoreError, Suspension, Target};

/// No call is judged or sent by a copy older than this. Whoever stops something waits as long, and
/// then knows that it holds in every process.
pub const SUSPENSION_DELAY: Duration = Duration::from_millis(100);

pub struct Suspensions {
    store: Store,
    changed: watch::Sender<()>,
    cache: Mutex<Cache>,
}

struct Cache {
    stopped: Arc<InForce>,
    expires: Instant,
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
        let cache = Cache { stopped: Arc::default(), expires: Instant::now() };
        Self { store, changed, cache: Mutex::new(cache) }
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
        let mut cache = self.cache.lock().await;
        let now = Instant::now();
        if now >= cache.expires {
            let stored = Box::pin(self.store.stopped()).await?;
            let stopped = InForce {
                suspensions: stored.suspensions.into(),
                revoked_keys: stored.revoked_keys,
            };
            if *cache.stopped != stopped {
                cache.stopped = Arc::new(stopped);
                self.changed.send_replace(());
            }
            cache.expires = now + SUSPENSION_DELAY;
        }
        Ok(Arc::clone(&cache.stopped))
    }
}
