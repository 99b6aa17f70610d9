//! The turns and steps of agents' runs, from which a run is resumed.
//!
//! One checkpoint of a run names its holder. A process takes the run over by overwriting that one,
//! and every later write checks it, so a process that has lost its run cannot add to it.

use serde_json::Value;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;

#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub run: String,
    pub principal: String,
    /// Where in the run it was made.
    pub place: String,
    /// JSON about a model's turn, for people.
    pub report: Option<String>,
    /// JSON. `None` once the conversation is forgotten.
    pub data: Option<String>,
    /// The same for all of a run.
    pub expires_at: i64,
}

impl Store {
    /// The checkpoints of an agent's run that have not expired. With no `principal`, anyone's.
    pub async fn checkpoints(&self, run: &str, principal: Option<&str>) -> Result<Vec<Checkpoint>> {
        self.backend().checkpoints(run, principal).await
    }

    /// The checkpoint at one place of a run, unless it has expired.
    pub async fn checkpoint(
        &self,
        run: &str,
        principal: &str,
        place: &str,
    ) -> Result<Option<Checkpoint>> {
        let found = self.backend().checkpoint(run, principal, place).await?;
        Ok(found.filter(|checkpoint| checkpoint.expires_at > crate::clock::now()))
    }

    /// Writes `holder`, which takes its run over from whoever has it, and returns all of the run.
    pub async fn claim_run(&self, holder: Checkpoint) -> Result<Vec<Checkpoint>> {
        self.perform(StoreOperation::ClaimRun, self.backend().claim_run(holder)).await
    }

    /// Writes and syncs `new`, if `holder` is still as [`claim_run`](Self::claim_run) wrote it.
    /// Returns whether it is.
    pub async fn write_as_holder(
        &self,
        holder: Checkpoint,
        new: Option<Checkpoint>,
    ) -> Result<bool> {
        self.perform(StoreOperation::WriteAsHolder, self.backend().write_as_holder(holder, new))
            .await
    }

    /// Removes the `data` of a run's checkpoints. Their reports stay.
    pub async fn forget_conversation(&self, run: &str, principal: &str) -> Result<()> {
        self.backend().forget_conversation(run, principal).await
    }
}

impl Checkpoint {
    /// Whether this holder still has its run, given what is `stored` at its place.
    pub(crate) fn still_holds(&self, stored: Option<&Self>) -> bool {
        stored.is_some_and(|stored| stored.data == self.data)
    }
}

/// The stored reports of a run's turns, in order of time.
pub(crate) fn parse_reports(reports: &[String]) -> Result<Vec<Value>> {
    let parse = |json: &String| {
        serde_json::from_str(json).map_err(|_| StoreError::Malformed("a report of a turn".into()))
    };
    let mut reports = reports.iter().map(parse).collect::<Result<Vec<Value>>>()?;
    reports.sort_by_cached_key(|report| report.get("started_at").map(Value::to_string));
    Ok(reports)
}
