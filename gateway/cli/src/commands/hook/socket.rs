//! The socket between the `hook` command and the resident process.
//!
//! It is in the state folder, so only the deployment's owner can reach it. A connection carries one
//! exchange: a line of JSON, then the event's bytes, and a line of JSON in reply. The command keeps
//! its end open while it waits, so that the resident notices a client that has given up.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use toolgate_config::Gateway;
use toolgate_hooks::Answer;
use toolgate_wire::digest::sha256_hex;

const FOLDER: &str = "hooks";
/// A resident answers the hooks that it has before it stops, and closes the store.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// The first line on a connection.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    /// The event follows, in this many bytes.
    Event { request: Request, bytes: usize },
    /// The connection is closed once the resident has let go of the store.
    Stop,
}

/// What the command knows beside its event.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub client: String,
    pub principal: String,
    pub home: Option<PathBuf>,
    pub project: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Answer {
        stdout: String,
        stderr: String,
        status: u8,
    },
    /// The files have changed. The resident has done nothing with the event, and is stopping.
    Outdated,
}

pub struct Socket {
    folder: PathBuf,
    name: String,
}

/// A socket's file, for as long as it is the one that this process has bound.
pub struct Bound {
    socket: Socket,
    inode: u64,
}

impl Socket {
    /// The name is that of one configuration and one binary, so that after an upgrade no hook is
    /// answered by the old one, and no two versions need to understand each other.
    pub fn of(gateway: &Gateway) -> io::Result<Self> {
        let binary = fs::metadata(std::env::current_exe()?)?;
        let identity = (&gateway.file, binary.ino(), binary.mtime(), binary.mtime_nsec());
        let mut name = sha256_hex(format!("{identity:?}").as_bytes());
        name.truncate(16);
        Ok(Self { folder: gateway.state.join(FOLDER), name })
    }

    /// `None` if no resident has taken the event.
    pub fn ask(&self, request: &Request, event: &str) -> io::Result<Option<Answer>> {
        let Ok(mut stream) = self.connect() else { return Ok(None) };
        let opening = Opening::Event { request: request.clone(), bytes: event.len() };
        let mut line = String::new();
        let exchanged = write_line(&mut stream, &opening)
            .and_then(|()| stream.write_all(event.as_bytes()))
            .and_then(|()| BufReader::new(&stream).read_line(&mut line));
        match exchanged {
            // A resident that was stopping has closed the connection unread.
            Err(error) if is_unread(&error) => return Ok(None),
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            exchanged => exchanged?,
        };
        Ok(match serde_json::from_str(&line)? {
            Response::Answer { stdout, stderr, status } => Some(Answer { stdout, stderr, status }),
            Response::Outdated => None,
        })
    }

    /// `None` if another resident is listening already.
    pub fn bind(self) -> io::Result<Option<(UnixListener, Bound)>> {
        DirBuilder::new().mode(0o700).recursive(true).create(&self.folder)?;
        let _guard = self.lock()?;
        if self.connect().is_ok() {
            return Ok(None);
        }
        remove_if_present(&self.path())?;
        let listener = UnixListener::bind(self.address()?)?;
        let inode = fs::metadata(self.path())?.ino();
        Ok(Some((listener, Bound { socket: self, inode })))
    }

    fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.address()?)
    }

    /// An address holds only about 100 bytes, which a project's path can exceed. So this enters the
    /// socket's folder, and gives the name alone. All other paths of a hook are absolute.
    fn address(&self) -> io::Result<&str> {
        std::env::set_current_dir(&self.folder)?;
        Ok(&self.name)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    /// Keeps two residents from replacing each other's socket.
    fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.folder)?;
        folder.lock()?;
        Ok(folder)
    }
}

impl Bound {
    pub fn is_in_place(&self) -> bool {
        fs::metadata(self.socket.path()).is_ok_and(|file| file.ino() == self.inode)
    }

    /// Call this while the listener is still open, or its inode could be a successor's.
    pub fn remove(&self) -> io::Result<()> {
        let _guard = self.socket.lock()?;
        if self.is_in_place() { remove_if_present(&self.socket.path()) } else { Ok(()) }
    }
}

/// Stops the processes that answer hooks from this state folder, for work that needs the store to
/// itself. The next hook starts one again.
pub fn stop_residents(gateway: &Gateway) -> io::Result<()> {
    let folder = gateway.state.join(FOLDER);
    let sockets = match fs::read_dir(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        sockets => sockets?,
    };
    let here = std::env::current_dir()?;
    for entry in sockets {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let connected = Socket { folder: folder.clone(), name }.connect();
        std::env::set_current_dir(&here)?;
        // A resident that was killed leaves its socket behind.
        let Ok(mut stream) = connected else { continue };
        stream.set_read_timeout(Some(STOP_TIMEOUT))?;
        match write_line(&mut stream, &Opening::Stop).and_then(|()| stream.read(&mut [0])) {
            Err(error) if !is_unread(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn is_unread(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

fn write_line(stream: &mut UnixStream, opening: &Opening) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(opening)?).as_bytes())
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
