//! Validation against JSON Schemas that come from an upstream, and so may be hostile.
//!
//! The gateway checks arguments and results with it, and an adapter can check its service's
//! responses. No timeout can stop a validator, so its work is bounded beforehand: once when a
//! schema is compiled (`fan_out`), and again for each value (`cost`).

mod cost;
mod fan_out;
mod recursion;
mod unlisted;
mod validator;
mod walk;

pub use recursion::is_recursive;
pub use unlisted::UnlistedSchema;
pub use validator::{InvalidSchema, Validator, build, compile, compile_skipping_bad_patterns};
pub use walk::{allows_type, each_schema};
