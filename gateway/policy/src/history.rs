//! The earlier calls of a run, as conditions get them from `succeeded("GLOB")`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde_json::Value;

use crate::Patterns;

/// The glob in one use of `succeeded`.
#[derive(Debug, Clone)]
pub struct HistoryPattern {
    source: String,
    tools: Patterns,
}

/// For each pattern that a condition names, the run's calls that match it and have succeeded.
#[derive(Debug, Clone, Default)]
pub struct History(BTreeMap<String, Vec<PastCall>>);

/// One call of a run's history. What is `None` is not known, and fails a condition that reads it.
#[derive(Debug, Clone)]
pub struct PastCall {
    pub tool: Option<String>,
    pub arguments: Option<Value>,
    pub started_at: Option<SystemTime>,
    pub ended_at: Option<SystemTime>,
}

impl PastCall {
    /// Stands for all the calls that a long history leaves out. CEL's `exists` and `all` then give
    /// an answer only where the remaining calls settle it.
    pub const LEFT_OUT: Self =
        Self { tool: None, arguments: None, started_at: None, ended_at: None };
}

impl HistoryPattern {
    /// `None` unless `source` is a name with any `*` and `?`, which the ledger can search by.
    pub(crate) fn new(source: &str) -> Option<Self> {
        if source.is_empty() || source.contains(['!', '[', '{', '\\']) || source.trim() != source {
            return None;
        }
        let mut tools = Patterns::default();
        tools.add(source).ok()?;
        Some(Self { source: source.to_owned(), tools })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn matches(&self, tool: &str) -> bool {
        self.tools.matches(tool)
    }
}

impl History {
    /// For a call whose conditions read no history.
    pub fn none() -> &'static Self {
        static NONE: History = History(BTreeMap::new());
        &NONE
    }

    /// That of a run in which nothing has succeeded.
    pub fn of_new_run(patterns: &[&HistoryPattern]) -> Self {
        Self(patterns.iter().map(|pattern| (pattern.source.clone(), Vec::new())).collect())
    }

    /// Sets the calls that match `pattern`, oldest first.
    pub fn set(&mut self, pattern: &HistoryPattern, calls: Vec<PastCall>) {
        self.0.insert(pattern.source.clone(), calls);
    }

    /// Each pattern, with its calls.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[PastCall])> {
        self.0.iter().map(|(pattern, calls)| (pattern.as_str(), calls.as_slice()))
    }
}
