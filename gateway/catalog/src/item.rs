//! The parts of an upstream that a model reads, and that are therefore pinned.

use std::fmt;

use toolgate_config::Namespace;

use crate::{canonical_name, listed_name};

/// Something that has a pin. Tools and prompts are identified by the upstream's own names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    Instructions,
    Tool(String),
    Prompt(String),
}

impl Item {
    /// Reads the form in which an item is displayed and stored.
    pub(crate) fn parse(stored: &str) -> Option<Self> {
        match stored.split_once(':') {
            Some(("tool", name)) => Some(Self::Tool(name.into())),
            Some(("prompt", name)) => Some(Self::Prompt(name.into())),
            _ => (stored == "instructions").then_some(Self::Instructions),
        }
    }

    pub fn as_tool(&self) -> Option<&str> {
        if let Self::Tool(name) = self { Some(name) } else { None }
    }

    /// For a tool, the name that clients call. Other items' names have a colon, which no tool's
    /// listed name can.
    pub fn name(&self, namespace: &Namespace) -> String {
        match self {
            Self::Tool(name) => listed_name(&namespace.prefix, namespace.shown_name(name)),
            _ => self.canonical_name(namespace),
        }
    }

    pub fn canonical_name(&self, namespace: &Namespace) -> String {
        match self {
            Self::Tool(name) => canonical_name(&namespace.name, name),
            _ => format!("{}:{self}", namespace.name),
        }
    }

    /// Whether the namespace's `include` and `exclude` let it through. They apply only to tools.
    pub fn is_included(&self, namespace: &Namespace) -> bool {
        self.as_tool().is_none_or(|name| namespace.includes(name))
    }
}

/// Unique within a namespace. It is stored, so its form must stay as it is.
impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instructions => f.write_str("instructions"),
            Self::Tool(name) => write!(f, "tool:{name}"),
            Self::Prompt(name) => write!(f, "prompt:{name}"),
        }
    }
}
