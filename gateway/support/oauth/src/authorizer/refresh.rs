//! Renews the token of a stored login.
//!
//! A refresh token may work only once, and all processes and replicas share a login. So a process
//! first writes a lease into the login, by compare-and-swap. The others wait, and then use the
//! token that it has stored. The lease outlasts the token request, and ends if its holder dies.
//!
//! The outcome is stored whatever has happened to the lease, and again and again until the store
//! takes it, as it holds the only good refresh token. It is dropped only if the login has been
//! disconnected or replaced meanwhile.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};
use toolgate_adapter::UpstreamError;
use toolgate_config::ResourceIndicator;
use toolgate_core::micros;
use toolgate_store::{StoreError, Stored};

use super::{Authorizer, SHUTTING_DOWN};
use crate::accounts::{Account, AccountError, Lookup, StoredLogin};
use crate::grant::{IssuedToken, TokenAudience, TokenEndpoint, TokenError, TokenRequest};
use crate::{Token, discovery};

/// Longer than the 15 seconds that a token request can take.
const LEASE: Duration = Duration::from_secs(25);
/// How long a lease that has ended is watched before it is taken. After an outage of the store,
/// this lets its holder write first.
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
const MAX_WAIT: Duration = Duration::from_secs(60);
const STORE_RETRY: Duration = Duration::from_millis(250);
const MAX_STORE_OUTAGE: Duration = Duration::from_secs(24 * 3600);
const BUSY: &str = "other gateways keep trying to refresh its login";

/// Another process's lease, as this one has watched it.
#[derive(Default)]
struct LeaseWatch(Option<(i64, Instant)>);

impl LeaseWatch {
    /// Whether the lease that ends at `until` may be taken. Clocks can differ, so one that has been
    /// watched for a whole lease is over too.
    fn is_abandoned(&mut self, until: i64, now: SystemTime) -> bool {
        self.0.take_if(|(watched, _)| *watched != until);
        let (_, since) = self.0.get_or_insert_with(|| (until, Instant::now()));
        let enough = if until < micros(now) { GRACE } else { LEASE + GRACE };
        since.elapsed() >= enough
    }
}

impl Authorizer {
    /// `None` if there is no better token than `old`.
    pub(super) async fn renew_login(
        &self,
        old: Option<&Token>,
    ) -> Result<Option<Token>, UpstreamError> {
        let deadline = Instant::now() + MAX_WAIT;
        let mut watch = LeaseWatch::default();
        while Instant::now() < deadline {
            let account = self.require_login(self.accounts.find(&self.key).await?)?;
            let login = account.value.login().ok_or_else(|| self.no_login())?;
            // What is known of the stored token, if this process has been using it.
            let known = old.filter(|old| old.text == login.access_token);
            if known.is_some_and(Token::is_in_backoff) {
                return Ok(None);
            }
            let stored = token_of(&account, login)?;
            let is_rejected = known.is_some_and(Token::is_rejected);
            if stored.is_usable() && !is_rejected {
                return Ok(Some(stored));
            }
            // It is only due to be renewed, so it will do if that cannot be done now.
            let fallback = (!is_rejected && login.has_time_left()).then_some(stored);
            if login.refresh_token.is_none() {
                if fallback.is_some() {
                    return Ok(fallback);
                }
                return Err(self.give_up(&account, is_rejected).await);
            }
            let now = SystemTime::now();
            if let Some(until) = login.leased_until
                && !watch.is_abandoned(until, now)
            {
                if fallback.is_some() && micros(now) < until {
                    return Ok(fallback);
                }
                sleep(POLL).await;
            } else if let Some(token) = self.refresh_under_lease(account, fallback).await? {
                return Ok(Some(token));
            }
        }
        Err(UpstreamError::unavailable(BUSY))
    }

    /// For a login that nothing can renew. A service may refuse a good token for one request, so
    /// the next call tries it again.
    async fn give_up(&self, account: &Stored<Account>, is_rejected: bool) -> UpstreamError {
        if !is_rejected {
            return self.needs_login("its login has expired");
        }
        *self.current.lock() = None;
        self.note_refusal(account, true).await;
        self.needs_login("it has turned its login away")
    }

