//! Validation against JSON Schemas that come from an upstream, and so may be hostile.
//!
//! The gateway checks arguments and results with it, and an adapter can check its service's
//! responses. No timeout can stop a validator, so its work is bounded beforehand: once when a
//! schema is compiled (`fan_out`), and again for each value (`cost`).
//!
//! Few schemas are written with a validator in mind, and few calls. `keywords` and `lenient` read a
//! sloppy schema as it was meant, and `repair` does the same for arguments.

mod cost;
mod fan_out;
pub mod keywords;
mod lenient;
mod names;
mod recursion;
mod repair;
mod unicode_classes;
mod unlisted;
mod validator;
mod walk;

pub use lenient::{compile_leniently, declare_required, has_unreadable_keyword, mend_references};
pub use names::{MAX_NAME_BYTES, is_safe_name, made_safe};
pub use recursion::is_recursive;
pub use repair::{RepairTerms, Repaired, field_name, repair, unwrap_json};
pub use unlisted::UnlistedSchema;
pub use validator::{InvalidSchema, Validator, build, compile, drop_patterns};
pub use walk::{BRANCHES, NAMED, SUBSCHEMAS, allows_type, each_schema};
