//! `ledger stream`.
//!
//! The cursor is saved only after the lines that it stands for have been written, so a stop at any
//! moment leaves no gap. How a repeat is avoided depends on where the lines go: see [`Pipe`] and
//! [`LogFile`]. With a cursor to keep, signals are caught, and end the command between two pages.

mod cursor_file;
mod log_file;
mod pipe;

use std::io;
use std::path::Path;

use cursor_file::CursorFile;
use log_file::LogFile;
use pipe::Pipe;
use toolgate_config::Config;
use toolgate_ops::audit::StreamFormat;
use toolgate_store::{Cursor, EntryPage};

use super::args::{Start, StreamArgs, StreamKind};
use super::open_for_queries;
use super::pages::Pages;
use crate::error::Error;
use crate::signals::Signals;

enum Destination {
    Stdout(Pipe),
    File(LogFile),
}

struct Shipper {
    format: StreamFormat,
    destination: Destination,
    cursor_file: Option<CursorFile>,
}

pub async fn run(config: &Config, args: StreamArgs) -> Result<(), Error> {
    let StreamArgs { kind, follow, cursor_file, output, limit, entries, filter, .. } = args;
    let filter = entries.filter(filter)?;
    let is_resumable = cursor_file.is_some() || output.is_some();
    let signals = is_resumable.then(Signals::new).transpose().map_err(Error::Process)?;
    let mut shipper = Shipper {
        format: match kind {
            StreamKind::Jsonl => StreamFormat::JsonLines,
            StreamKind::Ocsf => StreamFormat::Ocsf,
        },
        cursor_file: cursor_file.map(CursorFile::open).transpose()?,
        destination: match output {
            Some(path) => Destination::File(LogFile::open(path)?),
            None => Destination::Stdout(Pipe::of_stdout()?),
        },
    };
    let start = shipper.kept_cursor().map(Start::After).or(entries.after);
    let pages = Pages::new(config, open_for_queries(config).await?, start, filter).await?;
    let shipped = shipper.ship_all(pages.following(follow).limited_to(limit), signals).await;
    if let (Err(Error::Output(_)), Destination::Stdout(pipe), Some(file)) =
        (&shipped, &shipper.destination, &mut shipper.cursor_file)
        && let Some(cursor) = pipe.cursor_before_unread()
    {
        file.save(cursor)?;
    }
    shipped
}

impl Shipper {
    /// The later of the cursor file's and the output's own.
    fn kept_cursor(&self) -> Option<Cursor> {
        let saved = self.cursor_file.as_ref().and_then(CursorFile::cursor);
        let written = match &self.destination {
            Destination::File(file) => file.last_cursor.as_ref(),
            Destination::Stdout(_) => None,
        };
        match (saved, written) {
            (Some(saved), Some(written)) if !saved.has_reached(written) => Some(written.clone()),
            _ => saved.or(written).cloned(),
        }
    }

    async fn ship_all(
        &mut self,
        mut pages: Pages<'_>,
        mut signals: Option<Signals>,
    ) -> Result<(), Error> {
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    error = self.destination.closed() => Err(error.into()),
                    page = pages.next() => page,
                }
            };
            let page = match &mut signals {
                Some(signals) => signals.or_interrupted(next).await.unwrap_or(Ok(None))?,
                None => next.await?,
            };
            match page {
                Some(page) => self.ship(page)?,
                None => return Ok(()),
            }
        }
    }

    fn ship(&mut self, page: EntryPage) -> Result<(), Error> {
        let lines = page.entries.iter().map(|entry| self.format.line(entry) + "\n");
        match (&mut self.destination, &mut self.cursor_file) {
            (Destination::File(file), _) => file.append(&lines.collect::<String>())?,
            (Destination::Stdout(pipe), None) => pipe.write(&lines.collect::<String>())?,
            (Destination::Stdout(pipe), Some(cursor_file)) => {
                let mut before = &page.start;
                cursor_file.save(before)?;
                for (line, entry) in lines.zip(&page.entries) {
                    pipe.write_tracked(&line, before)?;
                    cursor_file.save(&entry.cursor)?;
                    before = &entry.cursor;
                }
            }
        }
        self.cursor_file.iter_mut().try_for_each(|file| file.save(&page.cursor))
    }
}

impl Destination {
    /// Ends when nobody can read what is written.
    async fn closed(&self) -> io::Error {
        match self {
            Self::Stdout(pipe) => pipe.closed().await,
            Self::File(_) => std::future::pending().await,
        }
        io::ErrorKind::BrokenPipe.into()
    }
}

fn unusable(file: &Path, cause: impl ToString) -> Error {
    Error::Unreadable { file: file.to_owned(), cause: cause.to_string() }
}

/// Two streams on one file would repeat each other's lines.
fn lock(file: &std::fs::File, path: &Path) -> Result<(), Error> {
    file.try_lock().map_err(|error| match error {
        std::fs::TryLockError::WouldBlock => unusable(path, "another `ledger stream` is using it"),
        std::fs::TryLockError::Error(error) => unusable(path, error),
    })
}
