//! MCP messages of both eras, with no I/O.
//!
//! *Modern* means 2026-07-28, where each request stands alone. *Legacy* means the revisions that
//! open with `initialize`.
//!
//! Payloads stay JSON text. Decoding them into types would drop unknown fields, reorder keys and
//! round long numbers, so this crate reads one level at a time and splices the rest back.

pub mod abilities;
pub mod call;
pub mod digest;
pub mod elicitation;
pub mod escapes;
pub mod headers;
pub mod input;
pub mod json;
mod level;
pub mod lines;
pub mod meta;
mod method;
pub mod path;
pub mod request;
pub mod result;
pub mod rpc;
pub mod sse;
pub mod stand_in;
pub mod text;
pub mod trace;
mod version;

pub use abilities::ClientCapabilities;
pub use level::Level;
pub use method::Method;
pub use version::{Era, Version};
