//! `agents/NAME.agent.yaml`: what one agent may do.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolgate_policy::{Limit, Meter, Per};

use crate::reader::types::{
    Choice, Count, Deferred, JsonObject, List, Name, OneOf, Word, table_or_string_schema,
};
use crate::reader::{Field, Keys, Required, ValueType, defaults, keys};
use crate::{Diagnostic, NamePattern, Place};

/// Followed by a contract's name, this names the tool that hands that agent a task.
pub const AGENT_PREFIX: &str = "agent__";
const DAY_MS: usize = 86_400_000;

keys! {
    /// An agent contract, agents/NAME.agent.yaml.
    pub struct ContractKeys<'a> {
        /// The agent's name, which must be the same as the file's.
        name: Word,
        observability: ObservabilityKeys<'a>,
        plan: PlanKeys<'a>,
        /// The contract's version, which is kept as it is written.
        version: ContractVersion,
        /// What other agents are told of it.
        description: Word,
        /// The system message. An MCP client gets it with the handshake.
        instructions: Word,
        /// The tools that the agent may call: names or globs, as NAMESPACE__name.
        tools: Required<List<AllowedTool>>,
        /// A JSON Schema of the agent's input.
        input_schema: JsonObject,
    }
}

keys! {
    /// What is recorded of the agent's runs.
    pub struct ObservabilityKeys<'a> {
        /// How much of a run is exported in spans, and kept of its conversation.
        trace_level: OneOf<TraceLevel> = TraceLevel::Full,
        /// Puts the final output in the log.
        log_output: bool = false,
    }
}

keys! {
    /// How the agent works, and the bounds of one run.
    pub struct PlanKeys<'a> {
        /// How the agent makes its calls.
        strategy: OneOf<Strategy> = Strategy::Stepwise,
        /// The contracts that a hierarchical plan offers.
        agents: List<NamePattern>,
        /// The most steps in a run. Each call is a step.
        max_steps: Count<1, 1000> = 20,
        /// The most tokens of a run's input and output together.
        max_tokens: Count<1, 1_000_000_000>,
        /// The longest that a run may take, in milliseconds.
        timeout_ms: Count<1, DAY_MS> = 600_000,
        fallback: FallbackKeys<'a>,
    }
}

keys! {
    /// What is tried when a call fails.
    pub struct FallbackKeys<'a> {
        /// The order of retries and other tools.
        strategy: OneOf<RetryThenSwitch>,
        /// In place of each tool's retries.
        max_retries: Count<0, 10>,
        /// The tools to try after a tool's own fallbacks.
        switch_to: List<Deferred<'a, Word>>,
    }
}

keys! {
    struct ToolEntryKeys<'a> {
        /// A name or a glob, as NAMESPACE__name.
        id: Required<NamePattern>,
    }
}

#[derive(Debug)]
pub struct Agent {
    pub name: String,
    pub version: String,
    pub description: String,
    pub instructions: String,
    /// The tools that the agent may call, by their names as policies write them.
    pub tools: Vec<NamePattern>,
    pub input_schema: Option<(Value, Place)>,
    pub plan: AgentPlan,
    /// The plan's steps and time as a limit, for a client that runs the agent's loop itself.
    pub limit: Arc<Limit>,
    pub trace_level: TraceLevel,
    pub log_output: bool,
}

#[derive(Debug)]
pub struct AgentPlan {
    pub strategy: Strategy,
    /// The contracts that a hierarchical plan offers. `None` for all.
    pub agents: Option<Vec<NamePattern>>,
    pub max_steps: u32,
    pub max_tokens: Option<u64>,
    pub timeout: Duration,
    /// Replaces each tool's own `retries`.
    pub max_retries: Option<usize>,
    /// The tools that are tried after a tool's own fallbacks.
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

impl Agent {
    pub fn allows(&self, tool: &str) -> bool {
        self.tools.iter().any(|pattern| pattern.matches(tool))
    }

