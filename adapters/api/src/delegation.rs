//! What lets an upstream be called in one principal's own name.

use std::sync::Arc;

use http::HeaderMap;
use parking_lot::Mutex;

pub struct Delegation {
    pub principal: String,
    /// The principal's own headers, each in place of the shared one of its name.
    pub headers: HeaderMap,
    pub env: Vec<(String, String)>,
    /// The token of the principal's latest call. It is only for exchanging, and must never reach
    /// the upstream.
    pub subject: Mutex<Option<Arc<str>>>,
}
