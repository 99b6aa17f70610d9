//! What a call did to the files that its arguments name.

use serde::{Deserialize, Serialize};

/// One path, before a call and after it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// Absolute, and with no link before its last part.
    pub path: String,
    pub before: FileState,
    /// `None` in a `started` entry, and where the tool may not have finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<FileState>,
    /// `after` was seen long after the call, so someone else may have made the change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    /// The path is a folder, and the `started` entry has all that was in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub listed: bool,
    /// Why the earlier content was not kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_kept: Option<String>,
    /// For an undo: the calls whose changes to this path it took back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reverts: Vec<String>,
}

/// What is at a path. A link is not followed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum FileState {
    Absent,
    File {
        hash: String,
        bytes: u64,
        mode: u32,
    },
    /// A regular file that was not read, and is known only by its size and time.
    Unread {
        bytes: u64,
        modified: String,
    },
    Folder {
        mode: u32,
    },
    Link {
        target: String,
    },
    /// A pipe, a socket or a device, or a path that cannot be examined.
    #[serde(other)]
    Other,
}

impl FileChange {
    pub fn new(path: String, before: FileState) -> Self {
        Self {
            path,
            before,
            after: None,
            unconfirmed: false,
            listed: false,
            not_kept: None,
            reverts: Vec::new(),
        }
    }

    /// The state that the call is known to have left the path in.
    pub fn confirmed_after(&self) -> Option<&FileState> {
        if self.unconfirmed { None } else { self.after.as_ref() }
    }

    /// What the call did, in a word or two.
    pub fn verb(&self) -> &'static str {
        match (&self.before, self.confirmed_after()) {
            (FileState::Absent, None) => "may have created",
            (_, None) => "may have changed",
            (FileState::Absent, _) => "created",
            (_, Some(FileState::Absent)) => "removed",
            _ => "changed",
        }
    }
}

impl FileState {
    pub fn hash(&self) -> Option<&str> {
        match self {
            Self::File { hash, .. } => Some(hash),
            _ => None,
        }
    }

    /// The size of a regular file.
    pub fn bytes(&self) -> Option<u64> {
        match self {
            Self::File { bytes, .. } | Self::Unread { bytes, .. } => Some(*bytes),
            _ => None,
        }
    }

    pub fn mode(&self) -> Option<u32> {
        match self {
            Self::File { mode, .. } | Self::Folder { mode } => Some(*mode),
            _ => None,
        }
    }

    pub fn link_target(&self) -> Option<&str> {
        match self {
            Self::Link { target } => Some(target),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// Whether the two differ in nothing but their modes.
    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { hash, .. }, Self::File { hash: other, .. }) => hash == other,
            (Self::Folder { .. }, Self::Folder { .. }) => true,
            _ => self == other,
        }
    }
}
