//! OAuth token exchange: each caller's own access token for the service, got in exchange for the
//! one that it brought to the gateway.

use std::sync::Arc;

use http::HeaderMap;
use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{HttpEndpoint, OAuth, OpenApi};
use toolgate_oauth::{Accounts, Authorizer, Token};
use url::Url;

const MAX_PRINCIPALS: u64 = 10_000;

/// A cache of exchangers, by service and principal.
pub struct Exchanges {
    namespace: String,
    accounts: Accounts,
    exchangers: moka::sync::Cache<String, Exchanger>,
}

/// Exchanges the tokens of one principal.
#[derive(Clone)]
struct Exchanger {
    /// Where the authorizer finds the token of that principal's latest call.
    delegation: Arc<Delegation>,
    authorizer: Arc<Authorizer>,
}

pub struct ExchangedToken {
    pub token: Arc<Token>,
    /// Must be told how the service answers the token.
    pub authorizer: Arc<Authorizer>,
}

impl Exchanges {
    pub fn new(namespace: &str, accounts: Accounts) -> Self {
        let exchangers = moka::sync::Cache::new(MAX_PRINCIPALS);
        Self { namespace: namespace.to_owned(), accounts, exchangers }
    }

    pub async fn token(
        &self,
        api: &OpenApi,
        settings: &Arc<OAuth>,
        base: &Url,
        caller: &Delegation,
    ) -> Result<ExchangedToken, UpstreamError> {
        let key = format!("{base} {}", caller.principal);
        let exchanger =
            self.exchangers.try_get_with(key, || self.exchanger(api, settings, base, caller));
        let Exchanger { delegation, authorizer } = exchanger.map_err(Arc::unwrap_or_clone)?;
        let subject = caller.subject.lock().clone();
        *delegation.subject.lock() = subject;
        Ok(ExchangedToken { token: authorizer.token().await?, authorizer })
    }

    fn exchanger(
        &self,
        api: &OpenApi,
        settings: &Arc<OAuth>,
        base: &Url,
        caller: &Delegation,
    ) -> Result<Exchanger, UpstreamError> {
        let delegation = Arc::new(Delegation {
            principal: caller.principal.clone(),
            headers: HeaderMap::new(),
            env: Vec::new(),
            subject: Default::default(),
        });
        let url = base.as_str().parse();
        let url = url.map_err(|_| UpstreamError::unavailable("its URL cannot be used"))?;
        let endpoint =
            HttpEndpoint { url, headers: HeaderMap::new(), ca_file: api.ca_file.clone() };
        let authorizer = Authorizer::new(
            &self.accounts,
            &self.namespace,
            &endpoint,
            Arc::clone(settings),
            Some(Arc::clone(&delegation)),
        )?;
        Ok(Exchanger { delegation, authorizer })
    }
}
