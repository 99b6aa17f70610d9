//! One agent's part in a run.
//!
//! A run begins with one frame. An agent that delegates a task gives the other agent a frame within
//! its own. That child can reach only the tools that every contract above it allows, and its limits
//! never go past its parent's.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolgate_catalog::Endpoint;
use toolgate_config::{AGENT_PREFIX, Agent, Config, Strategy};

const MAX_DEPTH: usize = 4;

pub struct AgentFrame {
    pub agent: Arc<Agent>,
    /// Names the chain of contracts, from the run's first agent down to this one.
    pub endpoint: Endpoint,
    /// The prefix of this frame's places in the journal.
    pub prefix: String,
    /// This frame must stop when the whole run has consumed this much.
    pub limit: Consumption,
}

/// Steps, tokens and time, counted from the start of the whole run.
#[derive(Clone, Copy)]
pub struct Consumption {
    pub steps: u32,
    pub tokens: u64,
    pub time: Duration,
}

impl AgentFrame {
    pub fn root(agent: &Arc<Agent>) -> Self {
        Self {
            agent: Arc::clone(agent),
            endpoint: Endpoint {
                agents: vec![agent.name.clone()],
                is_driven: true,
                ..Endpoint::default()
            },
            prefix: String::new(),
            limit: Consumption {
                steps: agent.plan.max_steps,
                tokens: agent.plan.max_tokens.unwrap_or(u64::MAX),
                time: agent.plan.timeout,
            },
        }
    }

    /// The frame for the task that the call at `place` delegates to `agent`.
    pub fn child(&self, agent: &Arc<Agent>, place: &str, so_far: Consumption) -> Self {
        let own = Self::root(agent);
        Self {
            endpoint: Endpoint {
                agents: [&self.endpoint.agents[..], &own.endpoint.agents].concat(),
                ..own.endpoint
            },
            prefix: format!("{place}/"),
            limit: Consumption {
                steps: self.limit.steps.min(so_far.steps + own.limit.steps),
                tokens: self.limit.tokens.min(so_far.tokens.saturating_add(own.limit.tokens)),
                time: self.limit.time.min(so_far.time + own.limit.time),
            },
            agent: own.agent,
        }
    }

    /// The agent's name, or `None` in the run's first frame. Scripts name speakers in this way.
    pub fn speaker(&self) -> Option<String> {
        (!self.prefix.is_empty()).then(|| self.agent.name.clone())
    }

    /// The agents that this frame's contract lets it delegate to.
    pub fn subagents<'c>(&self, config: &'c Config) -> impl Iterator<Item = &'c Arc<Agent>> {
        let plan = &self.agent.plan;
        let chain = &self.endpoint.agents;
        let may_delegate = plan.strategy == Strategy::Hierarchical && chain.len() < MAX_DEPTH;
        config.agents.iter().filter(move |other| {
            let is_allowed = plan
                .agents
                .as_ref()
                .is_none_or(|named| named.iter().any(|pattern| pattern.matches(&other.name)));
            may_delegate && is_allowed && !chain.contains(&other.name)
        })
    }
}

/// The definition of the function through which a model delegates to `agent`.
pub fn as_tool(agent: &Agent) -> String {
    let default_schema = json!({
        "type": "object",
        "properties": { "task": { "type": "string" } },
        "required": ["task"],
    });
    let function = json!({
        "name": format!("{AGENT_PREFIX}{}", agent.name),
        "description": agent.description,
        "parameters": agent.input_schema.as_ref().map_or(&default_schema, |(schema, _)| schema),
    });
    json!({ "type": "function", "function": function }).to_string()
}
