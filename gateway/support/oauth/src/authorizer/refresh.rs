//! Renews the token of a stored login.
//!
//! A refresh token may work only once, and several processes may share a login. So the login is
//! locked from before it is read until what replaces it is on disk, and a token that another
//! process has stored meanwhile is used in preference to a refresh.

use toolgate_adapter::UpstreamError;

use super::{Authorizer, NO_LOGIN};
use crate::grant::{IssuedToken, TokenAudience, TokenEndpoint, TokenError, TokenRequest};
use crate::store::StoredLogin;
use crate::{Token, discovery};

impl Authorizer {
    /// `None` if there is no better token than `old`.
    pub(super) async fn renew_login(
        &self,
        old: Option<&Token>,
    ) -> Result<Option<Token>, UpstreamError> {
        let (lock, login) = self.with_store(|store| Ok((store.lock()?, store.read()?))).await?;
        let mut login = login.ok_or_else(|| self.needs_login(NO_LOGIN))?;
        self.check_issuer(&login)?;

        // What is known of the stored token, if this process has been using it.
        let known = old.filter(|old| old.text == login.access_token);
        if known.is_some_and(Token::is_in_backoff) {
            return Ok(None);
        }
        let stored = login.token()?;
        let is_rejected = known.is_some_and(Token::is_rejected);
        if stored.is_usable() && !is_rejected {
            let Some(known) = known else { return Ok(Some(stored)) };
            // No newer login has come, and a refresh would not widen the scope.
            known.set_lacks_scope(false);
            return Ok((!known.is_usable()).then_some(stored));
        }

        let refresh_token = login.refresh_token.as_deref();
        let refresh_token =
            refresh_token.ok_or_else(|| self.needs_login("its login has expired"))?;
        let renewed = match self.refresh(&login, refresh_token).await {
            Ok(issued) => {
                login.renew(issued);
                login.token().map(Some)
            }
            Err(error) => match error.code.as_deref() {
                Some("invalid_grant") => {
                    login.refresh_token = None;
                    Err(self.login_ended(&error))
                }
                Some("invalid_client") => Err(self.login_ended(&error)),
                // The provider is away, and the token was only due to be renewed.
                _ if !is_rejected && login.has_time_left() => return Ok(Some(stored)),
                _ => return Err(error.for_call()),
            },
        };
        self.with_store(move |store| {
            let _lock = lock;
            store.write(&login)
        })
        .await?;
        renewed
    }

    fn check_issuer(&self, login: &StoredLogin) -> Result<(), UpstreamError> {
        match &self.settings.issuer {
            Some(issuer) if issuer.trim_end_matches('/') != login.issuer.trim_end_matches('/') => {
                Err(self.needs_login("its login is from another issuer"))
            }
            _ => Ok(()),
        }
    }

    async fn refresh(&self, login: &StoredLogin, token: &str) -> Result<IssuedToken, TokenError> {
        let mut client = login.client.clone();
        if client.secret.is_none() && self.settings.client_id.as_ref() == Some(&client.id) {
            client.secret = self.settings.client_secret.clone();
        }
        let url = discovery::parse("token_endpoint", Some(&login.token_endpoint))?;
        let endpoint = TokenEndpoint { fetcher: &self.fetcher, url: &url, client: &client };
        endpoint
            .request(TokenRequest::Refresh { token }, TokenAudience::Resource(&login.resource))
            .await
    }

    fn login_ended(&self, error: &TokenError) -> UpstreamError {
        self.needs_login(&format!("its login has ended ({error})"))
    }
}
