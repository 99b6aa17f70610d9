//! The gateway's own tools: one that reads artifacts, three that replace all others in search
//! mode, and three that carry a [`Notice`](crate::Notice).

use std::collections::BTreeSet;

use serde_json::{Value, json};
use toolgate_wire::text::excerpt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    Call,
    Describe,
    ReadArtifact,
    Search,
    Connect,
    Down,
    Withheld,
}

impl Builtin {
    /// The tools of search mode, in order of name.
    pub const OF_SEARCH: [Self; 4] = [Self::Call, Self::Describe, Self::ReadArtifact, Self::Search];
    const OF_NOTICES: [Self; 3] = [Self::Connect, Self::Down, Self::Withheld];
    pub const DEFAULT_MATCHES: usize = 5;
    pub const MAX_MATCHES: usize = 25;
    pub const MAX_QUERY_CHARS: usize = 1000;

    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "toolgate__call_tool",
            Self::Describe => "toolgate__describe_tool",
            Self::ReadArtifact => "toolgate__read_artifact",
            Self::Search => "toolgate__search_tools",
            Self::Connect => "toolgate__connect_your_account",
            Self::Down => "toolgate__server_is_down",
            Self::Withheld => "toolgate__tools_are_withheld",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::OF_SEARCH.into_iter().chain(Self::OF_NOTICES).find(|builtin| builtin.name() == name)
    }

    /// Whether it can be called only where tools are searched.
    pub fn needs_search(self) -> bool {
        matches!(self, Self::Call | Self::Describe | Self::Search)
    }

    /// The tool's definition, as JSON text. `namespaces` are those that a search covers.
    pub(crate) fn definition(self, namespaces: &BTreeSet<&str>) -> String {
        self.definition_with(&self.description(namespaces))
    }

    pub(crate) fn definition_with(self, description: &str) -> String {
        let required: &[&str] = match self {
            Self::Call | Self::Describe => &["name"],
            Self::ReadArtifact => &["id"],
            Self::Search => &["query"],
            Self::Connect | Self::Down | Self::Withheld => &[],
        };
        let definition = json!({
            "name": self.name(),
            "description": description,
            "inputSchema": {
                "type": "object",
                "properties": self.properties(),
                "required": required,
                "additionalProperties": false,
            },
            "annotations": { "readOnlyHint": self != Self::Call },
        });
        definition.to_string()
    }

    fn description(self, namespaces: &BTreeSet<&str>) -> String {
        match self {
            Self::Call => "Calls a tool that toolgate__search_tools found.".to_owned(),
            Self::Describe => "Gives a tool's whole description and input schema.".to_owned(),
            Self::ReadArtifact => "Reads a result that was too long to show, a page at a time. \
                                   Narrow it with a pointer, lines or a search."
                .to_owned(),
            // Naming the namespaces tells a model when a search is worth making.
            Self::Search => format!(
                "Finds tools by English keywords. Read one with toolgate__describe_tool, \
                 and run it with toolgate__call_tool. The tools are from: {}.",
                excerpt(&Vec::from_iter(namespaces.iter().copied()).join(", "), 1000)
            ),
            // A notice brings its own.
            Self::Connect | Self::Down | Self::Withheld => String::new(),
        }
    }

    fn properties(self) -> Value {
        let name =
            json!({ "type": "string", "description": "A tool's name, as the search gave it" });
        match self {
            Self::Call => json!({
                "name": name,
                "arguments": { "type": "object", "description": "As the tool's input schema says" },
            }),
            Self::Describe => json!({ "name": name }),
            Self::Connect | Self::Down | Self::Withheld => json!({}),
            Self::ReadArtifact => json!({
                "id": { "type": "string" },
                "part": { "enum": ["text", "structured", "result"], "type": "string" },
                "block": { "type": "integer", "description": "One content block, from 0" },
                "pointer": { "type": "string", "description": "JSON Pointer, like /items/0" },
                "from_line": { "type": "integer", "description": "From 1" },
                "to_line": { "type": "integer" },
                "search": { "type": "string", "description": "Lists where this text occurs" },
                "offset": { "type": "integer", "description": "The byte at which the page starts" },
            }),
            Self::Search => json!({
                "query": {
                    "type": "string",
                    "description": "What you want to do",
                    "maxLength": Self::MAX_QUERY_CHARS,
                },
                "limit": {
                    "type": "integer",
                    "minimum": 1,
                    "maximum": Self::MAX_MATCHES,
                    "default": Self::DEFAULT_MATCHES,
                },
            }),
        }
    }
}
