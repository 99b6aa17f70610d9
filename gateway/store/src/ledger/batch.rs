//! Turns what was queued into entries, within one transaction.

use std::collections::BTreeMap;

use rusqlite::types::Value;
use toolgate_core::CallRecord;

use super::append::Appender;
use super::queue::{Pending, Record};
use super::{RepeatKey, repeats, settlement};
use crate::error::Outcome;
use crate::postgres::read_cell;
use crate::sql::Db;

/// Returns the step of each call that was written. Only a start that `is_suspect` is checked for a precedent.
pub fn append_all(
    mut appender: Appender<'_>,
    batch: &[Pending],
    is_suspect: impl Fn(&RepeatKey) -> bool,
) -> Outcome<Vec<Option<i64>>> {
    let Appender { db, owner, now, .. } = appender;
    let (mut runs, mut steps) = (Runs::reserve(db, batch, now)?, Vec::with_capacity(batch.len()));
    for Pending { record, .. } in batch {
        steps.push(match record {
            Record::Start(_, likeness)
                if is_suspect(likeness)
                    && repeats::precedent(db, likeness, owner, now)?.is_some() =>
            {
                None
            }
            Record::Call(call) | Record::Start(call, _) => {
                let step = call.step.unwrap_or_else(|| runs.next_step(call));
                Some(appender.append(call, step).map(|()| step)?)
            }
            Record::Event(event) => appender.append_event(event).map(|()| None)?,
            Record::Settlement(settled) => {
                settlement::apply(&mut appender, settled).map(|_| None)?
            }
        });
    }
    runs.return_unused(db)?;
    appender.finish().map(|()| steps)
}

/// Steps are counted in the database, so that they go on across restarts and processes. The map is
/// sorted, so that replicas lock the rows in one order.
struct Runs<'a>(BTreeMap<(&'a str, &'a str), Steps>);

#[derive(Default)]
struct Steps {
    is_implicit: bool,
    unused: i64,
    last_reserved: i64,
}

impl<'a> Runs<'a> {
    fn reserve(db: Db<'_>, batch: &'a [Pending], now: i64) -> Outcome<Self> {
        const ADDING: &str = "ON CONFLICT (principal, run) DO UPDATE SET steps = runs.steps + excluded.steps, active_at = excluded.active_at";
        let mut runs = BTreeMap::<_, Steps>::new();
        for call in batch
            .iter()
            .filter_map(|pending| pending.record.as_call())
            .filter(|call| call.step.is_none())
        {
            let steps = runs.entry((&*call.principal, &*call.run)).or_default();
            (steps.unused, steps.is_implicit) = (steps.unused + 1, call.run_is_implicit);
        }
        match db {
            _ if runs.is_empty() => {}
            Db::Sqlite(_) => {
                let sql = format!("INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5) {ADDING}");
                for ((principal, run), steps) in &mut runs {
                    // Cheaper than `RETURNING`, which builds a table each time.
                    db.run(&sql, &[&principal, &run, &steps.is_implicit, &steps.unused, &now])?;
                    steps.last_reserved = db.number(
                        "SELECT steps FROM runs WHERE principal = ?1 AND run = ?2",
                        &[principal, run],
                    )?;
                }
            }
            Db::Postgres(connection) => {
                let rows: Vec<[Value; 4]> = runs
                    .iter()
                    .map(|(&(principal, run), steps)| {
                        [
                            principal.to_owned().into(),
                            run.to_owned().into(),
                            steps.is_implicit.into(),
                            steps.unused.into(),
                        ]
                    })
                    .collect();
                let sql = format!(
                    "WITH saved AS (INSERT INTO runs SELECT *, ?5::BIGINT FROM unnest(?1::TEXT[], ?2::TEXT[], ?3::BOOLEAN[], ?4::BIGINT[]) {ADDING} RETURNING *)
                     SELECT steps FROM saved ORDER BY principal, run"
                );
                for (steps, row) in
                    runs.values_mut().zip(connection.spread(&sql, &rows, &[&now])?)
                {
                    steps.last_reserved = read_cell(&row, 0)?;
                }
            }
        }
        Ok(Self(runs))
    }

    fn next_step(&mut self, call: &'a CallRecord) -> i64 {
        let steps = self.0.entry((&call.principal, &call.run)).or_default();
        steps.unused -= 1;
        steps.last_reserved - steps.unused
    }

    fn return_unused(self, db: Db<'_>) -> Outcome<()> {
        self.0.into_iter().filter(|(_, steps)| steps.unused > 0).try_for_each(
            |((principal, run), steps)| {
                db.run(
                    "UPDATE runs SET steps = steps - ?3 WHERE principal = ?1 AND run = ?2",
                    &[&principal, &run, &steps.unused],
                )
                .map(drop)
            },
        )
    }
}
