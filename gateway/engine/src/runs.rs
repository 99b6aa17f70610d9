//! The run of a caller who names none and has no session: it lasts until 30 idle minutes pass.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_store::{Lookups, StoreError};
use ulid::Ulid;

const MAX_IDLE: Duration = Duration::from_secs(30 * 60);

pub struct ImplicitRuns {
    lookups: Lookups,
    /// Each principal's run and when it was last used.
    current: Mutex<HashMap<String, (String, Instant)>>,
}

impl ImplicitRuns {
    pub fn new(lookups: Lookups) -> Self {
        Self { lookups, current: Mutex::default() }
    }

    /// It fails if the store does: a new run in place of the stored one would have none of its labels.
    pub async fn of(&self, principal: &str) -> Result<String, StoreError> {
        if let Some(run) = touch(&mut self.current.lock(), principal) {
            return Ok(run);
        }
        // Another process, or this one before a restart, may have kept a run going.
        let stored = self.lookups.implicit_run(principal, SystemTime::now() - MAX_IDLE).await?;
        let mut current = self.current.lock();
        Ok(touch(&mut current, principal).unwrap_or_else(|| {
            let run = stored.unwrap_or_else(|| Ulid::generate().to_string());
            current.retain(|_, (_, used)| used.elapsed() < MAX_IDLE);
            current.insert(principal.to_owned(), (run.clone(), Instant::now()));
            run
        }))
    }
}

fn touch(current: &mut HashMap<String, (String, Instant)>, principal: &str) -> Option<String> {
    let (run, used) = current.get_mut(principal).filter(|(_, used)| used.elapsed() < MAX_IDLE)?;
    *used = Instant::now();
    Some(run.clone())
}
