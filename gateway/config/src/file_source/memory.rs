//! Small JSON files in the state folder, which record what a deployment's configuration had.
//!
//! A file is replaced in one step, so a reader sees the old contents or the new. Everything here
//! blocks.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toolgate_wire::digest::sha256_hex;

use crate::Gateway;
use crate::gateway::DEFAULT_STATE_FOLDER;

/// The state folder of a main file that names none.
pub(crate) fn default_state_folder(gateway: &Gateway) -> PathBuf {
    gateway.folder.join(DEFAULT_STATE_FOLDER)
}

/// The path of the file of `kind`. Several configurations can share one state folder, so each has
/// files of its own there.
pub fn in_state(gateway: &Gateway, kind: &str) -> PathBuf {
    // A project that holds its state can be moved, and stays the same one.
    let is_within = gateway.state.starts_with(&gateway.folder);
    let file = if is_within {
        gateway.file.file_name().unwrap_or_default()
    } else {
        gateway.file.as_os_str()
    };
    gateway.state.join(file_name(kind, file.as_encoded_bytes()))
}

/// The path that the file of `kind` has in the default state folder.
pub(crate) fn in_default_state(gateway: &Gateway, kind: &str) -> PathBuf {
    default_state_folder(gateway)
        .join(file_name(kind, gateway.file.file_name().unwrap_or_default().as_encoded_bytes()))
}

fn file_name(kind: &str, configuration: &[u8]) -> String {
    format!("{kind}-{:.8}.json", sha256_hex(configuration))
}

/// `None` if the file was never written.
pub fn read<T: DeserializeOwned>(file: &Path) -> io::Result<Option<T>> {
    match fs::read(file) {
        Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Replaces the file in one step, unless it already holds `value`.
pub fn write(file: &Path, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    if fs::read(file).is_ok_and(|stored| stored == json) {
        return Ok(());
    }
    let folder = file.parent().unwrap_or(file);
    create_state_folder(folder)?;
    let mut builder = tempfile::Builder::new();
    // The folder is private. The file must be readable by its owner even if root has written it.
    builder.permissions(fs::Permissions::from_mode(0o644));
    let mut draft = builder.tempfile_in(folder)?;
    draft.write_all(&json)?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}

/// Creates a folder that only its owner can open, and that git ignores.
pub fn create_state_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
    // Arguments of past calls must not ride along in someone's `git add .`.
    fs::write(folder.join(".gitignore"), "*\n")
}
