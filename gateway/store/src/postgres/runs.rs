//! Runs, checkpoints and ended sessions.

use std::time::SystemTime;

use async_trait::async_trait;
use toolgate_core::micros;
use ulid::Ulid;

use super::Postgres;
use super::connection::{Connection, Row};
use super::locks::AdvisoryLock;
use crate::backend::Runs;
use crate::error::Result;
use crate::runs::MAX_CALLERS;
use crate::{Checkpoint, clock};

/// The checkpoints of the run `$1`, and of the principal `$2` unless that is null.
const OF_RUN: &str = "FROM checkpoints WHERE run = $1 AND principal = coalesce($2, principal)";
/// What [`read_checkpoint`] takes.
const COLUMNS: &str = "run, principal, place, report, data, expires_at";

#[async_trait]
impl Runs for Postgres {
    async fn implicit_run(&self, principal: &str, since: SystemTime) -> Result<Option<String>> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::ImplicitRun(principal)]).await?;
        let sql = "SELECT run FROM (
                SELECT run, active_at FROM runs
                WHERE principal = $1 AND implicit ORDER BY run DESC LIMIT 1
            ) latest WHERE active_at >= $2";
        let mut run = transaction.value(sql, &[&principal, &micros(since)]).await?;
        if run.is_none() {
            run = Some(Ulid::generate().to_string());
            let sql = "INSERT INTO runs VALUES ($1, $2, TRUE, 0, now_us())";
            transaction.run(sql, &[&principal, &run]).await?;
        }
        transaction.commit().await?;
        Ok(run)
    }

    async fn callers(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT principal FROM runs LIMIT $1";
        self.server.for_call().await?.column(sql, &[&MAX_CALLERS]).await
    }

    async fn session_has_ended(&self, id: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM ended_sessions WHERE id = $1)";
        self.server.for_call().await?.scalar(sql, &[&id]).await
    }

    async fn end_session(&self, id: &str, expires: SystemTime) -> Result<bool> {
        let connection = self.server.for_call().await?;
        let sql = "DELETE FROM ended_sessions WHERE expires_at < $1";
        connection.run(sql, &[&clock::now()]).await?;
        let sql = "INSERT INTO ended_sessions VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(connection.run(sql, &[&id, &micros(expires)]).await? > 0)
    }

    async fn checkpoints(&self, run: &str, principal: Option<&str>) -> Result<Vec<Checkpoint>> {
        all_of_run(&*self.server.for_call().await?, run, principal).await
    }

    async fn checkpoint(
        &self,
        run: &str,
        principal: &str,
        place: &str,
    ) -> Result<Option<Checkpoint>> {
        find(&*self.server.for_call().await?, run, principal, place).await
    }

    async fn claim_run(&self, holder: Checkpoint) -> Result<Vec<Checkpoint>> {
        let Checkpoint { run, principal, .. } = &holder;
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Run { principal, run }]).await?;
        store(&transaction, &holder).await?;
        let all = all_of_run(&transaction, run, Some(principal)).await?;
        transaction.commit().await?;
        Ok(all)
    }

    async fn write_as_holder(&self, holder: Checkpoint, new: Option<Checkpoint>) -> Result<bool> {
        let Checkpoint { run, principal, place, .. } = &holder;
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Run { principal, run }]).await?;
        let stored = find(&transaction, run, principal, place).await?;
        let still_holds = holder.still_holds(stored.as_ref());
        if still_holds && let Some(new) = &new {
            store(&transaction, new).await?;
        }
        transaction.commit().await?;
        Ok(still_holds)
    }

    async fn forget_conversation(&self, run: &str, principal: &str) -> Result<()> {
        let sql = "UPDATE checkpoints SET data = NULL WHERE run = $1 AND principal = $2";
        self.server.for_call().await?.run(sql, &[&run, &principal]).await?;
        Ok(())
    }
}

/// The reports among a run's checkpoints.
pub async fn reports(
    connection: &Connection,
    run: &str,
    principal: Option<&str>,
) -> Result<Vec<String>> {
    let sql = format!("SELECT report {OF_RUN} AND expires_at > $3 AND report IS NOT NULL");
    connection.column(&sql, &[&run, &principal, &clock::now()]).await
}

async fn all_of_run(
    connection: &Connection,
    run: &str,
    principal: Option<&str>,
) -> Result<Vec<Checkpoint>> {
    let sql = format!("SELECT {COLUMNS} {OF_RUN} AND expires_at > $3");
    let rows = connection.rows(&sql, &[&run, &principal, &clock::now()]).await?;
    rows.iter().map(read_checkpoint).collect()
}

async fn find(
    connection: &Connection,
    run: &str,
    principal: &str,
    place: &str,
) -> Result<Option<Checkpoint>> {
    let sql = format!(
        "SELECT {COLUMNS} FROM checkpoints WHERE run = $1 AND principal = $2 AND place = $3"
    );
    let row = connection.row(&sql, &[&run, &principal, &place]).await?;
    row.as_ref().map(read_checkpoint).transpose()
}

async fn store(connection: &Connection, checkpoint: &Checkpoint) -> Result<()> {
    let sql = "INSERT INTO checkpoints VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (run, principal, place) DO UPDATE SET report = $4, data = $5, expires_at = $6";
    let Checkpoint { run, principal, place, report, data, expires_at } = checkpoint;
    connection.run(sql, &[run, principal, place, report, data, expires_at]).await?;
    Ok(())
}

fn read_checkpoint(row: &Row) -> Result<Checkpoint> {
    Ok(Checkpoint {
        run: row.get(0)?,
        principal: row.get(1)?,
        place: row.get(2)?,
        report: row.get(3)?,
        data: row.get(4)?,
        expires_at: row.get(5)?,
    })
}
