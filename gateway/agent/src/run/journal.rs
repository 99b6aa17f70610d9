//! A run's checkpoints. Each turn and each step has a place, where it is written once. To resume is
//! to run again from the start, taking from there whatever is there. Only the last to claim a run can write to it.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolgate_core::micros;
use toolgate_store::{Checkpoint, Store, StoreError};

use crate::result::{Reason, Step, Stop};

pub const START: &str = "start";
const HOLDER: &str = "holder";
/// In the place of what is counted, and never taken up again.
pub const ASIDE: char = '!';
const LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub agent: String,
    /// JSON text.
    pub input: String,
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    pub step: Step,
    /// What the model is told.
    pub text: String,
    /// The tool that answered as policies name it, and its result as JSON text.
    pub result: Option<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct Stamped<T> {
    /// The run's own time so far, which stands still while it is stopped.
    elapsed_ms: u64,
    what: T,
}

pub struct Journal {
    store: Store,
    run: String,
    principal: String,
    expires_at: i64,
    /// Its own, as the holder.
    token: String,
    /// What was there when it was opened, by place.
    earlier: Mutex<HashMap<String, Option<String>>>,
    opened: Instant,
    time_before: Duration,
}

impl Journal {
    pub fn new(store: &Store, run: &str, principal: &str, retention: Option<Duration>) -> Self {
        Self {
            store: store.clone(),
            run: run.into(),
            principal: principal.into(),
            expires_at: micros(SystemTime::now() + retention.unwrap_or(LIFETIME).min(LIFETIME)),
            token: ulid::Ulid::generate().to_string(),
            earlier: Mutex::default(),
            opened: Instant::now(),
            time_before: Duration::ZERO,
        }
    }

    /// `None` if the run has not begun, and `Some(None)` if it has been forgotten.
    pub async fn start(&mut self) -> Result<Option<Option<Start>>, StoreError> {
        let found = self.store.checkpoint(&self.run, &self.principal, START).await?;
        self.expires_at = found.as_ref().map_or(self.expires_at, |one| one.expires_at);
        Ok(found.map(|one| read(&one.data?)))
    }

    /// Takes the run over from whoever has it, and reads all that has been written.
    pub async fn claim(&mut self) -> Result<(), StoreError> {
        let holder = self.at(HOLDER, Some(self.token.clone()), None);
        let all = self.store.claim_run(holder).await?;
        let stamps = all.iter().filter_map(|one| {
            serde_json::from_str::<Stamped<serde::de::IgnoredAny>>(one.data.as_ref()?).ok()
        });
        self.time_before =
            Duration::from_millis(stamps.map(|stamp| stamp.elapsed_ms).max().unwrap_or_default());
        self.earlier = Mutex::new(all.into_iter().map(|one| (one.place, one.data)).collect());
        Ok(())
    }

    fn at(&self, place: &str, data: Option<String>, report: Option<String>) -> Checkpoint {
        Checkpoint {
            run: self.run.clone(),
            principal: self.principal.clone(),
            place: place.into(),
            report,
            data,
            expires_at: self.expires_at,
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.time_before + self.opened.elapsed()
    }

    pub fn set_aside<T: DeserializeOwned>(&self) -> Vec<T> {
        self.earlier
            .lock()
            .iter()
            .filter(|(place, _)| place.contains(ASIDE))
            .filter_map(|(_, data)| read(data.as_ref()?))
            .collect()
    }

    /// `None` too if it has been forgotten.
    pub fn take<T: DeserializeOwned>(&self, place: &str) -> Option<T> {
        read(&self.earlier.lock().remove(place)??)
    }

    pub async fn write(
        &self,
        place: &str,
        what: &impl Serialize,
        report: Option<String>,
    ) -> Result<(), Stop> {
        let data = serde_json::to_string(&Stamped {
            elapsed_ms: self.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            what,
        })
        .ok();
        self.as_holder(Some(self.at(place, data, report))).await
    }

    /// Fails if another has taken the run over.
    pub async fn as_holder(&self, new: Option<Checkpoint>) -> Result<(), Stop> {
        let holder = self.at(HOLDER, Some(self.token.clone()), None);
        match self.store.write_as_holder(holder, new).await {
            Ok(true) => Ok(()),
            Ok(false) => {
                Err(Reason::Cancelled
                    .because("The run has been resumed elsewhere, and goes on there."))
            }
            Err(error) => Err(Reason::LedgerUnavailable
                .because(format!("The run's checkpoint cannot be written: {error}."))),
        }
    }

    pub async fn forget_conversation(&self) -> Result<(), StoreError> {
        self.store.forget_conversation(&self.run, &self.principal).await
    }
}

pub fn read<T: DeserializeOwned>(data: &str) -> Option<T> {
    serde_json::from_str::<Stamped<T>>(data).ok().map(|stamped| stamped.what)
}

/// The prefix of a frame's places is empty, or that of the call which handed it its task.
pub fn place_of_turn(prefix: &str, turn: usize) -> String {
    format!("{prefix}{turn:04}")
}

pub fn place_of_call(turn: &str, call: usize) -> String {
    format!("{turn}.{call:04}")
}
