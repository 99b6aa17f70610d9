//! What a token is asked for (RFC 8707): the whole gateway, or one of its MCP endpoints.

use std::collections::BTreeSet;

use url::Url;

use super::{ErrorCode, OAuthError, Params, ServerSettings};
use crate::quoted;

const WHOLE_GATEWAY: &str = "/mcp";
const MAX_PATH_BYTES: usize = 256;

/// The path of the endpoint that `resource` names, or `None` for the whole gateway. Fails if any
/// `resource` is not this gateway's.
pub fn requested_endpoint(
    settings: &ServerSettings,
    base_url: &str,
    params: &Params,
) -> Result<Option<String>, OAuthError> {
    let path_of = |resource: &str| {
        if settings.provider.audiences.iter().any(|audience| audience == resource) {
            return Ok(WHOLE_GATEWAY.to_owned());
        }
        endpoint_path(base_url, resource).ok_or_else(|| {
            let other = quoted(resource);
            let why = format!("this gateway issues tokens for {base_url}/mcp, and not for {other}");
            ErrorCode::InvalidTarget.because(why)
        })
    };
    let mut paths = params.all("resource").map(path_of).collect::<Result<BTreeSet<_>, _>>()?;
    if paths.contains(WHOLE_GATEWAY) {
        Ok(None)
    } else if paths.len() > 1 {
        Err(ErrorCode::InvalidTarget.because("ask for one endpoint, or for /mcp to use them all"))
    } else {
        Ok(paths.pop_first())
    }
}

fn endpoint_path(base_url: &str, resource: &str) -> Option<String> {
    let base = Url::parse(base_url).ok()?;
    let resource = Url::parse(resource).ok()?;
    if resource.origin() != base.origin() || resource.fragment().is_some() {
        return None;
    }
    let path = resource.path().strip_prefix(base.path().trim_end_matches('/'))?;
    let path = path.trim_end_matches('/');
    match Vec::from_iter(path.split('/')).as_slice() {
        _ if path.len() > MAX_PATH_BYTES => None,
        [""] => Some(WHOLE_GATEWAY.to_owned()),
        ["", "mcp", ..] | ["", "agents", _, "mcp"] => Some(path.to_owned()),
        _ => None,
    }
}
