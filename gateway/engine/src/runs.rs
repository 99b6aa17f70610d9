//! The run of a caller who names none and has no session: it lasts until 30 idle minutes pass.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_store::{Store, StoreError};
use ulid::Ulid;

const MAX_IDLE: Duration = Duration::from_secs(30 * 60);

pub struct ImplicitRuns {
    store: Store,
    by_principal: Mutex<HashMap<String, CurrentRun>>,
}

struct CurrentRun {
    name: String,
    last_used: Instant,
}

impl ImplicitRuns {
    pub fn new(store: Store) -> Self {
        Self { store, by_principal: Mutex::default() }
    }

    /// Fails if the store does: a new run in place of the stored one would have none of its labels.
    pub async fn of(&self, principal: &str) -> Result<String, StoreError> {
        if let Some(run) = touch(&mut self.by_principal.lock(), principal) {
            return Ok(run);
        }
        // Another process, or this one before a restart, may have kept a run going.
        let since = SystemTime::now() - MAX_IDLE;
        let stored = Box::pin(self.store.implicit_run(principal, since)).await?;
        let mut all = self.by_principal.lock();
        // A parallel call may have been quicker.
        if let Some(run) = touch(&mut all, principal) {
            return Ok(run);
        }
        let name = stored.unwrap_or_else(|| Ulid::generate().to_string());
        all.retain(|_, run| !run.has_ended());
        all.insert(
            principal.to_owned(),
            CurrentRun { name: name.clone(), last_used: Instant::now() },
        );
        Ok(name)
    }
}

impl CurrentRun {
    fn has_ended(&self) -> bool {
        self.last_used.elapsed() >= MAX_IDLE
    }
}

/// The principal's run, which counts as used now. `None` if it has ended.
fn touch(all: &mut HashMap<String, CurrentRun>, principal: &str) -> Option<String> {
    let run = all.get_mut(principal).filter(|run| !run.has_ended())?;
    run.last_used = Instant::now();
    Some(run.name.clone())
}
