//! The protocol revisions that the gateway speaks.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// Sessions, opened with `initialize`.
    Legacy,
    /// No sessions: every request carries its version and capabilities.
    Modern,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(&'static str);

impl Version {
    pub const MODERN: Self = Self("2026-07-28");
    pub const NEWEST_LEGACY: Self = Self("2025-11-25");
    /// Newest first.
    pub const ALL: [Self; 5] = [
        Self::MODERN,
        Self::NEWEST_LEGACY,
        Self("2025-06-18"),
        Self("2025-03-26"),
        Self("2024-11-05"),
    ];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|version| version.0 == text)
    }

    pub fn parse_legacy(text: &str) -> Option<Self> {
        Self::parse(text).filter(|version| version.era() == Era::Legacy)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }

    pub fn era(self) -> Era {
        if self == Self::MODERN { Era::Modern } else { Era::Legacy }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
