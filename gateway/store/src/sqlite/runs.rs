//! Runs and ended sessions in `ledger.db`, and checkpoints in `governance.db`.

use std::time::SystemTime;

use async_trait::async_trait;
use rusqlite::{Connection, Row};
use toolgate_core::micros;

use super::Sqlite;
use super::governance::Durability;
use super::statements::Statements;
use crate::backend::Runs;
use crate::error::Result;
use crate::runs::MAX_CALLERS;
use crate::{Checkpoint, clock};

/// The checkpoints of the run `?1`, and of the principal `?2` unless that is null.
const OF_RUN: &str = "FROM checkpoints WHERE run = ?1 AND principal = coalesce(?2, principal)";
/// What [`read_checkpoint`] takes.
const COLUMNS: &str = "run, principal, place, report, data, expires_at";

#[async_trait]
impl Runs for Sqlite {
    async fn implicit_run(&self, principal: &str, since: SystemTime) -> Result<Option<String>> {
        let sql = "SELECT run FROM (
                SELECT run, active_at FROM runs INDEXED BY implicit_runs
                WHERE principal = ?1 AND implicit ORDER BY run DESC LIMIT 1
            ) WHERE active_at >= ?2";
        let principal = principal.to_owned();
        self.look_up(move |db| db.value(sql, (principal, micros(since)))).await
    }

    async fn callers(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT principal FROM runs LIMIT ?1";
        self.look_up(|db| db.column(sql, [MAX_CALLERS])).await
    }

    async fn session_has_ended(&self, id: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM ended_sessions WHERE id = ?1)";
        let id = id.to_owned();
        self.look_up(|db| db.scalar(sql, [id])).await
    }

    async fn end_session(&self, id: &str, expires: SystemTime) -> Result<bool> {
        let id = id.to_owned();
        let end = move |db: &Connection| {
            db.run("DELETE FROM ended_sessions WHERE expires_at < ?1", [clock::now()])?;
            let sql = "INSERT INTO ended_sessions VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            Ok(db.run(sql, (id, micros(expires)))? > 0)
        };
        self.look_up(end).await
    }

    async fn checkpoints(&self, run: &str, principal: Option<&str>) -> Result<Vec<Checkpoint>> {
        let run = run.to_owned();
        let principal = principal.map(str::to_owned);
        self.governance.read(move |db, now| all_of_run(db, &run, principal.as_deref(), now)).await
    }

    async fn checkpoint(
        &self,
        run: &str,
        principal: &str,
        place: &str,
    ) -> Result<Option<Checkpoint>> {
        let run = run.to_owned();
        let principal = principal.to_owned();
        let place = place.to_owned();
        self.governance.read(move |db, _| find(db, &run, &principal, &place)).await
    }

    async fn claim_run(&self, holder: Checkpoint) -> Result<Vec<Checkpoint>> {
        let claim = move |db: &Connection, now| {
            store(db, &holder)?;
            all_of_run(db, &holder.run, Some(&holder.principal), now)
        };
        self.governance.write(Durability::Written, claim).await
    }

    async fn write_as_holder(&self, holder: Checkpoint, new: Option<Checkpoint>) -> Result<bool> {
        let durability = if new.is_some() { Durability::Synced } else { Durability::Written };
        let write = move |db: &Connection, _| {
            let stored = find(db, &holder.run, &holder.principal, &holder.place)?;
            let still_holds = holder.still_holds(stored.as_ref());
            if still_holds && let Some(new) = &new {
                store(db, new)?;
            }
            Ok(still_holds)
        };
        self.governance.write(durability, write).await
    }

    async fn forget_conversation(&self, run: &str, principal: &str) -> Result<()> {
        let run = run.to_owned();
        let principal = principal.to_owned();
        let forget = |db: &Connection, _| {
            let sql = "UPDATE checkpoints SET data = NULL WHERE run = ?1 AND principal = ?2";
            db.run(sql, (run, principal))?;
            Ok(())
        };
        self.governance.write(Durability::Written, forget).await
    }
}

/// The reports among a run's checkpoints.
pub fn reports(db: &Connection, run: &str, principal: Option<&str>) -> Result<Vec<String>> {
    let sql = format!("SELECT report {OF_RUN} AND expires_at > ?3 AND report IS NOT NULL");
    db.column(&sql, (run, principal, clock::now()))
}

fn all_of_run(
    db: &Connection,
    run: &str,
    principal: Option<&str>,
    now: i64,
) -> Result<Vec<Checkpoint>> {
    let sql = format!("SELECT {COLUMNS} {OF_RUN} AND expires_at > ?3");
    db.rows(&sql, (run, principal, now), read_checkpoint)
}

fn find(db: &Connection, run: &str, principal: &str, place: &str) -> Result<Option<Checkpoint>> {
    let sql = format!("SELECT {COLUMNS} {OF_RUN} AND place = ?3");
    db.row(&sql, (run, principal, place), read_checkpoint)
}

fn store(db: &Connection, checkpoint: &Checkpoint) -> Result<()> {
    let sql = "INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4, ?5, ?6)
        ON CONFLICT (run, principal, place) DO UPDATE SET report = ?4, data = ?5, expires_at = ?6";
    let Checkpoint { run, principal, place, report, data, expires_at } = checkpoint;
    db.run(sql, (run, principal, place, report, data, expires_at))?;
    Ok(())
}

fn read_checkpoint(row: &Row<'_>) -> Result<Checkpoint> {
    Ok(Checkpoint {
        run: row.get(0)?,
        principal: row.get(1)?,
        place: row.get(2)?,
        report: row.get(3)?,
        data: row.get(4)?,
        expires_at: row.get(5)?,
    })
}
