//! Prunes what is older than `[ledger]`'s `retention`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolgate_store::Pruned;

use crate::Engine;

const INTERVAL: Duration = Duration::from_secs(3600);

pub async fn enforce(engine: Arc<Engine>) {
    loop {
        let retention = engine.snapshot().config.gateway.retention;
        if let Some(before) =
            retention.and_then(|retention| SystemTime::now().checked_sub(retention))
        {
            match engine
                .store
                .read_ledger(move |ledger| ledger.prune(before, "retention", &mut |_, _| {}))
                .await
            {
                Ok(Pruned { stopped_at: Some(call_id), .. }) => tracing::warn!(
                    call_id,
                    "the ledger is kept past its retention from this call on, until it is resolved"
                ),
                Ok(Pruned { entries: entries @ 1.., .. }) => {
                    tracing::info!(entries, "pruned the ledger")
                }
                Ok(_) => {}
                Err(error) => tracing::error!("the ledger cannot be pruned: {error}"),
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
