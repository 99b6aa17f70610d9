//! Whole results, each named by the hash of its contents.
//!
//! All artifacts share one quota. When they exceed it, the principal that holds the most loses its
//! oldest, so one principal's large results do not push out another's few.

use std::sync::Arc;
use std::time::Duration;

use toolgate_core::{cpu_bound, span_micros};
use toolgate_wire::digest::sha256_hex;

use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;
use crate::{Store, clock};

/// The length of an id. A model has to copy it, and pays for each digit.
const ID_DIGITS: usize = 32;
/// The least that an artifact counts for, as a file takes a block of the disk.
const MIN_BYTES: i64 = 4096;

#[derive(Debug, Clone)]
pub struct Artifact {
    pub id: String,
    /// `None` if only an operator may read it.
    pub principal: Option<String>,
    pub tool: String,
}

#[derive(Debug)]
pub struct StoredArtifact {
    /// The tool that made it.
    pub tool: String,
    pub contents: String,
}

/// An artifact to be stored, with its columns worked out.
pub(crate) struct NewArtifact {
    pub id: String,
    /// Empty if only an operator may read it.
    pub principal: String,
    pub tool: String,
    pub contents: Arc<String>,
    /// What it counts for against the quota.
    pub bytes: i64,
    pub expires_at: i64,
    /// The bytes that all artifacts may take, once this one is stored.
    pub quota: i64,
}

impl Artifact {
    /// An artifact's id, from the hash of its contents, with or without the `sha256:`.
    pub fn id_of(hash: &str) -> String {
        hash.trim_start_matches("sha256:").chars().take(ID_DIGITS).collect()
    }
}

impl Store {
    /// Keeps a whole result, and removes the oldest others until all are within `quota` bytes.
    pub async fn put_artifact(
        &self,
        artifact: Artifact,
        contents: Arc<String>,
        lifetime: Duration,
        quota: usize,
    ) -> Result<()> {
        if contents.len() > quota {
            return Err(StoreError::OverQuota);
        }
        let new = NewArtifact {
            id: artifact.id,
            principal: artifact.principal.unwrap_or_default(),
            tool: artifact.tool,
            bytes: i64::try_from(contents.len()).unwrap_or(i64::MAX).max(MIN_BYTES),
            contents,
            expires_at: clock::now().saturating_add(span_micros(lifetime)),
            quota: i64::try_from(quota).unwrap_or(i64::MAX),
        };
        self.perform(StoreOperation::PutArtifact, self.backend().put_artifact(new)).await
    }

    /// The artifact with this id, if `principal` may read it. With no `principal`, anyone's will
    /// do. One whose contents no longer match its id counts as gone.
    pub async fn artifact(
        &self,
        id: &str,
        principal: Option<&str>,
    ) -> Result<Option<StoredArtifact>> {
        let read = self.backend().artifact(id, principal);
        let found = self.perform(StoreOperation::Artifact, read).await?;
        Ok(found.filter(|StoredArtifact { contents, .. }| {
            cpu_bound(contents.len(), || sha256_hex(contents.as_bytes())).starts_with(id)
        }))
    }
}
