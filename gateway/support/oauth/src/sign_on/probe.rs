//! Tries the provider step by step, for `doctor`. Nobody is signed in, and no token is issued.

use std::sync::Arc;

use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_config::SignOnSettings;
use toolgate_core::Provider;

use super::metadata::OpenIdMetadata;
use super::{PendingSignOn, SignOn};
use crate::discovery::{self, lists};
use crate::{Verifier, jwks, random_text, rejected};

const REACH: &str = "check `issuer`, and that this machine can reach it; \
    for an authority of your own, set `ca_file` in `[auth]`";
const NAME_ISSUER: &str =
    "write `issuer` exactly as in the provider's tokens; for Entra ID, with the tenant's id";
const CHECK_CLIENT: &str = "check `client_id` and `client_secret` in `[auth]`, \
    and that the client may use the authorization code grant";
const NO_REGISTRATION: &str = "the provider lets no MCP client register itself; \
    with `client_id` in `[auth]`, and `authorization_server` on, they register at the gateway";

#[derive(Default)]
pub struct ProviderReport {
    pub passed: Vec<&'static str>,
    pub failure: Option<FailedStep>,
    /// What works, but perhaps not as the operator expects.
    pub notes: Vec<String>,
}

pub struct FailedStep {
    pub step: &'static str,
    pub what: String,
    pub fix: &'static str,
}

/// `redirect_uri` is one that the client should have registered.
pub async fn examine(
    provider: &Arc<Provider>,
    settings: Option<&Arc<SignOnSettings>>,
    redirect_uri: &str,
) -> ProviderReport {
    let mut report = ProviderReport::default();
    report.failure = report.try_steps(provider, settings, redirect_uri).await.err();
    report
}

impl ProviderReport {
    async fn try_steps(
        &mut self,
        provider: &Arc<Provider>,
        settings: Option<&Arc<SignOnSettings>>,
        redirect_uri: &str,
    ) -> Result<(), FailedStep> {
        let fetcher = jwks::fetcher(provider);
        let metadata = match OpenIdMetadata::fetch_unchecked(&fetcher, &provider.issuer).await {
            // The gateway itself needs only the keys then.
            Err(cause) if settings.is_none() && provider.jwks_url.is_some() => {
                self.notes.push(format!("clients cannot discover where to log in: {cause}"));
                return self.check_keys(provider).await;
            }
            fetched => self.step("discovery", fetched, REACH)?,
        };
        self.step("issuer", metadata.check_issuer(&provider.issuer), NAME_ISSUER)?;
        self.check_keys(provider).await?;
        let oauth = &metadata.oauth;
        let can_register =
            oauth.registration_endpoint.is_some() || oauth.client_id_metadata_document_supported;
        if !can_register && !settings.is_some_and(|own| own.is_authorization_server) {
            self.notes.push(NO_REGISTRATION.into());
        }
        self.check_pkce(&metadata, settings.is_some())?;
        let Some(settings) = settings else { return Ok(()) };
        let sign_on = SignOn::new(Arc::new(Verifier::new(Arc::clone(provider))), settings.clone());
        let fix = "check the provider's metadata, and `allow_hosts` in `[auth]`";
        self.step("endpoints", vet_endpoints(&sign_on, &metadata), fix)?;
        let scopes = metadata.scopes(provider, settings, settings.is_authorization_server);
        self.notes.push(format!("sign-on asks for the scopes {}", scopes.join(" ")));
        let tried = try_client(&sign_on, &metadata, redirect_uri).await;
        let is_away = tried.as_ref().is_err_and(|cause| cause.kind != ErrorKind::Rejected);
        self.step("client", tried, if is_away { REACH } else { CHECK_CLIENT })
    }

    async fn check_keys(&mut self, provider: &Provider) -> Result<(), FailedStep> {
        let is_usable = |key: &jwks::Key| {
            key.algorithm.as_deref().is_none_or(|own| provider.algorithms.contains(&own))
        };
        let checked = match jwks::fetch(provider).await {
            Ok(keys) if keys.iter().any(is_usable) => Ok(()),
            Ok(_) => Err(rejected("it publishes no key for an accepted algorithm")),
            Err(cause) => Err(cause),
        };
        self.step("keys", checked, "check `jwks_url` and `algorithms` in `[auth]`")
    }

    fn check_pkce(&mut self, metadata: &OpenIdMetadata, signs_on: bool) -> Result<(), FailedStep> {
        let methods = &metadata.oauth.code_challenge_methods_supported;
        if lists(methods, "S256") {
            self.passed.push("pkce");
        } else if methods.is_some() {
            let lacking = Err(rejected("it does not support PKCE with S256"));
            return self.step("pkce", lacking, "turn that on at the provider");
        } else {
            let consequence = if signs_on {
                "the gateway uses it all the same"
            } else {
                "MCP clients may refuse it"
            };
            self.notes.push(format!("the provider does not say that it has PKCE; {consequence}"));
        }
        Ok(())
    }

    fn step<T>(
        &mut self,
        step: &'static str,
        result: Result<T, UpstreamError>,
        fix: &'static str,
    ) -> Result<T, FailedStep> {
        let value = result.map_err(|cause| FailedStep { step, what: cause.message, fix })?;
        self.passed.push(step);
        Ok(value)
    }
}

fn vet_endpoints(sign_on: &SignOn, metadata: &OpenIdMetadata) -> Result<(), UpstreamError> {
    metadata.oauth.authorization_url()?;
    sign_on.fetcher.vet(&metadata.oauth.token_url()?)?;
    match &metadata.userinfo_endpoint {
        Some(url) => sign_on.fetcher.vet(&discovery::parse("userinfo_endpoint", Some(url))?),
        None => Ok(()),
    }
}

/// Redeems a code that was never issued. A provider that knows the client objects to the code.
async fn try_client(
    sign_on: &SignOn,
    metadata: &OpenIdMetadata,
    redirect_uri: &str,
) -> Result<(), UpstreamError> {
    let pending = PendingSignOn {
        state: String::new(),
        nonce: String::new(),
        verifier: random_text().map_err(rejected)?,
        redirect_uri: redirect_uri.into(),
    };
    match sign_on.redeem(metadata, &random_text().map_err(rejected)?, &pending).await {
        Err(error) if error.code.as_deref() != Some("invalid_grant") => Err(error.cause),
        _ => Ok(()),
    }
}
