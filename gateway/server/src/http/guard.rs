//! Who may come in. A web page can reach a loopback port through DNS rebinding, which shows in
//! `Host`, or by a cross-site request, which shows in `Origin`.

use std::net::IpAddr;

use http::Request;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use toolgate_engine::Engine;

pub fn check<B>(request: &Request<B>) -> Result<(), &'static str> {
    let mut hosts = request.headers().get_all(HOST).iter().map(|host| host.to_str());
    let has_one_local_host =
        matches!((hosts.next(), hosts.next()), (Some(Ok(host)), None) if is_local(host));
    if !has_one_local_host || request.uri().authority().is_some_and(|a| !is_local(a.as_str())) {
        return Err("The Host header must name localhost or a loopback address");
    }
    let is_local_origin = |origin: &http::HeaderValue| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        matches!(origin, Some(("http" | "https", authority)) if is_local(authority))
    };
    if !request.headers().get_all(ORIGIN).iter().all(is_local_origin) {
        return Err("Requests from web pages of other origins are refused");
    }
    Ok(())
}

pub fn principal<B>(request: &Request<B>, engine: &Engine) -> Option<String> {
    let credentials =
        request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let key = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, key)| key.trim());
    engine
        .snapshot()
        .config
        .gateway
        .principals
        .authenticate(key)
        .map(|principal| principal.name.clone())
}

fn is_local(authority: &str) -> bool {
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(authority, |(host, _)| host);
    let address = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    host.eq_ignore_ascii_case("localhost")
        || address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
