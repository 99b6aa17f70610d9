//! What documents can refer to outside themselves: variables, files and folders.
//!
//! The parser reaches these only through an [`Environment`]. It never asks the process or the file
//! system, so the same documents and environment give the same configuration anywhere.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use toolgate_wire::path::without_dots;
use toolgate_wire::text::decode;

pub trait Environment {
    fn variable(&self, name: &str) -> Option<String>;

    /// The folder that `~` stands for.
    fn home(&self) -> Option<PathBuf>;

    /// `path` from the root, with links left as they are. It need not exist.
    fn absolute(&self, path: &Path) -> PathBuf;

    /// `path` from the root, with links and `..` resolved. Fails if it does not exist.
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf>;

    fn exists(&self, path: &Path) -> bool;

    fn is_dir(&self, path: &Path) -> bool;

    /// The text of a small file, such as a secret.
    fn read_text(&self, path: &Path) -> io::Result<String>;
}

/// An environment that holds only what it is given.
#[derive(Clone)]
pub struct MemoryEnvironment {
    folder: PathBuf,
    home: Option<PathBuf>,
    variables: BTreeMap<String, String>,
    files: BTreeMap<PathBuf, Vec<u8>>,
}

impl MemoryEnvironment {
    /// `folder` is an absolute path, which takes the place of the folder of `gateway.toml`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            home: None,
            variables: BTreeMap::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn with_home(self, home: impl Into<PathBuf>) -> Self {
        Self { home: Some(home.into()), ..self }
    }

    pub fn with_variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// A relative `path` starts from the environment's folder.
    pub fn with_file(mut self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> Self {
        self.files.insert(self.normalize(path.as_ref()), contents.into());
        self
    }

    /// There are no links, so `..` can be resolved from the path alone.
    fn normalize(&self, path: &Path) -> PathBuf {
        without_dots(&self.absolute(path))
    }
}

impl Environment for MemoryEnvironment {
    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    fn home(&self) -> Option<PathBuf> {
        self.home.clone()
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        if self.exists(path) {
            Ok(self.normalize(path))
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    fn exists(&self, path: &Path) -> bool {
        self.files.contains_key(&self.normalize(path)) || self.is_dir(path)
    }

    /// The folders are the environment's own, and those that lead to it or to a file.
    fn is_dir(&self, path: &Path) -> bool {
        let path = self.normalize(path);
        let mut parents = self.files.keys().filter_map(|file| file.parent());
        self.folder.starts_with(&path) || parents.any(|parent| parent.starts_with(&path))
    }

    fn read_text(&self, path: &Path) -> io::Result<String> {
        let bytes = self.files.get(&self.normalize(path)).ok_or(io::ErrorKind::NotFound)?;
        Ok(decode(bytes)?.into_owned())
    }
}
