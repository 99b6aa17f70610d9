//! Puts the caller's own headers and an OAuth access token on each request, and a new token on a
//! request that is turned away.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::response::Parts;
use parking_lot::Mutex;
use toolgate_adapter::SendGate;
use toolgate_core::Secrets;
use toolgate_http::{Body, Lease, OutgoingRequest, SendError, decoded};
use toolgate_oauth::{Authorizer, Challenge, Personalized, Token};

use super::Http;
use crate::identity::Identity;

/// How many earlier tokens are still redacted, as an answer that is on its way may echo one.
const KEPT_TOKENS: usize = 8;

type Sent = Result<(http::Response<Body>, Lease), SendError>;

pub struct Bearer {
    identity: Arc<Identity>,
    is_in_use: bool,
    last: Mutex<Option<Arc<Token>>>,
    last_settings: Mutex<Option<Arc<Personalized>>>,
}

impl Bearer {
    pub async fn new(identity: Arc<Identity>) -> Self {
        let is_in_use = match &identity.authorizer {
            Some(authorizer) => authorizer.is_in_use().await,
            None => false,
        };
        Self { identity, is_in_use, last: Mutex::default(), last_settings: Mutex::default() }
    }
}

impl Http {
    pub(super) async fn send_authorized(
        &self,
        mut request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        let bearer = &self.0.bearer;
        if let Some(own) = bearer.identity.settings().await.map_err(SendError::NotSent)? {
            self.learn_secret(&bearer.last_settings, &own, &own.secrets);
            request.headers_mut().extend(own.headers.clone());
        }
        match &bearer.identity.authorizer {
            Some(own) if bearer.is_in_use => {
                Box::pin(self.send_with_token(own, request, gate, is_read)).await
            }
            _ => self.send_as_it_is(request, gate, is_read).await,
        }
    }

    async fn send_with_token(
        &self,
        authorizer: &Arc<Authorizer>,
        request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        let (response, lease) = self.send_and_renew(authorizer, request, gate, is_read).await?;
        if let Some(error) = authorizer.scope_error(response.status(), response.headers()) {
            gate.retract();
            return Err(SendError::NotSent(error));
        }
        Ok((response, lease))
    }

    async fn send_and_renew(
        &self,
        authorizer: &Arc<Authorizer>,
        request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        let first = authorizer.token().await.map_err(SendError::NotSent)?;
        let (response, lease) = self.send_bearing(&first, request.clone(), gate, is_read).await?;
        if !authorizer.report(&first, response.status(), response.headers()).await {
            return Ok((response, lease));
        }
        // The server refused the token, so it has not run the request.
        gate.retract();
        let second = authorizer.token().await.map_err(SendError::NotSent)?;
        if second.header == first.header {
            return Ok((response, lease));
        }
        let (response, lease) = self.send_bearing(&second, request, gate, is_read).await?;
        authorizer.report(&second, response.status(), response.headers()).await;
        Ok((response, lease))
    }

    async fn send_bearing(
        &self,
        token: &Arc<Token>,
        mut request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        self.learn_secret(&self.0.bearer.last, token, &token.secret);
        request.headers_mut().insert(AUTHORIZATION, token.header.clone());
        self.send_as_it_is(request, gate, is_read).await
    }

    /// Has `secret` removed from the server's answers, unless its `holder` is the `last` one seen.
    fn learn_secret<T>(&self, last: &Mutex<Option<Arc<T>>>, holder: &Arc<T>, secret: &Secrets) {
        // Held until the secret is known, so that no request carries it before.
        let mut last = last.lock();
        if last.replace(Arc::clone(holder)).is_none_or(|last| !Arc::ptr_eq(&last, holder)) {
            self.0.context.tokens.absorb_keeping(secret, KEPT_TOKENS);
        }
    }

    async fn send_as_it_is(
        &self,
        request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        let (response, lease) = self.0.pool.send(request, gate, is_read).await?;
        Ok((decoded(response), lease))
    }

    /// What could be done about a refusal, if it is for want of a login.
    pub(super) fn login_advice(&self, head: &Parts) -> Option<String> {
        let identity = &self.0.bearer.identity;
        let wants_login = match Challenge::read(&head.headers) {
            Some(challenge) => head.status == 401 || challenge.lacks_scope,
            None => head.status == 401 && identity.takes_shared_token(),
        };
        if wants_login { identity.advice() } else { None }
    }

    /// Whether the server has turned away an account that its caller could connect again.
    pub(super) fn refuses_account(&self, head: &Parts) -> bool {
        head.status == 401 && self.0.bearer.identity.has_own_account
    }

    /// If so, only a new connection would find a login that has been made since this one began.
    pub(super) fn sends_no_token(&self) -> bool {
        !self.0.bearer.is_in_use
    }
}
