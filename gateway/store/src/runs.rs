//! The runs that callers have not named, and the sessions that have ended.

use std::time::SystemTime;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;

/// The most principals that [`Store::callers`] returns.
pub(crate) const MAX_CALLERS: i64 = 100_000;

impl Store {
    /// The principal's latest implicit run, if any process has used it since `since`. A database
    /// that replicas share begins one if there is none, so that all that ask at once agree on it.
    pub async fn implicit_run(&self, principal: &str, since: SystemTime) -> Result<Option<String>> {
        self.perform(StoreOperation::ImplicitRun, self.backend().implicit_run(principal, since))
            .await
    }

    /// The principals that have made calls.
    pub async fn callers(&self) -> Result<Vec<String>> {
        self.backend().callers().await
    }

    pub async fn session_has_ended(&self, id: &str) -> Result<bool> {
        self.perform(StoreOperation::SessionHasEnded, self.backend().session_has_ended(id)).await
    }

    /// Remembers that a session has ended, for as long as its id would otherwise be good. Returns
    /// false if it had ended already.
    pub async fn end_session(&self, id: &str, expires: SystemTime) -> Result<bool> {
        let store = self.clone();
        let id = id.to_owned();
        // In a task of its own, as a client often exits without waiting for the answer.
        let ending = tokio::spawn(async move { store.backend().end_session(&id, expires).await });
        ending.await.map_err(|_| StoreError::Closed)?
    }
}
