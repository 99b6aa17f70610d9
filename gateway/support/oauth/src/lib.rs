//! OAuth in both roles.
//!
//! [`Verifier`] checks the tokens that callers bring. [`Authorizer`] gets tokens for an upstream:
//! by a [`Login`] that is kept in [`Accounts`], as the gateway's own client, or in exchange for
//! a caller's. [`ClientTokens`] gets those that an OpenAPI description's security schemes call for.
//!
//! Every token request is made in `grant`, and every request goes through `fetch`, which keeps a
//! peer from steering it to a private address.

mod accounts;
mod assertion;
mod authorizer;
mod caller;
mod challenge;
mod claims;
mod client_tokens;
mod discovery;
mod fetch;
mod grant;
mod jwks;
mod login;
mod providers;
pub mod server;
pub mod sign_on;
mod token;
mod upstream;
mod verify;

pub use accounts::{
    AccountError, AccountKey, AccountState, AccountSummary, Accounts, Disconnected, FORGET_DELAY,
    PastedTokenError,
};
pub use assertion::{SigningError, published_keys};
pub use authorizer::Authorizer;
use base64::Engine;
pub use caller::{Personalized, Personalizer};
pub use challenge::Challenge;
pub use client_tokens::{ClientGrant, ClientToken, ClientTokens};
pub use login::{BrowserLogin, Connected, Login, Visitor, is_asking_for_login};
pub use token::Token;
use toolgate_adapter::{ErrorKind, UpstreamError};
pub use upstream::{OAuthUpstream, Revocation};
pub use verify::{Invalid, Verified, Verifier};

const MAX_QUOTE_BYTES: usize = 300;

/// 256 random bits, fit for a URL.
pub fn random_text() -> std::io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes))
}

/// An error for which trying again will not help, and for which the upstream is not to blame.
fn rejected(why: impl ToString) -> UpstreamError {
    UpstreamError::new(ErrorKind::Rejected, why.to_string())
}

/// A peer's words, short and safe to print.
fn quoted(words: &str) -> String {
    toolgate_wire::text::printable(&toolgate_wire::text::excerpt(words, MAX_QUOTE_BYTES)).into()
}
