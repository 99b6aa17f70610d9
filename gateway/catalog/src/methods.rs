//! Pseudo-tools: prompts, resource reads, completions and tasks, each compiled as if it were a
//! tool.
//!
//! So they go through the same checks as a tool call, and rules name them as
//! `NAMESPACE__prompts/NAME` or `NAMESPACE__resources/read`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_config::Namespace;
use toolgate_policy::guard::{Profile, ToolSketch};
use toolgate_policy::{Behaviour, Effect, Location, Policy, Risk, ToolFacts, ToolPolicy, Trust};
use toolgate_wire::json::Tree;
use toolgate_wire::{ClientCapabilities, Method};

use crate::facts::without_denials;
use crate::schema::Unusable;
use crate::{Definition, Item, Tool, bare_name, canonical_name, listed_name};

/// Begins the name of a prompt's pseudo-tool.
pub const PROMPTS: &str = "prompts/";
/// The methods for which each MCP namespace has one pseudo-tool.
pub const PER_NAMESPACE: [Method; 5] = [
    Method::ReadResource,
    Method::Complete,
    Method::GetTask,
    Method::UpdateTask,
    Method::CancelTask,
];

/// The arguments that rules see for a resource read. `path` lets a rule that was written for a file
/// tool hold here too.
pub fn resource_arguments(uri: &str) -> Value {
    json!({ "uri": uri, "path": Location::of(uri).path })
}

/// The facts of a pseudo-tool. `[tools."*"]` gives it labels and a risk, but it is always a read.
pub fn facts(namespace: &Namespace, name: &str) -> ToolFacts {
    let settings = namespace.settings_for(name);
    // What a resource holds is as little the server's own as what a file does.
    let is_resource = name == Method::ReadResource.as_str();
    let parameters = if is_resource { vec!["path".to_owned()] } else { Vec::new() };
    let profile = Profile::of(ToolSketch {
        parameters: &parameters,
        declared: Some(Effect::Read),
        ..ToolSketch::named(if is_resource { name } else { "" }, &settings.labels)
    });
    ToolFacts {
        name: canonical_name(&namespace.name, name),
        namespace: namespace.name.clone(),
        effect: Effect::Read,
        risk: settings.risk.unwrap_or(Risk::of(Effect::Read)),
        trust: namespace.trust,
        labels: without_denials(settings.labels).collect(),
        profile,
        own_limit: None,
    }
}

pub fn input_schema(method: Method, prompt: Option<&Definition>) -> Value {
    let definition: Value =
        prompt.and_then(|prompt| serde_json::from_str(&prompt.json).ok()).unwrap_or_default();
    let declared = definition.get("arguments").and_then(Value::as_array).into_iter().flatten();
    let named = declared.filter_map(|argument| {
        Some((argument.get("name")?.as_str()?, argument.get("required") == Some(&true.into())))
    });
    let arguments: BTreeMap<_, _> = if method == Method::ReadResource {
        [("uri", true), ("path", true)].into()
    } else {
        named.collect()
    };
    let properties = Value::from_iter(arguments.keys().map(|name| (*name, json!({}))));
    let required = Vec::from_iter(
        arguments.iter().filter(|(_, is_required)| **is_required).map(|(name, _)| name),
    );
    json!({ "type": "object", "properties": properties, "required": required })
}

impl Tool {
    /// The pseudo-tool for `method`. For `prompts/get`, `prompt` is the prompt's name and
    /// definition.
    pub(crate) fn for_method(
        index: usize,
        namespace: &Namespace,
        policy: &Policy,
        method: Method,
        prompt: Option<(&str, &Definition)>,
    ) -> Result<Self, Unusable> {
        let own_name =
            prompt.map_or(method.as_str().to_owned(), |(name, _)| format!("{PROMPTS}{name}"));
        let settings = namespace.settings_for(&own_name);
        let mut facts = facts(namespace, &own_name);
        let shown = prompt.map_or(method.as_str(), |(name, _)| name);
        let name = listed_name(&namespace.prefix, shown);
        let listed = prompt.map(|(_, definition)| {
            let mut listed =
                Tree::parse(&namespace.local_paths.restore(definition.json.to_string()))
                    .unwrap_or(Tree::EMPTY_OBJECT);
            listed.set("name", Tree::string(&name));
            listed.compact()
        });
        // No rule applies to the task methods: policy has judged the call that began the task, and
        // governs its result.
        let no_rules = Policy::default();
        if method.is_task_method() {
            facts.trust = Trust::Trusted;
            facts.effect = if method == Method::GetTask { Effect::Read } else { Effect::Write };
        }
        Ok(Self {
            method,
            bare_name: bare_name(shown),
            canonical_name: facts.name.clone(),
            item: prompt.map_or(Item::Tool(own_name), |(name, _)| Item::Prompt(name.to_owned())),
            namespace: index,
            hash: prompt.map(|(_, definition)| Arc::clone(&definition.hash)).unwrap_or_default(),
            is_drifted: false,
            behaviour: Behaviour { effect: facts.effect, safe_to_repeat: true },
            policy: ToolPolicy::new(
                if method.is_task_method() { &no_rules } else { policy },
                facts,
            ),
            timeout: settings.timeout.unwrap_or(namespace.timeout),
            may_ask: namespace.mcp().map_or(ClientCapabilities::NONE, |mcp| mcp.may_ask),
            input_timeout: namespace.mcp().map(|mcp| mcp.input_timeout).unwrap_or_default(),
            retries: settings.retries.unwrap_or(namespace.retries),
            transient: Vec::new(),
            fallback: Vec::new(),
            compensate: None,
            fixed: BTreeMap::new(),
            request: None,
            validator: toolgate_adapter::schema::build(&input_schema(
                method,
                prompt.map(|(_, definition)| definition),
            ))?,
            whole_schema: None,
            output_validator: None,
            own_output_schema: None,
            capture: settings.capture,
            has_recursive_schema: false,
            param_headers: Vec::new(),
            aliases: Default::default(),
            app: None,
            warnings: Vec::new(),
            listed: listed.unwrap_or_default(),
            listed_for_legacy: None,
            name,
        })
    }
}
