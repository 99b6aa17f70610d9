//! Looks at paths that a caller has chosen. Only regular files are opened, and never so that a
//! pipe which has taken the place of one could block.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use toolgate_core::FileState;
use toolgate_wire::digest::sha256;
use unicode_normalization::UnicodeNormalization;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;
/// A restored file may have another owner, so it must not get the set-id bits.
const FILE_MODE_BITS: u32 = 0o777;
const FOLDER_MODE_BITS: u32 = 0o3777;
const MAX_SEARCHED_NAMES: usize = 10_000;

pub struct Observed {
    pub state: FileState,
    /// The content of a [`FileState::File`], and empty for anything else.
    pub content: Vec<u8>,
}

/// What is at `path`, which is an [`entry_path`]. A file over `max_bytes` is not read.
pub fn observe(path: &Path, max_bytes: u64) -> Observed {
    let without_content = |state| Observed { state, content: Vec::new() };
    // Beyond a folder that has become a link lies another file, and not this one.
    if entry_path(path).as_deref() != Some(path) {
        return without_content(FileState::Absent);
    }
    let metadata = match fs::symlink_metadata(path) {
        Ok(metadata) => metadata,
        Err(error) if is_absence(&error) => return without_content(FileState::Absent),
        Err(_) => return without_content(FileState::Other),
    };
    if !metadata.is_file() {
        return without_content(state_of_other(path, &metadata));
    }
    if metadata.len() <= max_bytes
        && let Some(content) = read(path, max_bytes)
    {
        let state = FileState::File {
            hash: sha256(&content),
            bytes: content.len() as u64,
            mode: metadata.mode() & FILE_MODE_BITS,
        };
        return Observed { state, content };
    }
    let modified = format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec());
    without_content(FileState::Unread { bytes: metadata.len(), modified })
}

fn is_absence(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput)
}

fn state_of_other(path: &Path, metadata: &Metadata) -> FileState {
    if metadata.is_dir() {
        return FileState::Folder { mode: metadata.mode() & FOLDER_MODE_BITS };
    }
    let target = fs::read_link(path).ok().and_then(|target| target.to_str().map(String::from));
    target.map_or(FileState::Other, |target| FileState::Link { target })
}

/// `None` unless `path` is still a regular file of at most `max_bytes` that can be read.
fn read(path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    let mut content = Vec::with_capacity(metadata.len().min(max_bytes).try_into().ok()?);
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut content).ok()?;
    (content.len() as u64 <= max_bytes).then_some(content)
}

/// The absolute `path` with all of its links resolved, also those that lead to nothing yet. `None`
/// if they form a loop.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    let mut rest = path.to_owned();
    for _ in 0..=MAX_LINKS {
        let mut parts = rest.components();
        let target = loop {
            match parts.next() {
                None => return Some(real),
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) => {
                    real.pop();
                }
                Some(part) => {
                    real.push(part);
                    if let Ok(target) = fs::read_link(&real) {
                        break target;
                    }
                }
            }
        };
        real.pop();
        rest = target.join(parts.as_path());
    }
    None
}

/// Like [`real_path`], but a link in the last part stays, as that is what a removal removes.
pub fn entry_path(path: &Path) -> Option<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Some(real_path(folder)?.join(name)),
        _ => real_path(path),
    }
}

/// `path` as the disk spells it, if that composes its accents differently. The reference
/// filesystem server takes the one for the other.
pub fn equivalent_spelling(path: &Path) -> Option<PathBuf> {
    if path.as_os_str().is_ascii() {
        return None;
    }
    let mut spelt = PathBuf::new();
    for part in path {
        let wanted = part.to_str()?;
        let mut name = part.to_owned();
        if !wanted.is_ascii() && fs::symlink_metadata(spelt.join(part)).is_err() {
            let entries = fs::read_dir(&spelt).into_iter().flatten().flatten();
            let mut names = entries.take(MAX_SEARCHED_NAMES).map(|entry| entry.file_name());
            let is_equivalent = |name: &str| name.nfc().eq(wanted.nfc());
            name = names.find(|name| name.to_str().is_some_and(is_equivalent)).unwrap_or(name);
        }
        spelt.push(name);
    }
    (spelt != path).then_some(spelt)
}

/// All that is below `folder`, without following links. `None` if that is more than `max_entries`,
/// or if any of it cannot be listed or has a name that is not UTF-8.
pub fn list_tree(folder: &Path, max_entries: usize) -> Option<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut folders = vec![folder.to_owned()];
    while let Some(next) = folders.pop() {
        for entry in fs::read_dir(next).ok()? {
            let entry = entry.ok()?;
            if found.len() == max_entries || entry.file_name().to_str().is_none() {
                return None;
            }
            if entry.file_type().ok()?.is_dir() {
                folders.push(entry.path());
            }
            found.push(entry.path());
        }
    }
    found.sort();
    Some(found)
}
