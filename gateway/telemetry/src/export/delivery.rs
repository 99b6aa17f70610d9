//! Runs the SDK's exports on the gateway's runtime, each within a time limit.
//!
//! The SDK exports from a plain thread, and our HTTP client and tonic both need Tokio, so that
//! thread enters the runtime for each export. It must have left before the runtime shuts down.
//! Shutdown therefore gives the last export [`FLUSH_LIMIT`], and then abandons it and all others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// How long a collector can hold up the end of the process.
const FLUSH_LIMIT: Duration = Duration::from_secs(3);

/// The exports of one signal.
#[derive(Debug)]
pub struct Delivery {
    /// `traces` or `metrics`, for the log.
    signal: &'static str,
    runtime: Handle,
    timeout: Duration,
    abandoned: CancellationToken,
    /// An outage is logged when it begins and when it ends, and not for each export.
    is_failing: AtomicBool,
    /// Why the last HTTP request got no response. The SDK would only say "network error".
    network_error: Mutex<Option<String>>,
}

impl Delivery {
    /// Must be called within the runtime.
    pub fn new(signal: &'static str, timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            signal,
            runtime: Handle::current(),
            timeout,
            abandoned: CancellationToken::new(),
            is_failing: AtomicBool::new(false),
            network_error: Mutex::new(None),
        })
    }

    /// Runs one export to its end. Blocks, and is only for the SDK's own threads.
    pub fn block_on(&self, export: impl Future<Output = OTelSdkResult>) -> OTelSdkResult {
        self.runtime.block_on(async {
            let export = async { timeout(self.timeout, export).await };
            tokio::select! {
                biased;
                () = self.abandoned.cancelled() => Err(OTelSdkError::AlreadyShutdown),
                ended = export => {
                    let result = ended.unwrap_or(Err(OTelSdkError::Timeout(self.timeout)));
                    self.log_change(&result);
                    result
                }
            }
        })
    }

    pub fn set_network_error(&self, cause: Option<String>) {
        *self.network_error.lock() = cause;
    }

    fn log_change(&self, result: &OTelSdkResult) {
        let signal = self.signal;
        let was_failing = self.is_failing.swap(result.is_err(), Ordering::Relaxed);
        match result {
            Err(error) if !was_failing => {
                let cause = self.network_error.lock().take().unwrap_or_else(|| error.to_string());
                tracing::warn!("{signal} cannot be exported, and are dropped: {cause}");
            }
            Ok(()) if was_failing => tracing::info!("{signal} are exported again"),
            _ => {}
        }
    }

    /// Waits for `stop`, and then runs `shut_down`, which blocks while the SDK exports what is
    /// left. Exports are abandoned when this future ends or is dropped.
    pub async fn flush_at(
        &self,
        stop: CancellationToken,
        shut_down: impl FnOnce() -> OTelSdkResult + Send + 'static,
    ) {
        let _abandon = self.abandoned.drop_guard_ref();
        stop.cancelled().await;
        // An export that fails has logged its own cause.
        if timeout(FLUSH_LIMIT, tokio::task::spawn_blocking(shut_down)).await.is_err() {
            tracing::warn!("the collector did not take the last {} in time", self.signal);
        }
    }
}
