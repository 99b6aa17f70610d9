//! A process's handle on the store. Its other methods are in the modules of their subjects.

use std::fmt;
use std::sync::{Arc, OnceLock};

use futures_util::TryFutureExt;
use toolgate_policy::Labels;
use toolgate_policy::guard::Fingerprinter;

use crate::backend::Backend;
use crate::batcher::Batcher;
use crate::encryption::Keyring;
use crate::error::Result;
use crate::faults::{Faults, StoreOperation};
use crate::folder::StateFolder;
use crate::intakes::NewIntake;
use crate::labels::LabelQuery;
use crate::ledger::Ledger;
use crate::loops::{BegunRuns, LoopUpdate, SeenCalls};
use crate::{AdmitOutcome, Claims, Replicas, Seal, SharedLimits};

/// Clones share one ledger writer and one set of connections. It must be used on the runtime that
/// opened it, and [closed](Self::close) so that the entries which are queued are written.
#[derive(Clone)]
pub struct Store {
    pub(crate) inner: Arc<Inner>,
}

pub(crate) struct Inner {
    pub backend: Arc<dyn Backend>,
    pub batchers: Batchers,
    pub seen_calls: SeenCalls,
    pub ledger: Ledger,
    pub seal: Seal,
    pub fingerprinter: OnceLock<Fingerprinter>,
    pub keys: Keyring,
    pub limits: Option<SharedLimits>,
    pub replicas: Option<Replicas>,
    pub folder: StateFolder,
    pub faults: Faults,
}

/// The operations that any call may need, and that calls therefore share.
pub(crate) struct Batchers {
    pub labels: Arc<Batcher<LabelQuery, Labels>>,
    pub claims: Arc<Batcher<Claims, AdmitOutcome>>,
    pub intakes: Arc<Batcher<NewIntake, ()>>,
    pub loops: Arc<Batcher<LoopUpdate, BegunRuns>>,
}

impl Batchers {
    pub fn new(backend: &Arc<dyn Backend>) -> Self {
        Self {
            labels: Batcher::new(backend, |backend, queries| backend.labels(queries)),
            claims: Batcher::new(backend, |backend, claims| backend.spend(claims)),
            intakes: Batcher::new(backend, |backend, intakes| {
                let done = vec![(); intakes.len()];
                Box::pin(backend.remember(intakes).map_ok(|()| done))
            }),
            loops: Batcher::new(backend, |backend, updates| backend.update_loops(updates)),
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("folder", &self.inner.folder).finish_non_exhaustive()
    }
}

impl Store {
    /// Writes what is queued, stops the ledger's writer, and syncs all that was written.
    pub async fn close(&self) -> Result<()> {
        self.save_progress().await;
        let flushed = self.inner.ledger.close().await;
        if let Err(error) = self.sync().await {
            tracing::warn!("the latest changes are not synced: {error}");
        }
        self.backend().close().await?;
        flushed
    }

    /// Syncs the changes that were only written, so that a copy from before them is known as one.
    pub async fn sync(&self) -> Result<()> {
        self.backend().sync().await
    }

    /// Checks that all that a call needs can be done. It costs more than a read, so it is for
    /// after a failure.
    pub async fn examine(&self) -> Result<()> {
        self.perform(StoreOperation::Examine, self.backend().examine()).await
    }

    /// Removes what has expired, and ends the calls of clients that have died.
    pub async fn sweep(&self) -> Result<()> {
        self.end_unreported_calls().await?;
        self.backend().sweep().await
    }

    /// The token that opens the admin API. It is made when it is first wanted.
    pub async fn admin_token(&self) -> Result<String> {
        self.backend().admin_token().await
    }

    /// Signs the ids that the gateway hands out.
    pub fn seal(&self) -> &Seal {
        &self.inner.seal
    }

    /// The counters that all replicas share, if `[store]` names a server for them.
    pub fn shared_limits(&self) -> Option<&SharedLimits> {
        self.inner.limits.as_ref()
    }

    /// The other replicas, if the database is one that replicas can share.
    pub fn replicas(&self) -> Option<&Replicas> {
        self.inner.replicas.as_ref()
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.inner.backend
    }

    /// Awaits `work`, unless a test has asked for `operation` to fail.
    pub(crate) async fn perform<T>(
        &self,
        operation: StoreOperation,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.inner.faults.before(operation)?;
        let value = work.await?;
        self.inner.faults.after(operation)?;
        Ok(value)
    }
}
