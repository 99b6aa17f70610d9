//! Puts one path back as it was.
//!
//! The new file is written beside the old and renamed over it, so a reader sees one or the other.
//! The path is looked at once more just before that, and is left alone if it has changed.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use tempfile::{Builder, TempPath};
use toolgate_core::FileState;

use super::disk::{entry_path, observe};

const DRAFT_PREFIX: &str = ".toolgate-undo-";

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("it has changed since")]
    Changed,
    #[error("it cannot be written: {0}")]
    Io(#[from] io::Error),
}

/// Changes `path` from the state `from` to the state `to`, whose content is `content`. A folder is
/// left open to its owner until [`set_folder_mode`], so that it can be filled.
pub fn restore(
    path: &Path,
    from: &FileState,
    to: &FileState,
    content: &[u8],
) -> Result<(), RestoreError> {
    if entry_path(path).as_deref() != Some(path) {
        return Err(RestoreError::Changed);
    }
    let folder = path.parent().ok_or(RestoreError::Changed)?;
    let draft = match to {
        FileState::File { mode, .. } => Some(draft_file(path, folder, content, *mode)?),
        FileState::Link { target } => Some(draft_link(folder, target)?),
        FileState::Absent | FileState::Folder { .. } => None,
        FileState::Unread { .. } | FileState::Other => {
            return Err(io::Error::from(io::ErrorKind::Unsupported).into());
        }
    };
    if observe(path, from.bytes().unwrap_or(0)).state != *from {
        return Err(RestoreError::Changed);
    }
    match (from, draft) {
        (FileState::Folder { .. }, None) if to.is_folder() => return Ok(()),
        (FileState::Absent, Some(draft)) => return place(draft, path),
        (FileState::Folder { .. }, Some(draft)) => {
            fs::remove_dir(path)?;
            return place(draft, path);
        }
        (_, Some(draft)) => draft.persist(path).map_err(io::Error::from)?,
        (FileState::Absent, None) => {}
        (FileState::Folder { .. }, None) => fs::remove_dir(path)?,
        (_, None) => fs::remove_file(path)?,
    }
    if let FileState::Folder { mode } = to {
        DirBuilder::new().mode(mode | 0o700).create(path)?;
    }
    Ok(())
}

pub fn set_folder_mode(path: &Path, mode: u32) -> Result<(), RestoreError> {
    if !observe(path, 0).state.is_folder() {
        return Err(RestoreError::Changed);
    }
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

/// Moves `draft` to `path`, unless something has appeared there.
fn place(draft: TempPath, path: &Path) -> Result<(), RestoreError> {
    draft.persist_noclobber(path).map_err(|failure| match failure.error.kind() {
        io::ErrorKind::AlreadyExists => RestoreError::Changed,
        _ => failure.error.into(),
    })
}

fn draft_file(path: &Path, folder: &Path, content: &[u8], mode: u32) -> io::Result<TempPath> {
    let mut draft = Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder)?;
    draft.write_all(content)?;
    // An undo by root must leave a user's file the user's. Nobody else may give a file away.
    if let Ok(owner) = fs::symlink_metadata(path).or_else(|_| fs::metadata(folder)) {
        let _ = fchown(draft.as_file(), Some(owner.uid()), Some(owner.gid()));
    }
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path())
}

fn draft_link(folder: &Path, target: &str) -> io::Result<TempPath> {
    let draft = Builder::new().prefix(DRAFT_PREFIX).make_in(folder, |path| symlink(target, path));
    Ok(draft?.into_temp_path())
}
