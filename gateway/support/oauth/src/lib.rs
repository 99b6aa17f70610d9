//! OAuth in both roles. [`Verifier`] checks the tokens that callers bring. [`Authorizer`] gets tokens
//! for an upstream, by a [`Login`] that is kept in the state folder or by the gateway's own client.
//!
//! All requests go through `fetch`, which keeps a peer from steering them to a private address.

mod authorizer;
mod challenge;
mod discovery;
mod fetch;
mod grant;
mod jwks;
mod login;
mod redirect;
mod store;
mod verify;

pub use authorizer::{Authorizer, FORGET_DELAY, Token};
use base64::Engine;
pub use challenge::Challenge;
pub use login::{Login, forget};
use toolgate_adapter::{ErrorKind, UpstreamError};
pub use verify::{Invalid, Verified, Verifier};

/// 256 random bits, fit for a URL.
pub fn random_text() -> std::io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes))
}

/// Trying again will not help, and the upstream is not to blame.
fn rejected(why: impl ToString) -> UpstreamError {
    UpstreamError::new(ErrorKind::Rejected, why.to_string())
}

/// A peer's words, short and safe to print.
fn quoted(words: &str) -> String {
    toolgate_wire::text::printable(&toolgate_wire::text::excerpt(words, 300)).into()
}
