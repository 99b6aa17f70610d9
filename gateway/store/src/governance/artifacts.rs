//! Whose each artifact is, and which must go to keep within the quota.

use std::time::Duration;

use rusqlite::OptionalExtension;

use super::{Outcome, Tables};

/// A file takes at least a block of the disk.
const MIN_BYTES: i64 = 4096;

#[derive(Debug, Clone)]
pub struct Artifact {
    pub id: String,
    /// `None` if only an operator may read it.
    pub principal: Option<String>,
    pub tool: String,
}

impl Tables<'_> {
    pub(crate) fn add_artifact(
        &self,
        Artifact { id, principal, tool }: &Artifact,
        bytes: i64,
        lifetime: Duration,
    ) -> Outcome<()> {
        let mut insert = self.db.prepare_cached("INSERT INTO artifacts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET tool = ?3, expires_at = ?5")?;
        Ok(insert
            .execute((
                id,
                principal.as_deref().unwrap_or_default(),
                tool,
                bytes.max(MIN_BYTES),
                self.after(lifetime),
            ))
            .map(drop)?)
    }

    /// The tool that made it. With no `principal`, anyone's will do.
    pub(crate) fn artifact_tool(
        &self,
        id: &str,
        principal: Option<&str>,
    ) -> Outcome<Option<String>> {
        let mut query = self.db.prepare_cached("SELECT tool FROM artifacts WHERE id = ?1 AND principal = coalesce(?2, principal) AND expires_at > ?3")?;
        Ok(query.query_row((id, principal, self.now), |row| row.get(0)).optional()?)
    }

    /// Removes what has expired, and then the oldest of whoever holds the most, except `spared`.
    /// Returns the ids that nobody holds any more.
    pub(crate) fn evict_artifacts(&self, quota: i64, spared: &str) -> Outcome<Vec<String>> {
        let mut expired =
            self.db.prepare_cached("DELETE FROM artifacts WHERE expires_at <= ?1 RETURNING id")?;
        let mut ids: Vec<String> =
            expired.query_map([self.now], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let mut oldest = self.db.prepare_cached(
            "DELETE FROM artifacts WHERE (id, principal) = (
                 SELECT (SELECT id FROM artifacts WHERE principal = u.principal AND id <> ?2 ORDER BY expires_at LIMIT 1) AS first, principal
                 FROM artifact_usage u WHERE first IS NOT NULL AND (SELECT sum(bytes) FROM artifact_usage) > ?1 ORDER BY bytes DESC LIMIT 1
             ) RETURNING id",
        )?;
        while let Some(id) = oldest.query_row((quota, spared), |row| row.get(0)).optional()? {
            ids.push(id);
        }
        ids.retain(|id| matches!(self.artifact_tool(id, None), Ok(None)));
        Ok(ids)
    }
}
