//! The tools that one caller can see, with its lists ready to send.

use std::sync::Arc;

use toolgate_wire::Era;

use crate::Tool;

#[derive(Debug, Default)]
pub struct View {
    pub tools: Vec<Arc<Tool>>,
    legacy_list: String,
    modern_list: String,
}

impl View {
    pub(crate) fn new(tools: Vec<Arc<Tool>>) -> Self {
        let list = |era| {
            format!("[{}]", tools.iter().map(|tool| tool.json(era)).collect::<Vec<_>>().join(","))
        };
        Self { legacy_list: list(Era::Legacy), modern_list: list(Era::Modern), tools }
    }

    /// The JSON array of definitions that a client of `era` gets.
    pub fn list(&self, era: Era) -> &str {
        match era {
            Era::Legacy => &self.legacy_list,
            Era::Modern => &self.modern_list,
        }
    }
}
