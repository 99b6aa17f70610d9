//! The turns and steps of agents' runs.

use serde_json::Value;

use super::{Outcome, Tables};
use crate::sql::Row;

const SELECT: &str = "SELECT run, principal, place, report, data, expires_at FROM checkpoints WHERE run = ?1 AND principal = coalesce(?2, principal)";

#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub run: String,
    pub principal: String,
    pub place: String,
    /// JSON about a model's turn, for people.
    pub report: Option<String>,
    /// JSON. `None` once the conversation is forgotten.
    pub data: Option<String>,
    /// The same for all of a run.
    pub expires_at: i64,
}

fn read(row: &Row<'_>) -> Outcome<Checkpoint> {
    Ok(Checkpoint {
        run: row.get(0)?,
        principal: row.get(1)?,
        place: row.get(2)?,
        report: row.get(3)?,
        data: row.get(4)?,
        expires_at: row.get(5)?,
    })
}

impl Tables<'_> {
    /// With no `principal`, anyone's.
    pub fn checkpoints(&self, run: &str, principal: Option<&str>) -> Outcome<Vec<Checkpoint>> {
        self.db.rows(&format!("{SELECT} AND expires_at > ?3"), &[&run, &principal, &self.now], read)
    }

    /// The reports of the model's turns in it, in order of time.
    pub(crate) fn turns(&self, run: &str, principal: Option<&str>) -> Outcome<Vec<Value>> {
        let sql = "SELECT report FROM checkpoints WHERE run = ?1 AND principal = coalesce(?2, principal) AND expires_at > ?3 AND report IS NOT NULL";
        let reports: Vec<String> = self.db.column(sql, &[&run, &principal, &self.now])?;
        let mut reports = Vec::from_iter(
            reports.iter().filter_map(|json| serde_json::from_str::<Value>(json).ok()),
        );
        reports.sort_by_cached_key(|report| report.get("started_at").map(Value::to_string));
        Ok(reports)
    }

    pub fn checkpoint(
        &self,
        run: &str,
        principal: &str,
        place: &str,
    ) -> Outcome<Option<Checkpoint>> {
        self.hold("run", &format!("{principal}\n{run}"))?;
        self.db.row(&format!("{SELECT} AND place = ?3"), &[&run, &principal, &place], read)
    }

    pub fn set_checkpoint(
        &self,
        Checkpoint { run, principal, place, report, data, expires_at }: &Checkpoint,
    ) -> Outcome<()> {
        self.hold("run", &format!("{principal}\n{run}"))?;
        let sql = "INSERT INTO checkpoints VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (run, principal, place) DO UPDATE SET report = ?4, data = ?5, expires_at = ?6";
        self.db.run(sql, &[run, principal, place, report, data, expires_at]).map(drop)
    }

    pub fn forget_conversation(&self, run: &str, principal: &str) -> Outcome<()> {
        self.db
            .run(
                "UPDATE checkpoints SET data = NULL WHERE run = ?1 AND principal = ?2",
                &[&run, &principal],
            )
            .map(drop)
    }
}
