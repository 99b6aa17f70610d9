//! Accounts: each principal's credential for a namespace, or the shared one, kept in the store.
//!
//! An account's id is made of its namespace, its principal and its server. So a namespace whose
//! `url` is edited finds no account, and the new server never gets the old one's token.
//!
//! Calls read accounts through a cache whose entries last [`FORGET_DELAY`]. Whoever removes or
//! replaces an account waits that long before saying so. Only accounts that can give a token are
//! cached, so a new one is seen at once.
//!
//! Replicas without `encryption_key` each encrypt under their own key, and cannot read one
//! another's accounts. There an id has a random suffix, and each replica uses the one it can read.

mod changes;
mod files;
mod overview;
mod record;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use changes::{Disconnected, PastedTokenError};
pub use overview::{AccountState, AccountSummary};
pub(crate) use record::{Account, Credential, StoredLogin};
use tokio::sync::{Mutex, RwLock, RwLockReadGuard};
use tokio::time::Instant;
use toolgate_adapter::UpstreamError;
use toolgate_config::Gateway;
use toolgate_store::{LedgerReader, Records, Store, StoreError, Stored};
use toolgate_wire::digest::sha256_hex;
use url::Url;

use crate::{discovery, random_text, rejected};

/// A running gateway stops using an account at most this long after it is removed or replaced.
pub const FORGET_DELAY: Duration = Duration::from_millis(100);
const MAX_CACHED: u64 = 4096;
/// The cache drops an entry, and so a credential, after this long.
const CACHE_RETENTION: Duration = Duration::from_secs(10);
/// How long a process that is ending waits for a refresh to be stored.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);
const ON_ANOTHER_REPLICA: &str = "it was made on another replica, and replicas share accounts \
    only if they all have the same `encryption_key` in `[store]`";

#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a login under tokens/ in the state folder cannot be used: {0}")]
    File(io::Error),
    #[error("the store is not open: {0}")]
    NoStore(String),
    #[error("the account keeps being changed by others")]
    Contended,
    #[error("the system gave no random bytes: {0}")]
    Random(io::Error),
}

impl From<AccountError> for UpstreamError {
    fn from(error: AccountError) -> Self {
        rejected(format!("its login cannot be read or kept: {error}"))
    }
}

/// Which account is meant.
#[derive(Clone)]
pub struct AccountKey {
    pub namespace: String,
    /// Where the credential may be sent.
    server: String,
    /// `None` for the shared account.
    pub principal: Option<String>,
}

impl AccountKey {
    pub fn of_login(namespace: &str, server: &Url, principal: Option<&str>) -> Self {
        Self::of_pasted_token(namespace, &discovery::canonical(server), principal)
    }

    pub fn of_pasted_token(namespace: &str, server: &str, principal: Option<&str>) -> Self {
        Self {
            namespace: namespace.to_owned(),
            server: server.to_owned(),
            principal: principal.map(String::from),
        }
    }

    /// Hides the `server`, whose URL can hold a secret.
    fn digest(&self, server: &str) -> String {
        let key = serde_json::json!([self.namespace, server, self.principal]);
        sha256_hex(key.to_string().as_bytes())
    }

    fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.digest(self.server.trim_end_matches('/')))
    }

    /// The principal as the store has it.
    fn owner(&self) -> &str {
        self.principal.as_deref().unwrap_or_default()
    }
}

pub(crate) enum Lookup {
    Missing,
    /// Why it cannot be decrypted or parsed.
    Unreadable(String),
    Found(Arc<Stored<Account>>),
}

/// All accounts. Clones share one cache. The default has no store, and so no account.
#[derive(Clone, Default)]
pub struct Accounts(Arc<Inner>);

struct Inner {
    store: Option<Store>,
    /// Why there is no store, if one may exist.
    open_failure: Option<String>,
    /// The folder in which earlier releases kept logins.
    files: PathBuf,
    /// Replicas share the database, and not the key.
    is_per_replica: bool,
    /// By id, with the time at which each read began.
    cache: moka::sync::Cache<String, (Instant, Arc<Stored<Account>>)>,
    /// Whether the process is ending. A refresh holds a read lock until its outcome is stored.
    is_ending: RwLock<bool>,
    /// By the id of the client, so that users who arrive together register it once.
    registrations: moka::sync::Cache<String, Arc<Mutex<()>>>,
}

