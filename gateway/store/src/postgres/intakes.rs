//! The table `intakes`.

use async_trait::async_trait;

use super::connection::{Param, Row, Transaction, pipelined};
use super::locks::AdvisoryLock;
use super::{Postgres, admissions};
use crate::backend::Intakes;
use crate::clock;
use crate::error::Result;
use crate::intakes::{IntakeQuery, IntakeRow, NewIntake, Placement, Totals, gatherings};

#[async_trait]
impl Intakes for Postgres {
    async fn remember(&self, intakes: Vec<NewIntake>) -> Result<()> {
        let principals = intakes.iter().map(|intake| intake.gathering.principal.as_str());
        let locks = Vec::from_iter(principals.map(AdvisoryLock::Principal));
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&locks).await?;
        insert(&transaction, &intakes).await?;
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

async fn insert(transaction: &Transaction<'_>, intakes: &[NewIntake]) -> Result<()> {
    let mut totals = read_totals(transaction, intakes).await?;
    let now = clock::now();
    let placed = Vec::from_iter(intakes.iter().map(|intake| (intake, totals.place(intake, now))));
    let inserts = placed.iter().map(|(intake, at)| insert_one(transaction, intake, at, now));
    pipelined(inserts.collect()).await?;

    let sql = "DELETE FROM intakes WHERE principal = $1 AND principal_bytes <= $2";
    for (principal, cutoff) in Vec::from_iter(totals.outdated_of_principals()) {
        transaction.run(sql, &[&principal, &cutoff]).await?;
    }
    let outdated = Vec::from_iter(totals.outdated_of_runs());
    pipelined(outdated.iter().map(|run| trim_run(transaction, run)).collect()).await?;
    admissions::gather(transaction, &Vec::from_iter(gatherings(intakes))).await
}

async fn read_totals<'a>(
    transaction: &Transaction<'_>,
    intakes: &'a [NewIntake],
) -> Result<Totals<'a>> {
    let mut totals = Totals::for_rows(intakes);
    let (principals, runs): (Vec<&str>, Vec<&str>) = totals.of_runs.keys().copied().unzip();
    let sql = "SELECT
            (SELECT coalesce(max(principal_bytes), 0) FROM intakes WHERE principal = new.principal),
            (SELECT coalesce(max(run_bytes), 0) FROM intakes
                WHERE principal = new.principal AND run = new.run)
        FROM unnest($1::TEXT[], $2::TEXT[]) WITH ORDINALITY AS new (principal, run, place)
        ORDER BY place";
    let rows = transaction.rows(sql, &[&principals, &runs]).await?;
    for (run @ (principal, _), row) in principals.into_iter().zip(runs).zip(rows) {
        totals.of_principals.insert(principal, row.get(0)?);
        totals.of_runs.insert(run, row.get(1)?);
    }
    Ok(totals)
}

async fn insert_one(
    transaction: &Transaction<'_>,
    intake: &NewIntake,
    at: &Placement,
    now: i64,
) -> Result<u64> {
    let NewIntake { gathering, call, tool, marks } = intake;
    let row: &[Param<'_>] = &[
        &gathering.principal,
        &at.principal_bytes,
        &gathering.run,
        &at.run_bytes,
        call,
        tool,
        &now,
        &at.expires_at,
        marks,
    ];
    transaction.run("INSERT INTO intakes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)", row).await
}

async fn trim_run(
    transaction: &Transaction<'_>,
    (principal, run, cutoff): &(&str, &str, i64),
) -> Result<u64> {
    let sql = "DELETE FROM intakes WHERE principal = $1 AND run = $2 AND run_bytes <= $3";
    transaction.run(sql, &[principal, run, cutoff]).await
}

fn read(row: &Row) -> Result<IntakeRow> {
    Ok(IntakeRow {
        run_bytes: row.get(0)?,
        call: row.get(1)?,
        tool: row.get(2)?,
        marks: row.get(3)?,
    })
}
