//! What runs remember for the guard: one row of keyed fingerprints for each result.
//!
//! A row has two running totals of size, its run's and its principal's. Adding a row removes those
//! that have fallen too far behind in either, so both are bounded without a sum over rows.

use std::time::{Duration, SystemTime};

use toolgate_core::{micros, span_micros};
use toolgate_policy::guard::{Fingerprinter, Intake, Memory};

use crate::Store;
use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;
use crate::labels::Gathering;

/// Enough for about 400,000 words, which is more than most models keep in mind.
const MAX_RUN_BYTES: i64 = 4 << 20;
/// A row counts for at least this much in its run, which therefore has at most 1,024.
const MIN_ROW_BYTES: i64 = 4 << 10;
const MAX_PRINCIPAL_BYTES: i64 = 128 << 20;
/// What a row takes beside its fingerprints.
const ROW_OVERHEAD_BYTES: i64 = 256;
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

impl Store {
    /// Makes the fingerprints that this store's runs remember.
    pub fn fingerprinter(&self) -> Fingerprinter {
        Fingerprinter::new(&self.seal().derive_key("guard-1"))
    }

    /// Adds `intake` to a run's memory, and its traits to the run's. `since` is when the call that
    /// brought it started.
    pub async fn remember(
        &self,
        principal: &str,
        run: &str,
        intake: Intake,
        since: SystemTime,
    ) -> Result<()> {
        let new = NewIntake {
            gathering: Gathering::new(principal, run, Default::default(), intake.traits(), since),
            marks: intake.to_bytes(),
            call: intake.call,
            tool: intake.tool,
        };
        self.perform(StoreOperation::Remember, self.backend().remember(new)).await
    }

    /// What a run remembers now, or what it still does of the time `before`.
    pub async fn memory(
        &self,
        principal: &str,
        run: &str,
        before: Option<SystemTime>,
    ) -> Result<Memory> {
        let query = IntakeQuery {
            principal: principal.to_owned(),
            run: run.to_owned(),
            taken_before: before.map_or(i64::MAX, micros),
        };
        let rows = self.perform(StoreOperation::Memory, self.backend().intakes(query)).await?;
        let has_forgotten = rows.first().is_some_and(|row| row.run_bytes > size_in_run(&row.marks));
        let intakes = rows.into_iter().map(|IntakeRow { call, tool, marks, .. }| {
            let intake = Intake::from_bytes(call, tool, &marks);
            intake.ok_or_else(|| StoreError::Malformed("what a run remembers".into()))
        });
        Ok(Memory::new(self.fingerprinter(), intakes.collect::<Result<_>>()?, has_forgotten))
    }
}

pub(crate) struct NewIntake {
    /// It also names the principal and the run.
    pub gathering: Gathering,
    pub call: String,
    pub tool: String,
    pub marks: Vec<u8>,
}

/// Where a new row goes, and which rows make room for it.
pub(crate) struct Placement {
    pub principal_bytes: i64,
    pub run_bytes: i64,
    /// The rows whose totals are at most these are removed.
    pub principal_cutoff: i64,
    pub run_cutoff: i64,
    pub expires_at: i64,
}

impl NewIntake {
    /// Takes the totals of the last rows of the principal and of the run, or 0.
    pub fn place(&self, principal_bytes: i64, run_bytes: i64, now: i64) -> Placement {
        let principal_bytes = principal_bytes + self.marks.len() as i64 + ROW_OVERHEAD_BYTES;
        let run_bytes = run_bytes + size_in_run(&self.marks);
        Placement {
            principal_bytes,
            run_bytes,
            principal_cutoff: principal_bytes - MAX_PRINCIPAL_BYTES,
            run_cutoff: run_bytes - MAX_RUN_BYTES,
            expires_at: now.saturating_add(span_micros(LIFETIME)),
        }
    }
}

fn size_in_run(marks: &[u8]) -> i64 {
    MIN_ROW_BYTES.max(marks.len() as i64)
}

/// Selects a run's unexpired rows, oldest first.
pub(crate) struct IntakeQuery {
    pub principal: String,
    pub run: String,
    pub taken_before: i64,
}

pub(crate) struct IntakeRow {
    pub run_bytes: i64,
    pub call: String,
    pub tool: String,
    pub marks: Vec<u8>,
}
