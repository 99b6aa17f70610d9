//! Joins a call of one of the gateway's tools to the session whose hook has seen it coming.
//!
//! Claude Code gives the hook and the server the same id for a call. The calls of other clients are
//! known by the tool's name and the arguments.

use toolgate_catalog::{LockFile, pinned_tools};
use toolgate_config::{Config, RESERVED_PREFIX, SEPARATOR};
use toolgate_core::cpu_heavy;
use toolgate_hooks::{Event, McpTool, ToolUse};
use toolgate_wire::Method;
use toolgate_wire::call::CallParams;
use toolgate_wire::digest::sha256_hex;
use toolgate_wire::json::Object;

use crate::call::meaning_hash;

const CLAUDE_CODE: &str = "claude-code";
const CLAUDE_CODES_ID: &str = "claudecode/toolUseId";
/// Parts of the names that other clients with hooks give themselves over MCP.
const CLIENTS_WITH_HOOKS: [&str; 4] = ["cline", "codex", "cursor", "gemini"];
/// Clients shorten a long name and replace its punctuation, so only this many letters count.
const NAME_LETTERS: usize = 20;

/// Whether a client reaches `tool` through a gateway with this configuration. `import` names a
/// namespace after its server, and `connect` keeps that name for the entry.
pub fn is_gateways_own(config: &Config, tool: &McpTool) -> bool {
    let server = tool.server.as_deref().map(letters);
    let prefix = tool.tool.split_once(SEPARATOR).map(|(prefix, _)| prefix);
    let has_it = |name: &str| server.as_deref() == Some(&letters(name)) || prefix == Some(name);
    has_it(RESERVED_PREFIX)
        || config.namespaces.iter().any(|own| has_it(&own.name) || own.is_prefix_of(&tool.tool))
        || (server.is_none() && cpu_heavy(|| is_pinned(config, &tool.tool)))
}

/// Without a lock that can be read the gateway serves nothing, so no tool is then its own. Blocks.
fn is_pinned(config: &Config, name: &str) -> bool {
    let Ok(lock) = LockFile::new(&config.gateway.lock).read() else { return false };
    config.namespaces.iter().any(|namespace| {
        let mut tools = lock.namespaces.get(&namespace.name).into_iter().flat_map(pinned_tools);
        tools.any(|(tool, _)| namespace.shown_name(tool) == name)
    })
}

/// The key of a call as its hook sees it.
pub fn key_in_hook(event: &Event, tool_use: &ToolUse, tool: &McpTool) -> String {
    match (&tool_use.id, tool_use.actions.first()) {
        (Some(id), _) if event.client.starts_with(CLAUDE_CODE) => sha256_hex(id.as_bytes()),
        (_, action) => {
            let arguments = action.map(|action| action.arguments.to_string());
            key_of(&tool.tool, arguments.as_deref())
        }
    }
}

/// The key of a call as the gateway gets it. `None` if no hook can have announced it, which spares
/// the other calls a lookup.
pub fn key_in_request(client: Option<&str>, params: &CallParams) -> Option<String> {
    let hop = params.hop.as_ref().filter(|_| params.method == Method::CallTool)?;
    let meta = &params.passthrough.meta;
    if !meta.is_empty() {
        let meta = meta.clone().finish();
        if let Some(id) = Object::parse_valid(&meta).ok()?.string(CLAUDE_CODES_ID) {
            return Some(sha256_hex(id.as_bytes()));
        }
    }
    let is_stdio = hop.address.is_none();
    let has_hooks = |client: &str| {
        let client = client.to_lowercase();
        CLIENTS_WITH_HOOKS.iter().any(|name| client.contains(name))
    };
    (is_stdio || client.is_some_and(has_hooks))
        .then(|| key_of(&params.name, params.arguments.as_deref()))
}

fn key_of(tool: &str, arguments: Option<&str>) -> String {
    let name = String::from_iter(letters(tool).chars().take(NAME_LETTERS));
    let arguments = meaning_hash(arguments.filter(|json| *json != "null").unwrap_or("{}"));
    sha256_hex(format!("{name} {arguments}").as_bytes())
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
