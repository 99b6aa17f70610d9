//! What policy knows about a tool, from the operator's settings and the pinned definition.

use std::collections::BTreeSet;

use serde_json::Value;
use toolgate_adapter::binding::{self, Terms};
use toolgate_config::{Config, Namespace, SEPARATOR, nearest};
use toolgate_policy::guard::{Profile, ToolSketch};
use toolgate_policy::{Behaviour, ClientTool, Hints, Rate, Risk, ToolFacts};
use toolgate_wire::Method;
use toolgate_wire::json::Object;

use crate::{Definition, Item, Lock, canonical_name, methods, pinned_tools};

/// The facts and the behaviour of the tool with this upstream name. Without a definition, the tool
/// has no hints.
pub fn describe(
    namespace: &Namespace,
    name: &str,
    definition: Option<&Definition>,
) -> (ToolFacts, Behaviour) {
    let annotations =
        definition.and_then(|tool| Object::parse(&tool.json).ok()?.object("annotations"));
    let hint = |key| annotations.as_ref().and_then(|hints| hints.get(key)) == Some("true");
    let hints = Hints {
        read_only: hint("readOnlyHint"),
        destructive: hint("destructiveHint"),
        idempotent: hint("idempotentHint"),
        open_world: hint("openWorldHint"),
    };
    let settings = namespace.settings_for(name);
    let behaviour = Behaviour::of(settings.declared, hints, namespace.trust);
    let profile = Profile::of(ToolSketch {
        namespace: &namespace.name,
        name,
        parameters: &definition.map(parameter_names).unwrap_or_default(),
        hints,
        declared: settings.declared.effect,
        labels: &settings.labels,
    });
    let name = canonical_name(&namespace.name, name);
    let terms =
        definition.and_then(|definition| read_terms(namespace, definition)).unwrap_or_default();
    // The prefix keeps a service from giving itself a label that means something else here.
    let category = terms.category.iter().map(|category| format!("category:{category}"));
    let facts = ToolFacts {
        own_limit: service_limit(&terms, &namespace.name, &name),
        name,
        namespace: namespace.name.clone(),
        effect: behaviour.effect,
        risk: settings.risk.unwrap_or(Risk::of(behaviour.effect)),
        trust: namespace.trust,
        labels: without_denials(settings.labels).chain(category).collect(),
        profile,
    };
    (facts, behaviour)
}

/// A label that begins with `!` only tells the guard what a tool does not do.
pub(crate) fn without_denials(labels: BTreeSet<String>) -> impl Iterator<Item = String> {
    labels.into_iter().filter(|label| !label.starts_with('!'))
}

fn parameter_names(definition: &Definition) -> Vec<String> {
    let schema = Object::parse(&definition.json).ok().and_then(|tool| tool.object("inputSchema"));
    let properties = schema.and_then(|schema| schema.object("properties")).unwrap_or_default();
    properties.members().map(|(name, _)| name.to_string()).collect()
}

fn read_terms(namespace: &Namespace, definition: &Definition) -> Option<Terms> {
    if !namespace.has_bindings {
        return None;
    }
    let members = Object::parse_valid(&definition.json).ok()?.object(binding::BINDING)?;
    serde_json::from_str(members.get(binding::TERMS)?).ok()
}

/// The id and rate of the limit that `terms` set. The id has a space, which none in a policy can.
fn service_limit(terms: &Terms, namespace: &str, tool: &str) -> Option<(String, Rate)> {
    let (owner, rate) = match &terms.rate {
        Some(rate) => (tool, rate),
        None => (namespace, terms.shared_rate.as_ref()?),
    };
    Some((format!("x-agentkit of {owner}"), rate.parse().ok()?))
}

#[derive(Debug, thiserror::Error)]
#[error("there is no pinned tool `{name}`{}", suggestion(.nearest.as_deref()))]
pub struct NoSuchTool {
    name: String,
    nearest: Option<String>,
}

fn suggestion(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// The facts of the tool with this canonical or listed name, from the files alone. A namespace that
/// has no pins yet is taken to have any tool, and so is a client. What a client's own tool does is
/// told from its `arguments`.
pub fn facts_offline(
    config: &Config,
    lock: &Lock,
    name: &str,
    arguments: &Value,
) -> Result<ToolFacts, NoSuchTool> {
    let pinned = || {
        let pins =
            config.namespaces.iter().filter_map(|n| Some((n, lock.namespaces.get(&n.name)?)));
        pins.flat_map(|(namespace, pins)| {
            pinned_tools(pins).map(move |(tool, pin)| (namespace, tool, pin))
        })
    };
    if let Some((prefix, tool)) = name.split_once(SEPARATOR)
        && let Some(namespace) = config.namespace(prefix)
    {
        let pins = lock.namespaces.get(prefix);
        let is_prompt =
            |name: &str| pins.is_none_or(|pins| pins.contains_key(&Item::Prompt(name.into())));
        if [Method::ReadResource, Method::Complete].map(Method::as_str).contains(&tool)
            || tool.strip_prefix(methods::PROMPTS).is_some_and(is_prompt)
        {
            return Ok(methods::facts(namespace, tool));
        }
        let pin = pins.and_then(|pins| pins.get(&Item::Tool(tool.into())));
        if pin.is_some() || pins.is_none() {
            return Ok(describe(namespace, tool, pin.map(|pin| &pin.definition)).0);
        }
    }
    match pinned().find(|(namespace, tool, _)| Item::Tool((*tool).into()).name(namespace) == name) {
        Some((namespace, tool, pin)) => Ok(describe(namespace, tool, Some(&pin.definition)).0),
        None => {
            if let Some(own_name) = ClientTool::own_name(name) {
                return Ok(ClientTool::facts(own_name, arguments));
            }
            let known: Vec<_> = pinned()
                .map(|(namespace, tool, _)| canonical_name(&namespace.name, tool))
                .collect();
            let nearest = nearest(name, known.iter().map(String::as_str)).map(String::from);
            Err(NoSuchTool { name: name.to_owned(), nearest })
        }
    }
}

/// `arguments` as policy would see them in a call of `tool`, with the fixed ones merged in.
pub fn arguments_offline(
    config: &Config,
    tool: &ToolFacts,
    principal: &str,
    mut arguments: Value,
) -> Value {
    if tool.reads_resources()
        && let Some(uri) = arguments.get("uri").and_then(Value::as_str)
    {
        return methods::resource_arguments(uri);
    }
    if let Some(namespace) = config.namespace(&tool.namespace)
        && let Some((_, name)) = tool.name.split_once(SEPARATOR)
        && let Some(members) = arguments.as_object_mut()
    {
        let fixed = namespace.settings_for(name).fixed.into_iter();
        members.extend(fixed.map(|(key, fixed)| (key, fixed.value(Some(principal)))));
    }
    arguments
}
