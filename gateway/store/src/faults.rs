//! Failures on request, for tests. Without the feature `faults` none can be asked for, and the
//! checks compile to nothing.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Result, StoreError};

/// A way for the store to fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The operation fails, and has changed nothing.
    Before(StoreOperation),
    /// The operation takes effect and then reports a failure, as when a commit's answer is lost.
    After(StoreOperation),
    /// A batch of the ledger is not written. The outage lasts until a later batch is.
    LedgerWrite,
}

/// The methods of [`Store`](crate::Store) that calls depend on, by their names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum StoreOperation {
    Admit,
    AnnounceCall,
    AnnouncedRun,
    Approval,
    ApprovalFor,
    Artifact,
    ClaimRun,
    Commit,
    DecideApproval,
    EarlierCall,
    Examine,
    GatherLabels,
    Grants,
    ImplicitRun,
    Labels,
    Memory,
    ObserveOutcome,
    PutArtifact,
    OpenClientCalls,
    QuotaShortfall,
    Refund,
    Remember,
    RequestApproval,
    SessionHasEnded,
    Stopped,
    UseUpRejection,
    CloseRequest,
    WriteAsHolder,
}

#[cfg(any(test, feature = "faults"))]
impl crate::Store {
    /// Makes `fault` strike the next `times` that it can, with [`StoreError::Injected`]. A later
    /// call replaces the count, so 0 ends it.
    ///
    /// ```text
    /// store.inject(Fault::Before(StoreOperation::Admit), 1);
    /// ```
    pub fn inject(&self, fault: Fault, times: usize) {
        self.inner.faults.remaining.lock().insert(fault, times);
    }
}

/// The faults that have been asked for. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Faults {
    remaining: Arc<Mutex<HashMap<Fault, usize>>>,
}

impl Faults {
    pub fn before(&self, operation: StoreOperation) -> Result<()> {
        self.check(Fault::Before(operation))
    }

    pub fn after(&self, operation: StoreOperation) -> Result<()> {
        self.check(Fault::After(operation))
    }

    pub fn check(&self, fault: Fault) -> Result<()> {
        if cfg!(any(test, feature = "faults"))
            && let Some(times @ 1..) = self.remaining.lock().get_mut(&fault)
        {
            *times -= 1;
            return Err(StoreError::Injected);
        }
        Ok(())
    }
}
