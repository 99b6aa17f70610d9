//! Checks a request to the authorization endpoint.
//!
//! The client and its redirect URI are checked first. Until both hold, an error has nowhere to go
//! but the person's screen.

use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::client::DeclaredClient;
use super::{
    AuthorizationServer, Client, Destination, ErrorCode, OAuthError, Params, ServerSettings,
    documents, redirect_uri, requested_endpoint,
};
use crate::quoted;

/// A request waits in a cookie while the person is at the provider, and a cookie holds 4 KB.
const MAX_STATE_BYTES: usize = 1024;
/// The length of a SHA-256 in base64url.
const CHALLENGE_BYTES: usize = 43;

/// A request that has passed every check. Nobody has consented to it yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuthorizationRequest {
    pub client: Client,
    pub callback: Callback,
    /// The path of the one endpoint that it asks for. `None` for the whole gateway.
    pub endpoint: Option<String>,
    pub(super) code_challenge: String,
}

/// Where the answer to a request goes. The client has declared this URI.
#[derive(Clone, Serialize, Deserialize)]
pub struct Callback {
    pub redirect_uri: String,
    state: Option<String>,
}

pub struct RefusedRequest {
    pub error: OAuthError,
    /// `None` if the client or its redirect URI is what is wrong.
    pub callback: Option<Callback>,
}

impl AuthorizationServer {
    pub async fn read_request(
        &self,
        settings: &ServerSettings,
        base_url: &str,
        params: &Params,
    ) -> Result<AuthorizationRequest, RefusedRequest> {
        let addressed = self.read_addressing(settings, params).await;
        let (client, callback) =
            addressed.map_err(|error| RefusedRequest { error, callback: None })?;
        let checked = check_response_type(params).and_then(|()| {
            Ok((requested_endpoint(settings, base_url, params)?, read_challenge(params)?))
        });
        match checked {
            Ok((endpoint, code_challenge)) => {
                Ok(AuthorizationRequest { client, callback, endpoint, code_challenge })
            }
            Err(error) => Err(RefusedRequest { error, callback: Some(callback) }),
        }
    }

    async fn read_addressing(
        &self,
        settings: &ServerSettings,
        params: &Params,
    ) -> Result<(Client, Callback), OAuthError> {
        let id = params.required("client_id")?;
        let DeclaredClient { client, redirect_uris } = if documents::is_url(id) {
            self.documents.client(settings, id).await?
        } else {
            self.registered_client(id)?
        };
        let requested = match (params.optional("redirect_uri")?, redirect_uris.as_slice()) {
            (None, [only]) => only,
            _ => params.required("redirect_uri")?,
        };
        let invalid = |why: String| ErrorCode::InvalidRequest.because(why);
        if !redirect_uris.iter().any(|own| redirect_uri::matches(own, requested)) {
            let uri = quoted(requested);
            return Err(invalid(format!("the client has not declared the redirect URI {uri}")));
        }
        Destination::of(requested).map_err(|why| invalid(why.to_string()))?;
        let state = params.optional("state")?;
        let is_usable = |state: &str| {
            state.len() <= MAX_STATE_BYTES && !state.contains(|c: char| c.is_control())
        };
        if !state.is_none_or(is_usable) {
            return Err(invalid("`state` must be at most 1024 bytes of printable text".into()));
        }
        Ok((client, Callback { redirect_uri: requested.into(), state: state.map(String::from) }))
    }
}

impl Callback {
    pub fn with_code(&self, issuer: &str, code: &str) -> String {
        self.with(issuer, &[("code", code)])
    }

    pub fn with_error(&self, issuer: &str, error: &OAuthError) -> String {
        let description = error.ascii_description();
        self.with(issuer, &[("error", error.code.as_str()), ("error_description", &description)])
    }

    /// The URI is added to as text, so that it stays exactly as it was declared.
    fn with(&self, issuer: &str, answer: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(answer)
            .extend_pairs(self.state.iter().map(|state| ("state", state)))
            .append_pair("iss", issuer)
            .finish();
        let separator = if self.redirect_uri.contains('?') { '&' } else { '?' };
        format!("{}{separator}{query}", self.redirect_uri)
    }
}

fn check_response_type(params: &Params) -> Result<(), OAuthError> {
    if params.required("response_type")? != "code" {
        return Err(ErrorCode::UnsupportedResponseType.because("`response_type` must be code"));
    }
    Ok(())
}

fn read_challenge(params: &Params) -> Result<String, OAuthError> {
    let is_digest = |challenge: &&str| {
        challenge.len() == CHALLENGE_BYTES
            && challenge.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let challenge = params.optional("code_challenge")?.filter(is_digest);
    match (challenge, params.optional("code_challenge_method")?) {
        (Some(challenge), Some("S256")) => Ok(challenge.to_owned()),
        _ => Err(ErrorCode::InvalidRequest.because(
            "PKCE is required: send `code_challenge_method=S256`, \
             and a `code_challenge` of 43 characters",
        )),
    }
}
