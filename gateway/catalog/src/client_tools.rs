//! A client's own tools, each compiled as if it were an upstream's.
//!
//! No client lists them, so they have no pins and are in no catalog. One is compiled for each call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_config::nearest;
use toolgate_policy::{Behaviour, ClientTool, Policy, ToolPolicy};
use toolgate_wire::{ClientCapabilities, Method};

use crate::schema::Unusable;
use crate::{Item, Tool};

/// The arguments that `name` always has, and those that it may have, for `check`.
pub fn input_schema(name: &str) -> Value {
    let optional: &[&str] = match ClientTool::named(name) {
        ClientTool::Shell => &["cwd"],
        ClientTool::Read => &["pattern", "glob"],
        ClientTool::Write => &["content", "edits", "patch", "delete", "searched"],
        ClientTool::Fetch => &["prompt"],
        ClientTool::OtherServer | ClientTool::Other => &[],
    };
    let Some((_, required)) = ClientTool::COMMON.into_iter().find(|(own, _)| *own == name) else {
        return json!({ "type": "object" });
    };
    let properties = optional.iter().map(|name| (*name, json!({})));
    let properties = Value::from_iter(properties.chain([(required, json!({ "type": "string" }))]));
    json!({ "type": "object", "properties": properties, "required": [required] })
}

/// Whether `name` could be that of a client's tool that is known only by its name. One that is
/// nearly a common tool's name, or is a client's own name for one, is a slip.
pub fn may_name_client_tool(name: &str) -> bool {
    const CLIENTS_NAMES: [&str; 6] = ["Bash", "Edit", "Grep", "Read", "WebFetch", "Write"];
    let common = ClientTool::COMMON.map(|(name, _)| name);
    ClientTool::own_name(name)
        .is_some_and(|own| !CLIENTS_NAMES.contains(&own) && nearest(own, common).is_none())
}

impl Tool {
    /// The tool `builtin__NAME`, as it is called with `arguments`.
    pub fn of_client(policy: &Policy, name: &str, arguments: &Value) -> Result<Self, Unusable> {
        let facts = ClientTool::facts(name, arguments);
        Ok(Self {
            method: Method::CallTool,
            name: facts.name.clone(),
            bare_name: name.to_owned(),
            canonical_name: facts.name.clone(),
            item: Item::Tool(name.to_owned()),
            // It is in none of the configuration's namespaces.
            namespace: usize::MAX,
            hash: Arc::default(),
            is_drifted: false,
            // Whether to run a call again is up to the client, which knows how the first ended.
            behaviour: Behaviour { effect: facts.effect, safe_to_repeat: true },
            policy: ToolPolicy::new(policy, facts),
            timeout: Duration::ZERO,
            may_ask: ClientCapabilities::NONE,
            input_timeout: Duration::ZERO,
            retries: 0,
            transient: Vec::new(),
            fallback: Vec::new(),
            compensate: None,
            fixed: BTreeMap::new(),
            request: None,
            validator: toolgate_adapter::schema::build(&input_schema(name))?,
            whole_schema: None,
            output_validator: None,
            own_output_schema: None,
            capture: None,
            has_recursive_schema: false,
            param_headers: Vec::new(),
            aliases: Default::default(),
            warnings: Vec::new(),
            app: None,
            listed: String::new(),
            listed_for_legacy: None,
        })
    }
}
