//! `/mcp` serves the whole gateway, `/mcp/NAME` one namespace, and `/agents/NAME/mcp` one contract. Each takes `?search`.

use http::StatusCode;
use toolgate_catalog::Endpoint;
use toolgate_engine::Engine;

use super::reply::{Refusal, refusal};

pub fn is_mcp(path: &str) -> bool {
    path == "/mcp" || path.starts_with("/mcp/") || agent_at(path, "mcp").is_some()
}

/// The name in `/agents/NAME/WHAT`.
pub fn agent_at<'a>(path: &'a str, what: &str) -> Option<&'a str> {
    let (name, rest) = path.strip_prefix("/agents/")?.split_once('/')?;
    (rest.trim_end_matches('/') == what).then_some(name)
}

pub fn endpoint(
    path: &str,
    query: Option<&str>,
    principal: &str,
    engine: &Engine,
) -> Result<Endpoint, Refusal> {
    let name = path
        .strip_prefix("/mcp/")
        .map(|name| name.trim_end_matches('/'))
        .filter(|name| !name.is_empty());
    // A client that logs in by OAuth wants its URL to begin with that of the resource.
    let agent = agent_at(path, "mcp").or(name.and_then(|name| name.strip_prefix("agents/")));
    let name = name.filter(|_| agent.is_none());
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
    let endpoint = Endpoint {
        namespace: name.map(Into::into),
        search: search.transpose()?,
        agents: Vec::from_iter(agent.map(Into::into)),
        is_driven: false,
    };
    let config = &engine.snapshot().config;
    if !config.gateway.principals.may_act_as(principal, endpoint.agents.first()) {
        return Err(refusal(
            StatusCode::FORBIDDEN,
            "This principal is confined to its agents, each of which is served at /agents/NAME/mcp",
        ));
    } else if agent.is_some_and(|name| config.agent(name).is_none()) {
        return Err(refusal(StatusCode::NOT_FOUND, "No agent has this name"));
    }
    if name.is_some() && engine.snapshot().namespace_at(&endpoint).is_none() {
        return Err(refusal(
            StatusCode::NOT_FOUND,
            "No namespace has this name. The whole gateway is served at /mcp",
        ));
    }
    Ok(endpoint)
}
