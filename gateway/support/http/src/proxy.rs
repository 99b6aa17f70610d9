//! Chooses a URL's proxy by the usual environment variables.
//!
//! Loopback is reached directly, as in browsers and Go: to a proxy, it is the proxy's own machine.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// The entry of `NO_PROXY` that sends loopback through the proxy too. Chromium spells it so.
const PROXY_LOOPBACK: &str = "<-loopback>";

pub fn for_url(url: &Uri, port: u16) -> Option<Intercept> {
    let no_proxy = variable("NO_PROXY");
    let entries = Vec::from_iter(no_proxy.split([',', ' ', '\t']));
    let is_local = is_loopback(url.host()?) && !entries.contains(&PROXY_LOOPBACK);
    let exempt = Vec::from_iter(entries.iter().filter_map(|entry| hosts_on_port(entry, port)));
    if is_local || exempt.contains(&"*") {
        return None;
    }
    let matcher = Matcher::builder()
        .all(variable("ALL_PROXY"))
        .http(variable("HTTP_PROXY"))
        .https(variable("HTTPS_PROXY"))
        .no(exempt.join(","));
    matcher.build().intercept(url)
}

/// Whether `host`, as a URL has it, can only be this machine.
pub fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => is_localhost(host),
    }
}

/// Every name under `localhost` is loopback (RFC 6761), though not every resolver knows that.
pub(crate) fn is_localhost(host: &str) -> bool {
    let top = host.trim_end_matches('.').rsplit('.').next();
    top.is_some_and(|top| top.eq_ignore_ascii_case("localhost"))
}

/// The variable in upper case, or else in lower case.
fn variable(name: &str) -> String {
    let values = [name, &name.to_ascii_lowercase()].map(std::env::var);
    values.into_iter().flatten().find(|value| !value.is_empty()).unwrap_or_default()
}

/// An entry of `NO_PROXY` in the form that hyper's matcher knows, which has no ports and no
/// `*.domain`. `None` if the entry is for another port.
fn hosts_on_port(entry: &str, port: u16) -> Option<&str> {
    let hosts = match entry.rsplit_once(':') {
        // A bare IPv6 address has colons of its own.
        Some((host, own)) if !host.contains(':') || host.ends_with(']') => {
            (own.parse() == Ok(port)).then_some(host)?
        }
        _ => entry,
    };
    let hosts = hosts.trim_matches(['[', ']']);
    Some(hosts.strip_prefix('*').filter(|domain| !domain.is_empty()).unwrap_or(hosts))
}
