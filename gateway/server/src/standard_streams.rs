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
pub fn input() -> (Box<dyn AsyncRead + Send + Unpin>, Option<NonBlockingGuard>) {
    match NonBlockingGuard::open(&io::stdin(), Receiver::from_file_unchecked) {
        Some((pipe, guard)) => (Box::new(pipe), Some(guard)),
        None => (Box::new(tokio::io::stdin()), None),
    }
}

pub fn output() -> (Box<dyn AsyncWrite + Send + Unpin>, Option<NonBlockingGuard>) {
    match NonBlockingGuard::open(&io::stdout(), Sender::from_file_unchecked) {
        Some((pipe, guard)) => (Box::new(pipe), Some(guard)),
        None => (Box::new(tokio::io::stdout()), None),
    }
}

/// Restores a stream's flags when it is dropped, as other processes may share them.
pub struct NonBlockingGuard {
    stream: File,
    original_flags: OFlags,
}

impl NonBlockingGuard {
    /// Makes `stream` non-blocking, and registers it with the runtime. `None` for a terminal or a
    /// file, and for a pipe that is also another standard stream, whose user expects it to block.
    fn open<T>(stream: &dyn AsFd, register: fn(File) -> io::Result<T>) -> Option<(T, Self)> {
        let file = duplicate(stream)?;
        let file_type = file.metadata().ok()?.file_type();
        let is_pollable = file_type.is_fifo() || file_type.is_socket();
        if !is_pollable || standard_streams_on(&file) != 1 {
            return None;
        }
        let original_flags = fcntl_getfl(&file).ok()?;
        let guard = Self { stream: duplicate(stream)?, original_flags };
        fcntl_setfl(&file, original_flags | OFlags::NONBLOCK).ok()?;
        Some((register(file).ok()?, guard))
    }
}

fn duplicate(stream: &dyn AsFd) -> Option<File> {
    stream.as_fd().try_clone_to_owned().map(File::from).ok()
}

/// How many of stdin, stdout and stderr are `file`.
fn standard_streams_on(file: &File) -> usize {
    let inode = |file: &File| file.metadata().ok().map(|about| (about.dev(), about.ino()));
    let all = [duplicate(&io::stdin()), duplicate(&io::stdout()), duplicate(&io::stderr())];
    all.iter().flatten().filter(|other| inode(other) == inode(file)).count()
}

impl Drop for NonBlockingGuard {
    fn drop(&mut self) {
        let _ = fcntl_setfl(&self.stream, self.original_flags);
    }
}
