//! Whose each artifact is, and which must go to keep within the quota.

use std::time::Duration;

use super::{Outcome, Tables};
use crate::sql::Db;

/// A file takes at least a block of the disk.
const MIN_BYTES: i64 = 4096;
const HELD: &str = "FROM artifacts WHERE id = ?1 AND principal = coalesce(?2, principal) AND expires_at > ?3 LIMIT 1";

#[derive(Debug, Clone)]
pub struct Artifact {
    pub id: String,
    /// `None` if only an operator may read it.
    pub principal: Option<String>,
    pub tool: String,
}

impl Tables<'_> {
    /// SQLite's `contents` are in a file instead.
    pub(crate) fn add_artifact(
        &self,
        Artifact { id, principal, tool }: &Artifact,
        contents: &str,
        lifetime: Duration,
    ) -> Outcome<()> {
        let (principal, until) = (principal.as_deref().unwrap_or_default(), self.after(lifetime));
        let bytes = i64::try_from(contents.len()).unwrap_or(i64::MAX).max(MIN_BYTES);
        let renewing = "ON CONFLICT (id, principal) DO UPDATE SET tool = ?3, expires_at = ?5";
        match self.db {
            Db::Sqlite(_) => self.db.run(
                &format!("INSERT INTO artifacts VALUES (?1, ?2, ?3, ?4, ?5) {renewing}"),
                &[&id, &principal, &tool, &bytes, &until],
            ),
            Db::Postgres(_) => self.db.run(
                &format!("INSERT INTO artifacts VALUES (?1, ?2, ?3, ?4, ?5, ?6) {renewing}"),
                &[&id, &principal, &tool, &bytes, &until, &contents],
            ),
        }
        .map(drop)
    }

    /// The tool that made it. With no `principal`, anyone's will do.
    pub(crate) fn artifact_tool(
        &self,
        id: &str,
        principal: Option<&str>,
    ) -> Outcome<Option<String>> {
        self.db.value(&format!("SELECT tool {HELD}"), &[&id, &principal, &self.now])
    }

    /// The same with its contents, from PostgreSQL.
    pub(crate) fn artifact(
        &self,
        id: &str,
        principal: Option<&str>,
    ) -> Outcome<Option<(String, String)>> {
        self.db.row(
            &format!("SELECT tool, contents {HELD}"),
            &[&id, &principal, &self.now],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )
    }

    /// Removes what has expired, and then the oldest of whoever holds the most, except `spared`.
    /// Returns the ids that nobody holds any more.
    pub(crate) fn evict_artifacts(&self, quota: i64, spared: &str) -> Outcome<Vec<String>> {
        self.hold("artifacts", "")?;
        let mut ids: Vec<String> = self
            .db
            .column("DELETE FROM artifacts WHERE expires_at <= ?1 RETURNING id", &[&self.now])?;
        let oldest = "DELETE FROM artifacts WHERE (id, principal) = (
                SELECT oldest, principal FROM (
                    SELECT (SELECT id FROM artifacts WHERE principal = u.principal AND id <> ?2 ORDER BY expires_at LIMIT 1) AS oldest, u.*
                    FROM artifact_usage u WHERE (SELECT CAST(sum(bytes) AS BIGINT) FROM artifact_usage) > ?1
                ) AS held WHERE oldest IS NOT NULL ORDER BY bytes DESC LIMIT 1
            ) RETURNING id";
        while let Some(id) = self.db.value(oldest, &[&quota, &spared])? {
            ids.push(id);
        }
        ids.retain(|id| matches!(self.artifact_tool(id, None), Ok(None)));
        Ok(ids)
    }
}
