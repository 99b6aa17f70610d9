//! One pinned tool, compiled: all that a list or a call needs to know about it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolgate_adapter::binding;
use toolgate_adapter::schema::{RepairTerms, Repaired, UnlistedSchema, Validator, repair};
use toolgate_config::{Capture, FixedArgument, Handoff, McpTransport, Namespace, UpstreamSource};
use toolgate_policy::{Behaviour, ClientTool, Effect, Policy, ToolPolicy};
use toolgate_wire::headers::ParamHeader;
use toolgate_wire::json::Tree;
use toolgate_wire::{ClientCapabilities, Era, Method};

use crate::facts::describe;
use crate::schema::{self, Aliases, Unusable};
use crate::{Definition, Item, bare_name};

/// The JSON Pointers at which a definition names its MCP App. The second is the older form.
pub(crate) const APP_POINTERS: [&str; 2] = ["/_meta/ui/resourceUri", "/_meta/ui~1resourceUri"];

#[derive(Debug)]
pub struct Tool {
    /// With anything but `CallTool`, this is a pseudo-tool; see `methods.rs`.
    pub method: Method,
    /// What clients call it.
    pub name: String,
    /// What clients call it at its namespace's own endpoint, with no prefix.
    pub bare_name: String,
    /// What policies and the ledger call it.
    pub canonical_name: String,
    pub item: Item,
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    /// The hash of the definition that it was compiled from.
    pub hash: Arc<str>,
    /// `hash` is not the pinned one, and the namespace tolerates that.
    pub is_drifted: bool,
    pub behaviour: Behaviour,
    pub policy: ToolPolicy,
    pub timeout: Duration,
    /// The requests that its server may send to the caller during a call.
    pub may_ask: ClientCapabilities,
    /// How long the caller has to answer one of those.
    pub input_timeout: Duration,
    pub retries: usize,
    pub transient: Vec<String>,
    pub fallback: Vec<Handoff>,
    pub compensate: Option<Handoff>,
    /// The arguments that the operator has fixed.
    pub fixed: BTreeMap<String, FixedArgument>,
    /// Its [`binding::REQUEST`], as JSON text.
    pub request: Option<String>,
    pub validator: Validator,
    /// What arguments are checked against, if the listed input schema leaves constraints out.
    pub whole_schema: Option<UnlistedSchema>,
    pub output_validator: Option<Validator>,
    /// The output schema without the gateway's own forms, as JSON text.
    pub(crate) own_output_schema: Option<String>,
    pub capture: Option<Capture>,
    pub has_recursive_schema: bool,
    pub param_headers: Vec<ParamHeader>,
    /// The arguments that are listed under other names than their own.
    pub aliases: Aliases,
    /// What was repaired in the listed definition, and what cannot be checked.
    pub warnings: Vec<String>,
    /// The URI of its MCP App.
    pub app: Option<String>,
    /// The definition that clients get, as JSON text.
    pub(crate) listed: String,
    /// The definition for legacy clients, if they need another.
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
        let item = Item::Tool(upstream_name.to_owned());
        let settings = namespace.settings_for(upstream_name);
        let name = item.name(namespace);
        let json = namespace.local_paths.restore(definition.json.to_string());
        let mut listed = Tree::parse(&json).unwrap_or(Tree::EMPTY_OBJECT);
        listed.set("name", Tree::string(&name));
        if let Some(description) = &settings.description {
            listed.set("description", Tree::string(description));
        }
        let binding = if namespace.has_bindings { listed.remove(binding::BINDING) } else { None };
        let binding = binding.unwrap_or(Tree::EMPTY_OBJECT);
        let notes = binding.get(binding::NOTES).map(Tree::elements).unwrap_or_default();
        let mut warnings = Vec::from_iter(notes.iter().filter_map(Tree::as_str).map(String::from));
        schema::drop_mistyped_fields(&mut listed, &mut warnings);

        let is_command = matches!(namespace.source, UpstreamSource::Command(_));
        if is_command {
            schema::require_readable(&listed)?;
        }
        let mut input = schema::prepare_input(
            &mut listed,
            &settings.fixed,
            may_mirror_headers(namespace),
            &mut warnings,
        )?;
        if is_command {
            input.validator.keep_classes_ascii();
        }
        let (output_validator, own_output_schema) =
            schema::prepare_output(&mut listed, &mut warnings).unzip();
        let (facts, behaviour) = describe(namespace, upstream_name, Some(definition));
        let app = APP_POINTERS
            .iter()
            .find_map(|pointer| listed.pointer_mut(pointer)?.as_str().map(String::from));
        Ok(Self {
            method: Method::CallTool,
            app,
            name,
            bare_name: bare_name(namespace.shown_name(upstream_name)),
            canonical_name: item.canonical_name(namespace),
            item,
            namespace: index,
            hash: Arc::clone(&definition.hash),
            is_drifted,
            behaviour,
            policy: ToolPolicy::new(policy, facts),
            timeout: settings.timeout.unwrap_or(namespace.timeout),
            may_ask: namespace.mcp().map_or(ClientCapabilities::NONE, |mcp| mcp.may_ask),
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
            own_output_schema,
            capture: settings.capture,
            has_recursive_schema: input.is_recursive,
            param_headers: input.param_headers,
            aliases: input.aliases,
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

    /// Repairs the slips in `json` that have one reading. `None` if it finds none. Blocks.
    pub fn repair_arguments(&self, json: &str) -> Option<Repaired> {
        let request = self.request.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let request: Value = request.unwrap_or_default();
        let terms = RepairTerms {
            is_fixed: &|name| self.fixed.contains_key(name),
            is_in_patch: &|name| binding::is_in_patch(&request, name),
            is_named_by_rule: &|path| self.policy.names_argument(path),
            is_filter: &|name| binding::is_in_query_of_deletion(&request, name),
            is_http: request.get("method").is_some(),
            is_read: self.behaviour.effect == Effect::Read,
            is_destructive: self.behaviour.effect == Effect::Destructive,
        };
        repair(self.argument_schema()?.0, json, &terms)
    }

    /// Whether the operator's settings can put a result in one of the gateway's own forms. The
    /// output schema then stays widened even where the namespace is served alone.
    pub fn may_reshape_results(&self) -> bool {
        self.policy.reshapes_results() || !self.fallback.is_empty()
    }

    pub fn has_pin(&self) -> bool {
        matches!(self.method, Method::CallTool | Method::GetPrompt) && self.client_tool().is_none()
    }

    /// Set for a client's own tool; see `client_tools.rs`.
    pub fn client_tool(&self) -> Option<ClientTool> {
        self.policy.tool.profile.client_tool()
    }

    pub fn upstream_name(&self) -> &str {
        match &self.item {
            Item::Tool(name) | Item::Prompt(name) => name,
            Item::Instructions => "",
        }
    }

    /// The definition as a client of `era` gets it.
    pub fn json(&self, era: Era) -> &str {
        match &self.listed_for_legacy {
            Some(json) if era == Era::Legacy => json,
            _ => &self.listed,
        }
    }
}

/// Whether calls may go by the transport and the protocol version in which `x-mcp-header` counts.
fn may_mirror_headers(namespace: &Namespace) -> bool {
    namespace.mcp().is_some_and(|mcp| {
        matches!(mcp.endpoint, McpTransport::Http(_))
            && mcp.protocol.is_none_or(|version| version.era() == Era::Modern)
    })
}
