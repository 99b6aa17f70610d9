//! What a database must be able to do, by subject.
//!
//! Each method is a whole operation: what it changes, it changes atomically, with other processes
//! shut out of what it has read. A method that has the name of one on [`Store`](crate::Store) is
//! documented there. The ledger has two further traits:
//! [`Journal`](crate::ledger::writer::Journal) writes it, and
//! [`LedgerQueries`](crate::ledger::reader::LedgerQueries) reads it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use toolgate_core::CallRecord;
use toolgate_policy::{Labels, QuotaCharge};

use crate::approvals::{NewRuling, PageStart};
use crate::artifacts::NewArtifact;
use crate::auth_records::{AuthQuery, AuthRow, WriteIf};
use crate::client_calls::{AnnouncedCall, OpenCallQuery};
use crate::error::Result;
use crate::intakes::{IntakeQuery, IntakeRow, NewIntake};
use crate::labels::{Gathering, LabelQuery};
use crate::ledger::reader::LedgerQueries;
use crate::loops::{BegunRuns, LoopUpdate};
use crate::quotas::Quotas;
use crate::{
    AdmitOutcome, Approval, ApprovalRequest, Checkpoint, Claims, Decided, EarlierCall,
    ListedApproval, RepeatKey, RequestOutcome, Ruling, RulingRefusal, ShownChanges, ShownUpdate,
    Stopped, StoredArtifact, Suspension, Target,
};

/// The tables whose rows a sweep removes by their column `expires_at`.
pub const EXPIRING_TABLES: [&str; 8] = [
    "announcements",
    "approvals",
    "auth_records",
    "checkpoints",
    "counters",
    "intakes",
    "labels",
    "quotas",
];

/// A database, and its own upkeep.
#[async_trait]
pub trait Backend:
    Admissions
    + ApprovalStore
    + AuthRows
    + ClientCalls
    + Controls
    + Intakes
    + Runs
    + Artifacts
    + Send
    + Sync
{
    fn ledger(&self) -> Arc<dyn LedgerQueries>;

    async fn admin_token(&self) -> Result<String>;

    async fn sync(&self) -> Result<()>;

    async fn examine(&self) -> Result<()>;

    async fn sweep(&self) -> Result<()>;

    /// Called once the ledger's writer has stopped.
    async fn close(&self) -> Result<()>;
}

/// What calls are judged by and use up.
#[async_trait]
pub trait Admissions {
    /// Admits calls that have no `started` entry, in order. The `Journal` admits the others.
    async fn spend(&self, claims: Vec<Claims>) -> Result<Vec<AdmitOutcome>>;

    async fn refund(&self, claims: Claims) -> Result<()>;

    /// The counters that these charges name, as they are now.
    async fn quotas(&self, charges: Vec<QuotaCharge>) -> Result<Quotas>;

    async fn update_loops(&self, updates: Vec<LoopUpdate>) -> Result<Vec<BegunRuns>>;

    async fn earlier_call(&self, key: &RepeatKey) -> Result<Option<EarlierCall>>;

    async fn labels(&self, queries: Vec<LabelQuery>) -> Result<Vec<Labels>>;

    async fn gather_labels(&self, gathering: Gathering) -> Result<()>;
}

#[async_trait]
pub trait ApprovalStore {
    async fn request_approval(
        &self,
        request: &ApprovalRequest,
        arguments: String,
        lifetime: Duration,
    ) -> Result<RequestOutcome>;

    async fn approval_for(&self, request: &ApprovalRequest) -> Result<Option<Approval>>;

    async fn approval(&self, id: &str) -> Result<Option<Approval>>;

    async fn approvals(&self, all: bool, start: PageStart) -> Result<Vec<ListedApproval>>;

    /// The principal's unexpired approvals that outlast one call.
    async fn wide_approvals(&self, principal: &str) -> Result<Vec<Approval>>;

    async fn count_open_approvals(&self) -> Result<i64>;

