//! `[mcp.oauth]`, `[openapi.oauth]` and `[openapi.exchange]`: how the gateway gets tokens for a
//! remote upstream.

use std::fmt;

use serde_json::{Value, json};
use url::{Host, Url};

use crate::reader::types::{Choice, Count, List, OneOf, TableOf, Word, string_schema};
use crate::reader::{Field, Flatten, Keys, Required, Table, ValueType, keys};
use crate::{Diagnostic, Gateway};

/// The parameters of an authorization request that keep a login safe, or that have a key.
const RESERVED_PARAMS: [&str; 11] = [
    "audience",
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "resource",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

keys! {
    /// How the gateway gets tokens for this server.
    pub struct OAuthKeys<'a> {
        /// The kind of grant.
        grant: OneOf<GrantType> = GrantType::default(),
        client: Flatten<ClientKeys<'a>>,
        login: Flatten<LoginKeys<'a>>,
        /// Exchange by Microsoft Entra's on-behalf-of flow. By default, only at Entra's own hosts.
        on_behalf_of: bool,
    }
}

keys! {
    /// A login to the service, by the authorization code flow.
    pub struct OpenApiOAuthKeys<'a> {
        client: Flatten<ClientKeys<'a>>,
        login: Flatten<LoginKeys<'a>>,
    }
}

keys! {
    pub struct ClientKeys<'a> {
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
        /// The resource to ask for, or `false` to name none.
        resource: ResourceIndicator,
        /// The authorization server, in place of any that the upstream names.
        issuer: Issuer,
        /// Private hosts that discovery may lead to.
        allow_hosts: List<Word>,
    }
}

keys! {
    pub struct LoginKeys<'a> {
        /// The authorization endpoint. With `token_url`, it takes the place of discovery.
        authorization_url: SecureUrl,
        /// Where a login is revoked, if the issuer's metadata does not say.
        revocation_url: SecureUrl,
        /// Further parameters of the authorization request. An empty one is left out.
        authorization_params: TableOf<Word>,
        /// A client ID metadata document.
        client_url: Issuer,
        /// Each principal has a login of its own.
        per_principal: bool = false,
        /// The loopback host that the browser comes back to from `toolgate login`.
        redirect_host: OneOf<RedirectHost> = RedirectHost::default(),
        /// The loopback port that the browser comes back to from `toolgate login`.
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
        /// The resource to ask for, or `false` to name none.
        resource: ResourceIndicator,
        /// Exchange by Microsoft Entra's on-behalf-of flow. By default, only at Entra's own hosts.
        on_behalf_of: bool,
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

/// How the redirect URI of `toolgate login` names this machine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RedirectHost {
    #[default]
    Address,
    Localhost,
}

impl Choice for RedirectHost {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("127.0.0.1", Self::Address), ("localhost", Self::Localhost)]
    }
}

/// The `resource` of a request for a token (RFC 8707).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ResourceIndicator {
    /// The upstream's own URL.
    #[default]
    Upstream,
    Omitted,
    Named(String),
}

#[derive(Default, PartialEq, Eq)]
pub struct OAuth {
    pub grant: GrantType,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The URL of a client ID metadata document.
    pub client_url: Option<String>,
    pub issuer: Option<String>,
    pub authorization_url: Option<Url>,
    pub token_url: Option<Url>,
    pub revocation_url: Option<Url>,
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    pub resource: ResourceIndicator,
    pub authorization_params: Vec<(String, String)>,
    /// Whether an exchange takes Entra's form. `None` leaves that to the token endpoint's host.
    pub on_behalf_of: Option<bool>,
    /// Each principal logs in for itself.
    pub per_principal: bool,
    /// Hosts that discovery may lead to even if their addresses are private, in lower case.
    pub allow_hosts: Vec<String>,
    /// The loopback port that the browser comes back to. 0 for any.
    pub redirect_port: u16,
    pub redirect_host: RedirectHost,
    /// A login asks the upstream for its authorization server and its scopes, as MCP specifies.
    pub asks_upstream: bool,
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

    pub(crate) fn implicit() -> Self {
        Self { is_implicit: true, asks_upstream: true, ..Self::default() }
    }

