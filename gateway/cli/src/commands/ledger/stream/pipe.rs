//! Standard output, which is often a pipe to a program that ships the lines on.
//!
//! A line that has been written may still lie in the pipe when its reader dies. Linux tells how
//! many bytes do, so the cursor can be put back before the first line that nobody has read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use tokio::io::Interest;
use tokio::net::unix::pipe::Sender;
use toolgate_store::Cursor;

/// The most that Linux lets a pipe hold.
const MAX_PIPE_BYTES: u64 = 1 << 20;

pub struct Pipe {
    /// It has no buffer, so that a line has left the process before its cursor is saved.
    file: File,
    /// Set if it is a pipe. Nothing is written through it, so the pipe can stay blocking.
    watched: Option<Sender>,
    written: u64,
    /// For each line that may still be in the pipe, where it begins and the cursor before it.
    recent: VecDeque<(u64, Cursor)>,
}

impl Pipe {
    pub fn of_stdout() -> io::Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut watched = None;
        if file.metadata()?.file_type().is_fifo() {
            // Where it cannot be watched, the next write shows that it is closed.
            watched = Sender::from_file_unchecked(file.try_clone()?).ok();
        }
        Ok(Self { file, watched, written: 0, recent: VecDeque::new() })
    }

    pub fn write(&mut self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        // Unlike `write_all`, this knows how much was written before a failure.
        while !rest.is_empty() {
            match self.file.write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.written += count as u64;
                    rest = rest.get(count..).unwrap_or_default();
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Writes a line that follows the cursor `before`.
    pub fn write_tracked(&mut self, line: &str, before: &Cursor) -> io::Result<()> {
        let surely_read = self.written.saturating_sub(MAX_PIPE_BYTES);
        while self.recent.get(1).is_some_and(|(start, _)| *start <= surely_read) {
            self.recent.pop_front();
        }
        self.recent.push_back((self.written, before.clone()));
        self.write(line)
    }

    /// Ends when the pipe has lost its reader.
    pub async fn closed(&self) {
        match &self.watched {
            Some(watched) if watched.ready(Interest::ERROR).await.is_ok() => {}
            _ => std::future::pending().await,
        }
    }

    /// The cursor before the first line that is still in the pipe, if one is.
    pub fn cursor_before_unread(&self) -> Option<&Cursor> {
        let unread = rustix::io::ioctl_fionread(self.watched.as_ref()?).ok()?;
        let read = self.written.saturating_sub(unread);
        let (_, cursor) = self.recent.iter().rfind(|(start, _)| *start <= read)?;
        (unread > 0).then_some(cursor)
    }
}
