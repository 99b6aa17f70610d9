//! All that toolgate keeps, behind [`Store`]. Each of its methods is one whole operation, so no
//! other crate opens a transaction.
//!
//! # Where state lives
//!
//! By default it is all in the state folder, which any number of processes may use at once:
//!
//! ```text
//! ledger.db      SQLite: the ledger, open calls, doubts, idempotency keys, runs, ended sessions
//! governance.db  SQLite: approvals, counters, labels, intakes, suspensions, reviews, checkpoints,
//!                and the records of signing in: sessions, consents, accounts
//! artifacts/     whole results, whose owners and lifetimes are in governance.db
//! seal.key       signs the ids of sessions and tasks, and keys the guard's fingerprints
//! admin.token    opens the admin API
//! owners/        a locked file for each process that is writing to the ledger
//! *.mark         which database was here and how far it had got, so that another is noticed
//! admin.url      where the admin listener is, for as long as a gateway holds the file locked
//! serving/       a locked file for each gateway that is serving, with how it is doing
//! hooks/         the socket of the process that answers hooks
//! undo/          the earlier contents of files that calls have changed
//! undo.id        tells this folder's calls from another machine's, in a shared ledger
//! previews/      the diffs of requests for approval
//! encryption.key encrypts the credentials in the database, unless `[store]` names a key
//! ```
//!
//! PostgreSQL, if one is configured, takes the place of the first six. Redis, if one is configured,
//! counts calls against the limits of all replicas.
//!
//! # Where the code is
//!
//! | Modules | Hold |
//! |---|---|
//! | `admission`, `approvals`, `ledger`, … | A subject's types, rules and methods of [`Store`] |
//! | `backend` | The traits that a database implements |
//! | `sqlite`, `postgres`, `redis` | The implementations, and all SQL |
//! | `open`, `accept`, `migration` | The choice of a backend. Nothing else shared names one |
//!
//! A rule that must be the same in both databases is a function without I/O in its subject's
//! module. A backend reads the rows, calls that function, and writes what it returns.

mod accept;
mod admission;
mod approvals;
mod artifacts;
mod auth_records;
mod backend;
mod batcher;
mod blocking;
mod certificates;
mod checkpoints;
mod client_calls;
mod clock;
mod console;
mod counters;
mod encryption;
mod error;
mod faults;
pub mod files;
mod folder;
mod intakes;
mod labels;
mod ledger;
mod loops;
mod migration;
mod offboarding;
mod open;
mod postgres;
mod presence;
mod quotas;
mod redis;
mod reviews;
mod runs;
mod seal;
mod sqlite;
mod store;
mod suspensions;
mod witness;

pub use self::accept::accept;
pub use self::admission::{Admission, AdmitOutcome, Claims, Start};
pub use self::approvals::{
    Approval, ApprovalRequest, Decided, Decider, GrantScope, ListedApproval, NewRuling,
    RequestOutcome, Ruling, RulingRefusal, RulingTarget,
};
pub use self::artifacts::{Artifact, StoredArtifact};
pub use self::auth_records::{AuthRecord, Listed, Records, Reencrypted, Stored};
pub use self::checkpoints::Checkpoint;
pub use self::console::Announcement;
pub use self::counters::Charge;
pub use self::error::StoreError;
#[cfg(any(test, feature = "faults"))]
pub use self::faults::{Fault, StoreOperation};
pub use self::ledger::cursor::{Cursor, CursorError};
pub use self::ledger::entries::{
    EntryFilter, EntryPage, EntryQuery, EntrySubject, LedgerEntry, MAX_PAGE_ENTRIES, StreamEntry,
};
pub use self::ledger::filter::{Filter, parse_time, part_of_name};
pub use self::ledger::head::{Head, Mark};
pub use self::ledger::prune::Pruned;
pub use self::ledger::queue::Unavailable;
pub use self::ledger::reader::{CallStream, LedgerReader, LedgerTail, ProgressFn};
pub use self::ledger::repeats::{EarlierCall, RepeatKey};
pub use self::ledger::settlement::{LateAnswer, Settlement};
pub use self::ledger::verify::{Flaw, Verification};
pub use self::migration::{MigrationRefusal, Moved, migrate};
pub use self::offboarding::WithdrawnApprovals;
pub use self::open::probe;
pub use self::postgres::{Replica, Replicas, SessionHost};
pub use self::presence::{PRESENCE_RENEWAL, Presence, PresenceFile, ServedNamespace, WithheldItem};
pub use self::redis::{Reservation, SharedLimits};
pub use self::reviews::{ShownChanges, ShownUpdate};
pub use self::seal::Seal;
pub use self::store::Store;
pub use self::suspensions::{Stopped, Suspension, Target};
pub use self::witness::Database;
