//! One pinned tool, compiled: all that a list or a call needs to know about it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolgate_config::{Capture, Handoff, Namespace};
use toolgate_policy::{Behaviour, Policy, ToolPolicy};
use toolgate_wire::headers::ParamHeader;
use toolgate_wire::json::Tree;
use toolgate_wire::{Abilities, Era, Method};

use crate::facts::describe;
use crate::schema::{self, UnlistedSchema, Unusable, Validator};
use crate::{Definition, Item, binding, listed_name};

/// Where a definition names its MCP App. The second is the older.
pub(crate) const APP_PLACES: [&str; 2] = ["/_meta/ui/resourceUri", "/_meta/ui~1resourceUri"];

#[derive(Debug)]
pub struct Tool {
    /// Anything but `CallTool` only stands in for a tool; see `methods.rs`.
    pub method: Method,
    /// What clients call it.
    pub name: String,
    /// The same at its namespace's own endpoint.
    pub bare_name: String,
    pub canonical_name: String,
    pub item: Item,
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    pub hash: Arc<str>,
    /// That hash is not the pinned one.
    pub is_drifted: bool,
    pub behaviour: Behaviour,
    pub policy: ToolPolicy,
    pub timeout: Duration,
    pub attempt_timeout: Option<Duration>,
    /// What it may put to its caller, and how long that has to answer.
    pub may_ask: Abilities,
    pub input_timeout: Duration,
    pub retries: usize,
    pub transient: Vec<String>,
    pub fallback: Vec<Handoff>,
    pub compensate: Option<Handoff>,
    pub fixed: BTreeMap<String, Value>,
    /// See [`binding::REQUEST`]. JSON text.
    pub request: Option<String>,
    pub validator: Validator,
    /// Where the listed input schema leaves constraints out.
    pub whole_schema: Option<UnlistedSchema>,
    pub output_validator: Option<Validator>,
    pub capture: Option<Capture>,
    pub has_recursive_schema: bool,
    pub param_headers: Vec<ParamHeader>,
    /// What was repaired in the listed definition, and what cannot be checked.
    pub warnings: Vec<String>,
    /// The URI of its MCP App.
    pub app: Option<String>,
    pub(crate) listed: String,
    /// Only where legacy clients need something else.
    pub(crate) listed_for_legacy: Option<String>,
}

impl Tool {
    pub fn compile(
        index: usize,
        namespace: &Namespace,
        policy: &Policy,
        upstream_name: &str,
        definition: &Definition,
        is_drifted: bool,
    ) -> Result<Self, Unusable> {
        let (item, settings) =
            (Item::Tool(upstream_name.to_owned()), namespace.settings_for(upstream_name));
        let name = item.name(namespace);
        let mut listed = Definition {
            json: namespace.local_paths.restore(definition.json.to_string()).into(),
            ..definition.clone()
        }
        .tree();
        listed.set("name", Tree::string(&name));
        if let Some(description) = &settings.description {
            listed.set("description", Tree::string(description));
        }
        let binding = namespace
            .has_bindings
            .then(|| listed.remove(binding::BINDING))
            .flatten()
            .unwrap_or(Tree::EMPTY_OBJECT);
        let notes = binding.get(binding::NOTES).map(Tree::elements).unwrap_or_default();
        let mut warnings = Vec::from_iter(notes.iter().filter_map(Tree::as_str).map(String::from));
        schema::drop_mistyped_fields(&mut listed, &mut warnings);

        let input = schema::prepare_input(&mut listed, &settings.fixed, &mut warnings)?;
        let output_validator = schema::prepare_output(&mut listed, &mut warnings);
        let (facts, behaviour) = describe(namespace, upstream_name, Some(definition));
        let app = APP_PLACES
            .iter()
            .find_map(|place| listed.pointer_mut(place)?.as_str().map(String::from));
        Ok(Self {
            method: Method::CallTool,
            app,
            name,
            bare_name: listed_name("", namespace.shown_name(upstream_name)),
            canonical_name: item.canonical_name(namespace),
            item,
            namespace: index,
            hash: Arc::clone(&definition.hash),
            is_drifted,
            behaviour,
            policy: ToolPolicy::new(policy, facts),
            timeout: settings.timeout.unwrap_or(namespace.timeout),
            attempt_timeout: settings.attempt_timeout.or(namespace.attempt_timeout),
            may_ask: namespace.mcp().map_or(Abilities::NONE, |mcp| mcp.may_ask),
            input_timeout: namespace.mcp().map(|mcp| mcp.input_timeout).unwrap_or_default(),
            retries: settings.retries.unwrap_or(namespace.retries),
            transient: settings.transient.unwrap_or_default(),
            fallback: settings.fallback.unwrap_or_default(),
            compensate: settings.compensate,
            fixed: settings.fixed,
            request: binding.get(binding::REQUEST).map(Tree::compact),
            validator: input.validator,
            whole_schema: binding
                .get(binding::WHOLE_SCHEMA)
                .and_then(Tree::as_str)
                .map(|json| UnlistedSchema::new(json.into())),
            output_validator,
            capture: settings.capture,
            has_recursive_schema: input.is_recursive,
            param_headers: input.param_headers,
            listed: listed.compact(),
            listed_for_legacy: schema::for_legacy(listed, &mut warnings).map(|tree| tree.compact()),
            warnings,
        })
    }

    /// What arguments must fit, and whether that is recursive. `None` if it cannot be compiled.
    pub fn argument_schema(&self) -> Option<(&Validator, bool)> {
        let listed = Some((&self.validator, self.has_recursive_schema));
        self.whole_schema.as_ref().map_or(listed, UnlistedSchema::compiled)
    }

    pub fn has_pin(&self) -> bool {
        matches!(self.method, Method::CallTool | Method::GetPrompt)
    }

    pub fn upstream_name(&self) -> &str {
        match &self.item {
            Item::Tool(name) | Item::Prompt(name) => name,
            Item::Instructions => "",
        }
    }

    /// The definition as a client of `era` gets it.
    pub fn json(&self, era: Era) -> &str {
        self.listed_for_legacy.as_ref().filter(|_| era == Era::Legacy).unwrap_or(&self.listed)
    }
}
