//! `agents/NAME.agent.yaml`: what one agent may do.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolgate_policy::{Limit, Meter, Per};

use crate::field::Field;
use crate::table::Table;
use crate::{NamePattern, Place};

/// With a contract's name, the tool that hands it a task.
pub const AGENT_PREFIX: &str = "agent__";
const DAY_MS: usize = 86_400_000;

#[derive(Debug)]
pub struct Agent {
    pub name: String,
    pub version: String,
    pub description: String,
    pub instructions: String,
    /// Over names as policies write them.
    pub tools: Vec<NamePattern>,
    pub input_schema: Option<(Value, Place)>,
    pub plan: Plan,
    /// The plan's steps and time, for a client that drives itself.
    pub limit: Arc<Limit>,
    pub trace_level: TraceLevel,
    pub log_output: bool,
}

#[derive(Debug)]
pub struct Plan {
    pub strategy: Strategy,
    /// The contracts that a hierarchical plan offers. `None` for all.
    pub agents: Option<Vec<NamePattern>>,
    pub max_steps: u32,
    pub max_tokens: Option<u64>,
    pub timeout: Duration,
    /// In place of each tool's own.
    pub max_retries: Option<usize>,
    /// Tried after a tool's own fallbacks.
    pub switch_to: Vec<(String, Place)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Stepwise,
    Parallel,
    Hierarchical,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TraceLevel {
    None,
    Minimal,
    Full,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            strategy: Strategy::Stepwise,
            agents: None,
            max_steps: 20,
            max_tokens: None,
            timeout: Duration::from_secs(600),
            max_retries: None,
            switch_to: Vec::new(),
        }
    }
}

impl Agent {
    pub fn allows(&self, tool: &str) -> bool {
        self.tools.iter().any(|pattern| pattern.matches(tool))
    }

    pub(super) fn read(name: String, mut table: Table<'_>) -> Option<Self> {
        if let Some(field) = table
            .take("name")
            .filter(|field| field.word().is_some_and(|own| !own.eq_ignore_ascii_case(&name)))
        {
            field.reject::<()>(
                "is not the file's",
                format!("write `name: {name}`, or rename the file"),
            );
        }
        let (mut trace_level, mut log_output) = (TraceLevel::Full, false);
        if let Some(mut own) = table.take("observability").and_then(Field::table) {
            let levels = [
                (TraceLevel::Full, "full"),
                (TraceLevel::Minimal, "minimal"),
                (TraceLevel::None, "none"),
            ];
            trace_level = own
                .take("trace_level")
                .and_then(|field| field.one_of(&levels, |(_, word)| word))
                .map_or(trace_level, |(level, _)| level);
            log_output = own.take("log_output").and_then(Field::boolean).unwrap_or_default();
            own.finish(&[]);
        }
        let plan = table.take("plan").and_then(Field::table).map(Plan::read).unwrap_or_default();
        let meters = vec![Meter::Calls(plan.max_steps), Meter::Duration(plan.timeout)];
        let agent = Self {
            version: table.take("version").and_then(read_version).unwrap_or_default(),
            description: table.take("description").and_then(Field::word).unwrap_or_default(),
            instructions: table.take("instructions").and_then(Field::word).unwrap_or_default(),
            tools: table.require("tools").map(|field| field.each(read_tool)).unwrap_or_default(),
            input_schema: table
                .take("input_schema")
                .and_then(|field| Some((field.table().and(field.json())?, field.key_place()))),
            limit: Arc::new(Limit {
                id: format!("{AGENT_PREFIX}{name}"),
                scope: Default::default(),
                per: Per { principal: true, run: true, tool: false },
                meters,
            }),
            name,
            plan,
            trace_level,
            log_output,
        };
        table.misplaced(
            &["strategy", "max_steps", "timeout_ms", "fallback"],
            "indent it under `plan:`",
        );
        table.finish(&[]);
        for (tool, place) in agent.plan.switch_to.iter().filter(|(tool, _)| !agent.allows(tool)) {
            table.reader.report(
                crate::Diagnostic::error(format!("`{tool}` is not among this agent's `tools`"))
                    .at(place)
                    .help("add it there"),
            );
        }
        Some(agent)
    }
}

/// As it is written, so `1.10` stays that.
fn read_version(field: Field<'_>) -> Option<String> {
    let value = field.value();
    let digits = value
        .as_float()
        .map(|number| number.as_str())
        .or(value.as_integer().map(|number| number.as_str()));
    digits.map(Into::into).or_else(|| field.name())
}

fn read_tool(field: Field<'_>) -> Option<NamePattern> {
    if !field.value().is_table() {
        return NamePattern::of_value(field);
    }
    let mut entry = field.table()?;
    let id = entry.require("id").and_then(NamePattern::of_value);
    entry.finish(&[]);
    id
}

impl Plan {
    fn read(mut table: Table<'_>) -> Self {
        let default = Self::default();
        let strategies = [
            (Strategy::Stepwise, "stepwise"),
            (Strategy::Parallel, "parallel"),
            (Strategy::Hierarchical, "hierarchical"),
        ];
        let strategy = table
            .take("strategy")
            .and_then(|field| field.one_of(&strategies, |(_, word)| word))
            .map_or(default.strategy, |(strategy, _)| strategy);
        let mut plan = Self {
            agents: table
                .take("agents")
                .and_then(|field| match strategy {
                    Strategy::Hierarchical => Some(field.each(NamePattern::of_value)),
                    _ => field.reject(
                        "goes only with `strategy: hierarchical`",
                        "set that, or remove this",
                    ),
                })
                // With all its entries commented out it is null, which must not mean all.
                .or_else(|| table.fields().any(|field| field.key == "agents").then(Vec::new)),
            max_steps: table
                .take("max_steps")
                .and_then(|field| field.count_in(1..=1000))
                .map_or(default.max_steps, |steps| steps as u32),
            max_tokens: table
                .take("max_tokens")
                .and_then(|field| field.count_in(1..=1_000_000_000))
                .map(|tokens| tokens as u64),
            timeout: table
                .take("timeout_ms")
                .and_then(|field| field.count_in(1..=DAY_MS))
                .map_or(default.timeout, |ms| Duration::from_millis(ms as u64)),
            strategy,
            ..default
        };
        if let Some(mut fallback) = table.take("fallback").and_then(Field::table) {
            fallback
                .take("strategy")
                .and_then(|field| field.one_of(&["retry_then_switch"], |word| word));
            plan.max_retries = fallback.take("max_retries").and_then(|field| field.count(10));
            plan.switch_to = fallback
                .take("switch_to")
                .map(|field| field.each(|tool| Some((tool.word()?, tool.place()))))
                .unwrap_or_default();
            fallback.finish(&[]);
        }
        table.finish(&[]);
        plan
    }
}
