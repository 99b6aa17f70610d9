//! Where a provider's token is good, by its audiences.
//!
//! A client names the URL that it uses as the resource (RFC 8707), and many providers make that the
//! token's audience. So where `URL/mcp` is an audience of `[auth]`, the URL of each endpoint beside
//! it is one too, and opens that endpoint alone.

use toolgate_config::Gateway;

use crate::http::route::{self, EndpointName};

/// Whether a token for `audiences` opens `path` on the MCP listener.
pub fn opens_path(gateway: &Gateway, audiences: &[String], path: &str) -> bool {
    audiences
        .iter()
        .filter_map(|audience| endpoint_of(gateway, audience))
        .any(|endpoint| endpoint == EndpointName::default() || endpoint == EndpointName::at(path))
}

/// A token that opens any tools never opens the admin API.
pub fn opens_admin(gateway: &Gateway, audiences: &[String]) -> bool {
    gateway.admin.audience.as_ref().is_some_and(|own| audiences.contains(own))
        && audiences.iter().all(|audience| endpoint_of(gateway, audience).is_none())
}

/// The endpoint that an audience stands for, if any.
fn endpoint_of<'a>(gateway: &Gateway, audience: &'a String) -> Option<EndpointName<'a>> {
    let configured = &gateway.principals.provider.as_ref()?.audiences;
    if configured.contains(audience) {
        return Some(EndpointName::default());
    }
    if gateway.admin.audience.as_ref() == Some(audience) {
        return None;
    }
    let url = audience.split('?').next()?;
    let bases = configured.iter().filter_map(|own| own.strip_suffix("/mcp"));
    let mut paths = bases.filter_map(|base| url.strip_prefix(base));
    paths.find(|path| route::is_mcp(path)).map(EndpointName::at)
}
