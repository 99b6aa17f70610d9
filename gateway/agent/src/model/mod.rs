//! What takes an agent's turns: a chat endpoint, or a script.

mod chat;

use serde::{Deserialize, Serialize};
use toolgate_config::{ModelSettings, ScriptedTurn, Secrets, read_script};

use crate::Usage;
use crate::answer::{Reason, Stop};
use crate::context::Context;

pub struct Model {
    pub(crate) settings: ModelSettings,
    script: Option<Vec<ScriptedTurn>>,
}

#[derive(Debug, thiserror::Error)]
pub enum NoModel {
    #[error(
        "there is no model; set `url` and `name` in `[model]` of gateway.toml, or give a script"
    )]
    Unset,
    #[error("the script cannot be used: {0}")]
    Script(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    pub say: Option<String>,
    pub calls: Vec<ToolCall>,
    pub is_truncated: bool,
    /// As the model counts, if it says.
    pub usage: Option<Usage>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them.
    pub arguments: String,
}

/// Whose turn it is: `None` for the agent that the run began with. And how many that has had.
pub type Cue<'a> = (Option<&'a str>, usize);

impl Model {
    /// Blocks.
    pub fn new(settings: ModelSettings) -> Result<Self, NoModel> {
        let unusable = |problems: Vec<_>| {
            NoModel::Script(Vec::from_iter(problems.iter().map(ToString::to_string)).join("; "))
        };
        let script = settings.script.as_deref().map(read_script).transpose().map_err(unusable)?;
        if script.is_none() && settings.endpoint.is_none() {
            return Err(NoModel::Unset);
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
        context: &Context,
        (agent, taken): Cue<'_>,
        is_parallel: bool,
        secrets: &Secrets,
    ) -> Result<Turn, Stop> {
        let Some(script) = &self.script else {
            return chat::complete(&self.settings, context, is_parallel, secrets).await;
        };
        let turn = script.iter().filter(|turn| turn.agent.as_deref() == agent).nth(taken);
        let turn = turn.ok_or_else(|| {
            Reason::ModelRequestFailed
                .because(format!("The script has no turn {} for this agent.", taken + 1))
        })?;
        if let Some(words) = &turn.fail {
            return Err(Reason::ModelRequestFailed.because(words));
        }
        let call = |(name, arguments): &(String, String)| ToolCall {
            id: String::new(),
            name: name.clone(),
            arguments: arguments.clone(),
        };
        Ok(Turn {
            say: turn.say.clone(),
            calls: turn.calls.iter().map(call).collect(),
            is_truncated: turn.is_truncated,
            usage: None,
        })
    }
}
