//! What every part of the gateway speaks of: who is calling, which values are secret, what is
//! recorded of a call, and how callers share what is limited. Nothing here does I/O.

mod cpu;
mod event;
mod identity;
mod ids;
pub mod memory;
mod pool;
mod record;
mod secrets;
mod time;

pub use cpu::{cpu_bound, cpu_heavy, offload};
pub use event::Event;
pub use identity::{BearerToken, Digest, Identity, Proof, Provider};
pub use ids::{CallIds, recorded_key};
pub use pool::{Holder, Pool, Share, is_within_share};
pub use record::{
    ApprovalUse, ApprovedBy, Attempt, AttemptOutcome, AuditMatch, CallRecord, CallState,
    CheckPoint, CheckRecord, CheckVerdict, ClientCall, Code, Compensation, Detail, FileChange,
    FileState, QuestionOutcome, RelayedQuestion, Resolution, Stage, Trace,
};
pub use secrets::{
    MASK, Secrets, is_credential_name, is_plainly_credential_name, mask_line, url_password,
};
pub use time::{from_micros, micros, span_micros};
