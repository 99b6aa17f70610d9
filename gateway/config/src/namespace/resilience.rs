//! A namespace's `[breaker]` and `[canary]`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::Place;
use crate::namespace::top_level_keys;
use crate::reader::types::{Count, JsonObject, Time, Word};
use crate::reader::{Keys, Required, defaults, keys};

keys! {
    /// Stops calling an upstream that keeps failing.
    pub struct BreakerKeys<'a> {
        /// Failed calls in a row that open the breaker; 0 for never.
        failures: Count<0, 10_000> = 5,
        /// How long the breaker stays open before a probe.
        cool_down: Time = Duration::from_secs(5),
    }
}

keys! {
    /// A read that is made on a schedule.
    pub struct CanaryKeys<'a> {
        /// The upstream's own name for the tool.
        tool: Required<Word>,
        /// The call's arguments.
        args: JsonObject,
        /// How often the call is made.
        every: Time = Duration::from_secs(60),
    }
}

#[derive(Debug, Clone, Copy)]
pub struct BreakerSettings {
    /// Failed calls in a row that open the circuit breaker. 0 for never.
    pub failures: usize,
    pub cool_down: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl BreakerSettings {
    pub(crate) fn read(keys: BreakerKeys<'_>) -> Self {
        let settings = Self { failures: keys.failures.read(), cool_down: keys.cool_down.read() };
        keys.key_check().below_top_level(top_level_keys()).run();
        settings
    }
}

/// A health check: a call that is made on a schedule.
#[derive(Debug, Clone)]
pub struct Canary {
    /// The upstream's own name for the tool.
    pub tool: String,
    pub place: Place,
    pub arguments: Value,
    pub every: Duration,
}

impl Canary {
    pub(crate) fn read(keys: CanaryKeys<'_>) -> Option<Self> {
        let arguments = keys.args.read().unwrap_or_else(|| json!({}));
        let every = keys.every.read();
        keys.key_check().below_top_level(top_level_keys()).run();
        keys.tool
            .read_then(|tool, field| Some(Self { tool, place: field.place(), arguments, every }))
    }
}
