//! The part of a tool's definition that is for the gateway, and not for the model.
//!
//! An adapter that writes definitions itself puts there what it needs in order to make a call, so
//! that this is pinned and reviewed with all the rest.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The member of a definition that holds the members below. It is never listed to clients.
pub const BINDING: &str = "toolgate";
/// How to make a call, in the adapter's own terms.
pub const REQUEST: &str = "request";
/// What arguments are checked against, where the listed schema leaves constraints out. It is a
/// string of JSON: as a tree, it would be most of a lock's lines and of the time to load them.
pub const WHOLE_SCHEMA: &str = "inputSchema";
/// The tool's [`Terms`].
pub const TERMS: &str = "terms";
/// Warnings for the operator, about flaws in the tool's source that are tolerated.
pub const NOTES: &str = "notes";

/// The [`WHOLE_SCHEMA`] of a definition, if it has one.
pub fn whole_schema(definition: &mut Value) -> Option<&mut Value> {
    definition.get_mut(BINDING)?.get_mut(WHOLE_SCHEMA)
}

/// Whether `request`, a [`REQUEST`], is an HTTP patch with `argument` in its body.
pub fn is_in_patch(request: &Value, argument: &str) -> bool {
    let text = |pointer| request.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    (text("/method") == "PATCH" || text("/body/media").contains("merge-patch"))
        && request.get("body").is_some()
        && matches!(place_of(request, argument), None | Some("field" | "body"))
}

/// Whether `request`, a [`REQUEST`], is an HTTP deletion with `argument` in its query.
pub fn is_in_query_of_deletion(request: &Value, argument: &str) -> bool {
    request.get("method").is_some_and(|method| method == "DELETE")
        && place_of(request, argument) == Some("query")
}

fn place_of<'a>(request: &'a Value, argument: &str) -> Option<&'a str> {
    request.get("arguments")?.get(argument)?.get("in")?.as_str()
}

/// What a service says about the use of a tool.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    /// A rate limit for this tool alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<String>,
    /// A rate limit shared by all the namespace's tools that have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_rate: Option<String>,
}
