//! Whole results, each named by the hash of its contents: in a file beside SQLite, or in PostgreSQL.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use toolgate_wire::digest::sha256_hex;

use crate::folder::StateFolder;
use crate::{Artifact, Durability, Governance, StoreError, Tables};

/// A model has to copy it, and pays for each digit.
const ID_DIGITS: usize = 32;
/// No write takes this long, so an older file that nobody holds is left from a crash.
const STRAY_AGE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct Artifacts {
    /// `None` with PostgreSQL.
    folder: Option<PathBuf>,
    governance: Governance,
}

impl Artifacts {
    pub(crate) fn new(folder: Option<&StateFolder>, governance: Governance) -> Self {
        Self { folder: folder.map(StateFolder::artifacts), governance }
    }

    /// From the contents' hash, with or without its `sha256:`.
    pub fn id_of(hash: &str) -> String {
        hash.trim_start_matches("sha256:").chars().take(ID_DIGITS).collect()
    }

    /// The file is not synced, as reading checks its hash.
    pub async fn put(
        &self,
        artifact: Artifact,
        contents: Arc<String>,
        lifetime: Duration,
        quota: usize,
    ) -> Result<(), StoreError> {
        if contents.len() > quota {
            return Err(StoreError::OverQuota);
        }
        let (this, quota) = (self.clone(), quota.try_into().unwrap_or(i64::MAX));
        let Some(folder) = self.folder.clone() else {
            // Apart, so that no replica waits while another sends its contents.
            let id = artifact.id.clone();
            self.governance
                .update(Durability::Written, move |tables| {
                    tables.add_artifact(&artifact, &contents, lifetime)
                })
                .await?;
            return self
                .governance
                .update(Durability::Written, move |tables| this.evict(tables, quota, &id))
                .await;
        };
        let (within, text) = (folder.clone(), Arc::clone(&contents));
        let write = move || {
            tempfile::NamedTempFile::new_in(within)
                .and_then(|mut draft| draft.write_all(text.as_bytes()).map(|()| draft))
        };
        let draft = spawn_blocking(write)
            .await
            .map_err(|_| StoreError::Closed)?
            .map_err(StoreError::at(&folder))?;
        // Files come and go only under the database's lock, so no process removes one that another has just claimed.
        let claim = move |tables: &Tables<'_>| {
            tables.add_artifact(&artifact, &contents, lifetime)?;
            draft
                .persist(folder.join(&artifact.id))
                .map_err(|failure| StoreError::at(&folder)(failure.error))?;
            this.evict(tables, quota, &artifact.id)
        };
        self.governance.update(Durability::Written, claim).await
    }

    /// The tool that made it, and its contents. With no `principal`, anyone's will do.
    pub async fn get(
        &self,
        id: &str,
        principal: Option<&str>,
    ) -> Result<Option<(String, String)>, StoreError> {
        let (wanted, principal) = (id.to_owned(), principal.map(str::to_owned));
        let Some(folder) = &self.folder else {
            let read = move |tables: &Tables<'_>| {
                let found = tables.artifact(&wanted, principal.as_deref())?;
                Ok(found
                    .filter(|(_, contents)| sha256_hex(contents.as_bytes()).starts_with(&wanted)))
            };
            return self.governance.read(read).await;
        };
        // Only an id from the table ever becomes a path.
        let Some(tool) = self
            .governance
            .read(move |tables| tables.artifact_tool(&wanted, principal.as_deref()))
            .await?
        else {
            return Ok(None);
        };
        let (path, id) = (folder.join(id), id.to_owned());
        let read = move || match fs::read_to_string(&path) {
            Ok(contents) => {
                Ok(sha256_hex(contents.as_bytes()).starts_with(&id).then_some((tool, contents)))
            }
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) =>
            {
                Ok(None)
            }
            Err(error) => Err(StoreError::at(&path)(error)),
        };
        spawn_blocking(read).await.map_err(|_| StoreError::Closed)?
    }

    /// Removes what has expired, and files that nobody holds.
    pub async fn sweep(&self) -> Result<(), StoreError> {
        let this = self.clone();
        let sweep = move |tables: &Tables<'_>| {
            this.evict(tables, i64::MAX, "")?;
            for file in this.folder.iter().flat_map(fs::read_dir).flatten().flatten() {
                let is_old = || {
                    file.metadata()
                        .and_then(|about| about.modified())
                        .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STRAY_AGE))
                };
                if tables.artifact_tool(&file.file_name().to_string_lossy(), None)?.is_none()
                    && is_old()
                {
                    let _ = fs::remove_file(file.path());
                }
            }
            Ok(())
        };
        self.governance.update(Durability::Written, sweep).await
    }

    /// A file that cannot be removed now is a stray to the next sweep.
    fn evict(&self, tables: &Tables<'_>, quota: i64, spared: &str) -> Result<(), StoreError> {
        for id in tables.evict_artifacts(quota, spared)? {
            self.folder.iter().for_each(|folder| drop(fs::remove_file(folder.join(&id))));
        }
        Ok(())
    }
}
