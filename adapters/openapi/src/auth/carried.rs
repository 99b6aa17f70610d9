//! The tokens that a request carries, and what the service's answer says of them.

use std::sync::Arc;

use http::StatusCode;
use http::response::Parts;
use toolgate_adapter::ErrorKind;
use toolgate_core::Secrets;
use toolgate_oauth::{ClientToken, Personalized};

use super::AuthorizedToken;

pub struct Carried {
    pub bearer: Option<AccessToken>,
    /// The caller's own headers.
    pub own: Option<Arc<Personalized>>,
}

impl Carried {
    /// The tokens that the engine does not know of, and so cannot remove from an answer.
    pub fn secrets(&self) -> Vec<&Secrets> {
        let own = self.own.as_ref().map(|own| &own.secrets);
        self.bearer.iter().map(AccessToken::secret).chain(own).collect()
    }

    /// Notes how the service answered. If it turned a token away, says whether a new token might
    /// fare better, or only a new account.
    pub async fn refusal(&self, head: &Parts) -> Option<ErrorKind> {
        if let Some(bearer) = &self.bearer
            && bearer.report(head).await
        {
            return Some(match bearer {
                // Renewing it did not help the last time.
                AccessToken::Authorized(own) if own.token.is_in_backoff() => {
                    let is_own = own.authorizer.is_for_own_account();
                    if is_own { ErrorKind::NotConnected } else { ErrorKind::Rejected }
                }
                _ => ErrorKind::Stale,
            });
        }
        let lacks_scope = matches!(&self.bearer, Some(AccessToken::Authorized(own))
            if own.authorizer.scope_error(head.status, &head.headers).is_some());
        let is_pasted = self.own.as_ref().is_some_and(|own| own.has_pasted_token());
        let needs_account = lacks_scope || (is_pasted && head.status == StatusCode::UNAUTHORIZED);
        needs_account.then_some(ErrorKind::NotConnected)
    }
}

pub enum AccessToken {
    Client(ClientToken),
    Authorized(AuthorizedToken),
}

impl AccessToken {
    fn secret(&self) -> &Secrets {
        match self {
            Self::Client(client) => &client.token.secret,
            Self::Authorized(authorized) => &authorized.token.secret,
        }
    }

    /// Notes how the service answered the token, and says whether a new one might fare better.
    async fn report(&self, head: &Parts) -> bool {
        match self {
            Self::Client(ClientToken { token, is_fresh }) => {
                let is_stale = head.status == StatusCode::UNAUTHORIZED && !is_fresh;
                if is_stale {
                    token.reject();
                }
                is_stale
            }
            Self::Authorized(AuthorizedToken { token, authorizer }) => {
                authorizer.report(token, head.status, &head.headers).await
            }
        }
    }
}
