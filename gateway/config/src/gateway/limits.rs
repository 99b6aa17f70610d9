//! `[limits]`: how much the listeners take on at once.

use std::time::Duration;

use toolgate_core::memory::DEFAULT_ALLOWANCE;

use crate::reader::types::{Count, Size, Time};
use crate::reader::{Keys, defaults, keys};

const MAX_COUNT: usize = 1 << 20;
/// With less, a request of the largest size would never find room.
const MIN_MEMORY: usize = 64 << 20;
/// Longer than clients' own, as they must be the first to close a connection: a request that
/// crossed the gateway's close would fail, and could not safely be sent again.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(620);

keys! {
    /// How much the listeners take on at once.
    pub struct LimitKeys<'a> {
        /// Open connections.
        connections: Count<1, MAX_COUNT> = 16_384,
        /// Running requests.
        requests: Count<1, MAX_COUNT> = 32_768,
        /// What running calls take for their messages, and for the trees made of those.
        memory: Size<64> = DEFAULT_ALLOWANCE,
        /// The large bodies of all running requests.
        bodies: Size<64> = 64 << 20,
        /// For a request's head to arrive.
        header_timeout: Time = Duration::from_secs(10),
        /// For a connection between requests.
        idle_timeout: Time = DEFAULT_IDLE_TIMEOUT,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub connections: usize,
    pub requests: usize,
    pub memory_bytes: usize,
    /// The most that the large bodies of all running requests may take together.
    pub body_bytes: usize,
    pub header_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl Limits {
    pub(crate) fn read(keys: LimitKeys<'_>) -> Self {
        let limits = Self {
            connections: keys.connections.read(),
            requests: keys.requests.read(),
            memory_bytes: keys.memory.read().max(MIN_MEMORY),
            body_bytes: keys.bodies.read(),
            header_timeout: keys.header_timeout.read(),
            idle_timeout: keys.idle_timeout.read(),
        };
        keys.check_keys();
        limits
    }
}
