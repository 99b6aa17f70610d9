//! Tokens by the client credentials grant, for an upstream whose operations each name a token
//! endpoint and a scope. A token is fetched once, however many calls want it, and again shortly
//! before it expires or after the upstream has rejected it.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Mutex;
use toolgate_adapter::UpstreamError;
use url::Url;

use crate::Token;
use crate::fetch::Fetcher;
use crate::grant::{OAuthClient, TokenAudience, TokenEndpoint, TokenError, TokenRequest};

const MAX_GRANTS: u64 = 1024;

/// What a token is asked for with, and where.
pub struct ClientGrant<'a> {
    pub id: &'a str,
    pub secret: &'a str,
    /// The operator has configured or pinned it, so it may be a private address.
    pub url: Url,
    pub scope: String,
}

pub struct ClientToken {
    pub token: Arc<Token>,
    /// It was fetched just now, so if it is rejected another would be too.
    pub is_fresh: bool,
}

/// The lock is held while a token is fetched, so that other calls wait for that one.
type CachedToken = Arc<Mutex<Option<Arc<Token>>>>;

pub struct ClientTokens {
    by_grant: moka::sync::Cache<String, CachedToken>,
    ca_file: Option<PathBuf>,
}

impl ClientTokens {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { by_grant: moka::sync::Cache::new(MAX_GRANTS), ca_file }
    }

    pub async fn get(&self, grant: &ClientGrant<'_>) -> Result<ClientToken, UpstreamError> {
        let key = [grant.url.as_str(), grant.id, &grant.scope].join("\n");
        self.cached_or(key, self.fetch(grant)).await
    }

    async fn cached_or(
        &self,
        key: String,
        fetch: impl Future<Output = Result<Token, UpstreamError>>,
    ) -> Result<ClientToken, UpstreamError> {
        let cached = self.by_grant.get_with(key, CachedToken::default);
        let mut cached = cached.lock().await;
        if let Some(token) = cached.as_ref().filter(|token| token.is_usable()) {
            return Ok(ClientToken { token: Arc::clone(token), is_fresh: false });
        }
        let token = Arc::new(fetch.await?);
        *cached = Some(Arc::clone(&token));
        Ok(ClientToken { token, is_fresh: true })
    }

    async fn fetch(&self, grant: &ClientGrant<'_>) -> Result<Token, UpstreamError> {
        let fetcher = Fetcher::new([grant.url.as_str()], &[], self.ca_file.clone());
        let client = OAuthClient {
            id: grant.id.into(),
            secret: Some(grant.secret.into()),
            posts_secret: false,
        };
        let endpoint = TokenEndpoint { fetcher: &fetcher, url: &grant.url, client: &client };
        let request = TokenRequest::ClientCredentials { scope: &grant.scope };
        // Boxed, so that it does not enlarge the future of every call.
        let issued =
            Box::pin(endpoint.request_by_either_method(request, TokenAudience::Unstated)).await;
        Token::issued(issued.map_err(TokenError::for_call)?)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::token::Lifetime;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_a_minute_before_it_expires() {
        let tokens = ClientTokens::new(None);
        let hour = Duration::from_secs(3600);
        let is_fetched = async || {
            let lifetime = Lifetime { whole: hour, left: hour };
            let fetch = async { Token::new("token".into(), Some(lifetime)) };
            tokens.cached_or("grant".into(), fetch).await.unwrap().is_fresh
        };
        assert!(is_fetched().await);
        tokio::time::advance(Duration::from_secs(3539)).await;
        assert!(!is_fetched().await);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(is_fetched().await);
    }
}
