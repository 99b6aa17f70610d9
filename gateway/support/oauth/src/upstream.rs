//! An upstream's OAuth settings, with the hosts that requests on its behalf may go to.

use std::sync::Arc;

use toolgate_adapter::UpstreamError;
use toolgate_config::{HttpEndpoint, OAuth, ResourceIndicator};
use url::Url;

use crate::accounts::StoredLogin;
use crate::fetch::Fetcher;
use crate::grant::{OAuthClient, TokenEndpoint};
use crate::{AccountKey, discovery, providers, rejected};

pub struct OAuthUpstream {
    pub(crate) namespace: String,
    pub(crate) settings: Arc<OAuth>,
    pub(crate) endpoint: HttpEndpoint,
    pub(crate) server: Url,
    pub(crate) fetcher: Fetcher,
}

/// What became of a removed account at the service.
#[derive(Debug, PartialEq, Eq)]
pub enum Revocation {
    Done,
    /// It is a pasted token, or its issuer has no revocation endpoint.
    NotOffered,
    Failed(String),
}

impl OAuthUpstream {
    pub fn new(
        namespace: &str,
        endpoint: &HttpEndpoint,
        settings: Arc<OAuth>,
    ) -> Result<Self, UpstreamError> {
        let server = Url::parse(&endpoint.url.to_string()).map_err(rejected)?;
        let urls = [&settings.authorization_url, &settings.token_url, &settings.revocation_url];
        let urls = urls.into_iter().flatten().chain([&server]).map(Url::as_str);
        let named = urls.chain(settings.issuer.as_deref());
        let fetcher = Fetcher::new(named, &settings.allow_hosts, endpoint.ca_file.clone());
        let namespace = namespace.to_owned();
        Ok(Self { namespace, endpoint: endpoint.clone(), settings, server, fetcher })
    }

    /// Names a principal's login, or the shared one.
    pub fn key(&self, principal: Option<&str>) -> AccountKey {
        AccountKey::of_login(&self.namespace, &self.server, principal)
    }

    /// The `resource` to name at `token_url`, given the upstream's `own` name for itself.
    pub(crate) fn resource(&self, own: String, token_url: &Url) -> Option<String> {
        match &self.settings.resource {
            ResourceIndicator::Upstream if providers::refuses_resource(token_url) => None,
            ResourceIndicator::Upstream => Some(own),
            ResourceIndicator::Omitted => None,
            ResourceIndicator::Named(name) => Some(name.clone()),
        }
    }

    /// Whether `login` is from the authorization server that the settings name, if they name one.
    pub(crate) fn has_issued(&self, login: &StoredLogin) -> bool {
        match (&self.settings.token_url, &self.settings.issuer) {
            (Some(url), _) => url.as_str() == login.token_endpoint,
            (None, Some(name)) => name.trim_end_matches('/') == login.issuer.trim_end_matches('/'),
            (None, None) => true,
        }
    }

    /// A stored client, with its secret if that is in the configuration.
    pub(crate) fn with_secret(&self, client: &OAuthClient) -> OAuthClient {
        let mut client = client.clone();
        if client.secret.is_none() && self.settings.client_id.as_ref() == Some(&client.id) {
            client.secret.clone_from(&self.settings.client_secret);
        }
        client
    }

    /// Asks the issuer to end `login` (RFC 7009).
    pub(crate) async fn revoke(&self, login: &StoredLogin) -> Revocation {
        let configured = self.settings.revocation_url.as_ref().map(Url::as_str);
        let url = configured.or(login.revocation_endpoint.as_deref());
        if url.is_none() || !self.has_issued(login) {
            return Revocation::NotOffered;
        }
        let revoke = async {
            let url = discovery::parse("revocation_endpoint", url)?;
            let client = self.with_secret(&login.client);
            let endpoint = TokenEndpoint { fetcher: &self.fetcher, url: &url, client: &client };
            let Some(refresh_token) = &login.refresh_token else {
                return endpoint.revoke(&login.access_token, "access_token").await;
            };
            endpoint.revoke(refresh_token, "refresh_token").await?;
            // An issuer need not end the access token with it, nor be able to revoke one at all.
            let _ = endpoint.revoke(&login.access_token, "access_token").await;
            Ok(())
        };
        match revoke.await {
            Ok(()) => Revocation::Done,
            Err(error) => Revocation::Failed(error.message),
        }
    }
}
