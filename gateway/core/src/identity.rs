//! Who a caller is, with the proof that it gave. Each use holds that against the configuration
//! then in force, so a revoked key ends what it had begun.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;
use url::Url;

#[derive(Debug, Clone)]
pub struct Identity {
    pub name: String,
    pub proof: Proof,
}

#[derive(Debug, Clone)]
pub enum Proof {
    /// The caller runs the binary, and so can read the files.
    Process,
    /// The gateway asked for no proof.
    None,
    Key(Digest),
    Token(Arc<BearerToken>),
    /// An operator asks what the principal would see if its provider named these groups, or with
    /// `None` named none. No call is made with this.
    Assumed(Option<Arc<[String]>>),
}

impl From<&str> for Identity {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), proof: Proof::Process }
    }
}

impl Identity {
    pub fn token(&self) -> Option<&Arc<BearerToken>> {
        if let Proof::Token(token) = &self.proof { Some(token) } else { None }
    }
}

/// The identity provider whose tokens callers may bring, as `[auth]` describes it.
#[derive(Debug, PartialEq, Eq)]
pub struct Provider {
    pub issuer: String,
    pub audiences: Vec<String>,
    pub jwks_url: Option<Url>,
    pub algorithms: Vec<&'static str>,
    pub principal_claim: String,
    pub groups_claim: String,
    /// The provider leaves the claim out for a caller who has no groups.
    pub groups_optional: bool,
    /// A token needs all of these scopes.
    pub scopes: Vec<String>,
    /// The scopes that clients are told to ask for.
    pub advertised_scopes: Vec<String>,
    /// A token that has no scopes, being an application's own, needs one of these roles instead.
    pub app_roles: Vec<String>,
    /// An ID token passes for an access token.
    pub accepts_id_tokens: bool,
    pub ca_file: Option<PathBuf>,
    /// Hosts that discovery may lead to even if their addresses are private, in lower case.
    pub allow_hosts: Vec<String>,
}

/// A caller's token, after it has been verified.
pub struct BearerToken {
    pub text: Arc<str>,
    /// `None` if the token does not say, which is not the same as having none.
    pub groups: Option<Vec<String>>,
    pub expires: SystemTime,
    pub provider: Arc<Provider>,
}

impl fmt::Debug for BearerToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BearerToken(..)")
    }
}

/// The SHA-256 of a credential. Two are compared in constant time.
#[derive(Debug, Clone, Copy, Eq)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(credential: &str) -> Self {
        Self(Sha256::digest(credential).into())
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl std::hash::Hash for Digest {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
