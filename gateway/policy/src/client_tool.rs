//! A client's own tools, which its hooks report and it runs itself.
//!
//! Rules know them as `builtin__shell`, `builtin__read`, `builtin__write` and `builtin__fetch`,
//! whatever the client, and any other by the client's name for it. They are `guarded`, as the
//! client's own permissions still apply.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::guard::Profile;
use crate::{Effect, Risk, ToolFacts, Trust};

/// Stands where other tools have their namespace.
pub const CLIENT_NAMESPACE: &str = "builtin";
/// Begins the name of an MCP server's tool that the client reaches past the gateway.
const OTHER_SERVER_PREFIX: &str = "mcp__";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientTool {
    Shell,
    Read,
    Write,
    Fetch,
    /// The tool of an MCP server that is not behind the gateway.
    OtherServer,
    /// Such as a search, a to-do list or a subagent.
    Other,
}

impl ClientTool {
    /// The tools that every client has, each with the argument that it always has.
    pub const COMMON: [(&str, &str); 4] =
        [("shell", "command"), ("read", "path"), ("write", "path"), ("fetch", "url")];

    /// What follows `builtin__` in `canonical_name`. `None` for any other name.
    pub fn own_name(canonical_name: &str) -> Option<&str> {
        let name = canonical_name.strip_prefix(CLIENT_NAMESPACE)?.strip_prefix("__")?;
        (!name.is_empty()).then_some(name)
    }

    pub fn named(name: &str) -> Self {
        match name {
            "shell" => Self::Shell,
            "read" => Self::Read,
            "write" => Self::Write,
            "fetch" => Self::Fetch,
            _ if name.starts_with(OTHER_SERVER_PREFIX) => Self::OtherServer,
            _ => Self::Other,
        }
    }

    /// Whether a call can put its arguments into a user's files or data.
    pub fn can_save_text(self) -> bool {
        matches!(self, Self::Shell | Self::Write | Self::OtherServer)
    }

    /// The facts of the tool `name`. No client lists its tools, so their parameters are taken to be
    /// those that a call gives.
    pub fn facts(name: &str, arguments: &Value) -> ToolFacts {
        let parameters = arguments.as_object().into_iter().flat_map(Map::keys);
        let parameters = Vec::from_iter(parameters.cloned());
        let server_and_tool =
            name.strip_prefix(OTHER_SERVER_PREFIX).and_then(|n| n.split_once("__"));
        let (server, tool) = server_and_tool.unwrap_or(("", name));
        let profile = Profile::of_client_tool(Self::named(name), server, tool, &parameters);
        let effect = if profile.only_reads() { Effect::Read } else { Effect::Write };
        ToolFacts {
            name: format!("{CLIENT_NAMESPACE}__{name}"),
            namespace: CLIENT_NAMESPACE.to_owned(),
            effect,
            risk: Risk::of(effect),
            trust: Trust::Guarded,
            labels: BTreeSet::new(),
            profile,
            own_limit: None,
        }
    }
}
