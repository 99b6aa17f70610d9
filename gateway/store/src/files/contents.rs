//! The earlier contents of files, in `undo/`, each under its hash.
//!
//! A content is first *staged* for its call, as `HASH.CALL`. When the call has ended it is either
//! *committed*, by a rename to `HASH`, or discarded, because the file did not change. So naming a
//! file leaves no copy of it behind, and no call can discard what another needs. What a dead
//! process has staged stays, and is found by its call's id.
//!
//! `usage` holds the bytes in use and the time of the last sweep, and its lock orders the sweeps
//! of all processes. A call only adds to that number. The folder is listed when the number passes
//! the quota, and once an hour, which also corrects the number after a crash.
//!
//! Contents are not synced, as the tools' own writes are not. One that a power cut has damaged no
//! longer has its hash, and counts as gone.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use toolgate_config::UndoSettings;
use toolgate_core::{from_micros, micros};
use toolgate_wire::digest::sha256;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::folder::{StateFolder, create_private, ensure_private_folder};

const USAGE_FILE: &str = "usage";
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// The least that a content counts for, as a file takes a block of the disk.
const MIN_BYTES: u64 = 4096;

#[derive(Debug, Clone)]
pub struct KeptContents {
    pub(super) state: StateFolder,
    /// The state folder with its links resolved, once that has been needed.
    pub(super) real_state: OnceLock<Option<PathBuf>>,
    pub(super) settings: UndoSettings,
}

impl Store {
    pub fn kept_contents(&self, settings: UndoSettings) -> KeptContents {
        KeptContents { state: self.inner.folder.clone(), real_state: OnceLock::new(), settings }
    }
}

/// What a content of this size counts for against the quota.
pub(super) fn weight(bytes: u64) -> u64 {
    bytes.max(MIN_BYTES)
}

impl KeptContents {
    pub fn settings(&self) -> &UndoSettings {
        &self.settings
    }

    /// What the ledger knows this state folder by.
    pub fn folder_id(&self) -> Result<String> {
        self.state.id()
    }

    /// Keeps `content` for `call`. Returns the bytes that this adds, to be [counted](Self::count).
    pub fn stage(&self, call: &str, hash: &str, content: &[u8]) -> io::Result<i64> {
        let path = self.staged(call, hash).ok_or(io::ErrorKind::InvalidInput)?;
        ensure_private_folder(&self.state.kept_contents())?;
        let mut file = match create_private(&path) {
            // Another file of this call has the same content.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(0),
            created => created?,
        };
        if let Err(error) = file.write_all(content) {
            let _ = fs::remove_file(&path);
            return Err(error);
        }
        Ok(weight(content.len() as u64).cast_signed())
    }

    /// Waits until what was staged is on disk, for a caller that is about to remove the original.
    pub fn sync(&self, call: &str, hash: &str) -> io::Result<()> {
        File::open(self.staged(call, hash).ok_or(io::ErrorKind::InvalidInput)?)?.sync_all()
    }

    /// Returns the bytes that this adds: none, or fewer than none if the content was there already.
    pub fn commit(&self, call: &str, hash: &str) -> i64 {
        let Some((staged, kept)) = self.staged(call, hash).zip(self.committed(hash)) else {
            return 0;
        };
        let replaced = fs::metadata(&kept).map_or(0, |kept| weight(kept.len()).cast_signed());
        // What cannot be renamed stays staged, where it is found all the same.
        if fs::rename(staged, kept).is_ok() { -replaced } else { 0 }
    }

    /// Returns the bytes that this adds, which are fewer than none.
    pub fn discard(&self, call: &str, hash: &str) -> i64 {
        let Some(path) = self.staged(call, hash) else { return 0 };
        let removed = fs::metadata(&path).and_then(|metadata| {
            fs::remove_file(&path)?;
            Ok(weight(metadata.len()))
        });
        -removed.unwrap_or(0).cast_signed()
    }

    /// The content that `call` kept, and the file that has it. `None` if it is gone or damaged.
    pub fn find(&self, call: &str, hash: &str) -> Option<(PathBuf, Vec<u8>)> {
        [self.staged(call, hash)?, self.committed(hash)?].into_iter().find_map(|path| {
            let content = fs::read(&path).ok()?;
            (sha256(&content) == hash).then_some((path, content))
        })
    }

    /// Adds to the bytes in use, and removes what is too old or over the quota. What `call` has
    /// staged is spared.
    pub fn count(&self, added: i64, call: &str) -> Result<()> {
        let folder = self.state.kept_contents();
        match self.count_under_lock(added, call) {
            // Nothing has been kept yet.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            counted => counted.map_err(StoreError::at(&folder)),
        }
    }

    fn count_under_lock(&self, added: i64, call: &str) -> io::Result<()> {
        let mut options = File::options();
        options.mode(0o600).read(true).write(true).create(true).truncate(false);
        let mut file = options.open(self.state.kept_contents().join(USAGE_FILE))?;
        file.lock()?;
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let interval = SWEEP_INTERVAL.min(self.settings.lifetime);
        let usage = Usage::parse(&text)
            .map(|usage| Usage { bytes: usage.bytes.saturating_add_signed(added), ..usage });
        let usage = match usage {
            Some(usage) if usage.bytes <= self.settings.quota && usage.is_within(interval) => usage,
            _ => Usage { bytes: self.sweep(call)?, swept_at: SystemTime::now() },
        };
        // The width is fixed, so that nothing is left of a longer line.
        let line = format!("{:020} {:020}\n", usage.bytes, micros(usage.swept_at));
        file.write_all_at(line.as_bytes(), 0)
    }

    /// Returns the bytes that are left.
    fn sweep(&self, call: &str) -> io::Result<u64> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.state.kept_contents())? {
            let entry = entry?;
            // Another process may have committed or discarded it since it was listed.
            if let Ok(metadata) = entry.metadata()
                && entry.file_name() != USAGE_FILE
            {
                entries.push((metadata.modified()?, weight(metadata.len()), entry.path()));
            }
        }
        entries.sort();
        let mut used: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        let quota = self.settings.quota;
        // Some room is made, or each further call would have to list the folder again.
        let wanted = if used > quota { quota - quota / 20 } else { quota };
        for (kept_at, bytes, path) in entries {
            let is_expired = kept_at.elapsed().is_ok_and(|age| age > self.settings.lifetime);
            if used <= wanted && !is_expired {
                break;
            }
            let is_spared = path.extension().is_some_and(|staged_by| staged_by == call);
            if !is_spared && fs::remove_file(path).is_ok() {
                used -= bytes;
            }
        }
        Ok(used)
    }

    /// `None` for a hash or an id that could name another file. Both may come from the ledger.
    fn staged(&self, call: &str, hash: &str) -> Option<PathBuf> {
        let is_id = !call.is_empty() && call.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if is_id { Some(self.committed(hash)?.with_extension(call)) } else { None }
    }

    fn committed(&self, hash: &str) -> Option<PathBuf> {
        let digits = hash.strip_prefix("sha256:")?;
        let is_hex = digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hex.then(|| self.state.kept_contents().join(digits))
    }
}

struct Usage {
    bytes: u64,
    swept_at: SystemTime,
}

impl Usage {
    fn parse(text: &[u8]) -> Option<Self> {
        let (bytes, swept_at) = str::from_utf8(text).ok()?.trim().split_once(' ')?;
        Some(Self { bytes: bytes.parse().ok()?, swept_at: from_micros(swept_at.parse().ok()?) })
    }

    fn is_within(&self, interval: Duration) -> bool {
        self.swept_at.elapsed().is_ok_and(|since| since < interval)
    }
}
