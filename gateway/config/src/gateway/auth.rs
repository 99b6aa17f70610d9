//! `[auth]`: the identity provider whose tokens callers may bring.

use std::path::PathBuf;

use toolgate_core::Provider;

use crate::Network;
use crate::oauth::{Issuer, OAuthScope, SecureUrl};
use crate::reader::types::{Choice, List, NonEmptyList, OneOf, Word};
use crate::reader::{Keys, Required, keys};

/// The signature algorithms that can be accepted. All have a public key: with a shared secret,
/// whoever can check a token can make one.
pub const ALGORITHMS: [&str; 9] =
    ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];

keys! {
    /// The identity provider whose tokens callers may bring.
    pub struct AuthKeys<'a> {
        /// The provider's URL, exactly as in its tokens' iss.
        issuer: Required<Issuer>,
        /// What a token must be for. By default public_url with /mcp.
        audience: NonEmptyList<Word>,
        /// The accepted signature algorithms. By default all.
        algorithms: NonEmptyList<OneOf<Algorithm>>,
        /// The URL of the provider's keys. By default they are discovered.
        jwks_url: SecureUrl,
        /// The claim that names the caller.
        principal_claim: Word = "sub".into(),
        /// The claim with the caller's groups.
        groups_claim: Word = "groups".into(),
        /// The scopes that a token needs, all of them.
        scopes: List<OAuthScope>,
        /// A token without the groups claim is in no group. Otherwise it may be in any.
        groups_optional: bool = false,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Algorithm(&'static str);

impl Choice for Algorithm {
    fn choices() -> Vec<(&'static str, Self)> {
        ALGORITHMS.map(|name| (name, Self(name))).into()
    }
}

pub(crate) fn read_provider(keys: AuthKeys<'_>, network: &Network) -> Option<Provider> {
    let issuer = keys.issuer.read();
    let audiences = keys.audience.read();
    let algorithms = match keys.algorithms.read() {
        Some(chosen) => chosen.into_iter().map(|Algorithm(name)| name).collect(),
        None => ALGORITHMS.into(),
    };
    let jwks_url = keys.jwks_url.read();
    let principal_claim = keys.principal_claim.read();
    let groups_claim = keys.groups_claim.read();
    let scopes = keys.scopes.read().unwrap_or_default();
    let groups_optional = keys.groups_optional.read();
    let ca_file = keys.ca_file.read();
    keys.key_check().require_if(network.public_url.is_none(), &[keys.audience.name()]).run();
    Some(Provider {
        issuer: issuer?,
        audiences: audiences.or_else(|| Some(vec![format!("{}/mcp", network.base()?)]))?,
        algorithms,
        jwks_url,
        principal_claim,
        groups_claim,
        groups_optional,
        scopes,
        ca_file,
    })
}
