//! What the site and the console share: cookies, sign-on at the provider, and sessions.

mod cookies;
mod session;
mod sign_on;

use std::net::IpAddr;
use std::sync::Arc;

pub use cookies::with_cookies;
use http::HeaderMap;
use http::header::{HOST, ORIGIN};
use http::request::Parts;
pub use session::{NewSession, OpenSession, provider_fingerprint};
pub use sign_on::{CALLBACK, SignedOn};
use toolgate_config::Config;
use toolgate_ops::sessions::Realm;
use url::{Url, form_urlencoded};

use crate::Service;
use crate::http::PeerAddress;
use crate::http::auth::{Authenticator, client_address};

/// One request of a browser's, to the site or to the console.
pub struct Visit<'a> {
    pub service: &'a Service,
    pub authenticator: &'a Authenticator,
    /// The configuration in force when the request came.
    pub config: Arc<Config>,
    pub realm: Realm,
    /// The listener's address as the browser knows it, with no slash at its end.
    pub base: String,
    pub head: &'a Parts,
}

impl Visit<'_> {
    /// A parameter of the query.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// The browser's address, behind whatever proxies are believed.
    pub fn address(&self) -> IpAddr {
        let peer = self.head.extensions.get().map(|&PeerAddress(peer)| peer);
        let peer = peer.unwrap_or(IpAddr::from([0; 4]));
        client_address(&self.config.gateway, &self.head.headers, peer)
    }

    /// False if the browser says that another origin's page made the request. Another port of the
    /// same host is another origin, though it gets the same cookies.
    pub fn is_same_origin(&self) -> bool {
        let headers = &self.head.headers;
        if let Some(site) = headers.get("sec-fetch-site") {
            return site == "same-origin" || site == "none";
        }
        let Some(origin) = headers.get(ORIGIN) else { return true };
        let own = Url::parse(&self.base).map(|url| url.origin().ascii_serialization());
        origin.to_str().is_ok_and(|origin| own.as_deref() == Ok(origin) || is_host(origin, headers))
    }
}

fn is_host(origin: &str, headers: &HeaderMap) -> bool {
    let authority = origin.split_once("://").map(|(_, authority)| authority);
    authority.is_some_and(|authority| headers.get(HOST).is_some_and(|host| host == authority))
}
