//! What the rest of the gateway can ask of the store, by subject. Each method is one whole
//! operation: no caller opens a transaction.

mod admission;
mod approvals;
mod ledger;
mod reader;
mod state;

pub use admission::{Admission, AdmitOutcome, Charge, Claims, Start};
pub use approvals::{Decider, ListedApproval, RequestOutcome, RulingRefusal};
pub use reader::{CallStream, LedgerReader, LedgerTail, ProgressFn};
pub use state::{ShownUpdate, StoredArtifact};
