//! Each caller's own access token, got in exchange for the one that it brought.

use std::sync::Arc;

use http::HeaderMap;
use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{HttpEndpoint, OAuth, OpenApi};
use toolgate_oauth::{Authorizer, Token};

const MAX_PRINCIPALS: u64 = 10_000;

pub struct Exchanges(moka::sync::Cache<String, (Arc<Delegation>, Arc<Authorizer>)>);

impl Exchanges {
    pub fn new() -> Self {
        Self(moka::sync::Cache::new(MAX_PRINCIPALS))
    }

    pub async fn token(
        &self,
        api: &OpenApi,
        settings: &Arc<OAuth>,
        base: &url::Url,
        caller: &Delegation,
    ) -> Result<(Arc<Authorizer>, Arc<Token>), UpstreamError> {
        let begin = || {
            let own = Arc::new(Delegation {
                principal: caller.principal.clone(),
                headers: HeaderMap::new(),
                env: Vec::new(),
                subject: Default::default(),
            });
            let url = base
                .as_str()
                .parse()
                .map_err(|_| UpstreamError::unavailable("its URL cannot be used"))?;
            let endpoint =
                HttpEndpoint { url, headers: HeaderMap::new(), ca_file: api.ca_file.clone() };
            Ok::<_, UpstreamError>((
                Arc::clone(&own),
                Authorizer::new("", &endpoint, Arc::clone(settings), Some(own))?,
            ))
        };
        let (own, authorizer) = self
            .0
            .try_get_with(format!("{base} {}", caller.principal), begin)
            .map_err(Arc::unwrap_or_clone)?;
        let subject = caller.subject.lock().clone();
        *own.subject.lock() = subject;
        Ok((Arc::clone(&authorizer), authorizer.token().await?))
    }
}
