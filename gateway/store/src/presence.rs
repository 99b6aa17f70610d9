//! Which gateways are serving from this state folder, and how each is doing.
//!
//! Each keeps a file in `serving/` and holds a lock on it, which the kernel releases however the
//! process ends. The files are read and written under the state folder's lock, so none is seen half
//! written, and of the gateways that one client starts at once, the first names the run for all.
//!
//! With PostgreSQL the gateways need share no folder, so each also keeps a record there, which
//! expires unless it is renewed.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::error::{Result, StoreError};
use crate::folder::{StateFolder, create_private};
use crate::{AuthRecord, Store, Stored};

/// How often a gateway must [renew](PresenceFile::update) its presence in PostgreSQL.
pub const PRESENCE_RENEWAL: Duration = Duration::from_secs(10);

/// What a serving gateway says of itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    pub pid: u32,
    /// Where it listens. `None` for one that serves a client over stdio.
    pub url: Option<String>,
    /// The process of its client, if it shares a run with that client's other gateways.
    pub client_pid: Option<u32>,
    /// The run of its client's calls, over stdio.
    pub run: Option<String>,
    /// Why the files on disk are not the configuration that it has in force.
    pub reload_failure: Option<String>,
    pub namespaces: Vec<ServedNamespace>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServedNamespace {
    pub name: String,
    pub state: String,
    /// Why it is down, if it is.
    pub cause: Option<String>,
    pub tools: usize,
    pub withheld: Vec<WithheldItem>,
    /// What the upstream speaks, or why it is idle.
    pub detail: Option<String>,
    /// The state of its breaker, unless that is closed.
    pub breaker: Option<String>,
    pub queued: usize,
    /// Whether the last canary succeeded.
    pub canary: Option<bool>,
    /// The pinned items that the upstream no longer lists, as the lock names them.
    pub removed: Vec<String>,
}

impl AuthRecord for Presence {
    const KIND: &'static str = "presence";
    const IS_SECRET: bool = false;
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WithheldItem {
    pub name: String,
    pub reason: String,
}

/// Keeps a gateway among those that are serving, until it is dropped or the process dies.
#[derive(Debug)]
pub struct PresenceFile {
    store: Store,
    id: String,
    path: PathBuf,
    locked: Arc<File>,
}

impl Store {
    /// Adds this process to those that are serving. If another has the same `client_pid`,
    /// `presence` takes on its run.
    pub async fn join_serving(&self, mut presence: Presence) -> Result<(PresenceFile, Presence)> {
        let store = self.clone();
        let join = move |folder: &StateFolder| {
            let _guard = folder.lock()?;
            let serving = folder.serving();
            let others = read_all(&serving).map_err(StoreError::at(&serving))?;
            if presence.client_pid.is_some()
                && let Some(sibling) = others.iter().find(|it| it.client_pid == presence.client_pid)
            {
                presence.run.clone_from(&sibling.run);
            }
            let id = Ulid::generate().to_string();
            let path = serving.join(&id);
            let create = || {
                DirBuilder::new().mode(0o700).recursive(true).create(&serving)?;
                let file = create_private(&path)?;
                file.lock()?;
                write(&file, &presence)?;
                Ok(Arc::new(file))
            };
            let locked = create().map_err(StoreError::at(&path))?;
            Ok((PresenceFile { store, id, path, locked }, presence))
        };
        self.inner.folder.in_background(join).await
    }

    /// The gateways that are serving from this machine's state folder, oldest first.
    pub async fn serving(&self) -> Result<Vec<Presence>> {
        let read = |folder: &StateFolder| {
            let _guard = folder.lock()?;
            read_all(&folder.serving()).map_err(StoreError::at(&folder.serving()))
        };
        self.inner.folder.in_background(read).await
    }

    /// The gateways that are serving from this store, on any machine.
    pub async fn serving_anywhere(&self) -> Result<Vec<Presence>> {
        if self.replicas().is_none() {
            return self.serving().await;
        }
        let records = self.records::<Presence>().list(None).await?;
        records.into_iter().map(|record| record.value).collect()
    }
}

impl PresenceFile {
    pub async fn update(&self, presence: Presence) -> Result<()> {
        let file = Arc::clone(&self.locked);
        let path = self.path.clone();
        let expires = SystemTime::now() + 3 * PRESENCE_RENEWAL;
        let mut record = Stored::new(&self.id, "", presence.clone(), Some(expires));
        let update = move |folder: &StateFolder| {
            let _guard = folder.lock()?;
            write(&file, &presence).map_err(StoreError::at(&path))
        };
        self.store.inner.folder.in_background(update).await?;
        if self.store.replicas().is_some() {
            self.store.records().put(&mut record).await?;
        }
        Ok(())
    }
}

fn write(file: &File, presence: &Presence) -> io::Result<()> {
    let json = serde_json::to_vec(presence)?;
    file.write_all_at(&json, 0)?;
    file.set_len(json.len() as u64)
}

/// Reads the files of those that are alive, and removes the others.
fn read_all(serving: &Path) -> io::Result<Vec<Presence>> {
    let entries = match fs::read_dir(serving) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut all = Vec::new();
    for path in paths {
        if File::open(&path)?.try_lock_shared().is_ok() {
            fs::remove_file(path)?;
            continue;
        }
        // A full disk can cut a file short, which must not keep another gateway from starting.
        match serde_json::from_slice(&fs::read(&path)?) {
            Ok(presence) => all.push(presence),
            Err(error) => tracing::warn!("{} cannot be read: {error}", path.display()),
        }
    }
    Ok(all)
}
