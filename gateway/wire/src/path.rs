//! Paths as messages and documents spell them, which need not be on this machine.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` as text, with no regard for links.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        let can_go_up = plain.has_root() || plain.file_name().is_some();
        match component {
            Component::CurDir => {}
            Component::ParentDir if can_go_up => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}
