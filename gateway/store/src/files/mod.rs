//! The user's own files, as far as undo and previews need them. All of this blocks.
//!
//! It is all on this machine, whichever database has the ledger. The ledger holds only paths and
//! hashes, and the contents stay in the state folder.

mod contents;
mod disk;
mod previews;
mod restore;
mod snapshot;

pub use contents::KeptContents;
pub use disk::{Observed, entry_path, equivalent_spelling, list_tree, observe, real_path};
pub use previews::PreviewFolder;
pub use restore::{RestoreError, restore, set_folder_mode};
pub use snapshot::{NamedPath, Reliability, Snapshot};
