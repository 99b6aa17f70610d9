//! An access token for an upstream, and what the upstream has made of it so far.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::HeaderValue;
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::UpstreamError;
use toolgate_core::Secrets;

use crate::grant::IssuedToken;
use crate::rejected;

/// A token is renewed this long before it expires, or a tenth of its lifetime if that is less.
const MAX_MARGIN: Duration = Duration::from_secs(60);
/// No token is used for longer, whatever its issuer says.
const MAX_USE: Duration = Duration::from_secs(24 * 3600);
/// If a new token is rejected like the one before, no further one is fetched for this long.
const RENEWAL_BACKOFF: Duration = Duration::from_secs(30);

pub struct Token {
    /// The value of an `Authorization` header.
    pub header: HeaderValue,
    /// For taking the token out of whatever echoes it.
    pub secret: Secrets,
    pub(crate) text: String,
    /// The caller's token that this one was exchanged for.
    pub(crate) subject: Option<Arc<str>>,
    /// When the login that it is from was made.
    pub(crate) connected_at: Option<i64>,
    renew_at: Instant,
    is_rejected: AtomicBool,
    backoff_until: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub whole: Duration,
    pub left: Duration,
}

impl Token {
    pub(crate) fn new(text: String, lifetime: Option<Lifetime>) -> Result<Self, UpstreamError> {
        let mut header = HeaderValue::try_from(format!("Bearer {text}"))
            .map_err(|_| rejected("its access token cannot be put in a header"))?;
        header.set_sensitive(true);
        let lifetime = lifetime.unwrap_or(Lifetime { whole: MAX_USE, left: MAX_USE });
        let margin = MAX_MARGIN.min(lifetime.whole / 10);
        Ok(Self {
            header,
            secret: Secrets::everywhere(vec![text.clone()]),
            text,
            subject: None,
            connected_at: None,
            renew_at: Instant::now() + lifetime.left.min(MAX_USE).saturating_sub(margin),
            is_rejected: AtomicBool::new(false),
            backoff_until: Mutex::new(None),
        })
    }

    /// For a token that was issued just now.
    pub(crate) fn issued(issued: IssuedToken) -> Result<Self, UpstreamError> {
        Self::new(issued.access_token, issued.lifetime.map(|whole| Lifetime { whole, left: whole }))
    }

    /// Notes that the upstream has answered 401 to it, so that it is not used again.
    pub fn reject(&self) {
        self.is_rejected.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_rejected(&self) -> bool {
        self.is_rejected.load(Ordering::Relaxed)
    }

    pub(crate) fn is_usable(&self) -> bool {
        Instant::now() < self.renew_at && !self.is_rejected()
    }

    /// For a token that replaces a rejected one. The backoff lasts until the upstream accepts it.
    pub(crate) fn begin_backoff(&self) {
        *self.backoff_until.lock() = Some(Instant::now() + RENEWAL_BACKOFF);
    }

    pub(crate) fn end_backoff(&self) {
        *self.backoff_until.lock() = None;
    }

    /// Whether it replaces a token that was rejected just now, and has not been accepted itself.
    pub fn is_in_backoff(&self) -> bool {
        self.backoff_until.lock().is_some_and(|until| Instant::now() < until.min(self.renew_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_usable_until_a_minute_before_it_expires() {
        let hour = Duration::from_secs(3600);
        let token = Token::new("token".into(), Some(Lifetime { whole: hour, left: hour })).unwrap();
        tokio::time::advance(Duration::from_secs(3539)).await;
        assert!(token.is_usable());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(!token.is_usable());
    }
}
