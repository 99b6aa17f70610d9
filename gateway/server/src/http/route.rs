//! Reads an MCP endpoint from a URL.
//!
//! `/mcp` serves the whole gateway, `/mcp/NAME` one namespace, and `/agents/NAME/mcp` one agent
//! contract. Each takes `?search`.

use http::StatusCode;
use toolgate_catalog::Endpoint;
use toolgate_engine::Engine;

use super::reply::{HttpError, http_error};

const CONFINED: &str =
    "This principal is confined to its agents, each of which is served at /agents/NAME/mcp";
const NO_NAMESPACE: &str = "No namespace has this name. The whole gateway is served at /mcp";

pub fn is_mcp(path: &str) -> bool {
    path == "/mcp" || path.starts_with("/mcp/") || agent_at(path, "mcp").is_some()
}

/// The name in `/agents/NAME/WHAT`.
pub fn agent_at<'a>(path: &'a str, what: &str) -> Option<&'a str> {
    let (name, rest) = path.strip_prefix("/agents/")?.split_once('/')?;
    (rest.trim_end_matches('/') == what).then_some(name)
}

/// Which endpoint a path names, however it is spelled. `/mcp` has neither part.
#[derive(Default, PartialEq, Eq)]
pub struct EndpointName<'a> {
    namespace: Option<&'a str>,
    agent: Option<&'a str>,
}

impl<'a> EndpointName<'a> {
    pub fn at(path: &'a str) -> Self {
        let name = path
            .strip_prefix("/mcp/")
            .map(|name| name.trim_end_matches('/'))
            .filter(|name| !name.is_empty());
        // A client that logs in by OAuth wants its URL to begin with that of the resource.
        let agent = agent_at(path, "mcp").or(name.and_then(|name| name.strip_prefix("agents/")));
        Self { namespace: if agent.is_some() { None } else { name }, agent }
    }
}

pub fn endpoint(
    path: &str,
    query: Option<&str>,
    principal: &str,
    engine: &Engine,
) -> Result<Endpoint, HttpError> {
    let EndpointName { namespace, agent } = EndpointName::at(path);
    let endpoint = Endpoint {
        namespace: namespace.map(Into::into),
        search: search_parameter(query.unwrap_or_default())?,
        agents: Vec::from_iter(agent.map(Into::into)),
        is_driven: false,
    };
    let config = &engine.snapshot().config;
    if !config.gateway.principals.may_act_as(principal, endpoint.agents.first()) {
        return Err(http_error(StatusCode::FORBIDDEN, CONFINED));
    }
    if agent.is_some_and(|name| config.agent(name).is_none()) {
        return Err(http_error(StatusCode::NOT_FOUND, "No agent has this name"));
    }
    if namespace.is_some() && engine.snapshot().namespace_at(&endpoint).is_none() {
        return Err(http_error(StatusCode::NOT_FOUND, NO_NAMESPACE));
    }
    Ok(endpoint)
}

fn search_parameter(query: &str) -> Result<Option<bool>, HttpError> {
    let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    match pairs.find(|(key, _)| *key == "search") {
        None => Ok(None),
        Some((_, "" | "true" | "1")) => Ok(Some(true)),
        Some((_, "false" | "0")) => Ok(Some(false)),
        Some(_) => Err(http_error(StatusCode::BAD_REQUEST, "`search` must be true or false")),
    }
}
