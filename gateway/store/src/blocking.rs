//! Keeps work on files off the threads that serve calls.

use crate::error::{Result, StoreError};

/// Runs `work` on a blocking thread. It runs to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| StoreError::Closed)?
}
