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

/// Beside the file, unless that would put a credential where git might take it. No backup is replaced.
///
/// The backup of a file in the home folder stays there, where no `git clean` of the project reaches it.
pub fn back_up(config: &Config, file: &ClientFile, text: &str) -> Result<PathBuf, Error> {
    let path = &file.path;
    let mut first = path.to_owned();
    let is_personal = file.place.app.is_some() && !file.place.is_shared;
    let is_out_of_git = is_personal && checkout::root(&checkout::real_path(path)).is_none();
    if !is_out_of_git && !find_secrets("", text).is_empty() {
        with_store(config, async |_| Ok(()))?;
        first = config.gateway.state.join(path.file_name().unwrap_or_default());
    }
    let numbered = |number| {
        PathBuf::from(format!(
            "{}.bak{}",
            first.display(),
            if number == 1 { String::new() } else { format!(".{number}") }
        ))
    };
    let backup =
        (1..10_000).map(numbered).find(|backup| !backup.exists()).unwrap_or_else(|| numbered(1));
    let copied = File::create_new(&backup).and_then(|_| fs::copy(path, &backup));
    copied.map(|_| backup).map_err(|error| Error::NotEdited {
        file: path.into(),
        cause: format!("no backup can be made: {error}"),
    })
}

/// In one step, through any link, and with the permissions that it had.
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
