//! Which tools exist, what they are called, and whether they match their pins.
//!
//! An upstream's [`Listing`] is compared with the pins in the [`Lock`]. The outcome is a
//! [`Catalog`]: an immutable table in which all that can be worked out per tool already has been.

mod catalog;
mod definition;
mod drift;
mod facts;
mod lint;
mod lock;
mod lock_file;
mod names;
mod schema;
mod tool;
mod view;

pub use catalog::{Catalog, Reason, Withheld};
pub use definition::{Definition, Listing};
pub use drift::{Drift, FieldChange, drift, field_changes};
pub use facts::{NoSuchTool, describe, facts_offline};
pub use lint::lint_policy;
pub use lock::{Lock, LockFormatError, Pin, Pins};
pub use lock_file::{LockError, LockFile, Stamp};
pub use names::{canonical_name, listed_name};
pub use tool::Tool;
pub use view::View;
