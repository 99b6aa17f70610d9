//! Writes a client's file, and keeps the earlier one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use toolgate_config::Config;

use crate::checkout;
use crate::clients::ClientFile;
use crate::commands::import::find_secrets;
use crate::error::Error;
use crate::process::with_store;

/// Copies the file, and returns the copy's path. No earlier backup is replaced.
///
/// The copy goes beside the file, unless that would put a credential where git might take it. The
/// backup of a file in the home folder stays there, where no `git clean` of the project reaches it.
pub fn back_up(config: &Config, file: &ClientFile, text: &str) -> Result<PathBuf, Error> {
    let path = &file.path;
    let mut original = path.to_owned();
    let is_personal = file.location.app.is_some() && !file.location.is_shared;
    let is_out_of_git = is_personal && checkout::root(&checkout::real_path(path)).is_none();
    if !is_out_of_git && !find_secrets("", text).is_empty() {
        // Opening the store makes the state folder, for its owner only.
        with_store(config, async |_| Ok(()))?;
        original = config.gateway.state.join(path.file_name().unwrap_or_default());
    }
    let numbered = |number| match number {
        1 => PathBuf::from(format!("{}.bak", original.display())),
        _ => PathBuf::from(format!("{}.bak.{number}", original.display())),
    };
    let backup =
        (1..10_000).map(numbered).find(|backup| !backup.exists()).unwrap_or_else(|| numbered(1));
    let copied = File::create_new(&backup).and_then(|_| fs::copy(path, &backup));
    copied.map(|_| backup).map_err(|error| Error::NotEdited {
        file: path.into(),
        cause: format!("no backup can be made: {error}"),
    })
}

/// Replaces the file atomically, through any link, and keeps its permissions.
pub fn save(path: &Path, text: &str) -> io::Result<()> {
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
