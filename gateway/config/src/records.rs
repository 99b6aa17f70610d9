//! What is kept of calls: `capture`, `[artifacts]` and `[ledger]`.

use std::time::Duration;

use crate::field::Field;
use crate::table::Table;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capture {
    None,
    #[default]
    Arguments,
    Full,
}

impl Capture {
    pub(crate) fn read(field: Field<'_>) -> Option<Self> {
        field.one_of(&[Self::None, Self::Arguments, Self::Full], |level| match level {
            Self::None => "none",
            Self::Arguments => "arguments",
            Self::Full => "full",
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ArtifactSettings {
    pub lifetime: Duration,
    /// In bytes.
    pub quota: usize,
}

impl Default for ArtifactSettings {
    fn default() -> Self {
        Self { lifetime: Duration::from_secs(24 * 3600), quota: 1 << 30 }
    }
}

impl ArtifactSettings {
    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let default = Self::default();
        let lifetime = table
            .take("lifetime")
            .and_then(|field| field.duration_in(Duration::from_millis(1), 3650))
            .unwrap_or(default.lifetime);
        let quota =
            table.take("quota").and_then(|field| field.size_up_to(1024)).unwrap_or(default.quota);
        table.finish(&[]);
        Self { lifetime, quota }
    }
}

/// At least an hour, so that `"6m"` for six months is an error and no loss.
pub(crate) fn read_retention(mut table: Table<'_>) -> Option<Duration> {
    let retention = table
        .take("retention")
        .and_then(|field| field.duration_in(Duration::from_secs(3600), 36_500));
    table.finish(&[]);
    retention
}
