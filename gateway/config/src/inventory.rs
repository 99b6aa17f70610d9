//! Which files the configuration had when a gateway last ran on it, so that their loss is noticed.
//!
//! A folder that is gone and a file that is empty both read as "no rules", which is a valid policy.
//! Only a memory of what was there tells that from an unmounted volume or a save that was cut short.
//! Deleting one file and commenting rules out are plainly meant, and are no loss.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::source::SourceFile;
use crate::{Diagnostic, Gateway, memory};

const VERSION: u32 = 1;
const KIND: &str = "files";
const POLICIES: &str = "policies";
const FOLDERS: [&str; 3] = [POLICIES, "namespaces", "agents"];
const HELP: &str = "restore it; if you meant it, run `toolgate accept files`";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    version: u32,
    /// Those that say something, relative to the main file's folder. The main file is "".
    files: BTreeSet<String>,
    /// The main file asked for credentials, or named another store than the usual one.
    is_guarded: bool,
    /// Differs once another folder stands in the place of `policies`.
    policies_id: Option<FolderId>,
    /// The state folder, unless it is the usual one.
    state: Option<PathBuf>,
}

/// What one reading of a file found in it.
pub(crate) struct Sighting {
    path: PathBuf,
    is_blank: bool,
    has_settings: bool,
}

impl Sighting {
    pub fn of(file: &SourceFile) -> Self {
        // A crash can leave a file of the right length, filled with zeros.
        let is_filler = |c: char| c.is_whitespace() || c == '\0';
        let mut lines = file.text.lines().map(|line| line.trim_matches(is_filler));
        Self {
            path: file.path.clone(),
            is_blank: file.text.chars().all(is_filler),
            has_settings: lines.any(|line| !line.is_empty() && !line.starts_with('#')),
        }
    }
}

/// One reading of the files.
pub(crate) struct Reading<'a> {
    /// As the user would type it.
    pub main: &'a Path,
    pub gateway: &'a Gateway,
    pub sightings: &'a [Sighting],
}

