//! What is particular to a ledger in PostgreSQL: how a replica writes it, and how it is searched.

mod draft;
mod journal;
mod liveness;
pub mod search;

pub use draft::Draft;
pub use journal::SharedJournal;
pub use liveness::settle_orphans;
