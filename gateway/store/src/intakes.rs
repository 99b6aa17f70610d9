//! What runs remember for the guard: one row of keyed fingerprints for each result.
//!
//! A row has two running totals of size, its run's and its principal's. Adding a row removes those
//! that have fallen too far behind in either, so both are bounded without a sum over rows.

use std::collections::{BTreeMap, BTreeSet};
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
        let derive = || Fingerprinter::new(&self.seal().derive_key("guard-1"));
        *self.inner.fingerprinter.get_or_init(derive)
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
        self.perform(StoreOperation::Remember, self.inner.batchers.intakes.run(new)).await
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

/// The running totals of the principals and the runs that some new rows belong to. A backend fills
/// in those of their last rows, [places](Self::place) each new row, and then removes what is
/// [outdated](Self::outdated_of_runs).
pub(crate) struct Totals<'a> {
    pub of_principals: BTreeMap<&'a str, i64>,
    /// By principal and run.
    pub of_runs: BTreeMap<(&'a str, &'a str), i64>,
}

/// The columns that say where a new row goes.
pub(crate) struct Placement {
    pub principal_bytes: i64,
    pub run_bytes: i64,
    pub expires_at: i64,
}

impl NewIntake {
    fn run(&self) -> (&str, &str) {
        (&self.gathering.principal, &self.gathering.run)
    }
}

impl<'a> Totals<'a> {
    pub fn for_rows(intakes: &'a [NewIntake]) -> Self {
        let runs = intakes.iter().map(NewIntake::run);
        Self {
            of_principals: runs.clone().map(|(principal, _)| (principal, 0)).collect(),
            of_runs: runs.map(|run| (run, 0)).collect(),
        }
    }

    pub fn place(&mut self, intake: &'a NewIntake, now: i64) -> Placement {
        let of_principal = self.of_principals.entry(&intake.gathering.principal).or_default();
        *of_principal += intake.marks.len() as i64 + ROW_OVERHEAD_BYTES;
        let of_run = self.of_runs.entry(intake.run()).or_default();
        *of_run += size_in_run(&intake.marks);
        Placement {
            principal_bytes: *of_principal,
            run_bytes: *of_run,
            expires_at: now.saturating_add(span_micros(LIFETIME)),
        }
    }

    /// Each principal that has too much, and the total up to which its rows are removed.
    pub fn outdated_of_principals(&self) -> impl Iterator<Item = (&'a str, i64)> {
        let all =
            self.of_principals.iter().map(|(name, bytes)| (*name, bytes - MAX_PRINCIPAL_BYTES));
        all.filter(|(_, cutoff)| *cutoff > 0)
    }

    /// The same for runs, each after its principal.
    pub fn outdated_of_runs(&self) -> impl Iterator<Item = (&'a str, &'a str, i64)> {
        let all = self.of_runs.iter();
        let all = all.map(|((principal, run), bytes)| (*principal, *run, bytes - MAX_RUN_BYTES));
        all.filter(|(.., cutoff)| *cutoff > 0)
    }
}

/// The gatherings of `intakes`, less those that would only repeat an earlier one.
pub(crate) fn gatherings(intakes: &[NewIntake]) -> impl Iterator<Item = &Gathering> {
    let mut made = BTreeSet::new();
    let adds_traits = move |new: &&NewIntake| !new.gathering.traits.is_empty();
    let with_traits = intakes.iter().filter(adds_traits);
    let distinct = with_traits.filter(move |new| made.insert((new.run(), &new.gathering.traits)));
    distinct.map(|new| &new.gathering)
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
