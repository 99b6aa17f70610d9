//! What takes an agent's turns: a chat endpoint, or a script.

mod chat;
mod completion;

use serde::{Deserialize, Serialize};
use toolgate_config::{ModelSettings, ScriptedTurn, read_script};
use toolgate_core::Secrets;

use crate::Usage;
use crate::context::ModelContext;
use crate::result::{RunStop, StopReason};

pub struct Model {
    pub(crate) settings: ModelSettings,
    script: Option<Vec<ScriptedTurn>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(
        "there is no model; set `url` and `name` in `[model]` of gateway.toml, or give a script"
    )]
    Unset,
    #[error("the script cannot be used: {0}")]
    Script(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ModelTurn {
    pub say: Option<String>,
    pub calls: Vec<RequestedCall>,
    pub is_truncated: bool,
    /// Why the turn is neither an answer nor a set of calls, though the request succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<TurnFailure>,
    /// The model's own count, if it gives one.
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum TurnFailure {
    #[error("it ended with the finish reason `{0}`")]
    FinishReason(String),
    #[error("the model refused: {0}")]
    Refusal(String),
    #[error("it has neither text nor a tool call")]
    Empty,
    #[error("it announces a tool call, but has none in `tool_calls`")]
    MissingCalls,
    #[error("its content has a part of the type `{0}`, which is not text")]
    UnknownContent(String),
}

impl ModelTurn {
    /// Whether the run may act on this turn, or end with it.
    pub fn is_usable(&self) -> bool {
        !self.is_truncated && self.failure.is_none()
    }

    fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.say.as_ref().is_none_or(|text| text.trim().is_empty())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RequestedCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them.
    pub arguments: String,
}

/// Which of a script's turns is next.
#[derive(Clone, Copy)]
pub struct ScriptPosition<'a> {
    /// Whose turn it is. `None` for the agent that the run began with.
    pub agent: Option<&'a str>,
    /// How many turns that agent has had.
    pub turns_taken: usize,
}

impl Model {
    /// Blocks.
    pub fn new(settings: ModelSettings) -> Result<Self, ModelError> {
        let unusable = |problems: Vec<_>| {
            ModelError::Script(Vec::from_iter(problems.iter().map(ToString::to_string)).join("; "))
        };
        let script = settings.script.as_deref().map(read_script).transpose().map_err(unusable)?;
        if script.is_none() && settings.endpoint.is_none() {
            return Err(ModelError::Unset);
        }
        Ok(Self { settings, script })
    }

    pub fn scripted(settings: ModelSettings, turns: Vec<ScriptedTurn>) -> Self {
        Self { settings, script: Some(turns) }
    }

    pub(crate) fn name(&self) -> &str {
        if self.script.is_some() { "script" } else { &self.settings.name }
    }

    pub(crate) async fn take_turn(
        &self,
        context: &ModelContext,
        position: ScriptPosition<'_>,
        is_parallel: bool,
        secrets: &Secrets,
    ) -> Result<ModelTurn, RunStop> {
        let mut turn = match &self.script {
            Some(script) => Self::scripted_turn(script, position)?,
            None => chat::complete(&self.settings, context, is_parallel, secrets).await?,
        };
        if turn.is_usable() && turn.is_empty() {
            turn.failure = Some(TurnFailure::Empty);
        }
        Ok(turn)
    }

    fn scripted_turn(
        script: &[ScriptedTurn],
        position: ScriptPosition<'_>,
    ) -> Result<ModelTurn, RunStop> {
        let ScriptPosition { agent, turns_taken } = position;
        let turn = script.iter().filter(|turn| turn.agent.as_deref() == agent).nth(turns_taken);
        let turn = turn.ok_or_else(|| {
            StopReason::ModelRequestFailed
                .because(format!("The script has no turn {} for this agent.", turns_taken + 1))
        })?;
        if let Some(message) = &turn.fail {
            return Err(StopReason::ModelRequestFailed.because(message));
        }
        let call = |(name, arguments): &(String, String)| RequestedCall {
            id: String::new(),
            name: name.clone(),
            arguments: arguments.clone(),
        };
        Ok(ModelTurn {
            say: turn.say.clone(),
            calls: turn.calls.iter().map(call).collect(),
            is_truncated: turn.is_truncated,
            failure: None,
            usage: None,
        })
    }
}
