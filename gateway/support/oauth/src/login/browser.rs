//! A login from the account page.
//!
//! It is kept in the store under the hash of its `state`, so any replica can finish it. It names
//! the principal and the browser session that began it, and whoever first comes back with its
//! `state` uses it up. So an authorization URL that is passed on attaches nothing: the other
//! person's return is refused, and the code that they were given can no longer be brought in.
//!
//! An issuer that does not name itself in its answer (RFC 9207) is told from another by the
//! redirect URI (RFC 9700, section 4.4.2.2). Each namespace has its own, and an answer is taken
//! only at the URI that its login began with.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolgate_adapter::UpstreamError;
use toolgate_store::{AuthRecord, Stored};
use toolgate_wire::digest::sha256_hex;
use url::Url;

use super::pending::{Connected, PendingLogin, param};
use super::plan::LoginPlan;
use super::registration;
use crate::{AccountError, Accounts, OAuthUpstream};

const LIFETIME: Duration = Duration::from_secs(600);

/// Who is at the account page.
#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    pub principal: &'a str,
    pub session_id: &'a str,
}

/// A login that waits for a browser to come back. Its JSON is a stored format.
#[derive(Serialize, Deserialize)]
pub struct BrowserLogin {
    pub namespace: String,
    principal: String,
    session_id: String,
    pending: PendingLogin,
}

impl AuthRecord for BrowserLogin {
    const KIND: &'static str = "pending_login";
    const IS_SECRET: bool = true;
}

impl BrowserLogin {
    /// Returns the page to send the browser to. `redirect_uri` is the namespace's own.
    pub async fn begin(
        accounts: &Accounts,
        upstream: &OAuthUpstream,
        visitor: Visitor<'_>,
        redirect_uri: String,
    ) -> Result<Url, UpstreamError> {
        let OAuthUpstream { namespace, settings, .. } = upstream;
        let plan = LoginPlan::discover(accounts, upstream, Some(visitor.principal)).await?;
        let had_unfinished = drop_unfinished(accounts, namespace, visitor.principal).await?;
        let client = match registration::configured_client(settings, &plan.issuer) {
            Some(client) => client,
            None => {
                registration::shared_client(
                    accounts,
                    upstream,
                    &plan,
                    &redirect_uri,
                    had_unfinished,
                )
                .await?
            }
        };
        let (url, pending) = PendingLogin::begin(upstream, plan, client, redirect_uri)?;
        let id = sha256_hex(pending.state.as_bytes());
        let now = SystemTime::now();
        let login = Self {
            namespace: namespace.clone(),
            principal: visitor.principal.to_owned(),
            session_id: visitor.session_id.to_owned(),
            pending,
        };
        let mut record = Stored::new(&id, visitor.principal, login, Some(now + LIFETIME));
        accounts.store()?.records().put(&mut record).await.map_err(AccountError::from)?;
        Ok(url)
    }

    /// Uses up the login that a browser has come back from, to `redirect_uri` with `query`. `None`
    /// unless this visitor began it, in this session, with that URI, and a short time ago. A
    /// browser that is not signed in uses it up too.
    pub async fn take(
        accounts: &Accounts,
        visitor: Option<Visitor<'_>>,
        redirect_uri: &str,
        query: &str,
    ) -> Result<Option<Self>, AccountError> {
        let Some(state) = param(query, "state") else { return Ok(None) };
        let records = accounts.store()?.records::<Self>();
        let id = sha256_hex(state.as_bytes());
        // Read first, so that a stranger's guess does not cost a write.
        if records.get(&id).await?.is_none() {
            return Ok(None);
        }
        let login = records.take(&id).await?.map(|taken| taken.value);
        Ok(login.filter(|login| visitor.is_some_and(|who| login.is_for(who, redirect_uri))))
    }

    /// Trades the code in `query`, and stores the login as the account of whoever began it.
    pub async fn finish(
        self,
        accounts: &Accounts,
        upstream: &OAuthUpstream,
        query: &str,
    ) -> Result<Connected, UpstreamError> {
        self.pending.finish(accounts, upstream, Some(&self.principal), query).await
    }

    fn is_for(&self, visitor: Visitor<'_>, redirect_uri: &str) -> bool {
        self.principal == visitor.principal
            && self.session_id == visitor.session_id
            && self.pending.redirect_uri == redirect_uri
    }
}

/// Keeps a principal to one waiting login for each namespace. Says whether there was one.
async fn drop_unfinished(
    accounts: &Accounts,
    namespace: &str,
    principal: &str,
) -> Result<bool, AccountError> {
    let records = accounts.store()?.records::<BrowserLogin>();
    let mut was_there = false;
    for listed in records.list(Some(principal)).await? {
        if listed.value.is_ok_and(|login| login.namespace == namespace) {
            was_there |= records.remove(&listed.id).await?;
        }
    }
    Ok(was_there)
}
