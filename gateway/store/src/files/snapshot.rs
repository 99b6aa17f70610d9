//! The files that a call names, before it and after it.
//!
//! Nobody knows beforehand which of the paths that an argument could mean the tool will take, or
//! whether it will change it. So all are kept, and the comparison afterwards drops the unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use toolgate_core::{FileChange, FileState};

use super::KeptContents;
use super::contents::weight;
use super::disk::{Observed, entry_path, equivalent_spelling, list_tree, observe, real_path};

/// The most paths that one call's entry lists.
const MAX_PATHS: usize = 1000;
/// One call reads at most this many times `max_file`.
const FILES_PER_CALL: u64 = 4;

const TOO_LARGE: &str = "it is larger than `max_file` of `[undo]`";
const OVER_QUOTA: &str = "it is larger than the `quota` of `[undo]`";
const CALL_TOO_LARGE: &str = "the call's files are too large together";
const UNREADABLE: &str = "the gateway cannot read it";
const NOT_REGULAR: &str = "it is not a regular file";
const FOLDER_TOO_LARGE: &str = "the folder holds over 1000 entries, or some that cannot be listed";

/// An absolute path that a call may change.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedPath {
    pub path: PathBuf,
    /// If it is a folder, the call may remove or change all that is in it.
    pub is_recursive: bool,
}

/// The named paths as they are before a call.
pub struct Snapshot {
    pub files: Vec<FileChange>,
    /// The call names more paths than an entry lists.
    pub is_partial: bool,
}

/// How far the files, as they are now, tell what a call did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reliability {
    /// The tool has just finished.
    Finished,
    /// The tool may still be at work.
    Unfinished,
    /// Nobody has said that the tool did its work, and others have had time to change the files.
    Unreported,
}

impl KeptContents {
    /// Stages the contents of `named` for `call`.
    pub fn snapshot(&self, call: &str, named: &[NamedPath]) -> Snapshot {
        let mut taker = Taker {
            contents: self,
            call,
            files: BTreeMap::new(),
            budget: self.budget().min(self.settings.quota),
            added: 0,
            is_partial: false,
        };
        let mut folders = BTreeSet::new();
        for NamedPath { path, is_recursive } in named {
            for path in meanings_of(path) {
                if taker.add_with_new_folders(&path) && *is_recursive {
                    folders.insert(path);
                }
            }
        }
        // These come last, so that a large folder does not take the room of a named file.
        for folder in folders {
            taker.add_tree(&folder);
        }
        self.count_or_warn(taker.added, call);
        Snapshot { files: taker.files.into_values().collect(), is_partial: taker.is_partial }
    }

    /// Those of a snapshot's `files` that have changed, or still may. Only their contents stay.
    pub fn compare(
        &self,
        call: &str,
        mut files: Vec<FileChange>,
        reliability: Reliability,
    ) -> Vec<FileChange> {
        let staged = hashes_before(&files);
        let mut budget = self.budget();
        for file in &mut files {
            file.after = Some(self.state_after(file, &mut budget));
        }
        if reliability != Reliability::Unreported {
            self.add_created(&mut files, &mut budget);
        }
        let mut changed = Vec::new();
        for file in files {
            if file.after.as_ref() != Some(&file.before) {
                let unconfirmed = reliability == Reliability::Unreported;
                changed.push(FileChange { unconfirmed, listed: false, ..file });
            } else if reliability == Reliability::Unfinished {
                changed.push(FileChange { after: None, listed: false, ..file });
            }
        }
        self.release(call, staged, &changed);
        changed
    }

    /// Of the contents that are `staged` for `call`, keeps those that `changed` had before.
    pub fn release(&self, call: &str, staged: BTreeSet<String>, changed: &[FileChange]) {
        let needed = hashes_before(changed);
        let release = |hash: &String| {
            if needed.contains(hash) { self.commit(call, hash) } else { self.discard(call, hash) }
        };
        self.count_or_warn(staged.iter().map(release).sum(), call);
    }

    /// For a call that was never sent.
    pub fn abandon(&self, call: &str, files: &[FileChange]) {
        self.release(call, hashes_before(files), &[]);
    }

    fn budget(&self) -> u64 {
        self.settings.max_file_bytes.saturating_mul(FILES_PER_CALL).max(weight(0) * 1024)
    }

    /// A file is looked at as it was before, or one that has not changed would seem to have.
    fn state_after(&self, file: &FileChange, budget: &mut u64) -> FileState {
        let path = Path::new(&file.path);
        if matches!(file.before, FileState::Unread { .. }) && observe(path, 0).state == file.before
        {
            return file.before.clone();
        }
        let known_bytes = if let FileState::File { bytes, .. } = file.before { bytes } else { 0 };
        let max_bytes = self.settings.max_file_bytes.min(*budget).max(known_bytes);
        let Observed { state, content } = observe(path, max_bytes);
        *budget = budget.saturating_sub((content.len() as u64).saturating_sub(known_bytes));
        state
    }

