//! `[mcp.oauth]`: how the gateway gets tokens for a remote server.

use std::fmt;
use std::path::PathBuf;

use url::{Host, Url};

use crate::field::Field;
use crate::table::Table;
use crate::{Diagnostic, Gateway};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Grant {
    /// A person authorizes it once, with `toolgate login`.
    #[default]
    Login,
    ClientCredentials,
    /// Each caller's token is exchanged for one that the upstream takes (RFC 8693).
    Exchange,
}

const GRANTS: [(&str, Grant); 3] = [
    ("login", Grant::Login),
    ("client_credentials", Grant::ClientCredentials),
    ("exchange", Grant::Exchange),
];

#[derive(Default, PartialEq, Eq)]
pub struct OAuth {
    pub grant: Grant,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Of a client ID metadata document.
    pub client_url: Option<String>,
    pub issuer: Option<String>,
    pub token_url: Option<Url>,
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    /// Each principal logs in for itself.
    pub per_principal: bool,
    /// Discovery may lead to these, wherever they are.
    pub allow_hosts: Vec<String>,
    pub redirect_port: u16,
    /// Where logins are kept.
    pub folder: PathBuf,
    /// There is no such table: tokens are used only if somebody has logged in.
    pub is_implicit: bool,
}

// It holds credentials.
impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OAuth(..)")
    }
}

impl OAuth {
    pub(crate) fn implicit(gateway: &Gateway) -> Self {
        Self { folder: gateway.state.join("tokens"), is_implicit: true, ..Self::default() }
    }

    pub(crate) fn read(mut table: Table<'_>, gateway: &Gateway) -> Self {
        let grant = table.take("grant").and_then(|field| field.one_of(&GRANTS, |(name, _)| name));
        let grant = grant.map(|(_, grant)| grant).unwrap_or_default();
        let mut oauth = Self::read_client(&mut table, grant, gateway);
        oauth.issuer = table.take("issuer").and_then(read_issuer);
        oauth.allow_hosts = table
            .take("allow_hosts")
            .map(|field| field.each(|host| Some(host.word()?.to_lowercase())))
            .unwrap_or_default();
        let mut of_login = |key| {
            let field = table.take(key)?;
            if grant == Grant::Login {
                Some(field)
            } else {
                field.reject(r#"goes only with `grant = "login"`"#, "remove it")
            }
        };
        oauth.client_url = of_login("client_url").and_then(read_issuer);
        oauth.per_principal =
            of_login("per_principal").and_then(Field::boolean).unwrap_or_default();
        oauth.redirect_port = of_login("redirect_port")
            .and_then(|field| field.count(65_535)?.try_into().ok())
            .unwrap_or_default();
        if let Some(field) = table.get("token_url").filter(|_| grant == Grant::Login) {
            field.reject::<()>(
                "does not go with a login, which needs the issuer's metadata",
                "give `issuer` instead",
            );
        }
        if grant != Grant::Login
            && table.get("issuer").is_none()
            && table.get("token_url").is_none()
        {
            let problem =
                Diagnostic::error("this `oauth` has no `issuer` or `token_url`").at(&table.place());
            table.reader.report(
                problem.help("add one; the server itself must not choose where the secret is sent"),
            );
        }
        table.finish(&[]);
        oauth
    }

    /// `[openapi.exchange]`.
    pub(crate) fn read_exchange(mut table: Table<'_>, gateway: &Gateway) -> Self {
        table.require("token_url");
        let oauth = Self::read_client(&mut table, Grant::Exchange, gateway);
        table.finish(&[]);
        oauth
    }

    fn read_client(table: &mut Table<'_>, grant: Grant, gateway: &Gateway) -> Self {
        let [client_id, client_secret] = ["client_id", "client_secret"].map(|key| {
            if grant == Grant::Login { table.take(key) } else { table.require(key) }
                .and_then(Field::word)
        });
        client_secret.iter().for_each(|secret| table.reader.keep_secret(secret));
        if grant == Grant::Exchange && gateway.principals.is_open() {
            let problem =
                Diagnostic::warning("no caller has a token to exchange").at(&table.place());
            table.reader.report(problem.help("add `[auth]` to gateway.toml"));
        }
        Self {
            token_url: table.take("token_url").and_then(read_secure_url),
            scopes: table.take("scopes").map(|field| field.each(read_scope)).unwrap_or_default(),
            audience: table.take("audience").and_then(Field::word),
            is_implicit: false,
            grant,
            client_id,
            client_secret,
            ..Self::implicit(gateway)
        }
    }

    /// Whether its tokens are each caller's own.
    pub fn is_personal(&self) -> bool {
        self.per_principal || self.grant == Grant::Exchange
    }
}

/// As it is written, since issuers are compared as text.
pub(crate) fn read_issuer(field: Field<'_>) -> Option<String> {
    read_secure_url(field).and_then(|_| field.word())
}

pub(crate) fn read_secure_url(field: Field<'_>) -> Option<Url> {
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

pub(crate) fn read_scope(field: Field<'_>) -> Option<String> {
    let is_scope = |scope: &String| {
        !scope.is_empty() && scope.chars().all(|c| c.is_ascii_graphic() && c != '"' && c != '\\')
    };
    Some(field.word()?)
        .filter(is_scope)
        .or_else(|| field.reject("is not one scope", r#"write them like ["read", "write"]"#))
}
