//! This process's copy of the suspensions.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use toolgate_store::{Governance, StoreError, Suspension};

/// No call is judged by a copy older than this. Whoever suspends something waits as long, and then
/// knows that it holds in every process.
pub const SUSPENSION_DELAY: Duration = Duration::from_millis(100);

pub struct Suspensions {
    governance: Governance,
    changed: watch::Sender<()>,
    /// With the time until which it may be used.
    copy: Mutex<(Arc<[Suspension]>, Instant)>,
}

impl Suspensions {
    pub fn new(governance: Governance, changed: watch::Sender<()>) -> Self {
        Self { governance, changed, copy: Mutex::new((Arc::default(), Instant::now())) }
    }

    pub async fn current(&self) -> Result<Arc<[Suspension]>, StoreError> {
        let mut copy = self.copy.lock().await;
        let now = Instant::now();
        if now >= copy.1 {
            let stored = Box::pin(self.governance.read(|tables| tables.suspensions())).await?;
            if *copy.0 != stored {
                self.changed.send_replace(());
            }
            *copy = (stored.into(), now + SUSPENSION_DELAY);
        }
        Ok(Arc::clone(&copy.0))
    }
}
