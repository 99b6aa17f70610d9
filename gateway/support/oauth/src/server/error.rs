//! The errors that clients are told, with the codes of RFC 6749, 7591 and 8707.

use toolgate_store::StoreError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorCode {
    AccessDenied,
    InvalidClient,
    InvalidClientMetadata,
    InvalidGrant,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidTarget,
    /// The one error after which a client keeps its tokens.
    TemporarilyUnavailable,
    UnsupportedGrantType,
    UnsupportedResponseType,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{description}")]
pub struct OAuthError {
    pub code: ErrorCode,
    pub description: String,
}

impl ErrorCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::AccessDenied => "access_denied",
            Self::InvalidClient => "invalid_client",
            Self::InvalidClientMetadata => "invalid_client_metadata",
            Self::InvalidGrant => "invalid_grant",
            Self::InvalidRedirectUri => "invalid_redirect_uri",
            Self::InvalidRequest => "invalid_request",
            Self::InvalidTarget => "invalid_target",
            Self::TemporarilyUnavailable => "temporarily_unavailable",
            Self::UnsupportedGrantType => "unsupported_grant_type",
            Self::UnsupportedResponseType => "unsupported_response_type",
        }
    }

    pub fn because(self, description: impl Into<String>) -> OAuthError {
        OAuthError { code: self, description: description.into() }
    }
}

impl OAuthError {
    /// The description in the characters that RFC 6749 allows in `error_description`.
    pub fn ascii_description(&self) -> String {
        let is_allowed = |c: char| matches!(c, ' '..='~') && !matches!(c, '"' | '\\');
        self.description.chars().map(|c| if is_allowed(c) { c } else { '?' }).collect()
    }
}

/// The cause goes to the log alone, as the client may be a stranger.
impl From<StoreError> for OAuthError {
    fn from(error: StoreError) -> Self {
        tracing::warn!("a client's sign-in failed in the store: {error}");
        ErrorCode::TemporarilyUnavailable.because("the gateway's store is away; try again shortly")
    }
}
