//! The table `intakes` of `governance.db`.

use async_trait::async_trait;
use rusqlite::{Connection, Row};

use super::governance::Durability;
use super::statements::Statements;
use super::{Sqlite, admissions};
use crate::backend::Intakes;
use crate::error::Result;
use crate::intakes::{IntakeQuery, IntakeRow, NewIntake, Totals, gatherings};

#[async_trait]
impl Intakes for Sqlite {
    async fn remember(&self, intakes: Vec<NewIntake>) -> Result<()> {
        self.governance.write(Durability::Written, move |db, now| insert(db, &intakes, now)).await
    }

    async fn intakes(&self, query: IntakeQuery) -> Result<Vec<IntakeRow>> {
        let sql = "SELECT run_bytes, call, tool, marks FROM intakes
            WHERE principal = ?1 AND run = ?2 AND taken_at < ?3 AND expires_at > ?4
            ORDER BY run_bytes";
        let IntakeQuery { principal, run, taken_before } = query;
        let select =
            move |db: &Connection, now| db.rows(sql, (principal, run, taken_before, now), read);
        self.governance.read(select).await
    }
}

fn insert(db: &Connection, intakes: &[NewIntake], now: i64) -> Result<()> {
    let mut totals = Totals::for_rows(intakes);
    let sql = "SELECT coalesce(max(principal_bytes), 0) FROM intakes WHERE principal = ?1";
    for (principal, bytes) in &mut totals.of_principals {
        *bytes = db.scalar(sql, [principal])?;
    }
    let sql = "SELECT coalesce(max(run_bytes), 0) FROM intakes WHERE principal = ?1 AND run = ?2";
    for (run, bytes) in &mut totals.of_runs {
        *bytes = db.scalar(sql, *run)?;
    }

    let mut insert = db.prepare_cached("INSERT INTO intakes VALUES (?,?,?,?,?,?,?,?,?)")?;
    for intake @ NewIntake { gathering, call, tool, marks } in intakes {
        let at = totals.place(intake, now);
        insert.execute((
            &gathering.principal,
            at.principal_bytes,
            &gathering.run,
            at.run_bytes,
            call,
            tool,
            now,
            at.expires_at,
            marks,
        ))?;
    }
    for outdated in totals.outdated_of_principals() {
        db.run("DELETE FROM intakes WHERE principal = ?1 AND principal_bytes <= ?2", outdated)?;
    }
    for outdated in totals.outdated_of_runs() {
        let sql = "DELETE FROM intakes WHERE principal = ?1 AND run = ?2 AND run_bytes <= ?3";
        db.run(sql, outdated)?;
    }
    gatherings(intakes).try_for_each(|gathering| admissions::gather(db, gathering, now))
}

fn read(row: &Row<'_>) -> Result<IntakeRow> {
    Ok(IntakeRow {
        run_bytes: row.get(0)?,
        call: row.get(1)?,
        tool: row.get(2)?,
        marks: row.get(3)?,
    })
}
