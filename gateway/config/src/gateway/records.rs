//! What is kept of calls: `capture`, `[artifacts]` and `[ledger]`.

use std::time::Duration;

use crate::reader::types::{Choice, Size, Time};
use crate::reader::{Keys, defaults, keys};

/// An hour, so that `"6m"` for six months is an error and does not empty the ledger.
const MIN_RETENTION_MS: u64 = 3_600_000;

keys! {
    /// Whole results that are kept on disk.
    pub struct ArtifactKeys<'a> {
        /// How long each result is kept.
        lifetime: Time<1, 3650> = Duration::from_secs(24 * 3600),
        /// How much the results may take in all.
        quota: Size<1024> = 1 << 30,
    }
}

keys! {
    /// The record of calls.
    pub struct LedgerKeys<'a> {
        /// How long an entry is kept, such as "90d". Without it, for ever.
        retention: Time<MIN_RETENTION_MS, 36_500>,
    }
}

/// How much of a call's data is recorded, from the least to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capture {
    None,
    #[default]
    Arguments,
    Full,
}

impl Choice for Capture {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("none", Self::None), ("arguments", Self::Arguments), ("full", Self::Full)]
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ArtifactSettings {
    pub lifetime: Duration,
    /// The bytes that all artifacts may take together.
    pub quota: usize,
}

impl Default for ArtifactSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl ArtifactSettings {
    pub(crate) fn read(keys: ArtifactKeys<'_>) -> Self {
        let settings = Self { lifetime: keys.lifetime.read(), quota: keys.quota.read() };
        keys.check_keys();
        settings
    }
}

pub(crate) fn read_retention(keys: LedgerKeys<'_>) -> Option<Duration> {
    let retention = keys.retention.read();
    keys.check_keys();
    retention
}
