//! `[mcp.oauth]` and `[openapi.exchange]`: how the gateway gets tokens for a remote upstream.

use std::fmt;
use std::path::PathBuf;

use serde_json::Value;
use url::{Host, Url};

use crate::reader::types::{Choice, Count, List, OneOf, Word, string_schema};
use crate::reader::{Field, Keys, Required, Table, ValueType, keys};
use crate::{Diagnostic, Gateway};

keys! {
    /// How the gateway gets tokens for this server.
    pub struct OAuthKeys<'a> {
        /// The kind of grant.
        grant: OneOf<GrantType> = GrantType::default(),
        /// The gateway's client.
        client_id: Word,
        /// The client's secret.
        client_secret: ClientSecret,
        /// The token endpoint.
        token_url: SecureUrl,
        /// The scopes to ask for.
        scopes: List<OAuthScope>,
        /// The audience to ask for.
        audience: Word,
        /// The authorization server, in place of the one that the server names.
        issuer: Issuer,
        /// Private hosts that discovery may lead to.
        allow_hosts: List<Word>,
        /// A client ID metadata document.
        client_url: Issuer,
        /// Each principal has a login of its own.
        per_principal: bool = false,
        /// The loopback port that the browser comes back to.
        redirect_port: Count<1, 65_535>,
    }
}

keys! {
    /// Exchanges each caller's token for one that the service takes.
    pub struct ExchangeKeys<'a> {
        /// The token endpoint.
        token_url: Required<SecureUrl>,
        /// The gateway's client.
        client_id: Required<Word>,
        /// The client's secret.
        client_secret: Required<ClientSecret>,
        /// The scopes to ask for.
        scopes: List<OAuthScope>,
        /// The audience to ask for.
        audience: Word,
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GrantType {
    /// A person authorizes the gateway once, with `toolgate login`.
    #[default]
    Login,
    ClientCredentials,
    /// Each caller's token is exchanged for one that the upstream takes (RFC 8693).
    Exchange,
}

impl Choice for GrantType {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![
            ("login", Self::Login),
            ("client_credentials", Self::ClientCredentials),
            ("exchange", Self::Exchange),
        ]
    }
}

#[derive(Default, PartialEq, Eq)]
pub struct OAuth {
    pub grant: GrantType,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The URL of a client ID metadata document.
    pub client_url: Option<String>,
    pub issuer: Option<String>,
    pub token_url: Option<Url>,
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    /// Each principal logs in for itself.
    pub per_principal: bool,
    /// Hosts that discovery may lead to even if their addresses are private, in lower case.
    pub allow_hosts: Vec<String>,
    /// The loopback port that the browser comes back to. 0 for any.
    pub redirect_port: u16,
    /// The folder in which logins are kept.
    pub folder: PathBuf,
    /// The namespace has no `[mcp.oauth]`, so tokens are used only if somebody has logged in.
    pub is_implicit: bool,
}

// The client's secret must not reach a log.
impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OAuth(..)")
    }
}

impl OAuth {
    /// Whether each caller has tokens of its own.
    pub fn is_personal(&self) -> bool {
        self.per_principal || self.grant == GrantType::Exchange
    }

    fn new(grant: GrantType, gateway: &Gateway) -> Self {
        Self { grant, folder: gateway.state.join("tokens"), ..Self::default() }
    }

    pub(crate) fn implicit(gateway: &Gateway) -> Self {
        Self { is_implicit: true, ..Self::new(GrantType::Login, gateway) }
    }

    pub(crate) fn read(keys: OAuthKeys<'_>, gateway: &Gateway) -> Self {
        const ONLY_LOGIN: &str = r#"goes only with `grant = "login"`"#;
        let grant = keys.grant.read();
        let is_login = grant == GrantType::Login;
        let client_id = keys.client_id.read();
        let client_secret = keys.client_secret.read();
        if grant == GrantType::Exchange {
            warn_if_callers_have_no_tokens(keys.table, gateway);
        }
        let oauth = Self {
            client_id,
            client_secret,
            token_url: keys.token_url.read(),
            scopes: keys.scopes.read().unwrap_or_default(),
            audience: keys.audience.read(),
            issuer: keys.issuer.read(),
            allow_hosts: keys
                .allow_hosts
                .read()
                .iter()
                .flatten()
                .map(|h| h.to_lowercase())
                .collect(),
            client_url: keys.client_url.only_if(is_login, ONLY_LOGIN, "remove it").read(),
            per_principal: keys.per_principal.only_if(is_login, ONLY_LOGIN, "remove it").read(),
            redirect_port: keys
                .redirect_port
                .only_if(is_login, ONLY_LOGIN, "remove it")
                .read()
                .map_or(0, |port| port as u16),
            ..Self::new(grant, gateway)
        };
        if is_login {
            let problem = "does not go with a login, which needs the issuer's metadata";
            keys.token_url.report(problem, "give `issuer` instead");
        } else if !keys.issuer.is_given() && !keys.token_url.is_given() {
            let problem = Diagnostic::error("this `oauth` has no `issuer` or `token_url`")
                .help("add one; the server itself must not choose where the secret is sent");
            keys.table.report(problem);
        }
        let client = [keys.client_id.name(), keys.client_secret.name()];
        keys.key_check().require_if(!is_login, &client).run();
        oauth
    }

    pub(crate) fn read_exchange(keys: ExchangeKeys<'_>, gateway: &Gateway) -> Self {
        let client_id = keys.client_id.read();
        let client_secret = keys.client_secret.read();
        warn_if_callers_have_no_tokens(keys.table, gateway);
        let oauth = Self {
            client_id,
            client_secret,
            token_url: keys.token_url.read(),
            scopes: keys.scopes.read().unwrap_or_default(),
            audience: keys.audience.read(),
            ..Self::new(GrantType::Exchange, gateway)
        };
        keys.check_keys();
        oauth
    }
}

fn warn_if_callers_have_no_tokens(table: Table<'_>, gateway: &Gateway) {
    if gateway.principals.is_open() {
        let warning = Diagnostic::warning("no caller has a token to exchange");
        table.report(warning.help("add `[auth]` to gateway.toml"));
    }
}

/// A string that is kept secret.
pub struct ClientSecret;

impl ValueType<'_> for ClientSecret {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        field.word().inspect(|secret| field.reader.keep_secret(secret))
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// An HTTPS URL, or an HTTP URL on loopback.
pub struct SecureUrl;

impl ValueType<'_> for SecureUrl {
    type Value = Url;

    fn read(field: Field<'_>) -> Option<Url> {
        let is_loopback = |url: &Url| match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let url = Url::parse(&field.word()?)
            .ok()
            .filter(|url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)));
        url.or_else(|| field.reject("is not an https URL", "plain http is taken only on loopback"))
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A [`SecureUrl`] that is kept as it is written, since issuers and client IDs are compared as
/// text.
pub struct Issuer;

impl ValueType<'_> for Issuer {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        field.read::<SecureUrl>()?;
        field.word()
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// One scope, in the characters that RFC 6749 allows.
pub struct OAuthScope;

impl ValueType<'_> for OAuthScope {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let scope = field.word()?;
        let is_allowed = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
        if scope.is_empty() || !scope.chars().all(is_allowed) {
            return field.reject("is not one scope", r#"write them like ["read", "write"]"#);
        }
        Some(scope)
    }

    fn schema() -> Value {
        string_schema()
    }
}
