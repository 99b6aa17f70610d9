//! A namespace's `[breaker]` and `[canary]`.

use std::time::Duration;

use serde_json::Value;

use crate::Place;
use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::table::Table;

#[derive(Debug, Clone, Copy)]
pub struct BreakerSettings {
    /// Failed calls in a row that open it. 0 for never.
    pub failures: usize,
    pub cool_down: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self { failures: 5, cool_down: Duration::from_secs(5) }
    }
}

impl BreakerSettings {
    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let default = Self::default();
        let failures = table
            .take("failures")
            .and_then(|field| field.count_in(0..=10_000))
            .unwrap_or(default.failures);
        let cool_down =
            table.take("cool_down").and_then(Field::duration).unwrap_or(default.cool_down);
        table.finish(TOP_KEYS);
        Self { failures, cool_down }
    }
}

#[derive(Debug, Clone)]
pub struct Canary {
    /// The upstream's own name for it.
    pub tool: String,
    pub place: Place,
    pub arguments: Value,
    pub every: Duration,
}

impl Canary {
    pub(crate) fn read(mut table: Table<'_>) -> Option<Self> {
        let tool = table.require("tool");
        let arguments =
            table.take("args").filter(|field| field.table().is_some()).and_then(Field::json);
        let every =
            table.take("every").and_then(Field::duration).unwrap_or(Duration::from_secs(60));
        table.finish(TOP_KEYS);
        Some(Self {
            tool: tool?.word()?,
            place: tool?.place(),
            arguments: arguments.unwrap_or_else(|| serde_json::json!({})),
            every,
        })
    }
}
