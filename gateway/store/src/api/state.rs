//! The store's other subjects: its own life, suspensions, reviews, runs, sessions and artifacts.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolgate_config::Gateway;

use crate::{
    Artifact, Checkpoint, Durability, Replicas, Seal, SharedLimits, ShownChanges, Stopped, Store,
    StoreError,
};

/// A change to what a reviewer has been shown of one namespace.
#[derive(Debug)]
pub struct ShownUpdate {
    pub namespace: String,
    pub shown: ShownChanges,
    /// Items that keep the hash that was shown before, if there is one.
    pub kept: Vec<String>,
    /// If not, a namespace of which anything has been shown is left as it is.
    pub may_replace: bool,
}

#[derive(Debug)]
pub struct StoredArtifact {
    /// The tool that made it.
    pub tool: String,
    pub contents: String,
}

impl Store {
    /// Opens the store that the configuration names, and creates it if it is new.
    pub async fn open(gateway: &Gateway) -> Result<Self, StoreError> {
        Self::of(gateway)
    }

    /// Syncs all that was written, and stops the ledger's writer.
    pub async fn close(&self) -> Result<(), StoreError> {
        if let Err(error) = self.governance.sync().await {
            tracing::warn!("the latest changes are not synced: {error}");
        }
        let store = self.clone();
        let close = move || {
            let flushed = store.ledger.close();
            store.mark_lost_folder().and(flushed)
        };
        tokio::task::spawn_blocking(close).await.unwrap_or(Err(StoreError::Closed))
    }

    /// Syncs the changes that were only written, so that a copy from before them is known as one.
    pub async fn sync(&self) -> Result<(), StoreError> {
        self.governance.sync().await
    }

    /// Checks that all that a call needs can be done: after a failure, and at more cost than a read.
    pub async fn examine(&self) -> Result<(), StoreError> {
        self.governance.examine().await?;
        self.session_has_ended("").await.map(drop)
    }

    /// Removes what has expired.
    pub async fn sweep(&self) -> Result<(), StoreError> {
        self.governance.sweep().await?;
        self.artifacts.sweep().await?;
        match &self.replicas {
            Some(replicas) => replicas.sweep().await,
            None => Ok(()),
        }
    }

    /// Signs the ids that the gateway hands out.
    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// The counters in Redis, if there is one.
    pub fn shared_limits(&self) -> Option<&SharedLimits> {
        self.limits.as_ref()
    }

    /// The other replicas, with PostgreSQL.
    pub fn replicas(&self) -> Option<&Replicas> {
        self.replicas.as_ref()
    }

    /// All that operators have stopped. It is one query, as calls wait for it.
    pub async fn stopped(&self) -> Result<Stopped, StoreError> {
        self.governance.read(|tables| tables.stopped()).await
    }

    /// The changes to a namespace's definitions that a reviewer was last shown.
    pub async fn shown(&self, namespace: &str) -> Result<ShownChanges, StoreError> {
        let namespace = namespace.to_owned();
        self.governance.read(move |tables| tables.shown(&namespace)).await
    }

    pub async fn update_shown(&self, updates: Vec<ShownUpdate>) -> Result<(), StoreError> {
        let update = self.governance.update(Durability::Synced, move |tables| {
            for ShownUpdate { namespace, mut shown, kept, may_replace } in updates {
                let earlier = tables.shown(&namespace)?;
                if may_replace || earlier.is_empty() {
                    shown.extend(earlier.into_iter().filter(|(item, _)| kept.contains(item)));
                    tables.set_shown(&namespace, &shown)?;
                }
            }
            Ok(())
        });
        update.await
    }

    /// The principal's latest implicit run, if any process has used it since `since`. In PostgreSQL
    /// one is begun if there is none, so that replicas that are asked at once agree on it.
    pub async fn implicit_run(
        &self,
        principal: &str,
        since: SystemTime,
    ) -> Result<Option<String>, StoreError> {
        self.lookups.implicit_run(principal, since).await
    }

