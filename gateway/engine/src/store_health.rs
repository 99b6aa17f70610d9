//! Whether calls are being refused for the store's sake, so that `/ready` can say so.
//!
//! The ledger's writer knows of its own outages. All other failures are met by a call or by the
//! watch here, and count until the store has passed an examination.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use toolgate_store::StoreError;

use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_millis(500);

impl Engine {
    /// Why the gateway cannot decide on calls or record them right now, if it cannot.
    pub fn store_fault(&self) -> Option<String> {
        let outage = self.store.outage().map(|cause| cause.to_string());
        outage.or_else(|| self.store_fault.lock().clone())
    }

    pub(crate) fn note_store_fault(&self, cause: String) {
        self.store_fault.lock().get_or_insert(cause);
    }

    pub(crate) async fn watch_store(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            let was_faulty = self.store_fault.lock().is_some();
            match self.try_store(was_faulty).await {
                Ok(()) if was_faulty => *self.store_fault.lock() = None,
                Ok(()) => {}
                Err(error) => {
                    let cause = self.secrets.redact(&error.to_string()).into_owned();
                    if self.store_fault.lock().replace(cause.clone()).is_none() {
                        tracing::error!("cannot use the store, so calls are refused: {cause}");
                    }
                }
            }
        }
    }

    async fn try_store(&self, is_suspect: bool) -> Result<(), StoreError> {
        self.suspensions.refresh().await?;
        self.store.sync().await?;
        if is_suspect {
            self.store.examine().await?;
        }
        Ok(())
    }
}
