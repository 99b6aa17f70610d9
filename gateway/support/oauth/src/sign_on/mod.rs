//! The gateway as an OpenID Connect client of the provider in `[auth]`.
//!
//! [`SignOn::begin`] makes the address that a browser is sent to, and a [`PendingSignOn`] that the
//! caller keeps where only that browser can bring it back. [`SignOn::finish`] checks the provider's
//! answer against it, and trades the code for tokens. Nothing is kept here in between, so any
//! replica can finish what another began.

mod metadata;
pub mod probe;
mod profile;

use std::sync::Arc;
use std::time::SystemTime;

use oauth2::basic::BasicClient;
use oauth2::{
    AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
};
use serde::{Deserialize, Serialize};
use toolgate_adapter::{ErrorKind, UpstreamError};
use toolgate_config::SignOnSettings;
use toolgate_core::{BearerToken, Digest, Identity, Proof, Provider};
use url::{Url, form_urlencoded};

use self::metadata::{MetadataCache, OpenIdMetadata};
use crate::fetch::Fetcher;
use crate::grant::{
    IssuedToken, OAuthClient, TokenAudience, TokenEndpoint, TokenError, TokenRequest,
};
use crate::{Invalid, Verifier, jwks, quoted, rejected};

/// The errors with which providers say that a person must sign in again.
const ENDING_ERRORS: [&str; 4] =
    ["invalid_grant", "interaction_required", "login_required", "consent_required"];

pub struct SignOn {
    verifier: Arc<Verifier>,
    settings: Arc<SignOnSettings>,
    fetcher: Fetcher,
    metadata: MetadataCache,
}

/// A sign-on that waits for the browser to come back. It is a secret.
#[derive(Serialize, Deserialize)]
pub struct PendingSignOn {
    pub state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
}

/// A person whom the provider has vouched for. It holds secrets, and is a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProviderLogin {
    pub name: String,
    /// `None` if the provider does not say, which is not the same as having none.
    pub groups: Option<Vec<String>>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// When the access token expires, if the provider says.
    pub expires: Option<SystemTime>,
    /// The provider's own id for the person, which a refresh must not change.
    pub subject: String,
    /// Where the groups came from. A refresh need not bring a new ID token.
    has_groups_in_id_token: bool,
}

/// Why a sign-on failed. A provider's words in these are already quoted, and none holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum SignOnError {
    #[error("the provider cannot be used: {0}")]
    Provider(#[from] UpstreamError),
    #[error("the answer belongs to another sign-in")]
    WrongState,
    #[error("the answer does not say that it is from {0}")]
    WrongIssuer(String),
    #[error("the provider refused: {0}")]
    Refused(String),
    #[error("the provider gave no ID token; allow the client the scope `openid`")]
    NoIdToken,
    #[error("the ID token is not accepted: {0}")]
    IdToken(Invalid),
    #[error("the provider's answers are about different people")]
    OtherSubject,
    #[error(
        "the provider gave no usable claim `{0}`; check `principal_claim` and `sign_on_scopes` \
         in `[auth]`"
    )]
    NoName(String),
}

#[derive(thiserror::Error)]
pub enum RefreshError {
    /// The person must sign in again.
    #[error("the provider has ended the login: {0}")]
    Ended(String),
    /// The login may well be good. If there is a `refresh_token`, the provider has already
    /// replaced the old one by it, so it must be kept.
    #[error("{cause}")]
    Away { cause: String, refresh_token: Option<String> },
}

// The refresh token must not reach a log.
impl std::fmt::Debug for RefreshError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl SignOnError {
    /// Whether the fault is with the provider or the way to it, and not with this one sign-on.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Provider(_) | Self::IdToken(Invalid::NoKeys))
    }
}

impl ProviderLogin {
    /// The person as a caller until `expires`, with the provider's access token as their own.
    pub fn identity(&self, provider: &Arc<Provider>, expires: SystemTime) -> Identity {
        let token = BearerToken {
            text: self.access_token.as_str().into(),
            groups: self.groups.clone(),
            expires,
            provider: Arc::clone(provider),
        };
        Identity { name: self.name.clone(), proof: Proof::Token(Arc::new(token)) }
    }
}

impl SignOn {
    pub fn new(verifier: Arc<Verifier>, settings: Arc<SignOnSettings>) -> Self {
        let fetcher = jwks::fetcher(&verifier.provider);
        Self { verifier, settings, fetcher, metadata: MetadataCache::default() }
    }

    pub fn provider(&self) -> &Arc<Provider> {
        &self.verifier.provider
    }

    pub fn settings(&self) -> &Arc<SignOnSettings> {
        &self.settings
    }

    /// The scopes that [`Self::begin`] asks for.
    pub async fn scopes(&self, wants_refresh: bool) -> Result<Vec<String>, SignOnError> {
        Ok(self.metadata().await?.scopes(self.provider(), &self.settings, wants_refresh))
    }

