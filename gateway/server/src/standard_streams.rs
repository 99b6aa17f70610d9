//! Stdin and stdout for the runtime. Tokio's own go through a thread for each read and write, so
//! the pipes and sockets that clients give their children are polled directly.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

/// Keep the guard for as long as the stream.
pub fn input() -> (Box<dyn AsyncRead + Send + Unpin>, Option<Unblocked>) {
    match Unblocked::open(&io::stdin(), Receiver::from_file_unchecked) {
        Some((pipe, guard)) => (Box::new(pipe), Some(guard)),
        None => (Box::new(tokio::io::stdin()), None),
    }
}

pub fn output() -> (Box<dyn AsyncWrite + Send + Unpin>, Option<Unblocked>) {
    match Unblocked::open(&io::stdout(), Sender::from_file_unchecked) {
        Some((pipe, guard)) => (Box::new(pipe), Some(guard)),
        None => (Box::new(tokio::io::stdout()), None),
    }
}

/// Puts a stream's flags back, as they are shared with whoever else has it.
pub struct Unblocked(File, OFlags);

impl Unblocked {
    /// `None` for a terminal or a file, and for a stream that is another of the three too, whose user expects it to block.
    fn open<T>(stream: &dyn AsFd, register: fn(File) -> io::Result<T>) -> Option<(T, Self)> {
        let copy = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from).ok();
        let identity = |file: &File| file.metadata().ok().map(|about| (about.dev(), about.ino()));
        let (file, all) =
            (copy(stream)?, [copy(&io::stdin()), copy(&io::stdout()), copy(&io::stderr())]);
        let users = all.iter().flatten().filter(|other| identity(other) == identity(&file)).count();
        let (kind, flags) = (file.metadata().ok()?.file_type(), fcntl_getfl(&file).ok()?);
        if users != 1 || !(kind.is_fifo() || kind.is_socket()) {
            return None;
        }
        let guard = Self(copy(stream)?, flags);
        fcntl_setfl(&file, flags | OFlags::NONBLOCK).ok()?;
        Some((register(file).ok()?, guard))
    }
}

impl Drop for Unblocked {
    fn drop(&mut self) {
        let _ = fcntl_setfl(&self.0, self.1);
    }
}