    async fn decide_approval(&self, decision: NewRuling) -> Result<Result<Decided, RulingRefusal>>;

    /// Spends the row with this id, if it still has this `ruling`.
    async fn spend_approval(&self, id: &str, ruling: Option<Ruling>) -> Result<()>;

    /// Removes the principal's unexpired rows and returns them. The change is on disk on return.
    async fn remove_approvals_of(&self, principal: &str) -> Result<Vec<Approval>>;
}

/// Sessions, consents, logins and the like. A row that has expired counts as absent, and changes
/// are on disk on return.
#[async_trait]
pub trait AuthRows {
    async fn auth_row(&self, kind: &str, id: &str) -> Result<Option<AuthRow>>;

    /// One page.
    async fn auth_rows(&self, query: AuthQuery) -> Result<Vec<AuthRow>>;

    /// Says whether the `condition` held.
    async fn write_auth_row(&self, row: AuthRow, condition: WriteIf) -> Result<bool>;

    async fn take_auth_row(&self, kind: &str, id: &str) -> Result<Option<AuthRow>>;

    /// Returns the kind of each row that it removed.
    async fn remove_auth_rows_of(&self, principal: &str) -> Result<Vec<String>>;
}

/// What joins the hook events of one call.
#[async_trait]
pub trait ClientCalls {
    async fn open_calls(&self, query: OpenCallQuery) -> Result<Vec<CallRecord>>;

    async fn announce(&self, announcement: AnnouncedCall) -> Result<()>;

    async fn announced_run(&self, principal: &str, key: &str) -> Result<Option<String>>;

    async fn withdraw_announcement(&self, principal: &str, key: &str, run: &str) -> Result<()>;
}

/// What runs remember for the guard.
#[async_trait]
pub trait Intakes {
    async fn remember(&self, intakes: Vec<NewIntake>) -> Result<()>;

    async fn intakes(&self, query: IntakeQuery) -> Result<Vec<IntakeRow>>;
}

/// What operators have stopped, and what they have reviewed. Changes are on disk on return.
#[async_trait]
pub trait Controls {
    async fn stopped(&self) -> Result<Stopped>;

    async fn suspend(&self, suspension: Suspension) -> Result<()>;

    async fn resume(&self, target: Target, name: String) -> Result<bool>;

    /// The `digests` are in hex.
    async fn revoke_keys(&self, principal: &str, digests: Vec<String>) -> Result<()>;

    async fn shown(&self, namespace: &str) -> Result<ShownChanges>;

    async fn update_shown(&self, updates: Vec<ShownUpdate>) -> Result<()>;
}

/// Runs, the checkpoints of agents' runs, and sessions.
#[async_trait]
pub trait Runs {
    async fn implicit_run(&self, principal: &str, since: SystemTime) -> Result<Option<String>>;

    async fn callers(&self) -> Result<Vec<String>>;

    async fn session_has_ended(&self, id: &str) -> Result<bool>;

    async fn end_session(&self, id: &str, expires: SystemTime) -> Result<bool>;

    async fn checkpoints(&self, run: &str, principal: Option<&str>) -> Result<Vec<Checkpoint>>;

    async fn checkpoint(
        &self,
        run: &str,
        principal: &str,
        place: &str,
    ) -> Result<Option<Checkpoint>>;

    async fn claim_run(&self, holder: Checkpoint) -> Result<Vec<Checkpoint>>;

    async fn write_as_holder(&self, holder: Checkpoint, new: Option<Checkpoint>) -> Result<bool>;

    async fn forget_conversation(&self, run: &str, principal: &str) -> Result<()>;
}

#[async_trait]
pub trait Artifacts {
    async fn put_artifact(&self, artifact: NewArtifact) -> Result<()>;

    /// The contents are as they were found. The caller checks them against the id.
    async fn artifact(&self, id: &str, principal: Option<&str>) -> Result<Option<StoredArtifact>>;
}
