//! The environment of this process: its variables, and the machine's file system.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Environment, read_text};

/// The process's variables and the machine's files. Its methods block.
#[derive(Debug, Clone, Copy)]
pub struct HostEnvironment;

impl Environment for HostEnvironment {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    /// Without a working folder the path stays relative, and opening it reports the cause.
    fn absolute(&self, path: &Path) -> PathBuf {
        std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize()
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn is_dir(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn read_text(&self, path: &Path) -> io::Result<String> {
        read_text(path)
    }
}
