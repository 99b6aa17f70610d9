//! One agent's part in a run. An agent that is handed a task gets a frame within its parent's.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolgate_catalog::Endpoint;
use toolgate_config::{AGENT_PREFIX, Agent, Config, Strategy};

const MAX_DEPTH: usize = 4;

pub struct Frame {
    pub agent: Arc<Agent>,
    pub endpoint: Endpoint,
    /// Of its places in the journal.
    pub prefix: String,
    /// These three are counted from the start of the whole run.
    pub last_step: u32,
    pub last_token: u64,
    pub deadline: Duration,
}

impl Frame {
    pub fn first(agent: &Arc<Agent>) -> Self {
        Self {
            agent: Arc::clone(agent),
            endpoint: Endpoint {
                agents: vec![agent.name.clone()],
                is_driven: true,
                ..Endpoint::default()
            },
            prefix: String::new(),
            last_step: agent.plan.max_steps,
            last_token: agent.plan.max_tokens.unwrap_or(u64::MAX),
            deadline: agent.plan.timeout,
        }
    }

    /// For the task of the call at `place`, when the run has taken these steps, tokens and time.
    pub fn child(
        &self,
        agent: &Arc<Agent>,
        place: &str,
        (steps, tokens, time): (u32, u64, Duration),
    ) -> Self {
        let own = Self::first(agent);
        Self {
            endpoint: Endpoint {
                agents: [&self.endpoint.agents[..], &own.endpoint.agents].concat(),
                ..own.endpoint
            },
            prefix: format!("{place}/"),
            last_step: self.last_step.min(steps + own.last_step),
            last_token: self.last_token.min(tokens.saturating_add(own.last_token)),
            deadline: self.deadline.min(time + own.deadline),
            agent: own.agent,
        }
    }

    pub fn is_first(&self) -> bool {
        self.prefix.is_empty()
    }

    /// Those that it can hand a task.
    pub fn helpers<'c>(&self, config: &'c Config) -> impl Iterator<Item = &'c Arc<Agent>> {
        let (plan, chain) = (&self.agent.plan, &self.endpoint.agents);
        config.agents.iter().filter(move |other| {
            plan.strategy == Strategy::Hierarchical
                && chain.len() < MAX_DEPTH
                && !chain.contains(&other.name)
                && plan
                    .agents
                    .as_ref()
                    .is_none_or(|named| named.iter().any(|pattern| pattern.matches(&other.name)))
        })
    }
}

/// As a model is offered it.
pub fn as_tool(agent: &Agent) -> String {
    let plain = json!({ "type": "object", "properties": { "task": { "type": "string" } }, "required": ["task"] });
    let parameters = agent.input_schema.as_ref().map_or(&plain, |(schema, _)| schema);
    json!({ "type": "function", "function": { "name": format!("{AGENT_PREFIX}{}", agent.name), "description": agent.description, "parameters": parameters } }).to_string()
}
