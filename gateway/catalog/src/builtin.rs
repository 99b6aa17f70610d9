//! The gateway's own tools, which stand in for all others in search mode.

use std::collections::BTreeSet;

use serde_json::json;
use toolgate_wire::text::excerpt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Call,
    Describe,
    Search,
}

impl Builtin {
    /// In order of name.
    pub const ALL: [Self; 3] = [Self::Call, Self::Describe, Self::Search];
    pub const DEFAULT_MATCHES: usize = 5;
    pub const MAX_MATCHES: usize = 25;
    pub const MAX_QUERY_CHARS: usize = 1000;

    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "toolgate__call_tool",
            Self::Describe => "toolgate__describe_tool",
            Self::Search => "toolgate__search_tools",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|builtin| builtin.name() == name)
    }

    /// Naming the `namespaces` tells a model when a search is worth making.
    pub(crate) fn definition(self, namespaces: &BTreeSet<&str>) -> String {
        let name =
            json!({ "type": "string", "description": "A tool's name, as the search gave it" });
        let (description, properties, required) = match self {
            Self::Call => (
                "Calls a tool that toolgate__search_tools found.".to_owned(),
                json!({ "name": name, "arguments": { "type": "object", "description": "As the tool's input schema says" } }),
                "name",
            ),
            Self::Describe => (
                "Gives a tool's whole description and input schema.".to_owned(),
                json!({ "name": name }),
                "name",
            ),
            Self::Search => (
                format!(
                    "Finds tools by English keywords. Read one with toolgate__describe_tool, and run it with toolgate__call_tool. The tools are from: {}.",
                    excerpt(&Vec::from_iter(namespaces.iter().copied()).join(", "), 1000)
                ),
                json!({
                    "query": { "type": "string", "description": "What you want to do", "maxLength": Self::MAX_QUERY_CHARS },
                    "limit": { "type": "integer", "minimum": 1, "maximum": Self::MAX_MATCHES, "default": Self::DEFAULT_MATCHES },
                }),
                "query",
            ),
        };
        json!({
            "name": self.name(),
            "description": description,
            "inputSchema": { "type": "object", "properties": properties, "required": [required], "additionalProperties": false },
            "annotations": { "readOnlyHint": self != Self::Call },
        })
        .to_string()
    }
}
