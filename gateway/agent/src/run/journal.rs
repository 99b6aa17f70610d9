//! A run's checkpoints, from which it is resumed.
//!
//! Each turn and each step has a *place*, which follows from its position in the run:
//!
//! | Place | Holds |
//! |---|---|
//! | `start` | The agent and the input |
//! | `holder` | The token of the process that has the run |
//! | `0002` | The second turn |
//! | `0002.0001` | The step for that turn's first call |
//! | `0002.0001/0001` | The first turn of the agent that this step delegated to |
//! | `0002!TIME`, `time!` | What only counts towards the run's limits: see [`NOT_REPLAYED`] |
//!
//! A place is written once. To resume is to run again from the start, and to take each turn or step
//! from its place if it is there. Only what is missing reaches the model or a tool.
//!
//! Whoever resumes a run claims it. Every write checks the claim, so an earlier holder that is
//! still alive stops at its next write, or before its next turn or call.
//!
//! A completed run whose data is not to be kept is *forgotten*: its places stay, without contents.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolgate_core::micros;
use toolgate_store::{Checkpoint, Store, StoreError};

use crate::result::{RunStep, RunStop, StopReason};

pub const START: &str = "start";
const HOLDER: &str = "holder";
/// Marks the place of something that counts towards the run's tokens or time, but that a resumed
/// run does not take up: a turn that failed, or the moment of a timeout.
pub const NOT_REPLAYED: char = '!';
const LIFETIME: Duration = Duration::from_secs(30 * 86_400);

#[derive(Serialize, Deserialize)]
pub struct RunStart {
    pub agent: String,
    /// JSON text.
    pub input: String,
}

#[derive(Serialize, Deserialize)]
pub struct StepRecord {
    pub step: RunStep,
    /// What the model is told.
    pub text: String,
    /// `None` unless a tool answered.
    pub result: Option<RawResult>,
}

/// A tool's whole result. It is stored as a pair.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct RawResult {
    /// The tool's canonical name, which policies use.
    pub tool: String,
    pub json: String,
}

impl From<(String, String)> for RawResult {
    fn from((tool, json): (String, String)) -> Self {
        Self { tool, json }
    }
}

impl From<RawResult> for (String, String) {
    fn from(RawResult { tool, json }: RawResult) -> Self {
        (tool, json)
    }
}

/// What the journal has of a run's beginning.
pub enum StoredStart {
    NotBegun,
    Forgotten,
    Found(RunStart),
}

#[derive(Serialize, Deserialize)]
struct Timestamped<T> {
    /// The run's own time so far, which stands still while it is stopped.
    elapsed_ms: u64,
    what: T,
}

pub struct RunJournal {
    store: Store,
    run: String,
    principal: String,
    expires_at: i64,
    /// What this process writes to the place `holder` when it claims the run.
    token: String,
    /// By place, what had been written when the run was claimed and has not been taken yet.
    earlier: Mutex<HashMap<String, Option<String>>>,
    opened: Instant,
    /// How long the run had taken before this process resumed it.
    time_before: Duration,
}

impl RunJournal {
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

    /// Also adopts the run's expiry, which is the same for all of its checkpoints.
    pub async fn read_start(&mut self) -> Result<StoredStart, StoreError> {
        let found = self.store.checkpoint(&self.run, &self.principal, START).await?;
        let Some(checkpoint) = found else { return Ok(StoredStart::NotBegun) };
        self.expires_at = checkpoint.expires_at;
        let start = checkpoint.data.as_deref().and_then(read);
        Ok(start.map_or(StoredStart::Forgotten, StoredStart::Found))
    }

    /// Takes the run over from whoever has it, and reads all that has been written.
    pub async fn claim(&mut self) -> Result<(), StoreError> {
        let holder = self.checkpoint(HOLDER, Some(self.token.clone()), None);
        let all = self.store.claim_run(holder).await?;
        let stamps = all.iter().filter_map(|checkpoint| {
            serde_json::from_str::<Timestamped<serde::de::IgnoredAny>>(checkpoint.data.as_ref()?)
                .ok()
        });
        self.time_before =
            Duration::from_millis(stamps.map(|stamp| stamp.elapsed_ms).max().unwrap_or_default());
        self.earlier = Mutex::new(
            all.into_iter().map(|checkpoint| (checkpoint.place, checkpoint.data)).collect(),
        );
        Ok(())
    }

    fn checkpoint(&self, place: &str, data: Option<String>, report: Option<String>) -> Checkpoint {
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

    pub fn not_replayed<T: DeserializeOwned>(&self) -> Vec<T> {
        self.earlier
            .lock()
            .iter()
            .filter(|(place, _)| place.contains(NOT_REPLAYED))
            .filter_map(|(_, data)| read(data.as_ref()?))
            .collect()
    }

    /// `None` if nothing was written at `place`, or if that has been forgotten.
    pub fn take<T: DeserializeOwned>(&self, place: &str) -> Option<T> {
        read(&self.earlier.lock().remove(place)??)
    }

    pub async fn write(
        &self,
        place: &str,
        what: &impl Serialize,
        report: Option<String>,
    ) -> Result<(), RunStop> {
        let elapsed_ms = self.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let data = serde_json::to_string(&Timestamped { elapsed_ms, what }).ok();
        self.write_as_holder(Some(self.checkpoint(place, data, report))).await
    }

    /// Fails if another process has taken the run over.
    pub async fn check_claim(&self) -> Result<(), RunStop> {
        self.write_as_holder(None).await
    }

    async fn write_as_holder(&self, new: Option<Checkpoint>) -> Result<(), RunStop> {
        let holder = self.checkpoint(HOLDER, Some(self.token.clone()), None);
        match self.store.write_as_holder(holder, new).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(StopReason::Cancelled
                .because("The run has been resumed elsewhere, and goes on there.")),
            Err(error) => Err(StopReason::LedgerUnavailable
                .because(format!("The run's checkpoint cannot be written: {error}."))),
        }
    }

    pub async fn forget_conversation(&self) -> Result<(), StoreError> {
        self.store.forget_conversation(&self.run, &self.principal).await
    }
}

pub fn read<T: DeserializeOwned>(data: &str) -> Option<T> {
    serde_json::from_str::<Timestamped<T>>(data).ok().map(|timestamped| timestamped.what)
}

/// `prefix` is that of the turn's frame.
pub fn place_of_turn(prefix: &str, turn: usize) -> String {
    format!("{prefix}{turn:04}")
}

pub fn place_of_call(turn: &str, call: usize) -> String {
    format!("{turn}.{call:04}")
}
