//! Connects, updates and disconnects accounts.

use std::sync::Arc;

use serde_json::json;
use toolgate_core::Event;
use toolgate_store::Stored;

use super::record::{Account, Credential, StoredLogin};
use super::{AccountError, AccountKey, Accounts, FORGET_DELAY, Lookup, namespace_of};
use crate::{OAuthUpstream, Revocation};

/// How often an update is tried again after losing to another writer.
const MAX_UPDATE_TRIES: usize = 32;
const MAX_TOKEN_BYTES: usize = 8 << 10;
/// A token is redacted wherever it appears, so a shorter one would take ordinary words with it.
const MIN_TOKEN_BYTES: usize = 8;

/// An account that has been removed.
#[derive(Debug)]
pub struct Disconnected {
    pub namespace: String,
    pub revocation: Revocation,
}

#[derive(Debug, thiserror::Error)]
pub enum PastedTokenError {
    #[error("the token is empty")]
    Empty,
    #[error("the token has fewer than {MIN_TOKEN_BYTES} characters; paste all of it")]
    TooShort,
    #[error("the token is longer than {MAX_TOKEN_BYTES} bytes; paste the token alone")]
    TooLong,
    #[error("the token has a line break or a character outside ASCII; paste the token alone")]
    NotPlain,
    #[error(transparent)]
    Account(#[from] AccountError),
}

impl Accounts {
    /// Stores a token that a person has pasted, without the white space around it.
    pub async fn paste_token(&self, key: &AccountKey, text: &str) -> Result<(), PastedTokenError> {
        let token = text.trim();
        match token.len() {
            0 => return Err(PastedTokenError::Empty),
            length if length < MIN_TOKEN_BYTES => return Err(PastedTokenError::TooShort),
            length if length > MAX_TOKEN_BYTES => return Err(PastedTokenError::TooLong),
            _ => {}
        }
        if !token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(PastedTokenError::NotPlain);
        }
        Ok(self.connect(key, Credential::PastedToken(token.to_owned())).await?)
    }

    /// Notes whether the service has just turned the pasted `token` away.
    pub async fn note_answer(
        &self,
        key: &AccountKey,
        token: &str,
        was_refused: bool,
    ) -> Result<(), AccountError> {
        // Nearly every answer changes nothing, and then costs no query.
        let known = self.last_read(key);
        if !was_refused && known.is_none_or(|account| !account.value.was_token_refused) {
            return Ok(());
        }
        let Lookup::Found(account) = self.find(key).await? else { return Ok(()) };
        let mut account = Arc::unwrap_or_clone(account);
        let is_same =
            matches!(&account.value.credential, Credential::PastedToken(own) if own == token);
        if is_same && account.value.was_token_refused != was_refused {
            account.value.was_token_refused = was_refused;
            // If another process has changed it meanwhile, the next answer is noted instead.
            self.records()?.replace(&mut account).await?;
        }
        self.read_afresh(key);
        Ok(())
    }

    /// Removes a principal's account for a namespace, or the shared one, and returns once no
    /// gateway uses it. A login is revoked too, if `upstream` is given. `None` if there was none.
    pub async fn disconnect(
        &self,
        namespace: &str,
        principal: Option<&str>,
        upstream: Option<&OAuthUpstream>,
    ) -> Result<Option<Disconnected>, AccountError> {
        let removed = self.remove(namespace, principal, upstream).await?;
        if removed.is_some() {
            self.record("logged_out", namespace, principal)?;
        }
        // Also if there was none, as another process may have removed it a moment ago.
        tokio::time::sleep(FORGET_DELAY).await;
        Ok(removed)
    }

    /// Stores `credential` in place of any earlier one, and returns once no gateway uses that.
    pub(crate) async fn connect(
        &self,
        key: &AccountKey,
        credential: Credential,
    ) -> Result<(), AccountError> {
        let records = self.records()?;
        let earlier = records.list(Some(key.owner())).await?;
        let mut record = self.new_record(key, Account::connected_now(credential))?;
        records.put(&mut record).await?;
        self.record("logged_in", &key.namespace, key.principal.as_deref())?;
        self.remove_file(key).await?;
        let mut has_replaced = false;
        for old in earlier.iter().filter(|old| old.id.starts_with(&key.id())) {
            has_replaced = true;
            let is_another_replicas = self.is_per_replica() && old.value.is_err();
            if old.id != record.id && !is_another_replicas {
                records.remove(&old.id).await?;
            }
        }
        if has_replaced {
            tokio::time::sleep(FORGET_DELAY).await;
        }
        Ok(())
    }

    /// Applies `change` to the latest version of the login in `known`, and stores it if `change`
    /// says so. Says whether that login is still there: one that is gone is never brought back.
    pub(crate) async fn update_login(
        &self,
        known: &Stored<Account>,
        change: impl Fn(&mut StoredLogin) -> bool,
    ) -> Result<bool, AccountError> {
        let records = self.records()?;
        for _ in 0..MAX_UPDATE_TRIES {
            let Some(mut latest) = records.get(&known.id).await? else { return Ok(false) };
            if latest.value.connected_at != known.value.connected_at {
                return Ok(false);
            }
            if !latest.value.login_mut().is_some_and(&change)
                || records.replace(&mut latest).await?
            {
                return Ok(true);
            }
        }
        Err(AccountError::Contended)
    }

    /// Takes out the accounts for the namespace's earlier servers, and other replicas', as well.
    pub(super) async fn remove(
        &self,
        namespace: &str,
        principal: Option<&str>,
        upstream: Option<&OAuthUpstream>,
    ) -> Result<Option<Disconnected>, AccountError> {
        let mut was_there = false;
        let key = upstream.map(|upstream| upstream.key(principal));
        if let Some(key) = &key {
            // This takes over a file that can be read, so that its login is revoked too.
            self.find(key).await?;
            was_there = self.remove_file(key).await?;
        }
        let records = self.records()?;
        let mut taken = Vec::new();
        for listed in records.list(Some(principal.unwrap_or_default())).await? {
            if namespace_of(&listed.id) == namespace {
                was_there = true;
                match records.take(&listed.id).await {
                    Ok(account) => taken.extend(account),
                    Err(error) => drop(self.why_unreadable(error)?),
                }
            }
        }
        let mut revocation = Revocation::NotOffered;
        for account in taken {
            // The configured client's secret is for the current server's issuer alone.
            let is_current = key.as_ref().is_some_and(|key| account.id.starts_with(&key.id()));
            if is_current && let (Some(upstream), Some(login)) = (upstream, account.value.login()) {
                revocation = upstream.revoke(login).await;
            }
        }
        Ok(was_there.then(|| Disconnected { namespace: namespace.to_owned(), revocation }))
    }

    fn record(
        &self,
        event: &str,
        namespace: &str,
        principal: Option<&str>,
    ) -> Result<(), AccountError> {
        let detail = json!({ "namespace": namespace, "principal": principal });
        self.store()?.append_event(Event::now(event, detail));
        Ok(())
    }
}
