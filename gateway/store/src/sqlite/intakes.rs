//! The table `intakes` of `governance.db`.

use async_trait::async_trait;
use rusqlite::{Connection, Row};

use super::governance::Durability;
use super::statements::Statements;
use super::{Sqlite, admissions};
use crate::backend::Intakes;
use crate::error::Result;
use crate::intakes::{IntakeQuery, IntakeRow, NewIntake};

#[async_trait]
impl Intakes for Sqlite {
    async fn remember(&self, intake: NewIntake) -> Result<()> {
        self.governance.write(Durability::Written, move |db, now| insert(db, &intake, now)).await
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

fn insert(db: &Connection, intake: &NewIntake, now: i64) -> Result<()> {
    let NewIntake { gathering, call, tool, marks } = intake;
    let principal = &gathering.principal;
    let run = &gathering.run;
    let sql = "SELECT coalesce(max(principal_bytes), 0) FROM intakes WHERE principal = ?1";
    let principal_bytes = db.scalar(sql, [principal])?;
    let sql = "SELECT coalesce(max(run_bytes), 0) FROM intakes WHERE principal = ?1 AND run = ?2";
    let at = intake.place(principal_bytes, db.scalar(sql, [principal, run])?, now);

    let sql = "INSERT INTO intakes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
    let row =
        (principal, at.principal_bytes, run, at.run_bytes, call, tool, now, at.expires_at, marks);
    db.run(sql, row)?;
    if at.principal_cutoff > 0 {
        let sql = "DELETE FROM intakes WHERE principal = ?1 AND principal_bytes <= ?2";
        db.run(sql, (principal, at.principal_cutoff))?;
    }
    if at.run_cutoff > 0 {
        let sql = "DELETE FROM intakes WHERE principal = ?1 AND run = ?2 AND run_bytes <= ?3";
        db.run(sql, (principal, run, at.run_cutoff))?;
    }
    admissions::gather(db, gathering, now)
}

fn read(row: &Row<'_>) -> Result<IntakeRow> {
    Ok(IntakeRow {
        run_bytes: row.get(0)?,
        call: row.get(1)?,
        tool: row.get(2)?,
        marks: row.get(3)?,
    })
}
