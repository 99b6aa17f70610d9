//! The access tokens that come of a login, or of an exchange for the token that a caller brought to
//! the gateway.

use std::sync::Arc;

use http::HeaderMap;
use toolgate_adapter::{Delegation, UpstreamError};
use toolgate_config::{HttpEndpoint, OAuth, OpenApi};
use toolgate_oauth::{Accounts, Authorizer, Token};
use url::Url;

const MAX_PRINCIPALS: u64 = 10_000;

pub struct Authorizers {
    namespace: String,
    accounts: Accounts,
    /// By the service's URL and the principal. The shared login has no principal.
    known: moka::sync::Cache<(Url, Option<String>), Known>,
}

#[derive(Clone)]
struct Known {
    /// Where the authorizer finds the token of its principal's latest call.
    delegation: Option<Arc<Delegation>>,
    authorizer: Arc<Authorizer>,
}

pub struct AuthorizedToken {
    pub token: Arc<Token>,
    /// Must be told how the service answers the token.
    pub authorizer: Arc<Authorizer>,
}

impl Authorizers {
    pub fn new(namespace: &str, accounts: Accounts) -> Self {
        let known = moka::sync::Cache::new(MAX_PRINCIPALS);
        Self { namespace: namespace.to_owned(), accounts, known }
    }

    /// Without a `caller`, the token is the gateway's own.
    pub async fn token(
        &self,
        api: &OpenApi,
        settings: &Arc<OAuth>,
        base: &Url,
        caller: Option<&Delegation>,
    ) -> Result<AuthorizedToken, UpstreamError> {
        let principal = caller.map(|caller| caller.principal.as_str());
        let key = (base.clone(), principal.map(String::from));
        let known = self.known.try_get_with(key, || self.create(api, settings, base, principal));
        let Known { delegation, authorizer } = known.map_err(Arc::unwrap_or_clone)?;
        if let Some((own, caller)) = delegation.zip(caller) {
            own.catch_up(caller);
        }
        Ok(AuthorizedToken { token: authorizer.token().await?, authorizer })
    }

    fn create(
        &self,
        api: &OpenApi,
        settings: &Arc<OAuth>,
        base: &Url,
        principal: Option<&str>,
    ) -> Result<Known, UpstreamError> {
        // A login is kept under `base_url` as it is written.
        let endpoint = match api.endpoint() {
            Some(endpoint) => endpoint,
            None => {
                let url = base.as_str().parse();
                let url = url.map_err(|_| UpstreamError::unavailable("its URL cannot be used"))?;
                HttpEndpoint { url, headers: HeaderMap::new(), ca_file: api.ca_file.clone() }
            }
        };
        let delegation = principal.map(|name| Arc::new(Delegation::named(name)));
        let settings = Arc::clone(settings);
        let authorizer = Authorizer::new(
            &self.accounts,
            &self.namespace,
            &endpoint,
            settings,
            delegation.clone(),
        )?;
        Ok(Known { delegation, authorizer })
    }
}
