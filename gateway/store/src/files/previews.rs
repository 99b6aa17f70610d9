//! The diffs of requests for approval, in `previews/`.
//!
//! They are made by the gateway that holds the call, which knows its server and its redaction
//! rules. They show parts of this machine's files, so they stay out of a database that is shared.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use tempfile::NamedTempFile;
use toolgate_wire::digest::sha256_hex;

use crate::folder::ensure_private_folder;
use crate::{ApprovalRequest, Store};

const MAX_PREVIEWS: usize = 1000;

#[derive(Debug, Clone)]
pub struct PreviewFolder(PathBuf);

impl Store {
    pub fn previews(&self) -> PreviewFolder {
        PreviewFolder(self.inner.folder.previews())
    }
}

impl PreviewFolder {
    /// A preview is stored before its request is opened, so that nobody sees one without the other.
    pub fn put(&self, request: &ApprovalRequest, json: &str) -> io::Result<()> {
        ensure_private_folder(&self.0)?;
        let mut draft = NamedTempFile::new_in(&self.0)?;
        draft.write_all(json.as_bytes())?;
        draft.persist(self.file_of(request))?;
        Ok(())
    }

    /// `None` if none was made on this machine.
    pub fn get(&self, request: &ApprovalRequest) -> Option<String> {
        fs::read_to_string(self.file_of(request)).ok()
    }

    pub fn remove(&self, request: &ApprovalRequest) -> io::Result<()> {
        match fs::remove_file(self.file_of(request)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Removes those that are older than `lifetime`, and the oldest of too many.
    pub fn sweep(&self, lifetime: Duration) -> io::Result<()> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        let with_age = |entry: fs::DirEntry| {
            Some((entry.metadata().ok()?.modified().ok()?.elapsed().ok()?, entry.path()))
        };
        let mut previews = Vec::from_iter(entries.flatten().filter_map(with_age));
        previews.sort();
        for (index, (age, path)) in previews.into_iter().enumerate() {
            if age > lifetime || index >= MAX_PREVIEWS {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn file_of(&self, request: &ApprovalRequest) -> PathBuf {
        let ApprovalRequest { principal, tool, exact_hash, .. } = request;
        self.0.join(sha256_hex(format!("{principal}\0{tool}\0{exact_hash}").as_bytes()))
    }
}
