//! `[auth]`: the identity provider whose tokens callers may bring, and at which people sign on.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use toolgate_core::Provider;

use super::clients::{ClientKeys, ClientSettings};
use crate::Network;
use crate::oauth::{ClientSecret, Issuer, OAuthScope, SecureUrl};
use crate::reader::types::{Choice, List, NonEmptyList, OneOf, Time, Word};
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
        /// The scopes that clients are told to ask the provider for. By default those of scopes.
        advertised_scopes: List<OAuthScope>,
        /// An application's own token, which has no scopes, needs one of these roles instead.
        app_roles: List<Word>,
        /// Take the provider's ID tokens as well as its access tokens.
        accept_id_tokens: bool = false,
        /// A token without the groups claim is in no group. Otherwise it may be in any.
        groups_optional: bool = false,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
        /// Private hosts, beside the issuer's, that discovery may lead to.
        allow_hosts: List<Word>,
        /// The gateway's own client at the provider. With it, people can sign on.
        client_id: Word,
        /// That client's secret.
        client_secret: ClientSecret,
        /// The scopes to ask for at sign-on. By default openid, and those of profile, email and
        /// groups that the provider has.
        sign_on_scopes: NonEmptyList<OAuthScope>,
        /// How long a browser stays signed on.
        session_lifetime: Time<1000, 30> = Duration::from_secs(12 * 3600),
        /// With client_id, MCP clients register and log in at the gateway, not at the provider.
        authorization_server: bool = true,
        /// How MCP clients sign in, where the gateway is their authorization server.
        clients: ClientKeys<'a>,
    }
}

/// The gateway as an OpenID Connect client of the provider.
#[derive(PartialEq, Eq)]
pub struct SignOnSettings {
    pub client_id: String,
    /// `None` for a public client.
    pub client_secret: Option<String>,
    /// `None` leaves the choice to the provider's metadata.
    pub scopes: Option<Vec<String>>,
    pub session_lifetime: Duration,
    /// The gateway issues tokens of its own to MCP clients.
    pub is_authorization_server: bool,
    pub clients: ClientSettings,
}

// The client's secret must not reach a log.
impl fmt::Debug for SignOnSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SignOnSettings(..)")
    }
}

impl SignOnSettings {
    pub(crate) fn read(keys: &AuthKeys<'_>, has_encryption_key: bool) -> Option<Self> {
        let clients = keys.clients.read().map(ClientSettings::read).unwrap_or_default();
        if !keys.client_id.is_given() {
            let dependents = [
                keys.client_secret.field(),
                keys.sign_on_scopes.field(),
                keys.session_lifetime.key.field(),
                keys.authorization_server.key.field(),
                keys.clients.field(),
            ];
            for field in dependents.into_iter().flatten() {
                field.report("goes only with `client_id`", "add that, or remove this");
            }
            return None;
        }
        if !has_encryption_key {
            let help = "people's credentials are stored under it; make one with \
                        `openssl rand -hex 32`, and keep it apart from the database";
            keys.client_id.report("needs `encryption_key` in `[store]`", help);
        }
        let client_secret = keys.client_secret.read();
        let scopes = keys.sign_on_scopes.read();
        let session_lifetime = keys.session_lifetime.read();
        let is_authorization_server = keys.authorization_server.read();
        let client_id = keys.client_id.read()?;
        Some(Self {
            client_id,
            client_secret,
            scopes,
            session_lifetime,
            is_authorization_server,
            clients,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Algorithm(&'static str);

impl Choice for Algorithm {
    fn choices() -> Vec<(&'static str, Self)> {
        ALGORITHMS.map(|name| (name, Self(name))).into()
    }
}

pub(crate) fn read_provider(keys: &AuthKeys<'_>, network: &Network) -> Option<Provider> {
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
    let advertised_scopes = keys.advertised_scopes.read().unwrap_or_else(|| scopes.clone());
    let app_roles = keys.app_roles.read().unwrap_or_default();
    let accepts_id_tokens = keys.accept_id_tokens.read();
    let groups_optional = keys.groups_optional.read();
    let ca_file = keys.ca_file.read();
    let allow_hosts = keys.allow_hosts.read().unwrap_or_default();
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
        advertised_scopes,
        app_roles,
        accepts_id_tokens,
        ca_file,
        allow_hosts: allow_hosts.iter().map(|host| host.to_lowercase()).collect(),
    })
}
