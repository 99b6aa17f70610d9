//! The guard: finds a reason to ask about a call, in a run that others may be steering.
//!
//! It works from three things, and needs no configuration for any:
//!
//! - A [`Profile`] says what a tool does, by its name, hints and parameters.
//! - A run's [`Memory`] says where each value has been seen. It is a list of [`Intake`]s, one for
//!   each result, and they hold keyed fingerprints in place of text.
//! - The call's arguments, sorted by the part that each plays: destination, text, path and so on.
//!
//! [`assess`] puts them together, and gives the [`Concern`]s that a person should see. Destinations
//! are checked against what vouches for them, and not against what looks hostile, because an
//! attacker can spell an address in any way.

mod address;
mod arguments;
mod client_calls;
mod code;
mod concern;
mod fingerprint;
mod intake;
mod judge;
mod marks;
mod memory;
mod places;
mod profile;
mod results;
mod text;
mod traits;
mod vocabulary;

pub use address::{AllowList, BadDestination};
pub use client_calls::{Part, parts_to_remember};
pub use concern::{Assessment, Concern, ConcernKind, Origin, Source, is_portable_grant};
pub use fingerprint::Fingerprinter;
pub use intake::{Exchange, Intake};
pub use judge::{Circumstances, assess, needs_memory};
pub use memory::Memory;
pub use profile::{Profile, ToolSketch};
pub use traits::{Trait, Traits};
