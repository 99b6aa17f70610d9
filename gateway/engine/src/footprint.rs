//! Works out what a call of a client's own tool or of a local server would touch, on this machine's
//! files if it runs here.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toolgate_config::{Config, Gateway};
use toolgate_core::{ClientCall, cpu_heavy};
use toolgate_policy::{Footprint, OwnFiles, ToolFacts};
use toolgate_shell::{FileSystem, NoFiles, Surroundings};

use crate::files::ServerFiles;

/// A pattern is not expanded in a larger folder.
const MAX_NAMES: usize = 10_000;

/// `place` has the client's folders. Blocks.
pub fn footprint(
    config: &Config,
    tool: &ToolFacts,
    arguments: &Value,
    place: &ClientCall,
) -> Footprint {
    if tool.profile.client_tool().is_none() {
        let files = ServerFiles::of(config, tool, arguments);
        return files.and_then(|files| of_server(config, &files, arguments)).unwrap_or_default();
    }
    let (files, own_files): (&dyn FileSystem, _) = if place.is_remote {
        (&NoFiles, OwnFiles::default())
    } else {
        (&LocalFiles, own_files(&config.gateway))
    };
    let surroundings = Surroundings {
        cwd: place.cwd.as_deref().map(Path::new),
        home: place.home.as_deref().map(Path::new),
        project: place.project.as_deref().map(Path::new),
        files,
    };
    Footprint::of(tool, arguments, &surroundings, &own_files)
}

/// `None` if the call names no file and no command. Blocks otherwise.
pub fn of_server(config: &Config, files: &ServerFiles, arguments: &Value) -> Option<Footprint> {
    let named = files.sure();
    let command = arguments.get("command").and_then(Value::as_str);
    if named.is_empty() && command.is_none() {
        return None;
    }
    let (cwd, home) = (Some(files.folders.cwd()), files.folders.home());
    let surroundings = Surroundings { cwd, home, project: cwd, files: &LocalFiles };
    let changes = named.into_iter().map(|named| (named.path, named.is_recursive));
    cpu_heavy(|| {
        let own_files = own_files(&config.gateway);
        Some(Footprint::of_server(changes, command, &surroundings, &own_files))
    })
}

/// Each path is given both as it is configured and as it really is.
fn own_files(gateway: &Gateway) -> OwnFiles {
    let both_forms = |paths: Vec<PathBuf>| {
        Vec::from_iter(paths.into_iter().flat_map(|path| [real_path(&path), path]))
    };
    let mut files = toolgate_config::files(&gateway.file);
    files.push(gateway.lock.clone());
    files.extend(std::env::current_exe().ok());
    OwnFiles {
        files: both_forms(files),
        document_folders: both_forms(gateway.document_folders().into()),
        private: both_forms(gateway.private_paths()),
    }
}

/// The absolute path, with links resolved as far as it exists. A link to a file that is yet to be
/// made is followed too, as a write would follow it. Blocks.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    toolgate_store::files::real_path(&path).unwrap_or(path)
}

struct LocalFiles;

impl FileSystem for LocalFiles {
    fn names_in(&self, folder: &Path) -> Option<Vec<String>> {
        let entries = match fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(error) => {
                let is_absent =
                    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
                return is_absent.then(Vec::new);
            }
        };
        let names = entries.map(|entry| Some(entry.ok()?.file_name().to_string_lossy().into()));
        let names: Vec<String> = names.take(MAX_NAMES + 1).collect::<Option<_>>()?;
        (names.len() <= MAX_NAMES).then_some(names)
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        real_path(path)
    }

    fn is_folder(&self, path: &Path) -> Option<bool> {
        Some(path.is_dir())
    }
}
