//! Whole results, each in a file that is named by the hash of its contents.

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
    folder: PathBuf,
    governance: Governance,
}

impl Artifacts {
    pub(crate) fn new(folder: &StateFolder, governance: Governance) -> Self {
        Self { folder: folder.artifacts(), governance }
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
        let (bytes, folder) = (contents.len(), self.folder.clone());
        if bytes > quota {
            return Err(StoreError::OverQuota);
        }
        let write = move || {
            tempfile::NamedTempFile::new_in(folder)
                .and_then(|mut draft| draft.write_all(contents.as_bytes()).map(|()| draft))
        };
        let draft = spawn_blocking(write)
            .await
            .map_err(|_| StoreError::Closed)?
            .map_err(StoreError::at(&self.folder))?;
        let (this, [bytes, quota]) =
            (self.clone(), [bytes, quota].map(|size| size.try_into().unwrap_or(i64::MAX)));
        // Files come and go only under the database's lock, so no process removes one that another has just claimed.
        let claim = move |tables: &Tables<'_>| {
            tables.add_artifact(&artifact, bytes, lifetime)?;
            draft
                .persist(this.folder.join(&artifact.id))
                .map_err(|failure| StoreError::at(&this.folder)(failure.error))?;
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
        // Only an id from the table ever becomes a path.
        let Some(tool) = self
            .governance
            .read(move |tables| tables.artifact_tool(&wanted, principal.as_deref()))
            .await?
        else {
            return Ok(None);
        };
        let (path, id) = (self.folder.join(id), id.to_owned());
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
            for file in fs::read_dir(&this.folder).into_iter().flatten().flatten() {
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
        tables
            .evict_artifacts(quota, spared)?
            .iter()
            .for_each(|id| drop(fs::remove_file(self.folder.join(id))));
        Ok(())
    }
}
