//! The fronts. Each reads messages in its own way and hands requests to the one [`Service`], which
//! speaks MCP in both eras and takes every call to the engine. The admin API has a listener of its
//! own, and takes operators' actions to `toolgate_ops`.

mod admin;
mod batch;
mod browser;
mod call;
mod handshake;
pub mod hooks;
pub mod http;
mod lists;
mod outgoing;
mod parked;
mod questions;
mod request_task;
mod service;
mod session;
mod site;
mod standard_streams;
pub mod stdio;
mod subscriptions;

use std::borrow::Cow;

pub use browser::CALLBACK;
pub use service::{Requester, Service};
pub use session::Session;
use toolgate_wire::rpc::{self, Malformed};
use toolgate_wire::text;

/// The largest message that a client may send.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A message of up to this size is read whatever else is going on, so that a caller at its limits
/// can still cancel a call and answer a question.
const SMALL_MESSAGE_BYTES: usize = 16 << 10;
const TOO_LARGE: &str = "The message is over the limit of 4 MiB";

fn decode_message(bytes: &[u8]) -> Result<Cow<'_, str>, Malformed> {
    text::decode(bytes)
        .map_err(|_| Malformed::new(rpc::NO_ID, rpc::PARSE_ERROR, "A message must be UTF-8"))
}