    pub(crate) fn read(keys: OAuthKeys<'_>, gateway: &Gateway) -> Self {
        let grant = keys.grant.read();
        let is_login = grant == GrantType::Login;
        let is_exchange = grant == GrantType::Exchange;
        if is_exchange {
            warn_if_callers_have_no_tokens(keys.table, gateway);
        }
        let only_exchange = r#"goes only with `grant = "exchange"`"#;
        let mut oauth = Self {
            grant,
            on_behalf_of: keys.on_behalf_of.only_if(is_exchange, only_exchange, "remove it").read(),
            asks_upstream: true,
            ..Self::read_client(&keys.client, ResourceIndicator::Upstream)
        };
        if is_login {
            oauth.read_login(&keys.login, &keys.client);
        } else {
            for field in LoginKeys::declarations().iter().filter_map(|key| keys.table.get(key.name))
            {
                field.report(r#"goes only with `grant = "login"`"#, "remove it");
            }
            if !keys.client.issuer.is_given() && !keys.client.token_url.is_given() {
                let problem = Diagnostic::error("this `oauth` has no `issuer` or `token_url`")
                    .help("add one; the server itself must not choose where the secret is sent");
                keys.table.report(problem);
            }
            oauth.check_one_target(keys.table);
        }
        let ClientKeys { client_id, client_secret, scopes, .. } = &keys.client;
        keys.key_check()
            .require_if(!is_login, &[client_id.name(), client_secret.name()])
            .require_if(is_login && keys.login.authorization_url.is_given(), &[client_id.name()])
            .require_if(oauth.on_behalf_of == Some(true), &[scopes.name()])
            .run();
        oauth
    }

    /// Reads `[openapi.oauth]`.
    pub(crate) fn read_openapi(keys: OpenApiOAuthKeys<'_>) -> Self {
        let OpenApiOAuthKeys { client, login, .. } = &keys;
        let mut oauth = Self::read_client(client, ResourceIndicator::Omitted);
        oauth.read_login(login, client);
        let has_endpoint = login.authorization_url.is_given() || client.token_url.is_given();
        if !client.issuer.is_given() && !has_endpoint {
            let problem = Diagnostic::error("this `oauth` does not say where to log in")
                .help("add `issuer`, or `authorization_url` and `token_url`");
            keys.table.report(problem);
        }
        let client_id = [client.client_id.name()];
        keys.key_check().require_if(login.authorization_url.is_given(), &client_id).run();
        oauth
    }

    pub(crate) fn read_exchange(keys: ExchangeKeys<'_>, gateway: &Gateway) -> Self {
        let client_id = keys.client_id.read();
        let client_secret = keys.client_secret.read();
        warn_if_callers_have_no_tokens(keys.table, gateway);
        let oauth = Self {
            grant: GrantType::Exchange,
            client_id,
            client_secret,
            token_url: keys.token_url.read(),
            scopes: keys.scopes.read().unwrap_or_default(),
            audience: keys.audience.read(),
            resource: keys.resource.read().unwrap_or_default(),
            on_behalf_of: keys.on_behalf_of.read(),
            ..Self::default()
        };
        oauth.check_one_target(keys.table);
        keys.key_check().require_if(oauth.on_behalf_of == Some(true), &[keys.scopes.name()]).run();
        oauth
    }

    fn read_client(keys: &ClientKeys<'_>, default_resource: ResourceIndicator) -> Self {
        let allow_hosts = keys.allow_hosts.read().unwrap_or_default();
        Self {
            client_id: keys.client_id.read(),
            client_secret: keys.client_secret.read(),
            token_url: keys.token_url.read(),
            scopes: keys.scopes.read().unwrap_or_default(),
            audience: keys.audience.read(),
            resource: keys.resource.read().unwrap_or(default_resource),
            issuer: keys.issuer.read(),
            allow_hosts: allow_hosts.iter().map(|host| host.to_lowercase()).collect(),
            ..Self::default()
        }
    }

    fn read_login(&mut self, keys: &LoginKeys<'_>, client: &ClientKeys<'_>) {
        const GIVE_BOTH: &str = "give both, or `issuer` in their place";
        self.authorization_url = keys.authorization_url.read();
        self.revocation_url = keys.revocation_url.read();
        self.client_url = keys.client_url.read();
        self.per_principal = keys.per_principal.read();
        self.redirect_host = keys.redirect_host.read();
        self.redirect_port = keys.redirect_port.read().map_or(0, |port| port as u16);
        for param in keys.authorization_params.read().into_iter().flatten() {
            let name = param.field.key;
            if RESERVED_PARAMS.contains(&name) {
                let problem = format!("`{name}` is a parameter that the gateway sets itself");
                param.field.report_key(problem, "remove it");
            }
            self.authorization_params.extend(param.read().map(|value| (name.to_owned(), value)));
        }
        if !keys.authorization_url.is_given() {
            client.token_url.report("needs `authorization_url` beside it for a login", GIVE_BOTH);
        }
        if !client.token_url.is_given() {
            keys.authorization_url.report("needs `token_url` beside it", GIVE_BOTH);
        }
    }

    /// Outside a login, a request for a token names an audience or a resource.
    fn check_one_target(&self, table: Table<'_>) {
        if self.audience.is_some() && matches!(self.resource, ResourceIndicator::Named(_)) {
            let problem =
                Diagnostic::error("this grant cannot name both `audience` and `resource`");
            table.report(problem.help("keep the one that the provider goes by"));
        }
    }
}

fn warn_if_callers_have_no_tokens(table: Table<'_>, gateway: &Gateway) {
    if gateway.principals.is_open() {
        let warning = Diagnostic::warning("no caller has a token to exchange");
        table.report(warning.help("add `[auth]` to gateway.toml"));
    }
}

impl ValueType<'_> for ResourceIndicator {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        match field.value().as_bool() {
            Some(true) => Some(Self::Upstream),
            Some(false) => Some(Self::Omitted),
            None => match field.word()? {
                name if name.is_empty() => field.reject("is empty", "write `false` to name none"),
                name => Some(Self::Named(name)),
            },
        }
    }

    fn schema() -> Value {
        json!({ "type": ["string", "boolean"] })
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