impl Reading<'_> {
    /// `running` has the state folder that is in use, which a reload does not change.
    pub fn inventory(&self, running: &Gateway) -> Inventory {
        let gateway = self.gateway;
        let state =
            Some(running.state.clone()).filter(|state| *state != memory::usual_folder(gateway));
        let stores = &gateway.stores;
        let with_settings = self.sightings.iter().filter(|file| file.has_settings);
        Inventory {
            version: VERSION,
            files: with_settings.filter_map(|file| self.name_of(file)).collect(),
            is_guarded: !gateway.principals.is_open()
                || state.is_some()
                || stores.postgres.is_some()
                || stores.redis.is_some(),
            policies_id: folder_id(&gateway.folder.join(POLICIES)),
            state,
        }
    }

    /// A main file that has lost its settings no longer says where the state is, nor who may call.
    pub fn loss_of_settings(&self, before: &Inventory) -> Option<Diagnostic> {
        let main = self.sightings.iter().find(|file| file.path == self.main)?;
        let is_lost = before.files.contains("")
            && (main.is_blank || (before.is_guarded && !main.has_settings));
        is_lost.then(|| {
            Diagnostic::error("the file is empty, and had settings")
                .in_file(self.main)
                .help("restore it; if you meant it, give it any setting, such as `lazy = false`")
        })
    }

    pub fn loss_of_state(&self, before: &Inventory) -> Option<Diagnostic> {
        let state = before.state.as_ref().filter(|state| **state == self.gateway.state)?;
        let is_lost = self.gateway.stores.postgres.is_none()
            && !state.join("seal.key").exists()
            && !state.join("ledger.db").exists();
        is_lost.then(|| {
            Diagnostic::error("the state folder is gone or empty, and held a ledger")
                .in_file(state)
                .help(HELP)
        })
    }

    /// With `has_draft`, the policies are not this deployment's own, and are not judged.
    pub fn losses_beside(&self, before: &Inventory, has_draft: bool) -> Vec<Diagnostic> {
        let mut losses = Vec::new();
        for name in FOLDERS.into_iter().filter(|name| !(has_draft && *name == POLICIES)) {
            let folder = self.main.with_file_name(name);
            let had =
                before.files.iter().filter(|file| file.starts_with(&format!("{name}/"))).count();
            let mut own = self.sightings.iter().filter(|file| file.path.parent() == Some(&folder));
            let is_empty = own.all(|file| file.is_blank);
            let is_another = || folder_id(&folder) != before.policies_id;
            let what = match had {
                1.. if is_empty && !folder.is_dir() => "the folder is gone, and had files",
                1.. if is_empty && name == POLICIES && (had > 1 || is_another()) => {
                    "all of the folder's files are gone"
                }
                _ => continue,
            };
            losses.push(Diagnostic::error(what).in_file(&folder).help(HELP));
        }
        // A container's runtime makes such a folder for a mounted file that it cannot find.
        for name in before.files.iter().filter(|name| !name.is_empty()) {
            let path = self.main.with_file_name(name);
            if path.is_dir() {
                let problem = Diagnostic::error("a folder stands in the place of this file");
                losses.push(problem.in_file(&path).help(HELP));
            }
        }
        for file in self.sightings.iter().filter(|file| file.is_blank && file.path != self.main) {
            if self.name_of(file).is_some_and(|name| before.files.contains(&name)) {
                let help =
                    "restore it; if you meant it, delete the file, or run `toolgate accept files`";
                losses.push(
                    Diagnostic::error("the file is empty, and had settings")
                        .in_file(&file.path)
                        .help(help),
                );
            }
        }
        losses
    }

    fn name_of(&self, file: &Sighting) -> Option<String> {
        if file.path == self.main {
            return Some(String::new());
        }
        let folder = FOLDERS
            .into_iter()
            .find(|name| file.path.parent() == Some(&self.main.with_file_name(name)))?;
        Some(format!("{folder}/{}", file.path.file_name()?.to_string_lossy()))
    }
}

impl Inventory {
    /// The one that was last [recorded](Self::record), which is empty before a first start. Blocks.
    pub fn recorded(gateway: &Gateway) -> Result<Self, Box<Diagnostic>> {
        for file in [memory::in_state(gateway, KIND), memory::beside_config(gateway, KIND)] {
            let stored = memory::read::<Self>(&file).and_then(|stored| match stored {
                Some(stored) if stored.version != VERSION => {
                    Err(io::Error::other("it is of a newer toolgate"))
                }
                stored => Ok(stored),
            });
            match stored {
                Ok(None) => {}
                Ok(Some(stored)) => return Ok(stored),
                Err(error) => {
                    let problem = Diagnostic::error(format!(
                        "the list of the configuration's files cannot be read: {error}"
                    ));
                    return Err(Box::new(problem.in_file(&file).help(HELP)));
                }
            }
        }
        Ok(Self::default())
    }

    /// For files that have been put in force, or that an operator has accepted. Blocks.
    pub fn record(&self, gateway: &Gateway) -> io::Result<()> {
        memory::write(&memory::in_state(gateway, KIND), self)?;
        // An emptied main file does not lead to a state folder elsewhere, so a copy is kept where it does
        // lead. If that cannot be written, a gateway could not start there either.
        if self.state.is_some() {
            let _ = memory::write(&memory::beside_config(gateway, KIND), self);
        }
        Ok(())
    }
}

/// A file system soon gives a removed folder's inode to the next, so the time of birth counts too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct FolderId {
    inode: u64,
    born: Option<SystemTime>,
}

fn folder_id(folder: &Path) -> Option<FolderId> {
    let metadata = folder.metadata().ok()?;
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&metadata);
    #[cfg(not(unix))]
    let inode = 0;
    Some(FolderId { inode, born: metadata.created().ok().filter(|time| *time >= UNIX_EPOCH) })
}
