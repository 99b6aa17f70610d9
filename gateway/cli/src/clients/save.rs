//! Writes a client's file, and keeps the earlier one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use toolgate_config::Config;

use super::file::text_of;
use super::{ClientFile, FileLocation};
use crate::checkout;
use crate::commands::find_secrets;
use crate::error::Error;
use crate::process::with_store;

const MAX_BACKUPS: usize = 10_000;

/// Puts `edited` in the place of `file`. Returns the path of the backup, if there was a file
/// before.
pub fn replace_file(
    config: &Config,
    file: &ClientFile,
    edited: &ClientFile,
) -> Result<Option<PathBuf>, Error> {
    let path = &file.path;
    // A client that is running writes its file too.
    if path.exists() && ClientFile::read(path)?.text() != file.text() {
        return Err(has_changed(path));
    }
    back_up_and_save(config, path, &file.text(), &edited.text())
}

/// The same for a file that holds no servers, whose text was `earlier` when it was read.
pub(super) fn replace_text(
    config: &Config,
    path: &Path,
    earlier: &str,
    text: &str,
) -> Result<Option<PathBuf>, Error> {
    if text_of(path)?.is_some_and(|present| present != earlier) {
        return Err(has_changed(path));
    }
    back_up_and_save(config, path, earlier, text)
}

fn has_changed(path: &Path) -> Error {
    let cause = "it has changed since it was read; run this again".into();
    Error::NotEdited { file: path.into(), cause }
}

fn back_up_and_save(
    config: &Config,
    path: &Path,
    earlier: &str,
    text: &str,
) -> Result<Option<PathBuf>, Error> {
    let backup = if path.exists() { Some(back_up(config, path, earlier)?) } else { None };
    save(path, text)
        .map_err(|error| Error::NotEdited { file: path.into(), cause: error.to_string() })?;
    Ok(backup)
}

/// The backups that may be of the file `path`, newest first.
pub fn backups(config: &Config, path: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for original in [path.to_owned(), in_state(config, path)] {
        let numbered = (1..MAX_BACKUPS).map(|number| backup_name(&original, number));
        all.extend(numbered.take_while(|backup| backup.exists()));
    }
    all.sort_by_key(|backup| fs::metadata(backup).and_then(|found| found.modified()).ok());
    all.reverse();
    all
}

fn in_state(config: &Config, path: &Path) -> PathBuf {
    config.gateway.state.join(path.file_name().unwrap_or_default())
}

fn backup_name(original: &Path, number: usize) -> PathBuf {
    match number {
        1 => PathBuf::from(format!("{}.bak", original.display())),
        _ => PathBuf::from(format!("{}.bak.{number}", original.display())),
    }
}

/// Copies the file, and returns the copy's path. No earlier backup is replaced.
///
/// The copy goes beside the file, unless git would find it there, or later find a credential. The
/// backup of a file in the home folder stays there, where no `git clean` of the project reaches it.
fn back_up(config: &Config, path: &Path, text: &str) -> Result<PathBuf, Error> {
    let location = FileLocation::of(path)?;
    let mut original = path.to_owned();
    let is_personal = location.app.is_some() && !location.is_shared;
    let is_in_checkout = checkout::root(&checkout::real_path(path)).is_some();
    let has_credential = config.secrets.redact(text) != text || !find_secrets("", text).is_empty();
    // Hooks are taken out even when the deployment is gone, and its state folder with it.
    if config.gateway.is_state_known && (is_in_checkout || (has_credential && !is_personal)) {
        // Opening the store makes the state folder, for its owner only.
        with_store(config, async |_| Ok(()))?;
        original = in_state(config, path);
    }
    let numbered = |number| backup_name(&original, number);
    let backup = (1..MAX_BACKUPS)
        .map(numbered)
        .find(|backup| !backup.exists())
        .unwrap_or_else(|| numbered(1));
    let copied = File::create_new(&backup).and_then(|_| fs::copy(path, &backup));
    copied.map(|_| backup).map_err(|error| Error::NotEdited {
        file: path.into(),
        cause: format!("no backup can be made: {error}"),
    })
}

/// Deletes a file that `connect` has made, and its folder if that holds nothing else.
pub fn delete_file(path: &Path) -> Result<(), Error> {
    fs::remove_file(path)
        .map_err(|error| Error::NotEdited { file: path.into(), cause: error.to_string() })?;
    // This fails, as it should, unless the folder is empty.
    let _ = path.parent().map(fs::remove_dir);
    Ok(())
}

/// Replaces the file atomically, through any link, and keeps its permissions.
pub(super) fn save(path: &Path, text: &str) -> io::Result<()> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(Path::new("."));
    let Ok(existing) = fs::metadata(&target) else {
        return fs::create_dir_all(folder).and_then(|()| fs::write(&target, text));
    };
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(existing.permissions())?;
    Ok(draft.persist(&target).map(drop)?)
}
