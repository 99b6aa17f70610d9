//! The part of a definition that is for the gateway, and not for the model. Adapters that write
//! definitions themselves put it there, so that it is pinned and reviewed with all the rest.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_config::Namespace;
use toolgate_policy::Rate;
use toolgate_wire::json::Object;

use crate::Definition;

/// The member of a definition that holds the following. It is never listed.
pub const BINDING: &str = "toolgate";
/// How to make a call, in the adapter's own terms.
pub const REQUEST: &str = "request";
/// What arguments are checked against, where the listed schema leaves constraints out. It is a
/// string of JSON: as a tree, it would be most of a lock's lines and of the time to load them.
pub const WHOLE_SCHEMA: &str = "inputSchema";
/// Its [`Terms`].
pub const TERMS: &str = "terms";
/// For the operator: what was wrong with its source, and is put up with.
pub const NOTES: &str = "notes";

/// The whole schema's place in a definition.
pub(crate) fn whole_schema(definition: &mut Value) -> Option<&mut Value> {
    definition.get_mut(BINDING)?.get_mut(WHOLE_SCHEMA)
}

/// What a service says about the use of a tool.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    /// The tool's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<String>,
    /// Of all the namespace's tools that have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_rate: Option<String>,
}

impl Terms {
    pub(crate) fn of(namespace: &Namespace, definition: Option<&Definition>) -> Self {
        let read = || {
            let json = &definition.filter(|_| namespace.has_bindings)?.json;
            serde_json::from_str(Object::parse_valid(json).ok()?.object(BINDING)?.get(TERMS)?).ok()
        };
        read().unwrap_or_default()
    }

    /// The id and rate of the limit that these set. No id in a policy can have its space.
    pub(crate) fn limit(&self, namespace: &str, tool: &str) -> Option<(String, Rate)> {
        let own = self.rate.as_ref().map(|rate| (tool, rate));
        let (owner, rate) = own.or(self.shared_rate.as_ref().map(|rate| (namespace, rate)))?;
        Some((format!("x-agentkit of {owner}"), rate.parse().ok()?))
    }
}
