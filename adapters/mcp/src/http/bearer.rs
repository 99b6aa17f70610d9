//! Puts an OAuth access token on each request, and a new one on a request that is turned away.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::response::Parts;
use hyper::body::Incoming;
use parking_lot::Mutex;
use toolgate_adapter::SendGate;
use toolgate_http::{Lease, Outbound, SendError};
use toolgate_oauth::{Authorizer, Challenge, Token};

use super::Http;

/// Earlier ones, which an answer that is on its way may still echo.
const KEPT_TOKENS: usize = 8;

type Sent = Result<(http::Response<Incoming>, Lease), SendError>;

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
    pub(super) async fn send(&self, request: Outbound, gate: &SendGate, is_read: bool) -> Sent {
        match &self.0.bearer {
            Bearer { authorizer: Some(own), is_in_use: true, .. } => {
                Box::pin(self.send_with_token(own, request, gate, is_read)).await
            }
            _ => self.0.pool.send(request, gate, is_read).await,
        }
    }

    async fn send_with_token(
        &self,
        authorizer: &Arc<Authorizer>,
        request: Outbound,
        gate: &SendGate,
        is_read: bool,
    ) -> Sent {
        let send = async |token: &Arc<Token>, mut request: Outbound| {
            if self
                .0
                .bearer
                .last
                .lock()
                .replace(Arc::clone(token))
                .is_none_or(|last| !Arc::ptr_eq(&last, token))
            {
                self.0.context.tokens.absorb_keeping(&token.secret, KEPT_TOKENS);
            }
            request.headers_mut().insert(AUTHORIZATION, token.header.clone());
            let (response, lease) = self.0.pool.send(request, gate, is_read).await?;
            let may_do_better =
                authorizer.report(token, response.status(), response.headers()).await;
            Ok(((response, lease), may_do_better))
        };
        let first = authorizer.token().await.map_err(SendError::NotSent)?;
        let (sent, may_do_better) = send(&first, request.clone()).await?;
        if !may_do_better {
            return Ok(sent);
        }
        // It was turned away at the door.
        gate.retract();
        match authorizer.token().await.map_err(SendError::NotSent)? {
            second if second.header == first.header => Ok(sent),
            second => Ok(send(&second, request).await?.0),
        }
    }

    /// What could be done about a refusal, if it is for want of a login.
    pub(super) fn login_advice(&self, head: &Parts) -> Option<String> {
        let challenge = Challenge::read(&head.headers)?;
        self.0
            .bearer
            .authorizer
            .as_ref()
            .filter(|_| head.status == 401 || challenge.lacks_scope)?
            .advice()
    }

    /// A new connection would find a login that has been made since this one began.
    pub(super) fn sends_no_token(&self) -> bool {
        !self.0.bearer.is_in_use
    }
}
