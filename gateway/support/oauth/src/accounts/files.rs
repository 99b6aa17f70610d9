//! Takes over the logins that earlier releases kept as plain files.
//!
//! Under `tokens/` in the state folder there is a folder for each issuer, and in it a file for each
//! login, named by [`AccountKey::digest`]. A file does not say whose it is, so it can be taken over
//! only by working out its name. It is removed once the store has the login.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toolgate_config::{Config, McpTransport};
use url::Url;

use super::record::{Account, Credential, StoredLogin};
use super::{AccountError, AccountKey, Accounts, Lookup};

const VERSION: u32 = 1;
/// How far back the ledger is read for the names of principals who have logged in.
const MAX_EVENTS: u32 = 20_000;

#[derive(Deserialize)]
struct LoginFile {
    version: u32,
    #[serde(flatten)]
    login: StoredLogin,
}

/// The file of one login, which other processes keep away from until this is dropped.
struct LockedFile {
    path: PathBuf,
    lock_path: PathBuf,
    _lock: File,
}

impl Accounts {
    /// Moves each file into the store whose principal is in the configuration or in the ledger. A
    /// file that cannot be moved costs only its owner, and is tried again when it is needed.
    pub async fn take_over_files(&self, config: &Config) -> Result<(), AccountError> {
        if self.files_left().await?.is_empty() {
            return Ok(());
        }
        let configured = config.gateway.principals.all().map(|known| Some(known.name.to_string()));
        self.take_over_files_of(config, configured.chain([None]).collect()).await?;
        if self.files_left().await?.is_empty() {
            return Ok(());
        }
        let events = self.store()?.reader().events(MAX_EVENTS).await?;
        let logins = events.iter().filter(|event| event.name == "logged_in");
        let names = logins.filter_map(|event| event.detail.get("principal")?.as_str());
        self.take_over_files_of(config, names.map(|name| Some(name.to_owned())).collect()).await
    }

    /// The files that have not been taken over.
    pub async fn files_left(&self) -> Result<Vec<PathBuf>, AccountError> {
        self.in_folder(login_files).await
    }

    /// The folder stays after its last file has been taken over.
    pub(super) async fn has_had_files(&self) -> Result<bool, AccountError> {
        self.in_folder(Path::try_exists).await
    }

    async fn take_over_files_of(
        &self,
        config: &Config,
        principals: BTreeSet<Option<String>>,
    ) -> Result<(), AccountError> {
        let files = self.files_left().await?;
        for namespace in &config.namespaces {
            let Some(McpTransport::Http(endpoint)) = namespace.mcp().map(|mcp| &mcp.endpoint)
            else {
                continue;
            };
            let Ok(server) = Url::parse(&endpoint.url.to_string()) else { continue };
            for principal in &principals {
                let key = AccountKey::of_login(&namespace.name, &server, principal.as_deref());
                let name = file_name(&key);
                if files.iter().any(|file| file.ends_with(&name))
                    && let Err(error) = self.take_over_file(&key).await
                {
                    tracing::warn!("a login to `{}` stays a file: {error}", namespace.name);
                }
            }
        }
        Ok(())
    }

    pub(super) async fn take_over_file(&self, key: &AccountKey) -> Result<(), AccountError> {
        let name = file_name(key);
        let Some(file) = self.in_folder(move |folder| LockedFile::open(folder, &name)).await?
        else {
            return Ok(());
        };
        let path = file.path.clone();
        let is_stored = match self.read(key).await? {
            // Another replica's login came first, or a removal was interrupted.
            Lookup::Found(_) => true,
            Lookup::Missing | Lookup::Unreadable(_) => {
                let account = self.in_folder(move |_| read_account(&path)).await?;
                let mut record = self.new_record(key, account)?;
                self.records()?.add(&mut record).await?
            }
        };
        if is_stored {
            self.in_folder(move |_| file.remove()).await?;
        }
        Ok(())
    }

    /// Says whether `key` had a file.
    pub(super) async fn remove_file(&self, key: &AccountKey) -> Result<bool, AccountError> {
        let name = file_name(key);
        let remove = move |folder: &Path| {
            let file = LockedFile::open(folder, &name)?;
            file.map_or(Ok(false), |file| file.remove().map(|()| true))
        };
        self.in_folder(remove).await
    }

    /// Runs `work`, which may block, off the runtime.
    async fn in_folder<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, AccountError> {
        let folder = self.0.files.clone();
        let done = tokio::task::spawn_blocking(move || work(&folder)).await;
        done.unwrap_or_else(|error| Err(error.into())).map_err(AccountError::File)
    }
}

impl LockedFile {
    /// `None` if there is no such file. Blocks.
    fn open(folder: &Path, name: &str) -> io::Result<Option<Self>> {
        let find =
            || Ok::<_, io::Error>(login_files(folder)?.into_iter().find(|f| f.ends_with(name)));
        if find()?.is_none() {
            return Ok(None);
        }
        // A gateway of an earlier release holds this lock while it refreshes the login.
        let lock_path = folder.join(name).with_extension("lock");
        let lock = File::options().create(true).append(true).open(&lock_path)?;
        lock.lock()?;
        Ok(find()?.map(|path| Self { path, lock_path, _lock: lock }))
    }

    fn remove(self) -> io::Result<()> {
        fs::remove_file(&self.path)?;
        // What is left holds no secret, and the folder may have other logins.
        let _ = fs::remove_file(&self.lock_path);
        let _ = self.path.parent().map(fs::remove_dir);
        Ok(())
    }
}

fn file_name(key: &AccountKey) -> String {
    format!("{}.json", key.digest(&key.server))
}

/// The login files in `folder`. Blocks.
pub(super) fn login_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for issuer in entries(folder)? {
        let is_login = |file: &PathBuf| file.extension().is_some_and(|ending| ending == "json");
        files.extend(entries(&issuer)?.into_iter().filter(is_login));
    }
    Ok(files)
}

/// Empty if `folder` is not there, or is a file.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::read_dir(folder) {
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect(),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn read_account(path: &Path) -> io::Result<Account> {
    match serde_json::from_slice(&fs::read(path)?) {
        Ok(LoginFile { version: VERSION, login }) => {
            Ok(Account::connected_now(Credential::Login(Box::new(login))))
        }
        // The parser's own message could quote a token.
        _ => Err(io::Error::other(format!("{} is damaged", path.display()))),
    }
}
