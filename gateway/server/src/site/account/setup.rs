//! What a person pastes into their client.

use maud::{Markup, html};
use serde_json::{Map, json};
use toolgate_core::Proof;
use toolgate_wire::text::shell_word;

use crate::browser::Visit;
use crate::site::session::SignedIn;

/// The gateway has only the hash of a key, so the page cannot fill one in.
const KEY_HEADER: &str = "Bearer YOUR_KEY";

pub fn section(visit: &Visit<'_>, user: &SignedIn) -> Markup {
    let base = &visit.base;
    let has_key = matches!(user.identity.proof, Proof::Key(_));
    let account = visit.config.gateway.principals.account(&user.identity.name);
    // Each server's name in the client, and its URL.
    let servers = match account.and_then(|account| account.agents.as_ref()) {
        None => vec![("toolgate".to_owned(), format!("{base}/mcp"))],
        Some(agents) => Vec::from_iter(
            agents.iter().map(|agent| (agent.clone(), format!("{base}/mcp/agents/{agent}"))),
        ),
    };

    let mut commands = Vec::new();
    let mut entries = Map::new();
    for (name, url) in servers {
        let mut command = format!("claude mcp add --transport http {name} {}", shell_word(&url));
        let mut entry =
            Map::from_iter([("type".into(), json!("http")), ("url".into(), json!(url))]);
        if has_key {
            command += &format!(" --header \"Authorization: {KEY_HEADER}\"");
            entry.insert("headers".into(), json!({ "Authorization": KEY_HEADER }));
        }
        commands.push(command);
        entries.insert(name, entry.into());
    }
    html! {
        section #setup {
            h2 { "Set up your client" }
            p { "For Claude Code, run:" }
            pre { (commands.join("\n")) }
            p { "For a client with a JSON file of servers:" }
            pre { (format!("{:#}", json!({ "mcpServers": entries }))) }
            @if has_key {
                p.muted { "Replace YOUR_KEY with your key." }
            } @else if matches!(user.identity.proof, Proof::Token(_)) {
                p.muted {
                    "Your client then has you sign in. In Claude Code, " code { "/mcp" } " does so."
                }
            }
        }
    }
}
