//! Logins on disk, for their owner only: a folder for each issuer, and in it a file for each server
//! and principal. A server has at most one login, whichever issuer it is from. All here blocks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use toolgate_adapter::UpstreamError;
use toolgate_wire::digest::sha256_hex;

use crate::grant::{IssuedToken, OAuthClient};
use crate::token::{Lifetime, Token};

const VERSION: u32 = 1;
const MAX_SCOPES: usize = 100;

/// A login, whose client and refresh token go to its own token endpoint and nowhere else.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredLogin {
    version: u32,
    pub issuer: String,
    pub token_endpoint: String,
    pub resource: String,
    /// Without the secret, if that is in the configuration.
    pub client: OAuthClient,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// In seconds since 1970: when the access token was issued, and when it expires.
    times: (u64, Option<u64>),
    /// The scopes that were asked for, and those that the server has wanted since.
    pub scopes: Vec<String>,
}

impl StoredLogin {
    pub fn new(
        issuer: String,
        token_endpoint: String,
        resource: String,
        client: OAuthClient,
        scopes: Vec<String>,
        issued: IssuedToken,
    ) -> Self {
        Self {
            version: VERSION,
            issuer,
            token_endpoint,
            resource,
            client,
            access_token: issued.access_token,
            refresh_token: issued.refresh_token,
            times: times_from_now(issued.lifetime),
            scopes,
        }
    }

    /// The refresh token stays unless a new one came.
    pub fn renew(&mut self, issued: IssuedToken) {
        self.access_token = issued.access_token;
        self.refresh_token = issued.refresh_token.or(self.refresh_token.take());
        self.times = times_from_now(issued.lifetime);
    }

    pub fn token(&self) -> Result<Token, UpstreamError> {
        Token::new(self.access_token.clone(), self.lifetime())
    }

    /// Whether the access token is known not to have expired.
    pub fn has_time_left(&self) -> bool {
        self.lifetime().is_some_and(|lifetime| !lifetime.left.is_zero())
    }

    fn lifetime(&self) -> Option<Lifetime> {
        let (issued_at, expires_at) = self.times;
        let expires_at = Duration::from_secs(expires_at?);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
        Some(Lifetime {
            whole: expires_at.saturating_sub(Duration::from_secs(issued_at)),
            left: expires_at.saturating_sub(now),
        })
    }
}

fn times_from_now(lifetime: Option<Duration>) -> (u64, Option<u64>) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    (now, lifetime.map(|lifetime| now + lifetime.as_secs()))
}

/// Where the login for one server and principal is kept.
#[derive(Clone)]
pub struct LoginStore {
    folder: PathBuf,
    file_name: String,
}

impl LoginStore {
    pub fn new(folder: &Path, namespace: &str, server: &str, principal: Option<&str>) -> Self {
        let key = serde_json::json!([namespace, server, principal]).to_string();
        Self { folder: folder.to_owned(), file_name: sha256_hex(key.as_bytes()) + ".json" }
    }

    /// Shuts other processes out until the file is dropped.
    pub fn lock(&self) -> io::Result<File> {
        create_private(&self.folder)?;
        let path = self.folder.join(&self.file_name).with_extension("lock");
        let file = File::options().create(true).append(true).open(path)?;
        file.lock()?;
        Ok(file)
    }

    pub fn is_empty(&self) -> bool {
        self.files().next().is_none()
    }

    pub fn read(&self) -> io::Result<Option<StoredLogin>> {
        let Some(file) = self.files().next() else { return Ok(None) };
        match serde_json::from_slice::<StoredLogin>(&fs::read(&file)?) {
            Ok(login) if login.version == VERSION => Ok(Some(login)),
            // The parser's own message could quote a token.
            _ => {
                let message = format!("{} is damaged, or of a newer toolgate", file.display());
                Err(io::Error::other(message))
            }
        }
    }

    /// Replaces the login in one step, and removes one from any other issuer. Hold the lock.
    pub fn write(&self, login: &StoredLogin) -> io::Result<()> {
        let folder = self.folder.join(sha256_hex(login.issuer.as_bytes()));
        create_private(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(&serde_json::to_vec(login)?)?;
        draft.as_file().sync_all()?;
        draft.persist(folder.join(&self.file_name))?;
        self.files().filter(|file| !file.starts_with(&folder)).try_for_each(fs::remove_file)
    }

    /// Notes the scopes of a challenge, so that the next login asks for them too.
    pub fn add_scopes(&self, scope: &str) -> io::Result<()> {
        let _lock = self.lock()?;
        let Some(mut login) = self.read()? else { return Ok(()) };
        let wanted = scope.split_whitespace().map(String::from);
        let new = Vec::from_iter(wanted.filter(|scope| !login.scopes.contains(scope)));
        if new.is_empty() || login.scopes.len() + new.len() > MAX_SCOPES {
            return Ok(());
        }
        login.scopes.extend(new);
        self.write(&login)
    }

    /// Deletes the login, and says whether there was one.
    pub fn forget(&self) -> io::Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        let _lock = self.lock()?;
        self.files().try_for_each(fs::remove_file)?;
        Ok(true)
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let issuers = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        issuers.map(|issuer| issuer.path().join(&self.file_name)).filter(|file| file.is_file())
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(folder)
}
