//! `[limits]`: what the fronts take on at once.

use std::time::Duration;

use crate::field::Field;
use crate::table::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub connections: usize,
    pub requests: usize,
    /// Of the large bodies of all running requests together.
    pub body_bytes: usize,
    pub header_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 16_384,
            requests: 32_768,
            body_bytes: 64 << 20,
            header_timeout: Duration::from_secs(10),
            // Clients must be the first to close a connection: a request that crossed our close
            // would fail, and could not safely be sent again.
            idle_timeout: Duration::from_secs(620),
        }
    }
}

impl Limits {
    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let (default, count) = (Self::default(), |field: Field<'_>| field.count(1 << 20));
        let limits = Self {
            connections: table.take("connections").and_then(count).unwrap_or(default.connections),
            requests: table.take("requests").and_then(count).unwrap_or(default.requests),
            body_bytes: table
                .take("bodies")
                .and_then(|field| field.size_up_to(64))
                .unwrap_or(default.body_bytes),
            header_timeout: table
                .take("header_timeout")
                .and_then(Field::duration)
                .unwrap_or(default.header_timeout),
            idle_timeout: table
                .take("idle_timeout")
                .and_then(Field::duration)
                .unwrap_or(default.idle_timeout),
        };
        table.finish(&[]);
        limits
    }
}
