//! What policy knows about a tool: the operator's word, and the pinned hints.

use serde_json::Value;
use toolgate_config::{Config, Namespace, SEPARATOR, nearest};
use toolgate_policy::{Behaviour, Hints, Risk, ToolFacts};
use toolgate_wire::Method;
use toolgate_wire::json::Object;

use crate::binding::Terms;
use crate::{Definition, Item, Lock, canonical_name, methods, pinned_tools};

/// Without a definition, the tool has no hints.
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
    };
    let settings = namespace.settings_for(name);
    let behaviour = Behaviour::of(settings.declared, hints, namespace.trust);
    let (name, terms) = (canonical_name(&namespace.name, name), Terms::of(namespace, definition));
    // Set apart, so that a service cannot give itself a label that means something else here.
    let category = terms.category.iter().map(|category| format!("category:{category}"));
    let facts = ToolFacts {
        own_limit: terms.limit(&namespace.name, &name),
        name,
        namespace: namespace.name.clone(),
        effect: behaviour.effect,
        risk: settings.risk.unwrap_or(Risk::of(behaviour.effect)),
        trust: namespace.trust,
        labels: settings.labels.into_iter().chain(category).collect(),
    };
    (facts, behaviour)
}

#[derive(Debug, thiserror::Error)]
#[error("there is no pinned tool `{name}`{}", .nearest.as_ref().map(|n| format!("; did you mean `{n}`?")).unwrap_or_default())]
pub struct NoSuchTool {
    name: String,
    nearest: Option<String>,
}

/// The facts of the tool with this canonical or listed name, from the files alone. A namespace that
/// has no pins yet is taken to have any tool.
pub fn facts_offline(config: &Config, lock: &Lock, name: &str) -> Result<ToolFacts, NoSuchTool> {
    let pinned = || {
        let pins =
            config.namespaces.iter().filter_map(|n| Some((n, lock.namespaces.get(&n.name)?)));
        pins.flat_map(|(namespace, pins)| {
            pinned_tools(pins).map(move |(tool, pin)| (namespace, tool, pin))
        })
    };
    if let Some((stem, tool)) = name.split_once(SEPARATOR)
        && let Some(namespace) = config.namespace(stem)
    {
        let is_prompt = |name: &str| {
            lock.namespaces
                .get(stem)
                .is_none_or(|pins| pins.contains_key(&Item::Prompt(name.into())))
        };
        if [Method::ReadResource, Method::Complete].map(Method::as_str).contains(&tool)
            || tool.strip_prefix(methods::PROMPTS).is_some_and(is_prompt)
        {
            return Ok(methods::facts(namespace, tool));
        }
        match lock.namespaces.get(stem).map(|pins| pins.get(&Item::Tool(tool.into()))) {
            Some(None) => {}
            pin => return Ok(describe(namespace, tool, pin.flatten().map(|pin| &pin.definition)).0),
        }
    }
    match pinned().find(|(namespace, tool, _)| Item::Tool((*tool).into()).name(namespace) == name) {
        Some((namespace, tool, pin)) => Ok(describe(namespace, tool, Some(&pin.definition)).0),
        None => {
            let known: Vec<_> = pinned()
                .map(|(namespace, tool, _)| canonical_name(&namespace.name, tool))
                .collect();
            let nearest = nearest(name, known.iter().map(String::as_str)).map(String::from);
            Err(NoSuchTool { name: name.to_owned(), nearest })
        }
    }
}

/// `arguments` as policy would see them in a call of `tool`, with the fixed ones merged in.
pub fn arguments_offline(config: &Config, tool: &ToolFacts, mut arguments: Value) -> Value {
    if let Some(uri) =
        arguments.get("uri").and_then(Value::as_str).filter(|_| tool.reads_resources())
    {
        return methods::resource_arguments(uri);
    }
    let namespace = config.namespace(&tool.namespace);
    if let (Some(namespace), Some((_, name)), Some(members)) =
        (namespace, tool.name.split_once(SEPARATOR), arguments.as_object_mut())
    {
        members.extend(namespace.settings_for(name).fixed);
    }
    arguments
}
