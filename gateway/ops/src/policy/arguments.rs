//! The arguments that a live call would show to policy, worked out from the files alone.

use serde_json::Value;
use toolgate_catalog::{Item, Lock, Tool, arguments_offline};
use toolgate_config::{ArgumentMode, Config, SEPARATOR};
use toolgate_core::ClientCall;
use toolgate_engine::footprint;
use toolgate_policy::{Footprint, ToolFacts};

/// `arguments` under the upstream's names, repaired, and with the fixed ones merged in. They need
/// not fit the tool's schema, so that a case can give only those that a rule reads.
pub fn as_judged(
    config: &Config,
    lock: &Lock,
    tool: &ToolFacts,
    principal: &str,
    arguments: Value,
) -> Value {
    let arguments = repaired(config, lock, tool, &arguments).unwrap_or(arguments);
    arguments_offline(config, tool, principal, arguments)
}

/// What a call would touch if the deployment's folder were its client's project. Blocks.
pub fn footprint_offline(config: &Config, tool: &ToolFacts, arguments: &Value) -> Footprint {
    footprint(config, tool, arguments, &assumed_place(config))
}

/// Where a client is taken to work, for a call that none has made.
pub fn assumed_place(config: &Config) -> ClientCall {
    let folder = Some(config.gateway.folder.to_string_lossy().into_owned());
    let home = std::env::home_dir().map(|home| home.to_string_lossy().into_owned());
    ClientCall { cwd: folder.clone(), project: folder, home, ..ClientCall::default() }
}

/// `None` for a tool that has no usable pin.
fn repaired(config: &Config, lock: &Lock, facts: &ToolFacts, arguments: &Value) -> Option<Value> {
    let namespace = config.namespace(&facts.namespace)?;
    let (_, name) = facts.name.split_once(SEPARATOR)?;
    let pin = lock.namespaces.get(&namespace.name)?.get(&Item::Tool(name.into()))?;
    let policy = &config.policies.policy;
    let tool = Tool::compile(0, namespace, policy, name, &pin.definition, false).ok()?;
    let given = arguments.to_string();
    let mut json = tool.aliases.restore(&given, &mut Vec::new()).unwrap_or(given);
    if namespace.arguments == ArgumentMode::Repair
        && let Some(repaired) = tool.repair_arguments(&json)
    {
        json = repaired.with_defaults.unwrap_or(repaired.json);
    }
    serde_json::from_str(&json).ok()
}
