//! Artifacts as files, with their owners and lifetimes in `governance.db`.
//!
//! Files come and go only under that database's write lock, so no process removes one that another
//! has just claimed. They are not synced, as reading checks the hash.

use std::fs::{self, DirEntry};
use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::Connection;
use tempfile::NamedTempFile;
use toolgate_core::offload;

use super::Sqlite;
use super::governance::Durability;
use super::statements::Statements;
use crate::StoredArtifact;
use crate::artifacts::NewArtifact;
use crate::backend::Artifacts;
use crate::error::{Result, StoreError};
use crate::folder::StateFolder;

/// No write takes this long, so an older file that nobody holds is left from a crash.
const STRAY_AGE: Duration = Duration::from_secs(3600);

/// While all artifacts take more than `?1` bytes, removes the oldest of whoever holds the most,
/// except `?2`.
const EVICT_ONE: &str = "
    DELETE FROM artifacts WHERE (id, principal) = (
        SELECT oldest, principal FROM (
            SELECT u.*, (
                SELECT id FROM artifacts WHERE principal = u.principal AND id <> ?2
                ORDER BY expires_at LIMIT 1
            ) AS oldest
            FROM artifact_usage u WHERE (SELECT sum(bytes) FROM artifact_usage) > ?1
        ) WHERE oldest IS NOT NULL ORDER BY bytes DESC LIMIT 1
    ) RETURNING id";

#[async_trait]
impl Artifacts for Sqlite {
    async fn put_artifact(&self, artifact: NewArtifact) -> Result<()> {
        let contents = Arc::clone(&artifact.contents);
        let folder = self.folder.clone();
        let written = offload(move || write_draft(&folder, &contents)).await;
        let draft = written.map_err(|_| StoreError::Closed)??;
        let folder = self.folder.clone();
        let claim = move |db: &Connection, now| {
            let NewArtifact { id, principal, tool, bytes, expires_at, quota, .. } = &artifact;
            let sql = "INSERT INTO artifacts VALUES (?1, ?2, ?3, ?4, ?5)
                ON CONFLICT (id, principal) DO UPDATE SET tool = ?3, expires_at = ?5";
            db.run(sql, (id, principal, tool, bytes, expires_at))?;
            let files = folder.artifacts();
            draft.persist(files.join(id)).map_err(|failed| StoreError::at(&files)(failed.error))?;
            let mut removed = remove_expired(db, now)?;
            while let Some(evicted) = db.value(EVICT_ONE, (quota, id))? {
                removed.push(evicted);
            }
            remove_files(db, &folder, &removed, now)
        };
        self.governance.write(Durability::Written, claim).await
    }

    async fn artifact(&self, id: &str, principal: Option<&str>) -> Result<Option<StoredArtifact>> {
        let wanted = id.to_owned();
        let principal = principal.map(str::to_owned);
        let find = move |db: &Connection, now| tool_of(db, &wanted, principal.as_deref(), now);
        // Only an id from the table ever becomes a path.
        let Some(tool) = self.governance.read(find).await? else { return Ok(None) };
        let id = id.to_owned();
        let contents = self.folder.in_background(move |folder| read_file(folder, &id)).await?;
        Ok(contents.map(|contents| StoredArtifact { tool, contents }))
    }
}

impl Sqlite {
    /// Removes the artifacts that have expired, and the files that nobody holds.
    pub(super) async fn sweep_artifacts(&self) -> Result<()> {
        let folder = self.folder.clone();
        let sweep = move |db: &Connection, now| {
            let mut unwanted = remove_expired(db, now)?;
            // What cannot be listed now is found by a later sweep.
            let files = fs::read_dir(folder.artifacts()).into_iter().flatten().flatten();
            let old = files.filter(is_old).filter_map(|file| file.file_name().into_string().ok());
            unwanted.extend(old);
            remove_files(db, &folder, &unwanted, now)
        };
        self.governance.write(Durability::Written, sweep).await
    }
}

/// `None` if the file has gone, or is no longer text.
pub fn read_file(folder: &StateFolder, id: &str) -> Result<Option<String>> {
    let path = folder.artifacts().join(id);
    match fs::read_to_string(&path) {
        Ok(contents) => Ok(Some(contents)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidData) => {
            Ok(None)
        }
        Err(error) => Err(StoreError::at(&path)(error)),
    }
}

fn write_draft(folder: &StateFolder, contents: &str) -> Result<NamedTempFile> {
    let files = folder.artifacts();
    let mut draft = NamedTempFile::new_in(&files).map_err(StoreError::at(&files))?;
    draft.write_all(contents.as_bytes()).map_err(StoreError::at(&files))?;
    Ok(draft)
}

/// The tool that made an artifact, if `principal` holds it. With no `principal`, anyone will do.
fn tool_of(db: &Connection, id: &str, principal: Option<&str>, now: i64) -> Result<Option<String>> {
    let sql = "SELECT tool FROM artifacts
        WHERE id = ?1 AND principal = coalesce(?2, principal) AND expires_at > ?3 LIMIT 1";
    db.value(sql, (id, principal, now))
}

fn remove_expired(db: &Connection, now: i64) -> Result<Vec<String>> {
    db.column("DELETE FROM artifacts WHERE expires_at <= ?1 RETURNING id", [now])
}

/// Removes the files of those `ids` that no principal holds.
fn remove_files(db: &Connection, folder: &StateFolder, ids: &[String], now: i64) -> Result<()> {
    for id in ids {
        if tool_of(db, id, None, now)?.is_none() {
            // A file that cannot be removed now is a stray to the next sweep.
            let _ = fs::remove_file(folder.artifacts().join(id));
        }
    }
    Ok(())
}

fn is_old(file: &DirEntry) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STRAY_AGE))
}