    /// Adds what is new in the folders that were listed, and in those that the call has made, as by
    /// moving one.
    fn add_created(&self, files: &mut Vec<FileChange>, budget: &mut u64) {
        let mut known: BTreeSet<_> = files.iter().map(|file| PathBuf::from(&file.path)).collect();
        // A folder above a named path was only made for it, and others may be writing there.
        let made = files.iter().filter(|file| file.after != Some(FileState::Absent));
        let parents = made.filter_map(|file| Some(Path::new(&file.path).parent()?.to_owned()));
        let parents = BTreeSet::from_iter(parents);
        let mut found = Vec::new();
        for file in files.iter_mut() {
            let folder = Path::new(&file.path);
            let is_new = !file.before.is_folder() && !parents.contains(folder);
            let is_folder = file.after.as_ref().is_some_and(FileState::is_folder);
            let can_tell_new = is_folder && (is_new || file.listed);
            if !can_tell_new {
                continue;
            }
            let Some(tree) = list_tree(folder, MAX_PATHS.saturating_sub(found.len())) else {
                file.not_kept = is_new.then(|| FOLDER_TOO_LARGE.to_owned());
                continue;
            };
            for path in tree {
                if !self.is_off_limits(&path) && known.insert(path.clone()) {
                    let mut created =
                        FileChange::new(path.display().to_string(), FileState::Absent);
                    created.after = Some(self.state_after(&created, budget));
                    found.push(created);
                }
            }
        }
        files.append(&mut found);
    }

    /// The kernel's files are no one's data. Closing one of the gateway's databases would release
    /// this process's locks on it, and an undo must never put an earlier ledger back.
    fn is_off_limits(&self, path: &Path) -> bool {
        let is_kernels = ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top))
            && !path.starts_with("/dev/shm");
        let state = self.real_state.get_or_init(|| real_path(self.state.root()));
        is_kernels || state.as_ref().is_some_and(|state| path.starts_with(state))
    }

    pub fn count_or_warn(&self, added: i64, call: &str) {
        if added != 0
            && let Err(error) = self.count(added, call)
        {
            tracing::warn!(call_id = call, "kept files may be over their quota: {error}");
        }
    }
}

fn hashes_before(files: &[FileChange]) -> BTreeSet<String> {
    files.iter().filter_map(|file| file.before.hash().map(String::from)).collect()
}

/// A tool may replace a link or write through it, so both are meant.
fn meanings_of(path: &Path) -> BTreeSet<PathBuf> {
    let spellings = [Some(path.to_owned()), equivalent_spelling(path)].into_iter().flatten();
    spellings.flat_map(|path| [entry_path(&path), real_path(&path)]).flatten().collect()
}

/// Takes one call's snapshot.
struct Taker<'a> {
    contents: &'a KeptContents,
    call: &'a str,
    files: BTreeMap<PathBuf, FileChange>,
    /// How many more bytes the call may keep.
    budget: u64,
    /// The bytes that have been staged.
    added: i64,
    is_partial: bool,
}

impl Taker<'_> {
    /// Adds `path`, and the folders that would have to be made for it. Returns whether it is an
    /// existing folder.
    fn add_with_new_folders(&mut self, path: &Path) -> bool {
        let is_folder = self.add(path).is_some_and(FileState::is_folder);
        for folder in path.ancestors().skip(1) {
            if observe(folder, 0).state != FileState::Absent || self.add(folder).is_none() {
                break;
            }
        }
        is_folder
    }

    fn add_tree(&mut self, folder: &Path) {
        let known = self.files.keys().filter(|path| path.starts_with(folder)).count();
        let tree = list_tree(folder, (MAX_PATHS + known).saturating_sub(self.files.len() + 1));
        for path in tree.iter().flatten() {
            self.add(path);
        }
        if let Some(file) = self.files.get_mut(folder) {
            // A file that was left out must not pass for a new one afterwards.
            file.listed = tree.is_some() && !self.is_partial;
            file.not_kept = tree.is_none().then(|| FOLDER_TOO_LARGE.to_owned());
        }
    }

    /// Returns the state of `path`, unless it is left out.
    fn add(&mut self, path: &Path) -> Option<&FileState> {
        if !self.files.contains_key(path) {
            if self.contents.is_off_limits(path) {
                return None;
            }
            if self.files.len() == MAX_PATHS {
                self.is_partial = true;
                return None;
            }
            let file = self.keep(path)?;
            self.files.insert(path.to_owned(), file);
        }
        self.files.get(path).map(|file| &file.before)
    }

    fn keep(&mut self, path: &Path) -> Option<FileChange> {
        let name = path.to_str()?.to_owned();
        let Observed { state, content } =
            observe(path, self.contents.settings.max_file_bytes.min(self.budget));
        let not_kept = match &state {
            FileState::File { hash, .. } => self.stage(hash, &content).err(),
            FileState::Unread { bytes, .. } => Some(self.why_unread(*bytes).to_owned()),
            FileState::Other => Some(NOT_REGULAR.to_owned()),
            FileState::Absent | FileState::Folder { .. } | FileState::Link { .. } => None,
        };
        Some(FileChange { not_kept, ..FileChange::new(name, state) })
    }

    /// The error is the reason why the content is not kept.
    fn stage(&mut self, hash: &str, content: &[u8]) -> Result<(), String> {
        let staged = self.contents.stage(self.call, hash, content);
        let added = staged.map_err(|error| format!("its copy cannot be written: {error}"))?;
        self.added += added;
        self.budget = self.budget.saturating_sub(added.unsigned_abs());
        Ok(())
    }

    fn why_unread(&self, bytes: u64) -> &'static str {
        let settings = &self.contents.settings;
        if bytes > settings.max_file_bytes {
            TOO_LARGE
        } else if bytes > settings.quota {
            OVER_QUOTA
        } else if bytes > self.budget {
            CALL_TOO_LARGE
        } else {
            UNREADABLE
        }
    }
}
