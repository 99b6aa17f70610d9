//! Logins on disk, for their owner only: a folder for each issuer, and a file for each server and
//! principal. All here blocks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use toolgate_wire::digest::sha256_hex;

use crate::grant::{Client, Granted};

const VERSION: u32 = 1;

/// Its client and its refresh token go to this token endpoint, and nowhere else.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    version: u32,
    pub issuer: String,
    pub token_endpoint: String,
    pub resource: String,
    /// Without the secret, if that is in the configuration.
    pub client: Client,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In seconds since 1970: when it was granted, and when it expires.
    times: (u64, Option<u64>),
    /// Those that were asked for, and those that the server has missed since.
    pub scopes: Vec<String>,
}

impl Stored {
    pub fn new(
        issuer: String,
        token_endpoint: String,
        resource: String,
        client: Client,
        scopes: Vec<String>,
        granted: Granted,
    ) -> Self {
        let (access_token, refresh_token, times) = Default::default();
        Self {
            version: VERSION,
            issuer,
            token_endpoint,
            resource,
            client,
            access_token,
            refresh_token,
            times,
            scopes,
        }
        .renewed(granted)
    }

    pub fn renewed(self, Granted { access_token, refresh_token, lifetime }: Granted) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self {
            access_token,
            refresh_token: refresh_token.or(self.refresh_token),
            times: (now, lifetime.map(|time| now + time.as_secs())),
            ..self
        }
    }

    /// The access token's whole lifetime, and what is left of it.
    pub fn lifetime(&self) -> Option<(Duration, Duration)> {
        let (granted, expires) =
            (Duration::from_secs(self.times.0), Duration::from_secs(self.times.1?));
        Some((
            expires.saturating_sub(granted),
            expires.saturating_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?),
        ))
    }
}

#[derive(Clone)]
pub struct Shelf {
    folder: PathBuf,
    name: String,
}

impl Shelf {
    pub fn new(folder: &Path, namespace: &str, server: &str, principal: Option<&str>) -> Self {
        Self {
            folder: folder.to_owned(),
            name: sha256_hex(
                serde_json::json!([namespace, server, principal]).to_string().as_bytes(),
            ) + ".json",
        }
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let issuers = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        issuers.map(|issuer| issuer.path().join(&self.name)).filter(|file| file.is_file())
    }

    /// Shuts other processes out until it is dropped, since a refresh token may work only once.
    pub fn lock(&self) -> io::Result<File> {
        create_private(&self.folder)?;
        let guard = File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(&self.name).with_extension("lock"))?;
        guard.lock()?;
        Ok(guard)
    }

    pub fn is_empty(&self) -> bool {
        self.files().next().is_none()
    }

    pub fn read(&self) -> io::Result<Option<Stored>> {
        let Some(file) = self.files().next() else { return Ok(None) };
        let stored = serde_json::from_slice::<Stored>(&fs::read(&file)?)
            .ok()
            .filter(|stored| stored.version == VERSION);
        stored.map(Some).ok_or_else(|| {
            io::Error::other(format!("{} is damaged, or of a newer toolgate", file.display()))
        })
    }

    /// In one step, and in place of one from any other issuer.
    pub fn write(&self, stored: &Stored) -> io::Result<()> {
        let folder = self.folder.join(sha256_hex(stored.issuer.as_bytes()));
        create_private(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(&serde_json::to_vec(stored)?)?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(&self.name))?;
        self.files().filter(|file| !file.starts_with(&folder)).try_for_each(fs::remove_file)
    }

    pub fn clear(&self) -> io::Result<()> {
        self.files().try_for_each(fs::remove_file)
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
