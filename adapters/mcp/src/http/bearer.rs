//! Puts an OAuth access token on each request, and a new one on a request that is turned away.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::response::Parts;
use parking_lot::Mutex;
use toolgate_adapter::SendGate;
use toolgate_http::{Body, Lease, OutgoingRequest, SendError, decoded};
use toolgate_oauth::{Authorizer, Challenge, Token};

use super::Http;

/// How many earlier tokens are still redacted, as an answer that is on its way may echo one.
const KEPT_TOKENS: usize = 8;

type Sent = Result<(http::Response<Body>, Lease), SendError>;

pub struct Bearer {
    authorizer: Option<Arc<Authorizer>>,
    is_in_use: bool,
    last: Mutex<Option<Arc<Token>>>,
}

impl Bearer {
    pub async fn new(authorizer: Option<Arc<Authorizer>>) -> Self {
        let is_in_use = if let Some(own) = &authorizer { own.is_in_use().await } else { false };
        Self { authorizer, is_in_use, last: Mutex::default() }
    }
}

impl Http {
    pub(super) async fn send_authorized(
        &self,
        request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        match &self.0.bearer {
            Bearer { authorizer: Some(own), is_in_use: true, .. } => {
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
        {
            // Held until the token is known as a secret, so that no request carries it before.
            let mut last = self.0.bearer.last.lock();
            if last.replace(Arc::clone(token)).is_none_or(|last| !Arc::ptr_eq(&last, token)) {
                self.0.context.tokens.absorb_keeping(&token.secret, KEPT_TOKENS);
            }
        }
        request.headers_mut().insert(AUTHORIZATION, token.header.clone());
        self.send_as_it_is(request, gate, is_read).await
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
        let challenge = Challenge::read(&head.headers)?;
        if head.status != 401 && !challenge.lacks_scope {
            return None;
        }
        self.0.bearer.authorizer.as_ref()?.advice()
    }

    /// If so, only a new connection would find a login that has been made since this one began.
    pub(super) fn sends_no_token(&self) -> bool {
        !self.0.bearer.is_in_use
    }
}
