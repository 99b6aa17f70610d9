//! The table `intakes`.

use async_trait::async_trait;

use super::connection::{Param, Row, Transaction};
use super::locks::AdvisoryLock;
use super::{Postgres, admissions};
use crate::backend::Intakes;
use crate::clock;
use crate::error::Result;
use crate::intakes::{IntakeQuery, IntakeRow, NewIntake};

#[async_trait]
impl Intakes for Postgres {
    async fn remember(&self, intake: NewIntake) -> Result<()> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Principal(&intake.gathering.principal)]).await?;
        insert(&transaction, &intake).await?;
        transaction.commit().await
    }

    async fn intakes(&self, query: IntakeQuery) -> Result<Vec<IntakeRow>> {
        let sql = "SELECT run_bytes, call, tool, marks FROM intakes
            WHERE principal = $1 AND run = $2 AND taken_at < $3 AND expires_at > $4
            ORDER BY run_bytes";
        let IntakeQuery { principal, run, taken_before } = &query;
        let connection = self.server.for_call().await?;
        let rows = connection.rows(sql, &[principal, run, taken_before, &clock::now()]).await?;
        rows.iter().map(read).collect()
    }
}

async fn insert(transaction: &Transaction<'_>, intake: &NewIntake) -> Result<()> {
    let NewIntake { gathering, call, tool, marks } = intake;
    let principal = &gathering.principal;
    let run = &gathering.run;
    let sql = "SELECT
        (SELECT coalesce(max(principal_bytes), 0) FROM intakes WHERE principal = $1),
        (SELECT coalesce(max(run_bytes), 0) FROM intakes WHERE principal = $1 AND run = $2)";
    let totals = transaction.one_row(sql, &[principal, run]).await?;
    let now = clock::now();
    let at = intake.place(totals.get(0)?, totals.get(1)?, now);

    let sql = "INSERT INTO intakes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)";
    let row: &[Param<'_>] = &[
        principal,
        &at.principal_bytes,
        run,
        &at.run_bytes,
        call,
        tool,
        &now,
        &at.expires_at,
        marks,
    ];
    transaction.run(sql, row).await?;
    if at.principal_cutoff > 0 {
        let sql = "DELETE FROM intakes WHERE principal = $1 AND principal_bytes <= $2";
        transaction.run(sql, &[principal, &at.principal_cutoff]).await?;
    }
    if at.run_cutoff > 0 {
        let sql = "DELETE FROM intakes WHERE principal = $1 AND run = $2 AND run_bytes <= $3";
        transaction.run(sql, &[principal, run, &at.run_cutoff]).await?;
    }
    admissions::gather(transaction, gathering).await
}

fn read(row: &Row) -> Result<IntakeRow> {
    Ok(IntakeRow {
        run_bytes: row.get(0)?,
        call: row.get(1)?,
        tool: row.get(2)?,
        marks: row.get(3)?,
    })
}