impl Default for Inner {
    fn default() -> Self {
        let cache = moka::sync::Cache::builder().max_capacity(MAX_CACHED);
        Self {
            store: None,
            open_failure: None,
            files: PathBuf::new(),
            is_per_replica: false,
            cache: cache.time_to_live(CACHE_RETENTION).build(),
            is_ending: RwLock::default(),
            registrations: moka::sync::Cache::new(MAX_CACHED),
        }
    }
}

impl Accounts {
    pub fn new(store: Store, gateway: &Gateway) -> Self {
        Self(Arc::new(Inner {
            is_per_replica: store.replicas().is_some() && gateway.stores.encryption_keys.is_empty(),
            store: Some(store),
            files: files_folder(gateway),
            ..Inner::default()
        }))
    }

    /// For a command that needs no store of its own. It opens one only if there can be accounts,
    /// and a store that cannot be opened fails only the upstreams that need an account.
    pub async fn open_if_any(gateway: &Gateway) -> Self {
        let open = async {
            let folder = files_folder(gateway);
            let files = tokio::task::spawn_blocking(move || files::login_files(&folder)).await;
            let has_files = matches!(files, Ok(Ok(files)) if !files.is_empty());
            if !has_files && LedgerReader::open(gateway).await?.is_none() {
                return Ok(None);
            }
            Store::open(gateway).await.map(Some)
        };
        match open.await {
            Ok(Some(store)) => Self::new(store, gateway),
            Ok(None) => Self::default(),
            Err(error) => {
                Self(Arc::new(Inner { open_failure: Some(error.to_string()), ..Inner::default() }))
            }
        }
    }

    /// Closes the store that [`Self::open_if_any`] has opened.
    pub async fn close(&self) -> Result<(), StoreError> {
        self.finish_refreshes().await;
        match &self.0.store {
            Some(store) => store.close().await,
            None => Ok(()),
        }
    }

    /// Waits until the refreshes that are under way are stored, and lets no other begin, as their
    /// refresh tokens would end with the process.
    pub async fn finish_refreshes(&self) {
        match tokio::time::timeout(SETTLE_TIMEOUT, self.0.is_ending.write()).await {
            Ok(mut is_ending) => *is_ending = true,
            Err(_) => {
                tracing::warn!("a refreshed login is not stored, and may have to be made again")
            }
        }
    }

    /// Whether there is a login that can still give a token.
    pub async fn has_login(
        &self,
        namespace: &str,
        server: &Url,
        principal: Option<&str>,
    ) -> Result<bool, AccountError> {
        let key = AccountKey::of_login(namespace, server, principal);
        let account = self.readable(&key).await?;
        Ok(account.is_some_and(|it| it.value.login().is_some_and(StoredLogin::can_give_token)))
    }

    /// The token that was pasted for this server. It is a secret.
    pub async fn pasted_token(
        &self,
        namespace: &str,
        server: &str,
        principal: Option<&str>,
    ) -> Result<Option<String>, AccountError> {
        let key = AccountKey::of_pasted_token(namespace, server, principal);
        Ok(self.readable(&key).await?.and_then(|account| match &account.value.credential {
            Credential::PastedToken(token) => Some(token.clone()),
            Credential::Login(_) => None,
        }))
    }

    /// Fails if the store has records that no key here decrypts, as after a slip in the setting.
    pub async fn check_keys(&self) -> Result<(), AccountError> {
        match &self.0.store {
            Some(store) if !self.is_per_replica() => Ok(store.check_keys().await?),
            _ => Ok(()),
        }
    }

    /// Whether an account that is made here is of no use to the other replicas.
    pub fn is_per_replica(&self) -> bool {
        self.0.is_per_replica
    }

    pub(crate) fn open_failure(&self) -> Option<&str> {
        self.0.open_failure.as_deref()
    }

    /// [`Self::find`], as it was at most [`FORGET_DELAY`] ago.
    pub(crate) async fn find_cached(&self, key: &AccountKey) -> Result<Lookup, AccountError> {
        let id = key.id();
        let now = Instant::now();
        if let Some((read_at, account)) = self.0.cache.get(&id)
            && now < read_at + FORGET_DELAY
        {
            return Ok(Lookup::Found(account));
        }
        // Boxed, so that it does not enlarge the future of every call.
        let found = Box::pin(self.find(key)).await?;
        if let Lookup::Found(account) = &found
            && account.value.can_give_token()
        {
            self.0.cache.insert(id, (now, Arc::clone(account)));
        }
        Ok(found)
    }

