//! A file that a stream appends to.
//!
//! Its last whole line says how far the stream has got, so no kill can cause a gap or a repeat. It
//! is opened anew for each page, so that it can be rotated.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use toolgate_store::Cursor;
use toolgate_wire::json::Object;

use super::{lock, unusable};
use crate::error::Error;

const SEARCH_BYTES: u64 = 64 << 10;
const NOT_A_STREAM: &str = "it holds something other than the lines of `ledger stream`";
const NOT_A_FILE: &str = "it is not a plain file; leave out -o, and redirect stdout to it";
/// What a line of either format begins with.
const LINE_STARTS: [&[u8]; 2] = [br#"{"cursor":"#, br#"{"activity_id":"#];

pub struct LogFile {
    path: PathBuf,
    _locked: File,
    /// The cursor of the last line that the file had when it was opened.
    pub last_cursor: Option<Cursor>,
}

impl LogFile {
    /// Removes the half of a line that a kill may have left.
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(unusable(&path, NOT_A_FILE));
        }
        let file = open_to_append(&path).map_err(|error| unusable(&path, error))?;
        lock(&file, &path)?;
        let last_cursor = mend(&file).map_err(|error| unusable(&path, error))?;
        Ok(Self { path, _locked: file, last_cursor })
    }

    /// The lines are on disk when it returns, so the cursor that is saved next is never ahead.
    pub fn append(&self, lines: &str) -> Result<(), Error> {
        if lines.is_empty() {
            return Ok(());
        }
        let append = || {
            let mut file = open_to_append(&self.path)?;
            file.write_all(lines.as_bytes())?;
            file.sync_data()
        };
        append().map_err(|error| unusable(&self.path, error))
    }
}

/// Like the ledger, the file is for its owner only.
fn open_to_append(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Cuts the file after its last whole line, and returns the cursor of that. A file that is not a
/// stream's is left as it is.
fn mend(file: &File) -> io::Result<Option<Cursor>> {
    let length = file.metadata()?.len();
    let whole = start_of_line(file, length)?;
    let rest = read(file, whole, length.min(whole + 32))?;
    if !LINE_STARTS.iter().any(|start| rest.starts_with(start) || start.starts_with(&rest)) {
        return Err(io::Error::other(NOT_A_STREAM));
    }
    let mut cursor = None;
    if let Some(end) = whole.checked_sub(1) {
        let line = read(file, start_of_line(file, end)?, end)?;
        cursor = Some(cursor_of(&line).ok_or_else(|| io::Error::other(NOT_A_STREAM))?);
    }
    if whole < length {
        file.set_len(whole)?;
    }
    Ok(cursor)
}

fn cursor_of(line: &[u8]) -> Option<Cursor> {
    let line = Object::parse(str::from_utf8(line).ok()?).ok()?;
    line.object("unmapped").unwrap_or(line).string("cursor")?.parse().ok()
}

/// The offset after the last line feed that comes before `end`.
fn start_of_line(file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let start = end.saturating_sub(SEARCH_BYTES);
        if let Some(index) = read(file, start, end)?.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + index as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

fn read(file: &File, start: u64, end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}
