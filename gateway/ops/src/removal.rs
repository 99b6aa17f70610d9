//! Takes a namespace out of a deployment: its file, its pins and the credentials that were imported
//! for it. The ledger keeps its calls.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::json;
use toolgate_catalog::{LockError, LockFile, PinMemory};
use toolgate_config::{Config, Purpose, read_text};
use toolgate_core::{Event, cpu_heavy};
use toolgate_store::Store;

use crate::Operator;

#[derive(Debug, thiserror::Error)]
pub enum RemovalError {
    #[error("there is no namespaces/{0}.toml")]
    NoNamespace(String),
    #[error("cannot remove {}: {source}", .path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Lock(#[from] LockError),
}

/// The namespace's file, whether or not that can be read as one.
pub fn file_of(config: &Config, name: &str) -> Result<PathBuf, RemovalError> {
    let file = config.gateway.namespace_file(name);
    if toolgate_config::is_valid_name(name) && file.symlink_metadata().is_ok() {
        Ok(file)
    } else {
        Err(RemovalError::NoNamespace(name.into()))
    }
}

/// What is left of a namespace.
pub struct Remains {
    /// A copy of its file, as git may not have its latest edits.
    pub copy: PathBuf,
    /// The files of the credentials that were still needed.
    pub secrets: Vec<PathBuf>,
}

/// A credential that `is_needed` stays in its file.
pub fn remove(
    config: &Config,
    store: &Store,
    name: &str,
    operator: &Operator,
    is_needed: impl Fn(&str) -> bool,
) -> Result<Remains, RemovalError> {
    let file = file_of(config, name)?;
    let copy = config.gateway.state.join("removed").join(format!("{name}.toml"));
    let secrets = cpu_heavy(|| {
        let move_away = || {
            fs::create_dir_all(config.gateway.state.join("removed"))?;
            fs::copy(&file, &copy)?;
            fs::remove_file(&file)
        };
        // The file goes first, since a namespace without its pins counts as a loss.
        move_away().map_err(|source| RemovalError::File { path: file.clone(), source })?;
        let lock = LockFile::new(&config.gateway.lock)
            .update(|lock| drop(lock.namespaces.remove(name)))?;
        let remaining = toolgate_config::load(&config.gateway.file, Purpose::Check).config;
        PinMemory::of(&remaining).remember(&lock)?;
        let secrets = config.gateway.state.join("secrets");
        remove_secrets(config, &secrets, name, &is_needed)
            .map_err(|source| RemovalError::File { path: secrets, source })
    })?;
    let detail = json!({ "namespace": name, "by": operator.name });
    store.append_event(Event::now("namespace_removed", detail));
    Ok(Remains { copy, secrets })
}

/// `import` names a namespace's secret files after it. One that another file refers to stays.
fn remove_secrets(
    config: &Config,
    folder: &Path,
    namespace: &str,
    is_needed: impl Fn(&str) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let mut needed = Vec::new();
    if !folder.exists() {
        return Ok(needed);
    }
    let files = toolgate_config::files(&config.gateway.file);
    let texts = Vec::from_iter(files.iter().filter_map(|file| read_text(file).ok()));
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_its_own = name.split_once('.').is_some_and(|(owner, _)| owner == namespace);
        if !is_its_own || texts.iter().any(|text| text.contains(&format!("/{name}"))) {
            continue;
        }
        if is_needed(read_text(&entry.path())?.trim()) {
            needed.push(entry.path());
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(needed)
}
