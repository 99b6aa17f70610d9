//! This process's copy of what operators have stopped: suspensions, and revoked keys.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use toolgate_config::{Principals, nearest};
use toolgate_core::{Digest, Identity, Proof};
use toolgate_store::{Governance, Store, StoreError, Suspension, Target};

/// No call is judged or sent by a copy older than this. Whoever stops something waits as long, and
/// then knows that it holds in every process.
pub const SUSPENSION_DELAY: Duration = Duration::from_millis(100);

pub struct Suspensions {
    governance: Governance,
    changed: watch::Sender<()>,
    /// With the time until which it may be used.
    copy: Mutex<(Arc<Cached>, Instant)>,
}

#[derive(Default, PartialEq)]
struct Cached {
    suspensions: Arc<[Suspension]>,
    revoked_keys: HashSet<String>,
}

impl Cached {
    fn has_revoked(&self, key: &Digest) -> bool {
        !self.revoked_keys.is_empty() && self.revoked_keys.contains(&key.hex())
    }
}

impl Suspensions {
    pub fn new(governance: Governance, changed: watch::Sender<()>) -> Self {
        Self { governance, changed, copy: Mutex::new((Arc::default(), Instant::now())) }
    }

    /// Those in force. To a caller whose key is revoked, its own principal is among them.
    pub async fn seen_by(&self, caller: &Identity) -> Result<Arc<[Suspension]>, StoreError> {
        let cached = self.current().await?;
        Ok(match &caller.proof {
            Proof::Key(key) if cached.has_revoked(key) => Arc::new([Suspension {
                target: Target::Principal,
                name: caller.name.clone(),
                by: "an operator".into(),
                reason: Some("its key is revoked".into()),
            }]),
            _ => Arc::clone(&cached.suspensions),
        })
    }

    pub async fn is_revoked(&self, key: &Digest) -> Result<bool, StoreError> {
        Ok(self.current().await?.has_revoked(key))
    }

    /// Notices a change while no call does, so that clients are told of it.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        self.current().await.map(drop)
    }

    async fn current(&self) -> Result<Arc<Cached>, StoreError> {
        let mut copy = self.copy.lock().await;
        let now = Instant::now();
        if now >= copy.1 {
            let stored = Box::pin(self.governance.read(|tables| tables.stopped())).await?;
            let stored = Cached {
                suspensions: stored.suspensions.into(),
                revoked_keys: stored.revoked_keys,
            };
            if *copy.0 != stored {
                copy.0 = Arc::new(stored);
                self.changed.send_replace(());
            }
            copy.1 = now + SUSPENSION_DELAY;
        }
        Ok(Arc::clone(&copy.0))
    }
}

/// What is known of a name that is to be suspended as a principal.
pub enum PrincipalName {
    Known,
    /// It has made no call yet, and the identity provider could give it out.
    Unseen,
    /// Suspending it would stop nobody. With the name that may have been meant.
    Mistaken(Option<String>),
}

impl PrincipalName {
    pub async fn look_up(
        name: &str,
        principals: &Principals,
        store: &Store,
    ) -> Result<Self, StoreError> {
        let mut known = Vec::from_iter(principals.all().map(|principal| principal.name.clone()));
        if principals.provider.is_some() && principals.named(name).is_none() {
            known.extend(store.lookups.callers().await?);
        }
        if known.iter().any(|own| own == name) {
            return Ok(Self::Known);
        }
        let meant = nearest(name, known.iter().map(String::as_str)).map(String::from);
        let is_a_name = !name.is_empty() && name.trim() == name && !name.contains(['*', '?', '[']);
        Ok(if principals.provider.is_some() && is_a_name && meant.is_none() {
            Self::Unseen
        } else {
            Self::Mistaken(meant)
        })
    }
}
