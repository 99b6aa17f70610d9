//! Which tools exist, what they are called, and whether they match their pins.
//!
//! An upstream's [`Listing`] is compared with the pins in the [`Lock`]. The outcome is a
//! [`Catalog`]: an immutable table in which all that can be worked out per tool already has been.

mod builtin;
mod catalog;
mod client_tools;
mod definition;
mod diff;
mod drift;
mod facts;
mod hints;
mod item;
mod lint;
mod listing;
mod lock;
mod lock_file;
mod meaning;
mod methods;
mod names;
mod notice;
mod pattern;
mod pin_memory;
mod pinning;
mod resources;
mod scan;
mod schema;
mod search;
mod sightings;
mod status;
mod tool;
mod view;

pub use builtin::Builtin;
pub use catalog::{Catalog, Concealed, Withheld, WithheldReason};
pub use client_tools::may_name_client_tool;
pub use definition::Definition;
pub use diff::{FieldChange, field_changes, word_diff};
pub use drift::{Change, Drift, changes, pins_served_for};
pub use facts::{NoSuchTool, arguments_offline, describe, facts_offline};
pub use item::Item;
pub use lint::{lint_handoffs, lint_namespace, lint_policy};
pub use listing::Listing;
pub use lock::{Lock, LockFormatError, Pin, Pins, pinned_tools};
pub use lock_file::{LockError, LockFile};
pub use methods::resource_arguments;
pub use names::{bare_name, canonical_name, listed_name};
pub use notice::{Audience, Missing, Notice};
pub use pin_memory::PinMemory;
pub use pinning::pin_first;
pub use resources::Resources;
pub use scan::{Finding, Scanner, Strength};
pub use sightings::Sightings;
pub use tool::Tool;
pub use view::{Endpoint, View, ViewKey};