    pub(crate) fn read(name: String, keys: ContractKeys<'_>) -> Self {
        if keys.name.read().is_some_and(|written| !written.eq_ignore_ascii_case(&name)) {
            let help = format!("write `name: {name}`, or rename the file");
            keys.name.report("is not the file's", &help);
        }
        let observability = keys.observability.read().map(Observability::read).unwrap_or_default();
        let plan = keys.plan.read().map(AgentPlan::read).unwrap_or_default();
        let agent = Self {
            version: keys.version.read().unwrap_or_default(),
            description: keys.description.read().unwrap_or_default(),
            instructions: keys.instructions.read().unwrap_or_default(),
            tools: keys.tools.read().unwrap_or_default(),
            input_schema: keys.input_schema.read_then(|schema, at| Some((schema, at.key_place()))),
            limit: Arc::new(Limit {
                id: format!("{AGENT_PREFIX}{name}"),
                per: Per { principal: true, run: true, ..Per::default() },
                meters: vec![Meter::Calls(plan.max_steps), Meter::Duration(plan.timeout)],
                ..Limit::default()
            }),
            name,
            plan,
            trace_level: observability.trace_level,
            log_output: observability.log_output,
        };
        let of_plan = ["strategy", "max_steps", "timeout_ms", "fallback"];
        keys.key_check().misplaced(&of_plan, "indent it under `plan:`").run();
        for (tool, place) in agent.plan.switch_to.iter().filter(|(tool, _)| !agent.allows(tool)) {
            let problem = Diagnostic::error(format!("`{tool}` is not among this agent's `tools`"));
            keys.table.reader.report(problem.at(place).help("add it there"));
        }
        agent
    }
}

struct Observability {
    trace_level: TraceLevel,
    log_output: bool,
}

impl Default for Observability {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl Observability {
    fn read(keys: ObservabilityKeys<'_>) -> Self {
        let settings =
            Self { trace_level: keys.trace_level.read(), log_output: keys.log_output.read() };
        keys.check_keys();
        settings
    }
}

impl Default for AgentPlan {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl AgentPlan {
    fn read(keys: PlanKeys<'_>) -> Self {
        let strategy = keys.strategy.read();
        let agents = keys.agents.only_if(
            strategy == Strategy::Hierarchical,
            "goes only with `strategy: hierarchical`",
            "set that, or remove this",
        );
        // With all its entries commented out, `agents` is null. That must mean none, not all.
        let has_agents_key = keys.table.fields().any(|field| field.key == agents.name());
        let mut plan = Self {
            strategy,
            agents: agents.read().or_else(|| has_agents_key.then(Vec::new)),
            max_steps: keys.max_steps.read() as u32,
            max_tokens: keys.max_tokens.read().map(|tokens| tokens as u64),
            timeout: Duration::from_millis(keys.timeout_ms.read() as u64),
            max_retries: None,
            switch_to: Vec::new(),
        };
        if let Some(fallback) = keys.fallback.read() {
            // There is only one strategy, so its name is checked and not kept.
            fallback.strategy.read();
            plan.max_retries = fallback.max_retries.read();
            let tools = fallback.switch_to.read().into_iter().flatten();
            plan.switch_to =
                tools.filter_map(|tool| Some((tool.read()?, tool.field.place()))).collect();
            fallback.check_keys();
        }
        keys.check_keys();
        plan
    }
}

impl Choice for Strategy {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![
            ("stepwise", Self::Stepwise),
            ("parallel", Self::Parallel),
            ("hierarchical", Self::Hierarchical),
        ]
    }
}

impl Choice for TraceLevel {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("full", Self::Full), ("minimal", Self::Minimal), ("none", Self::None)]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct RetryThenSwitch;

impl Choice for RetryThenSwitch {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("retry_then_switch", Self)]
    }
}

/// A name, or a number as it is written, so that `1.10` does not become `1.1`.
pub struct ContractVersion;

impl ValueType<'_> for ContractVersion {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let value = field.value();
        let digits = value
            .as_float()
            .map(|number| number.as_str())
            .or(value.as_integer().map(|number| number.as_str()));
        digits.map(Into::into).or_else(|| field.read::<Name>())
    }

    fn schema() -> Value {
        json!({ "type": ["string", "number"] })
    }
}

/// An element of `tools`: a pattern, alone or as the `id` of a mapping.
pub struct AllowedTool;

impl ValueType<'_> for AllowedTool {
    type Value = NamePattern;

    fn read(field: Field<'_>) -> Option<NamePattern> {
        if !field.value().is_table() {
            return field.read::<NamePattern>();
        }
        let keys = field.read::<ToolEntryKeys>()?;
        let pattern = keys.id.read();
        keys.check_keys();
        pattern
    }

    fn schema() -> Value {
        table_or_string_schema(ToolEntryKeys::table_schema())
    }
}