    /// `None` if the login has changed under this process, and must be read again.
    async fn refresh_under_lease(
        &self,
        account: Arc<Stored<Account>>,
        fallback: Option<Token>,
    ) -> Result<Option<Token>, UpstreamError> {
        let Some(_under_way) = self.accounts.begin_refresh().await else {
            return fallback.map(Some).ok_or_else(|| UpstreamError::unavailable(SHUTTING_DOWN));
        };
        let mut account = Arc::unwrap_or_clone(account);
        let Some(login) = account.value.login_mut() else { return Ok(None) };
        login.leased_until = Some(micros(SystemTime::now() + LEASE));
        let mut login = login.clone();
        if !self.accounts.records()?.replace(&mut account).await.map_err(AccountError::from)? {
            return Ok(None);
        }

        let outcome = self.refresh(&login).await;
        let is_kept = self.store_outcome(&account, &login, &outcome).await?;
        match outcome {
            Ok(issued) => {
                login.renew(&issued);
                if is_kept {
                    return token_of(&account, &login).map(Some);
                }
                // A newer login may share the grant, which a revocation would end.
                if matches!(self.accounts.find(&self.key).await?, Lookup::Missing) {
                    self.upstream.revoke(&login).await;
                }
                Ok(None)
            }
            Err(_) if !is_kept => Ok(None),
            Err(error) if fallback.is_some() && !error.ends_login() => Ok(fallback),
            Err(error) if error.is_refusal() => {
                if error.is_about_the_client() {
                    crate::login::forget_client(&self.accounts, &login.client.id).await?;
                }
                Err(self.needs_login(&format!("its login has ended ({error})")))
            }
            Err(error) => Err(error.for_call()),
        }
    }

    /// Ends the lease under which `before` was refreshed. Says whether the login is still there.
    async fn store_outcome(
        &self,
        account: &Stored<Account>,
        before: &StoredLogin,
        outcome: &Result<IssuedToken, TokenError>,
    ) -> Result<bool, AccountError> {
        let apply = |latest: &mut StoredLogin| {
            latest.leased_until.take_if(|until| Some(*until) == before.leased_until);
            // Otherwise a later refresh is stored, or this one by a write that seemed to fail.
            if latest.access_token == before.access_token {
                match outcome {
                    Ok(issued) => latest.renew(issued),
                    Err(error) if error.ends_login() => {
                        latest.refresh_token = None;
                        latest.has_ended = true;
                    }
                    Err(error) => latest.was_refused |= error.is_refusal(),
                }
            }
            true
        };
        let patience = if outcome.is_ok() { MAX_STORE_OUTAGE } else { GRACE };
        let deadline = Instant::now() + patience;
        let mut has_warned = false;
        loop {
            match self.accounts.update_login(account, apply).await {
                Err(error) if may_pass(&error) && Instant::now() < deadline => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("the outcome of a refresh waits for the store: {error}");
                    }
                    sleep(STORE_RETRY).await;
                }
                result => return result,
            }
        }
    }

    async fn refresh(&self, login: &StoredLogin) -> Result<IssuedToken, TokenError> {
        let client = self.upstream.with_secret(&login.client);
        let url = discovery::parse("token_endpoint", Some(&login.token_endpoint))?;
        let endpoint =
            TokenEndpoint { fetcher: &self.upstream.fetcher, url: &url, client: &client };
        let token = login.refresh_token.as_deref().unwrap_or_default();
        let target = match self.upstream.settings.resource {
            ResourceIndicator::Omitted => TokenAudience::Unstated,
            _ => TokenAudience::of_resource(login.resource.as_deref()),
        };
        endpoint.request(TokenRequest::Refresh { token }, target).await
    }
}

fn token_of(account: &Stored<Account>, login: &StoredLogin) -> Result<Token, UpstreamError> {
    let mut token = login.token()?;
    token.connected_at = Some(account.value.connected_at);
    Ok(token)
}

/// Whether the same write could succeed later.
fn may_pass(error: &AccountError) -> bool {
    use StoreError::{Closed, Malformed, UnknownKey};
    !matches!(error, AccountError::Store(Closed | Malformed(_) | UnknownKey(_)))
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_has_ended_is_taken_only_after_its_holder_could_have_written() {
        let now = SystemTime::now();
        let ended = micros(now) - 1;
        let mut watch = LeaseWatch::default();
        assert!(!watch.is_abandoned(ended, now));
        advance(GRACE).await;
        assert!(watch.is_abandoned(ended, now));
        assert!(!watch.is_abandoned(ended - 1, now), "another lease is watched afresh");
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_from_a_clock_that_is_ahead_does_not_last_for_ever() {
        let now = SystemTime::now();
        let next_year = micros(now + Duration::from_secs(365 * 24 * 3600));
        let mut watch = LeaseWatch::default();
        assert!(!watch.is_abandoned(next_year, now));
        advance(LEASE).await;
        assert!(!watch.is_abandoned(next_year, now));
        advance(GRACE).await;
        assert!(watch.is_abandoned(next_year, now));
    }
}