    /// Begins a sign-on. With `wants_refresh` it asks for a refresh token, for which a provider may
    /// ask the person's consent.
    pub async fn begin(
        &self,
        redirect_uri: &str,
        wants_refresh: bool,
    ) -> Result<(Url, PendingSignOn), SignOnError> {
        let metadata = self.metadata().await?;
        let page = metadata.oauth.authorization_url()?;
        let client = BasicClient::new(ClientId::new(self.settings.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(page))
            .set_redirect_uri(RedirectUrl::new(redirect_uri.into()).map_err(rejected)?);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = crate::random_text().map_err(rejected)?;
        let scopes = metadata.scopes(self.provider(), &self.settings, wants_refresh);
        let mut request = client
            .authorize_url(|| CsrfToken::new_random_len(32))
            .set_pkce_challenge(challenge)
            .add_scopes(scopes.into_iter().map(Scope::new))
            .add_extra_param("nonce", nonce.clone());
        if wants_refresh {
            for (name, value) in metadata.offline_parameters() {
                request = request.add_extra_param(name, value);
            }
        }
        let (url, state) = request.url();
        let pending = PendingSignOn {
            state: state.into_secret(),
            nonce,
            verifier: verifier.into_secret(),
            redirect_uri: redirect_uri.into(),
        };
        Ok((url, pending))
    }

    /// `query` is that of the address that the browser came back to.
    pub async fn finish(
        &self,
        pending: &PendingSignOn,
        query: &str,
    ) -> Result<ProviderLogin, SignOnError> {
        let metadata = self.metadata().await?;
        let code = code_in(query, pending, &metadata)?;
        let issued = self.redeem(&metadata, &code, pending).await.map_err(|error| {
            match error.code.as_deref() {
                Some("invalid_grant") => SignOnError::Refused(error.to_string()),
                _ => SignOnError::Provider(error.cause),
            }
        })?;
        self.first_login(&metadata, issued, &pending.nonce).await
    }

    /// The login with new tokens, and the groups that the person is in now.
    pub async fn refresh(&self, login: &ProviderLogin) -> Result<ProviderLogin, RefreshError> {
        let away = |cause: &dyn ToString, refresh_token| RefreshError::Away {
            cause: cause.to_string(),
            refresh_token,
        };
        let Some(token) = &login.refresh_token else {
            return Err(RefreshError::Ended("it gave no refresh token".into()));
        };
        let metadata = self.metadata().await.map_err(|cause| away(&cause, None))?;
        let issued = match self.request(&metadata, TokenRequest::Refresh { token }).await {
            Ok(issued) => issued,
            Err(error) if error.code.as_deref().is_some_and(|own| ENDING_ERRORS.contains(&own)) => {
                return Err(RefreshError::Ended(error.to_string()));
            }
            Err(error) => return Err(away(&error, None)),
        };
        let rotated = issued.refresh_token.clone();
        self.renewed_login(&metadata, issued, login).await.map_err(|error| {
            if error.is_outage() {
                away(&error, rotated)
            } else {
                RefreshError::Ended(error.to_string())
            }
        })
    }

    async fn metadata(&self) -> Result<Arc<OpenIdMetadata>, UpstreamError> {
        self.metadata.get(OpenIdMetadata::fetch(&self.fetcher, &self.provider().issuer)).await
    }

    async fn redeem(
        &self,
        metadata: &OpenIdMetadata,
        code: &str,
        pending: &PendingSignOn,
    ) -> Result<IssuedToken, TokenError> {
        let verifier = PkceCodeVerifier::new(pending.verifier.clone());
        let redirect = RedirectUrl::new(pending.redirect_uri.clone()).map_err(rejected)?;
        let request = TokenRequest::Code { code, verifier: &verifier, redirect: &redirect };
        self.request(metadata, request).await
    }

    async fn request(
        &self,
        metadata: &OpenIdMetadata,
        request: TokenRequest<'_>,
    ) -> Result<IssuedToken, TokenError> {
        let SignOnSettings { client_id, client_secret, .. } = &*self.settings;
        let client = OAuthClient::of(&metadata.oauth, client_id.clone(), client_secret.clone());
        let url = metadata.oauth.token_url()?;
        let endpoint = TokenEndpoint { fetcher: &self.fetcher, url: &url, client: &client };
        let first = match endpoint.request(request, TokenAudience::Unstated).await {
            Err(error) if client.secret.is_some() && may_be_about_client(&error) => error,
            result => return result,
        };
        // A provider may hold a client to one of the methods that it lists. It has spent no code
        // or refresh token on a client that it did not recognise.
        let client = OAuthClient { posts_secret: !client.posts_secret, ..client.clone() };
        let endpoint = TokenEndpoint { client: &client, ..endpoint };
        match endpoint.request(request, TokenAudience::Unstated).await {
            Err(second) if may_be_about_client(&second) => Err(first),
            result => result,
        }
    }
}

/// Providers put a secret that they did not find under many codes, but not under this one.
fn may_be_about_client(error: &TokenError) -> bool {
    error.cause.kind == ErrorKind::Rejected && error.code.as_deref() != Some("invalid_grant")
}

fn code_in(
    query: &str,
    pending: &PendingSignOn,
    metadata: &OpenIdMetadata,
) -> Result<String, SignOnError> {
    let parameter = |name| {
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    };
    if parameter("state").is_none_or(|state| Digest::of(&state) != Digest::of(&pending.state)) {
        return Err(SignOnError::WrongState);
    }
    // RFC 9207: the code of one issuer must not be taken to another.
    let issuer = &metadata.oauth;
    let is_from_issuer = match parameter("iss") {
        Some(named) => named == issuer.issuer,
        None => !issuer.authorization_response_iss_parameter_supported,
    };
    if !is_from_issuer {
        return Err(SignOnError::WrongIssuer(quoted(&issuer.issuer)));
    }
    parameter("code").ok_or_else(|| {
        let words = ["error", "error_description"].into_iter().filter_map(parameter);
        SignOnError::Refused(quoted(&Vec::from_iter(words).join(": ")))
    })
}
