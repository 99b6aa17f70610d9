//! Notices when the contents of files change.
//!
//! Files are polled, through any links. That behaves the same for every editor, for Kubernetes'
//! swapped links and on network file systems, where change notifications each differ.
//!
//! Only contents count as a change. Metadata serves to save work: a file is not read again while
//! its inode, length and times stay as they are. Two writes within one tick of the file system's
//! clock leave the same times, so metadata is trusted only once it has outlasted such a tick.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Instant, sleep};

/// The coarsest clock that file systems have, which is FAT's.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// Polls a set of files, off the runtime's threads.
///
/// ```ignore
/// let mut watcher = FileWatcher::new(move || vec![path.clone()]);
/// while watcher.changed(Duration::from_secs(1)).await.is_ok() {
///     // Read the file, in `spawn_blocking`. It may be gone, or half written.
/// }
/// ```
///
/// A new watcher has seen nothing, so its first poll reports a change, and none can fall between
/// the caller's own first reading and the watcher's. Where reading again for nothing would do
/// harm, call [`poll_blocking`](Self::poll_blocking) before that first reading.
#[derive(Clone)]
pub struct FileWatcher {
    list_files: Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>,
    /// What the last poll found. A file that was listed and could not be read has `None`.
    seen: BTreeMap<PathBuf, Option<SeenFile>>,
}

impl FileWatcher {
    /// `list_files` is called for each poll, so the set may change. It may block.
    pub fn new(list_files: impl Fn() -> Vec<PathBuf> + Send + Sync + 'static) -> Self {
        Self { list_files: Arc::new(list_files), seen: BTreeMap::new() }
    }

    /// Polls every `interval`, until a file has changed, come or gone since the last poll.
    ///
    /// Cancelling this loses no change. It fails if the runtime is shutting down.
    pub async fn changed(&mut self, interval: Duration) -> Result<(), JoinError> {
        let before = self.fingerprint();
        loop {
            sleep(interval).await;
            if self.poll().await? != before {
                return Ok(());
            }
        }
    }

    /// What the files hold now, for a caller that keeps its own time.
    pub async fn poll(&mut self) -> Result<Fingerprint, JoinError> {
        let mut next = self.clone();
        *self = spawn_blocking(move || {
            next.poll_blocking();
            next
        })
        .await?;
        Ok(self.fingerprint())
    }

    /// Like [`poll`](Self::poll), on the calling thread. It needs no runtime.
    pub fn poll_blocking(&mut self) -> Fingerprint {
        let earlier = std::mem::take(&mut self.seen);
        for path in (self.list_files)() {
            let file = SeenFile::poll(&path, earlier.get(&path).copied().flatten());
            // Why a file cannot be read is for the caller to report, when it reads the file.
            self.seen.insert(path, file.ok());
        }
        self.fingerprint()
    }

    fn fingerprint(&self) -> Fingerprint {
        let digests = self.seen.iter().map(|(path, file)| (path.clone(), file.map(|f| f.digest)));
        Fingerprint(digests.collect())
    }
}

/// What the watched files held at one poll. Two are equal if the names and contents are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fingerprint(BTreeMap<PathBuf, Option<[u8; 32]>>);

impl Fingerprint {
    /// The files that were listed for `earlier`, and are no longer.
    pub fn removed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a Path> {
        earlier.0.keys().filter(|path| !self.0.contains_key(*path)).map(PathBuf::as_path)
    }
}

#[derive(Clone, Copy)]
struct SeenFile {
    digest: [u8; 32],
    stamp: FileStamp,
    stamp_first_seen: Instant,
    last_read: Instant,
}

impl SeenFile {
    fn poll(path: &Path, earlier: Option<Self>) -> io::Result<Self> {
        // Opening a file makes NFS fetch its metadata afresh, which `stat` alone does not.
        let file = File::open(path)?;
        let stamp = FileStamp::of(&file.metadata()?);
        let now = Instant::now();
        let stamp_first_seen = match earlier {
            Some(earlier) if earlier.stamp == stamp => {
                if earlier.last_read > earlier.stamp_first_seen + CLOCK_TICK {
                    return Ok(earlier);
                }
                earlier.stamp_first_seen
            }
            _ => now,
        };
        // The limit keeps a link to a device from being read for ever.
        let digest = digest(file.take(stamp.length))?;
        Ok(Self { digest, stamp, stamp_first_seen, last_read: now })
    }
}

/// The metadata that a write or a replacement alters.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileStamp {
    device: u64,
    inode: u64,
    length: u64,
    /// In seconds and nanoseconds.
    modified: (i64, i64),
    /// Unlike `modified`, this cannot be set back, as `cp -p` and `rsync` do.
    status_changed: (i64, i64),
}

impl FileStamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            status_changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

fn digest(contents: impl Read) -> io::Result<[u8; 32]> {
    let mut contents = BufReader::new(contents);
    let mut hasher = Sha256::new();
    loop {
        let chunk = contents.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hasher.finalize().into());
        }
        hasher.update(chunk);
        let length = chunk.len();
        contents.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use tokio::time::timeout;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(1);

    fn watching(path: &Path) -> FileWatcher {
        let path = path.to_owned();
        FileWatcher::new(move || vec![path.clone()])
    }

    async fn has_changed(watcher: &mut FileWatcher) -> bool {
        timeout(INTERVAL * 10, watcher.changed(INTERVAL)).await.is_ok_and(|polled| polled.is_ok())
    }

    #[tokio::test(start_paused = true)]
    async fn each_change_of_contents_is_reported_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let mut watcher = watching(&path);
        assert!(has_changed(&mut watcher).await, "a new watcher has seen nothing");
        for contents in [Some("one"), Some("two"), Some(""), None, Some("two")] {
            match contents {
                Some(contents) => fs::write(&path, contents).unwrap(),
                None => fs::remove_file(&path).unwrap(),
            }
            assert!(has_changed(&mut watcher).await, "{contents:?}");
        }
        fs::write(&path, "two").unwrap();
        assert!(!has_changed(&mut watcher).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_swapped_link_is_followed() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        symlink("..data/file", at("file")).unwrap();
        let mut watcher = watching(&at("file"));
        for version in ["..1", "..2"] {
            fs::create_dir(at(version)).unwrap();
            fs::write(at(version).join("file"), version).unwrap();
            symlink(version, at("..next")).unwrap();
            fs::rename(at("..next"), at("..data")).unwrap();
            assert!(has_changed(&mut watcher).await);
            assert!(!has_changed(&mut watcher).await);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_file_is_read_until_its_metadata_has_outlasted_a_tick_and_then_no_more() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut watcher = watching(file.path());
        let start = Instant::now();
        let last_read = |watcher: &FileWatcher| watcher.seen[file.path()].unwrap().last_read;
        watcher.poll_blocking();
        assert!(!has_changed(&mut watcher).await);
        assert_eq!(last_read(&watcher) - start, CLOCK_TICK + INTERVAL);
        fs::write(file.path(), "more").unwrap();
        assert!(has_changed(&mut watcher).await);
    }
}