    /// The account as [`Self::find_cached`] last read it, which may be out of date.
    pub(crate) fn last_read(&self, key: &AccountKey) -> Option<Arc<Stored<Account>>> {
        self.0.cache.get(&key.id()).map(|(_, account)| account)
    }

    /// Has the next [`Self::find_cached`] read the store.
    pub(crate) fn read_afresh(&self, key: &AccountKey) {
        self.0.cache.invalidate(&key.id());
    }

    /// Reads an account from the store, after taking over its file if it still is one.
    pub(crate) async fn find(&self, key: &AccountKey) -> Result<Lookup, AccountError> {
        if self.0.store.is_none() && self.0.open_failure.is_none() {
            return Ok(Lookup::Missing);
        }
        let found = self.read(key).await?;
        if matches!(found, Lookup::Found(_)) || !self.has_had_files().await? {
            return Ok(found);
        }
        match self.take_over_file(key).await {
            // Also without a file, as another process may have taken it over since the first read.
            Ok(()) => self.read(key).await,
            Err(error @ AccountError::File(_)) => Ok(Lookup::Unreadable(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Keeps [`Self::finish_refreshes`] waiting until the guard is dropped. `None` after that.
    pub(crate) async fn begin_refresh(&self) -> Option<RwLockReadGuard<'_, bool>> {
        let is_ending = self.0.is_ending.read().await;
        (!*is_ending).then_some(is_ending)
    }

    pub(crate) fn registration_turn(&self, id: &str) -> Arc<Mutex<()>> {
        self.0.registrations.get_with_by_ref(id, Arc::default)
    }

    pub(crate) fn store(&self) -> Result<&Store, AccountError> {
        let why = || self.open_failure().unwrap_or("this command has none").to_owned();
        self.0.store.as_ref().ok_or_else(|| AccountError::NoStore(why()))
    }

    pub(crate) fn records(&self) -> Result<Records<'_, Account>, AccountError> {
        Ok(self.store()?.records())
    }

    /// An account that cannot be read counts as absent, as its owner can connect it again.
    async fn readable(
        &self,
        key: &AccountKey,
    ) -> Result<Option<Arc<Stored<Account>>>, AccountError> {
        Ok(match self.find_cached(key).await? {
            Lookup::Found(account) => Some(account),
            Lookup::Missing => None,
            Lookup::Unreadable(why) => {
                let AccountKey { namespace, principal, .. } = key;
                tracing::warn!(namespace, principal, "an account cannot be read: {why}");
                None
            }
        })
    }

    async fn read(&self, key: &AccountKey) -> Result<Lookup, AccountError> {
        let id = key.id();
        let mut found = self.read_id(&id).await?;
        if matches!(found, Lookup::Found(_)) || self.store()?.replicas().is_none() {
            return Ok(found);
        }
        for other in self.records()?.list(Some(key.owner())).await? {
            if other.id.starts_with(&id) {
                match other.value {
                    Ok(_) => return self.read_id(&other.id).await,
                    Err(error) => found = Lookup::Unreadable(self.why_unreadable(error)?),
                }
            }
        }
        Ok(found)
    }

    async fn read_id(&self, id: &str) -> Result<Lookup, AccountError> {
        Ok(match self.records()?.get(id).await {
            Ok(Some(account)) => Lookup::Found(Arc::new(account)),
            Ok(None) => Lookup::Missing,
            Err(error) => Lookup::Unreadable(self.why_unreadable(error)?),
        })
    }

    /// Hands `error` back if it is the store's failure, and not one record's.
    fn why_unreadable(&self, error: StoreError) -> Result<String, StoreError> {
        match error {
            StoreError::UnknownKey(_) if self.is_per_replica() => Ok(ON_ANOTHER_REPLICA.into()),
            StoreError::UnknownKey(_)
            | StoreError::Malformed(_)
            | StoreError::DamagedEncryptionKey(_) => Ok(error.to_string()),
            error => Err(error),
        }
    }

    fn new_record(
        &self,
        key: &AccountKey,
        account: Account,
    ) -> Result<Stored<Account>, AccountError> {
        let mut id = key.id();
        if self.is_per_replica() {
            id = format!("{id}/{}", random_text().map_err(AccountError::Random)?);
        }
        Ok(Stored::new(&id, key.owner(), account, None))
    }
}

fn files_folder(gateway: &Gateway) -> PathBuf {
    gateway.state.join("tokens")
}

/// The namespace in the id of an account.
fn namespace_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(namespace, _)| namespace)
}
