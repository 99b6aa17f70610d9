//! `/mcp` serves the whole gateway and `/mcp/NAME` one namespace. Either takes `?search`.

use http::StatusCode;
use toolgate_catalog::Endpoint;
use toolgate_engine::Engine;

use super::reply::{Refusal, refusal};

pub fn is_mcp(path: &str) -> bool {
    path == "/mcp" || path.starts_with("/mcp/")
}

pub fn endpoint(path: &str, query: Option<&str>, engine: &Engine) -> Result<Endpoint, Refusal> {
    let name = path
        .strip_prefix("/mcp/")
        .map(|name| name.trim_end_matches('/'))
        .filter(|name| !name.is_empty());
    let pairs = query
        .into_iter()
        .flat_map(|query| query.split('&'))
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let search = pairs
        .filter(|(key, _)| *key == "search")
        .map(|(_, value)| match value {
            "" | "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(refusal(StatusCode::BAD_REQUEST, "`search` must be true or false")),
        })
        .next();
    let endpoint = Endpoint { namespace: name.map(Into::into), search: search.transpose()? };
    if name.is_some() && engine.snapshot().namespace_at(&endpoint).is_none() {
        return Err(refusal(
            StatusCode::NOT_FOUND,
            "No namespace has this name. The whole gateway is served at /mcp",
        ));
    }
    Ok(endpoint)
}
