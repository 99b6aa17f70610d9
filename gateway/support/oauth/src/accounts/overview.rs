//! Accounts as the configuration's namespaces see them: how each stands, and removing many at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::{StreamExt, stream};
use toolgate_config::{AccountKind, Config, Namespace, UpstreamSource};
use toolgate_store::Listed;
use url::Url;

use super::record::{Account, StoredLogin};
use super::{AccountError, AccountKey, Accounts, Disconnected, FORGET_DELAY, Lookup, namespace_of};
use crate::OAuthUpstream;

/// How many accounts are removed, and so revoked, at a time.
const REMOVALS_AT_ONCE: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AccountState {
    Connected,
    /// It has expired, or the service has refused it.
    Ended,
    /// Why it cannot be decrypted or parsed.
    Unreadable(String),
    /// Its namespace is gone, or now has another server or takes another kind of account.
    Unused,
}

/// What may be shown of an account.
pub struct AccountSummary {
    pub namespace: String,
    /// `None` for the shared account.
    pub principal: Option<String>,
    pub state: AccountState,
    /// `None` for an account that cannot be read, as is the next.
    pub is_login: Option<bool>,
    pub connected_at: Option<SystemTime>,
    /// When it ends, if it is a login that nothing can renew.
    pub ends_at: Option<SystemTime>,
}

impl AccountKey {
    /// `None` if the namespace takes no account.
    pub fn of(namespace: &Namespace, principal: Option<&str>) -> Option<Self> {
        let account = namespace.account()?;
        Some(match &account.kind {
            AccountKind::Login { endpoint, .. } => {
                let server = Url::parse(&endpoint.url.to_string()).ok()?;
                Self::of_login(&namespace.name, &server, principal)
            }
            AccountKind::PastedToken { .. } => {
                Self::of_pasted_token(&namespace.name, &account.server, principal)
            }
        })
    }
}

impl OAuthUpstream {
    /// `None` if the namespace takes no login.
    pub fn of(namespace: &Namespace) -> Option<Self> {
        let AccountKind::Login { oauth, endpoint } = &namespace.account()?.kind else {
            return None;
        };
        Self::new(&namespace.name, endpoint, Arc::clone(oauth)).ok()
    }
}

impl AccountSummary {
    fn new(namespace: &str, principal: Option<&str>, account: Result<&Account, String>) -> Self {
        let login = account.as_ref().ok().and_then(|account| account.login());
        let has_ended = login.is_some_and(|login| !login.can_give_token() || login.was_refused)
            || account.as_ref().is_ok_and(|account| account.was_token_refused);
        let since_1970 =
            |account: &Account| Duration::from_micros(account.connected_at.unsigned_abs());
        Self {
            namespace: namespace.to_owned(),
            principal: principal.map(String::from),
            is_login: account.is_ok().then_some(login.is_some()),
            connected_at: account.as_ref().ok().map(|account| UNIX_EPOCH + since_1970(account)),
            ends_at: login.and_then(|login| login.ends_at()),
            state: match account {
                Err(why) => AccountState::Unreadable(why),
                Ok(_) if has_ended => AccountState::Ended,
                Ok(_) => AccountState::Connected,
            },
        }
    }
}

impl Accounts {
    /// A principal's account for `namespace`. `None` if they have none that it could use.
    pub async fn summary(
        &self,
        namespace: &Namespace,
        principal: &str,
    ) -> Result<Option<AccountSummary>, AccountError> {
        let Some(key) = AccountKey::of(namespace, Some(principal)) else { return Ok(None) };
        let summary = |account| AccountSummary::new(&namespace.name, Some(principal), account);
        let found = self.find(&key).await?;
        Ok(match &found {
            Lookup::Found(account) if fits(namespace, &account.value) => {
                Some(summary(Ok(&account.value)))
            }
            Lookup::Unreadable(why) => Some(summary(Err(why.clone()))),
            Lookup::Found(_) | Lookup::Missing => None,
        })
    }

