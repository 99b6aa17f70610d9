//! Keeps web pages out. A page can reach a loopback port through DNS rebinding, which shows in
//! `Host`, or by a cross-site request, which shows in `Origin`.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::{HeaderMap, Uri};
use toolgate_config::Network;

#[derive(Debug, thiserror::Error)]
pub enum ForeignRequest {
    #[error("The Host header must name localhost, a loopback address, or the host of `public_url`")]
    Host,
    #[error("Requests from web pages of other origins are refused")]
    Origin,
}

/// Other machines may know a listener that `is_exposed` by any name. Such a listener always wants
/// a credential, which no page has.
pub fn check_host(
    uri: &Uri,
    headers: &HeaderMap,
    network: &Network,
    is_exposed: bool,
) -> Result<(), ForeignRequest> {
    let public = network.public_url.as_ref();
    let is_own = |host: &str| {
        is_exposed
            || is_local(host)
            || public
                .and_then(|url| url.host_str())
                .is_some_and(|own| own.eq_ignore_ascii_case(without_port(host)))
    };
    let mut hosts = headers.get_all(HOST).iter().map(|host| host.to_str());
    let has_one_own_host =
        matches!((hosts.next(), hosts.next()), (Some(Ok(host)), None) if is_own(host));
    if !has_one_own_host || uri.authority().is_some_and(|a| !is_own(a.as_str())) {
        return Err(ForeignRequest::Host);
    }
    Ok(())
}

pub fn check_origin(headers: &HeaderMap, network: &Network) -> Result<(), ForeignRequest> {
    let public = network.public_url.as_ref();
    let is_own_origin = |origin: &http::HeaderValue| {
        let origin = origin.to_str().unwrap_or_default();
        let is_local_page = match origin.split_once("://") {
            Some(("http" | "https", authority)) => is_local(authority),
            _ => false,
        };
        is_local_page || public.is_some_and(|url| url.origin().ascii_serialization() == origin)
    };
    if !headers.get_all(ORIGIN).iter().all(is_own_origin) {
        return Err(ForeignRequest::Origin);
    }
    Ok(())
}

fn without_port(authority: &str) -> &str {
    authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host)
}

pub fn is_local(authority: &str) -> bool {
    let host = without_port(authority);
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    host.eq_ignore_ascii_case("localhost")
        || address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
