//! Artifacts, whose contents are a column of their rows.

use async_trait::async_trait;

use super::Postgres;
use super::connection::{Connection, Transaction};
use super::locks::AdvisoryLock;
use crate::artifacts::NewArtifact;
use crate::backend::Artifacts;
use crate::error::Result;
use crate::{StoredArtifact, clock};

/// While all artifacts take more than `$1` bytes, removes the oldest of whoever holds the most,
/// except `$2`.
const EVICT_ONE: &str = "
    DELETE FROM artifacts WHERE (id, principal) = (
        SELECT oldest, principal FROM (
            SELECT u.*, (
                SELECT id FROM artifacts WHERE principal = u.principal AND id <> $2
                ORDER BY expires_at LIMIT 1
            ) AS oldest
            FROM artifact_usage u WHERE (SELECT sum(bytes)::BIGINT FROM artifact_usage) > $1
        ) held WHERE oldest IS NOT NULL ORDER BY bytes DESC LIMIT 1
    )";

#[async_trait]
impl Artifacts for Postgres {
    async fn put_artifact(&self, artifact: NewArtifact) -> Result<()> {
        let NewArtifact { id, principal, tool, contents, bytes, expires_at, quota } = &artifact;
        let connection = self.server.for_call().await?;
        // Before the lock, so that no replica waits while another sends its contents.
        let sql = "INSERT INTO artifacts VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (id, principal) DO UPDATE SET tool = $3, expires_at = $5";
        connection.run(sql, &[id, principal, tool, bytes, expires_at, &contents.as_str()]).await?;

        let transaction = begin_removing(&connection).await?;
        while transaction.run(EVICT_ONE, &[quota, id]).await? > 0 {}
        transaction.commit().await
    }

    async fn artifact(&self, id: &str, principal: Option<&str>) -> Result<Option<StoredArtifact>> {
        let sql = "SELECT tool, contents FROM artifacts
            WHERE id = $1 AND principal = coalesce($2, principal) AND expires_at > $3 LIMIT 1";
        let connection = self.server.for_call().await?;
        let Some(row) = connection.row(sql, &[&id, &principal, &clock::now()]).await? else {
            return Ok(None);
        };
        Ok(Some(StoredArtifact { tool: row.get(0)?, contents: row.get(1)? }))
    }
}

/// Removes the artifacts that have expired.
pub async fn sweep(connection: &Connection) -> Result<()> {
    begin_removing(connection).await?.commit().await
}

/// Takes the lock under which artifacts are removed, and removes those that have expired.
async fn begin_removing(connection: &Connection) -> Result<Transaction<'_>> {
    let transaction = connection.begin().await?;
    transaction.lock(&[AdvisoryLock::Artifacts]).await?;
    transaction.run("DELETE FROM artifacts WHERE expires_at <= $1", &[&clock::now()]).await?;
    Ok(transaction)
}
