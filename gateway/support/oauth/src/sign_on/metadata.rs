//! The provider's OpenID configuration, and what to ask for in the light of it.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;
use toolgate_adapter::UpstreamError;
use toolgate_config::SignOnSettings;
use toolgate_core::Provider;

use crate::discovery::{self, IssuerMetadata, lists};
use crate::fetch::Fetcher;
use crate::{quoted, rejected};

const FRESH: Duration = Duration::from_secs(300);
/// How long a failure stands, so that strangers cannot make the gateway flood the provider.
const PAUSE: Duration = Duration::from_secs(2);
const OFFLINE_ACCESS: &str = "offline_access";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OpenIdMetadata {
    #[serde(flatten)]
    pub oauth: IssuerMetadata,
    pub userinfo_endpoint: Option<String>,
    /// Only Entra ID has this.
    cloud_instance_name: Option<String>,
}

impl OpenIdMetadata {
    pub async fn fetch(fetcher: &Fetcher, issuer: &str) -> Result<Self, UpstreamError> {
        let metadata = Self::fetch_unchecked(fetcher, issuer).await?;
        metadata.check_issuer(issuer)?;
        Ok(metadata)
    }

    /// OpenID's own document is asked for first, as a provider's OAuth one may lack the userinfo
    /// endpoint and OpenID's scopes.
    pub async fn fetch_unchecked(fetcher: &Fetcher, issuer: &str) -> Result<Self, UpstreamError> {
        let place = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        match fetcher.first([discovery::parse("issuer", Some(&place))?]).await? {
            Some(document) => serde_json::from_value(document).map_err(|error| {
                rejected(format!("{place} cannot be read: {}", quoted(&error.to_string())))
            }),
            None => {
                Ok(Self { oauth: discovery::issuer(fetcher, issuer).await?, ..Self::default() })
            }
        }
    }

    pub fn check_issuer(&self, issuer: &str) -> Result<(), UpstreamError> {
        if self.oauth.issuer == issuer {
            return Ok(());
        }
        let own = quoted(&self.oauth.issuer);
        Err(rejected(format!("it calls itself {own}, and `issuer` in `[auth]` is {issuer}")))
    }

    /// Providers refuse a scope that they do not have, so by default only listed ones are asked for.
    pub fn scopes(
        &self,
        provider: &Provider,
        settings: &SignOnSettings,
        wants_refresh: bool,
    ) -> Vec<String> {
        let listed = &self.oauth.scopes_supported;
        let mut wanted = vec!["openid"];
        match &settings.scopes {
            Some(configured) => wanted.extend(configured.iter().map(String::as_str)),
            None if listed.is_none() => wanted.extend(["profile", "email"]),
            None => {
                // The scope that releases a claim often has the claim's name.
                let usual = ["profile", "email", "groups", &provider.groups_claim];
                wanted.extend(usual.into_iter().filter(|scope| lists(listed, scope)));
            }
        }
        if wants_refresh && lists(listed, OFFLINE_ACCESS) {
            wanted.push(OFFLINE_ACCESS);
        }
        let mut scopes = Vec::new();
        for scope in wanted.into_iter().map(String::from) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        scopes
    }

    /// What a request for a refresh token needs beside its scopes.
    pub fn offline_parameters(&self) -> Vec<(&'static str, &'static str)> {
        let mut parameters = Vec::new();
        // Google's way, which other providers ignore.
        if !lists(&self.oauth.scopes_supported, OFFLINE_ACCESS) {
            parameters.push(("access_type", "offline"));
        }
        // OpenID Connect Core, section 11, asks for this. Entra ID does without, and with it would
        // turn away users who may not consent, even where an administrator has done so for them.
        if self.cloud_instance_name.is_none() {
            parameters.push(("prompt", "consent"));
        }
        parameters
    }
}

#[derive(Default)]
pub struct MetadataCache(Mutex<Option<Fetched>>);

struct Fetched {
    result: Result<Arc<OpenIdMetadata>, UpstreamError>,
    stands_until: Instant,
}

impl MetadataCache {
    /// Runs `fetch` if what is known is old. While the provider is away, the last document serves.
    pub async fn get(
        &self,
        fetch: impl Future<Output = Result<OpenIdMetadata, UpstreamError>>,
    ) -> Result<Arc<OpenIdMetadata>, UpstreamError> {
        let mut known = self.0.lock().await;
        if let Some(known) = known.as_ref().filter(|known| Instant::now() < known.stands_until) {
            return known.result.clone();
        }
        let fetched = fetch.await.map(Arc::new);
        let stands_until = Instant::now() + if fetched.is_ok() { FRESH } else { PAUSE };
        let earlier = known.take().and_then(|known| known.result.ok());
        let result = fetched.or_else(|cause| earlier.ok_or(cause));
        *known = Some(Fetched { result: result.clone(), stands_until });
        result
    }
}
