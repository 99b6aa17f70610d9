//! Which of the tools that a model pays for in every conversation were never called.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;
use toolgate_engine::Snapshot;
use toolgate_output::tokens;
use toolgate_wire::Era;
use utoipa::ToSchema;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct NamespaceUse {
    pub name: String,
    /// The calls of its listed tools.
    pub calls: u64,
    pub tools: usize,
    /// What their definitions add to a client's list.
    pub tokens: usize,
    /// The part of that which is for tools that were never called.
    pub unused_tokens: usize,
    /// The costliest first.
    pub unused: Vec<UnusedTool>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct UnusedTool {
    pub name: String,
    pub tokens: usize,
}

/// The number of calls of each listed tool.
pub(super) struct Usage<'a> {
    snapshot: &'a Snapshot,
    calls: HashMap<&'a str, u64>,
}

impl<'a> Usage<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let listed = snapshot.catalog.listed().iter();
        Self { snapshot, calls: listed.map(|tool| (tool.canonical_name.as_str(), 0)).collect() }
    }

    pub fn add(&mut self, tool: &str) {
        if let Some(count) = self.calls.get_mut(tool) {
            *count += 1;
        }
    }

    /// The namespaces that list any tool, the most wasteful first. Blocks.
    pub fn finish(self) -> Vec<NamespaceUse> {
        let names = self.snapshot.config.namespaces.iter().map(|namespace| namespace.name.clone());
        let mut all =
            Vec::from_iter(names.map(|name| NamespaceUse { name, ..NamespaceUse::default() }));
        for tool in self.snapshot.catalog.listed() {
            let Some(namespace) = all.get_mut(tool.namespace) else { continue };
            let tokens = tokens::count(tool.json(Era::Modern));
            let calls = self.calls.get(tool.canonical_name.as_str()).copied().unwrap_or_default();
            namespace.calls += calls;
            namespace.tools += 1;
            namespace.tokens += tokens;
            if calls == 0 {
                namespace.unused_tokens += tokens;
                namespace.unused.push(UnusedTool { name: tool.canonical_name.clone(), tokens });
            }
        }
        all.retain(|namespace| namespace.tools > 0);
        all.sort_by_key(|namespace| Reverse(namespace.unused_tokens));
        for namespace in &mut all {
            namespace.unused.sort_by_key(|tool| Reverse(tool.tokens));
        }
        all
    }
}
