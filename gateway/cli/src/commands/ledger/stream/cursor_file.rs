//! The file in which a stream keeps its cursor.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use toolgate_config::read_text;
use toolgate_store::Cursor;

use super::{lock, unusable};
use crate::error::Error;

const NO_CURSOR: &str = "it holds something other than a cursor; put the `cursor` of the last \
    line that was read in it, or remove it to begin again";

pub struct CursorFile {
    path: PathBuf,
    file: File,
    length: usize,
    cursor: Option<Cursor>,
}

impl CursorFile {
    /// Creates the file if need be, and holds it against other streams.
    pub fn open(path: PathBuf) -> Result<Self, Error> {
        let opened = File::options().write(true).create(true).truncate(false).open(&path);
        let file = opened.map_err(|error| unusable(&path, error))?;
        lock(&file, &path)?;
        let text = read_text(&path).map_err(|error| unusable(&path, error))?;
        let cursor = match text.trim().trim_matches('"') {
            "" => None,
            text => Some(text.parse().map_err(|_| unusable(&path, NO_CURSOR))?),
        };
        let length = file.metadata().map_err(|error| unusable(&path, error))?.len() as usize;
        Ok(Self { path, file, length, cursor })
    }

    pub fn cursor(&self) -> Option<&Cursor> {
        self.cursor.as_ref()
    }

    /// It is one write over the whole file, which a kill cannot split, and cheap enough for each
    /// line. It is not synced: after a power cut an earlier cursor only repeats lines.
    pub fn save(&mut self, cursor: &Cursor) -> Result<(), Error> {
        if self.cursor.as_ref() == Some(cursor) {
            return Ok(());
        }
        let text = cursor.to_string();
        let padding = " ".repeat(self.length.saturating_sub(text.len() + 1));
        let text = format!("{text}{padding}\n");
        self.file.write_all_at(text.as_bytes(), 0).map_err(|error| unusable(&self.path, error))?;
        self.length = text.len();
        self.cursor = Some(cursor.clone());
        Ok(())
    }
}