    /// All accounts, by namespace and principal.
    pub async fn list(&self, config: &Config) -> Result<Vec<AccountSummary>, AccountError> {
        let mut all = Vec::new();
        for Listed { id, principal, value } in self.records()?.list(None).await? {
            let principal = principal_of(&principal);
            let account = match value {
                Ok(account) => Ok(account),
                Err(error) => Err(self.why_unreadable(error)?),
            };
            let account = account.as_ref().map_err(String::clone);
            let is_used = |namespace: &Namespace| {
                let is_its_own = AccountKey::of(namespace, principal)
                    .is_some_and(|key| id.starts_with(&key.id()));
                // Nothing is known of the server of a namespace that lacks a variable here.
                matches!(namespace.source, UpstreamSource::Unavailable(_))
                    || (is_its_own
                        && (principal.is_none() || namespace.takes_own_accounts())
                        && account.iter().all(|account| fits(namespace, account)))
            };
            let name = namespace_of(&id);
            let is_used = config.namespace(name).is_some_and(|namespace| is_used(namespace));
            let mut summary = AccountSummary::new(name, principal, account);
            if !is_used {
                summary.state = AccountState::Unused;
            }
            all.push(summary);
        }
        all.sort_by(|a, b| (&a.namespace, &a.principal).cmp(&(&b.namespace, &b.principal)));
        Ok(all)
    }

    /// Everybody's logins to `upstream` that can be read.
    pub(crate) async fn logins_at(
        &self,
        upstream: &OAuthUpstream,
    ) -> Result<Vec<StoredLogin>, AccountError> {
        let mut all = self.records()?.list(None).await?;
        all.retain(|listed| {
            listed.id.starts_with(&upstream.key(principal_of(&listed.principal)).id())
        });
        Ok(all.iter().filter_map(|listed| listed.value.as_ref().ok()?.login().cloned()).collect())
    }

    /// Removes all of a principal's accounts, revokes their logins, and returns once no gateway
    /// uses any. It leaves the event in the ledger to its caller.
    pub async fn remove_all_of(
        &self,
        config: &Config,
        principal: &str,
    ) -> Result<Vec<Disconnected>, AccountError> {
        let stored = self.records()?.list(Some(principal)).await?;
        let mut names = BTreeSet::from_iter(stored.iter().map(|listed| namespace_of(&listed.id)));
        // A login may still be a file.
        let taking_accounts = config.namespaces.iter().filter(|own| own.account().is_some());
        names.extend(taking_accounts.map(|namespace| namespace.name.as_str()));
        let accounts = names.into_iter().map(|name| (name.to_owned(), principal.to_owned()));
        self.remove_all(config, accounts.collect()).await
    }

    /// Removes everybody's accounts for a namespace, as [`Self::remove_all_of`] does a principal's.
    pub async fn remove_all_at(
        &self,
        config: &Config,
        namespace: &str,
    ) -> Result<Vec<Disconnected>, AccountError> {
        self.take_over_files(config).await?;
        let stored = self.records()?.list(None).await?;
        let own = stored.into_iter().filter(|listed| namespace_of(&listed.id) == namespace);
        let owners = own.map(|listed| listed.principal).chain([String::new()]);
        self.remove_all(config, owners.map(|owner| (namespace.to_owned(), owner)).collect()).await
    }

    /// `accounts` are named by their namespaces and owners.
    async fn remove_all(
        &self,
        config: &Config,
        accounts: BTreeSet<(String, String)>,
    ) -> Result<Vec<Disconnected>, AccountError> {
        let removals = stream::iter(accounts).map(|(namespace, owner)| async move {
            let upstream = config.namespace(&namespace).and_then(|own| OAuthUpstream::of(own));
            self.remove(&namespace, principal_of(&owner), upstream.as_ref()).await
        });
        // All run to their ends, so that one failure leaves no other login removed and not revoked.
        let results: Vec<_> = removals.buffered(REMOVALS_AT_ONCE).collect().await;
        tokio::time::sleep(FORGET_DELAY).await;
        results.into_iter().filter_map(Result::transpose).collect()
    }
}

/// The store has an empty name for the owner of a shared account.
fn principal_of(owner: &str) -> Option<&str> {
    (!owner.is_empty()).then_some(owner)
}

/// Whether `account` is of the kind that `namespace` takes, and from the issuer that it names.
fn fits(namespace: &Namespace, account: &Account) -> bool {
    match (OAuthUpstream::of(namespace), account.login()) {
        (Some(upstream), Some(login)) => upstream.has_issued(login),
        (upstream, login) => upstream.is_none() && login.is_none(),
    }
}
