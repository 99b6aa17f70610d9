//! Prunes what is older than `[ledger]`'s `retention`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolgate_store::{Pruned, Store};

use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_secs(3600);

impl Engine {
    /// Prunes the ledger every hour, while a retention is set. For a process that stays up.
    pub fn start_retention(self: &Arc<Self>) {
        let engine = Arc::clone(self);
        self.spawn_until_stopped(async move {
            loop {
                let retention = engine.snapshot().config.gateway.retention;
                if let Some(before) = retention.and_then(|age| SystemTime::now().checked_sub(age)) {
                    prune(&engine.store, before).await;
                }
                tokio::time::sleep(INTERVAL).await;
            }
        });
    }
}

async fn prune(store: &Store, before: SystemTime) {
    match store.reader().prune(before, "retention", Box::new(|_, _| {})).await {
        Ok(Pruned { running: Some(call_id), .. }) => tracing::warn!(
            call_id,
            "the ledger is kept past its retention from this call on, until it ends"
        ),
        Ok(Pruned { entries: 0, .. }) => {}
        Ok(Pruned { entries, .. }) => tracing::info!(entries, "pruned the ledger"),
        Err(error) => tracing::error!("the ledger cannot be pruned: {error}"),
    }
}