    /// The principals that have made calls.
    pub async fn callers(&self) -> Result<Vec<String>, StoreError> {
        self.lookups.callers().await
    }

    pub async fn session_has_ended(&self, id: &str) -> Result<bool, StoreError> {
        self.lookups.session_has_ended(id.to_owned()).await
    }

    /// Remembers that a session has ended, for as long as its id would otherwise be good. Returns
    /// false if it had ended already.
    pub async fn end_session(&self, id: &str, expires: SystemTime) -> Result<bool, StoreError> {
        self.lookups.use_up(id.to_owned(), expires).await
    }

    /// The checkpoints of an agent's run that have not expired. With no `principal`, anyone's.
    pub async fn checkpoints(
        &self,
        run: &str,
        principal: Option<&str>,
    ) -> Result<Vec<Checkpoint>, StoreError> {
        let (run, principal) = (run.to_owned(), principal.map(str::to_owned));
        self.governance.read(move |tables| tables.checkpoints(&run, principal.as_deref())).await
    }

    /// The checkpoint at one place of a run, unless it has expired.
    pub async fn checkpoint(
        &self,
        run: &str,
        principal: &str,
        place: &str,
    ) -> Result<Option<Checkpoint>, StoreError> {
        let [run, principal, place] = [run, principal, place].map(str::to_owned);
        let found = self.governance.read(move |tables| {
            let found = tables.checkpoint(&run, &principal, &place)?;
            Ok(found.filter(|one| one.expires_at > tables.now))
        });
        found.await
    }

    /// Writes `holder`, which takes its run over from whoever has it, and returns all of the run.
    pub async fn claim_run(&self, holder: Checkpoint) -> Result<Vec<Checkpoint>, StoreError> {
        let all = self.governance.update(Durability::Written, move |tables| {
            tables.set_checkpoint(&holder)?;
            tables.checkpoints(&holder.run, Some(&holder.principal))
        });
        all.await
    }

    /// Writes and syncs `new`, if `holder` is still as [`claim_run`](Self::claim_run) wrote it. Returns
    /// whether it is.
    pub async fn write_as_holder(
        &self,
        holder: Checkpoint,
        new: Option<Checkpoint>,
    ) -> Result<bool, StoreError> {
        let durability = if new.is_some() { Durability::Synced } else { Durability::Written };
        let written = self.governance.update(durability, move |tables| {
            let stored = tables.checkpoint(&holder.run, &holder.principal, &holder.place)?;
            if stored.is_none_or(|stored| stored.data != holder.data) {
                return Ok(false);
            }
            new.iter().try_for_each(|new| tables.set_checkpoint(new)).map(|()| true)
        });
        written.await
    }

    /// Removes the `data` of a run's checkpoints. Their reports stay.
    pub async fn forget_conversation(&self, run: &str, principal: &str) -> Result<(), StoreError> {
        let (run, principal) = (run.to_owned(), principal.to_owned());
        let forget = move |tables: &crate::Tables<'_>| tables.forget_conversation(&run, &principal);
        self.governance.update(Durability::Written, forget).await
    }

    /// Keeps a whole result, and removes the oldest others until all are within `quota` bytes.
    pub async fn put_artifact(
        &self,
        artifact: Artifact,
        contents: Arc<String>,
        lifetime: Duration,
        quota: usize,
    ) -> Result<(), StoreError> {
        self.artifacts.put(artifact, contents, lifetime, quota).await
    }

    /// With no `principal`, anyone's will do.
    pub async fn artifact(
        &self,
        id: &str,
        principal: Option<&str>,
    ) -> Result<Option<StoredArtifact>, StoreError> {
        let found = self.artifacts.get(id, principal).await?;
        Ok(found.map(|(tool, contents)| StoredArtifact { tool, contents }))
    }
}

impl Artifact {
    /// An artifact's id, from the hash of its contents, with or without the `sha256:`.
    pub fn id_of(hash: &str) -> String {
        crate::Artifacts::id_of(hash)
    }
}
