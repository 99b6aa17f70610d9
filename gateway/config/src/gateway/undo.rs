//! `[undo]`: what is kept of the files that calls change.

use std::time::Duration;

use crate::reader::types::{Size, Time};
use crate::reader::{Keys, defaults, keys};

keys! {
    /// The earlier contents of files that calls change, for `toolgate undo`.
    pub struct UndoKeys<'a> {
        /// Whether any are kept.
        enabled: bool = true,
        /// How long each is kept.
        lifetime: Time<1, 3650> = Duration::from_secs(14 * 24 * 3600),
        /// How much they may take in all.
        quota: Size<1024> = 1 << 30,
        /// The largest file that is kept.
        max_file: Size = 16 << 20,
    }
}

#[derive(Debug, Clone, Copy)]
pub struct UndoSettings {
    pub is_enabled: bool,
    pub lifetime: Duration,
    /// The bytes that all kept contents may take together.
    pub quota: u64,
    pub max_file_bytes: u64,
}

impl Default for UndoSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl UndoSettings {
    pub(crate) fn read(keys: UndoKeys<'_>) -> Self {
        let settings = Self {
            is_enabled: keys.enabled.read(),
            lifetime: keys.lifetime.read(),
            quota: keys.quota.read() as u64,
            max_file_bytes: keys.max_file.read() as u64,
        };
        keys.check_keys();
        settings
    }
}
