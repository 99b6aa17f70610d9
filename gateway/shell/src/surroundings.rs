//! Where a command would run.

use std::path::{Path, PathBuf};

/// All paths here are absolute. Where one is not known, a path that depends on it is reported as it
/// is written, such as `~/.ssh` or `../notes.md`.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub cwd: Option<&'a Path>,
    pub home: Option<&'a Path>,
    /// The top of the project that the agent works on.
    pub project: Option<&'a Path>,
    pub files: &'a dyn FileSystem,
}

impl Surroundings<'static> {
    pub const UNKNOWN: Self = Self { cwd: None, home: None, project: None, files: &NoFiles };
}

/// The files of the machine on which a command would run.
pub trait FileSystem {
    /// The names in `folder`: none if there is no such folder. `None` if they cannot be known, as
    /// when there are too many.
    fn names_in(&self, folder: &Path) -> Option<Vec<String>>;

    /// `path` with its links resolved, as far as it exists.
    fn real_path(&self, path: &Path) -> PathBuf;

    /// `None` if that cannot be known.
    fn is_folder(&self, path: &Path) -> Option<bool>;
}

/// For a command that runs on another machine.
pub struct NoFiles;

impl FileSystem for NoFiles {
    fn names_in(&self, _folder: &Path) -> Option<Vec<String>> {
        None
    }

    fn real_path(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    fn is_folder(&self, _path: &Path) -> Option<bool> {
        None
    }
}
