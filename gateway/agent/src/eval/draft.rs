//! Turns a recorded run into a case that passes, for a person to edit into what should have
//! happened.
//!
//! A run that the gateway drove is drafted from its journal, which has the model's turns. Of an
//! outside client's run there are only the calls in the ledger, so each becomes a turn of its own.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use toolgate_catalog::Catalog;
use toolgate_core::{CallRecord, CallState, Code};
use toolgate_store::{Checkpoint, Filter, Store, StoreError};
use toolgate_wire::json::{Object, parse_strict};
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::visible_json;

use crate::model::{ModelTurn, RequestedCall};
use crate::run::journal::{self, RunStart, START, StepRecord};

const MAX_CALLS: u32 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    #[error("there is no run {0} of that principal; `toolgate ledger list` shows the runs")]
    Unknown(String),
    #[error("several principals have a run of this name; choose with --principal")]
    Ambiguous,
    #[error("the run was under no contract; name the one to test with --agent")]
    NoAgent,
    #[error("the run has over {MAX_CALLS} calls, which is more than an agent can take")]
    TooLong,
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Default)]
struct CaseDraft {
    agent: Option<String>,
    input: Option<String>,
    turns: Vec<DraftTurn>,
    /// The calls that were not refused.
    calls: Vec<DraftCall>,
    /// The run is still waiting for its first ruling.
    awaits_ruling: bool,
}

struct DraftTurn {
    /// `None` for the agent that the run began with.
    speaker: Option<String>,
    turn: ModelTurn,
}

struct DraftCall {
    tool: String,
    /// JSON text, if the result was kept.
    result: Option<String>,
}

/// Returns the case as YAML.
pub async fn draft(
    store: &Store,
    catalog: &Catalog,
    run: &str,
    principal: Option<String>,
    agent: Option<String>,
) -> Result<String, DraftError> {
    let checkpoints = store.checkpoints(run, principal.as_deref()).await?;
    let filter = Filter { run: Some(run.into()), principal, ..Filter::default() };
    let calls: Vec<_> = store.reader().calls(filter, Some(MAX_CALLS + 1)).try_collect().await?;
    let mut principals = calls
        .iter()
        .map(|call| &call.principal)
        .chain(checkpoints.iter().map(|one| &one.principal));
    let principal = principals.next().ok_or_else(|| DraftError::Unknown(run.into()))?;
    if principals.any(|other| other != principal) {
        return Err(DraftError::Ambiguous);
    }
    let decided = calls.iter().rfind(|call| {
        call.detail.approval.as_ref().is_some_and(|request| request.decided_by.is_some())
    });
    let draft = match CaseDraft::of_checkpoints(&checkpoints) {
        Some(mut draft) => {
            draft.awaits_ruling = decided.is_none()
                && calls.last().is_some_and(awaits_approval)
                && !draft.has_answered();
            draft
        }
        None if calls.len() > MAX_CALLS as usize => return Err(DraftError::TooLong),
        None => CaseDraft::of_calls(&calls, store, catalog).await?,
    };
    let approvals = decided
        .map(|call| if call.code == Some(Code::ApprovalRejected) { "reject" } else { "approve" });
    let agent = agent.or(draft.agent.clone()).ok_or(DraftError::NoAgent)?;
    Ok(draft.to_yaml(&agent, principal, approvals))
}

fn awaits_approval(call: &CallRecord) -> bool {
    call.code == Some(Code::ApprovalRequired)
}

impl CaseDraft {
    /// Whether the first agent's last turn is an answer, with no calls.
    fn has_answered(&self) -> bool {
        let last = self.turns.iter().rfind(|turn| turn.speaker.is_none());
        last.is_some_and(|last| last.turn.calls.is_empty())
    }

    /// `None` if the gateway did not drive the run, or has forgotten it.
    fn of_checkpoints(all: &[Checkpoint]) -> Option<Self> {
        let kept = all.iter().filter(|checkpoint| checkpoint.data.is_some());
        let by_place = BTreeMap::from_iter(kept.map(|checkpoint| (&*checkpoint.place, checkpoint)));
        let RunStart { agent, input } = journal::read(by_place.get(START)?.data.as_deref()?)?;
        let mut draft = Self { agent: Some(agent), input: Some(input), ..Self::default() };
        for Checkpoint { place, data, report, .. } in by_place.into_values() {
            let data = data.as_deref()?;
            if let Some(report) = report
                && let Some(turn) = journal::read(data).filter(ModelTurn::is_usable)
            {
                let agent = Object::parse(report).ok()?.string("agent");
                let is_delegated = place.contains('/');
                let speaker = if is_delegated { agent.map(Into::into) } else { None };
                draft.turns.push(DraftTurn { speaker, turn });
            } else if let Some(StepRecord { step, result, .. }) = journal::read(data)
                && step.state != CallState::Refused
                && step.call_id.is_some()
            {
                let result = result.map(|raw| raw.json).or(step.error.as_deref().map(as_error));
                draft.calls.push(DraftCall { tool: step.tool_id, result });
            }
        }
        Some(draft)
    }

    /// For an outside client's run, whose model the gateway has not seen.
    async fn of_calls(
        calls: &[CallRecord],
        store: &Store,
        catalog: &Catalog,
    ) -> Result<Self, StoreError> {
        let mut draft = Self {
            agent: calls.iter().find_map(|call| call.detail.agent.clone()),
            ..Self::default()
        };
        let is_a_step = |call: &&CallRecord| {
            call.detail.method.is_none()
                && call.detail.fallback_for.is_none()
                && call.detail.replay_of.is_none()
                && !awaits_approval(call)
        };
        for CallRecord { tool, arguments, state, detail, .. } in calls.iter().filter(is_a_step) {
            let name = catalog.canonical(tool).map_or(tool, |tool| &tool.name).clone();
            let call = RequestedCall {
                id: String::new(),
                name: name.clone(),
                arguments: arguments.clone().unwrap_or("{}".into()),
            };
            let turn = ModelTurn { calls: vec![call], ..ModelTurn::default() };
            draft.turns.push(DraftTurn { speaker: None, turn });
            if *state == CallState::Refused {
                continue;
            }
            let result = match &detail.artifact {
                Some(id) => store.artifact(id, None).await?.map(|kept| kept.contents),
                None if *state == CallState::Succeeded => None,
                None => detail.message.as_deref().map(as_error),
            };
            draft.calls.push(DraftCall { tool: name, result });
        }
        Ok(draft)
    }

    fn to_yaml(&self, agent: &str, principal: &str, approvals: Option<&str>) -> String {
        let mut lines = vec![
            format!("agent: {}", yaml_flow(&json!(agent))),
            format!("principal: {}", yaml_flow(&json!(principal))),
        ];
        lines.push(match &self.input {
            Some(json) => format!("input: {}", visible_json(json)),
            None => "input: {}  # It was not seen. Write the task here.".into(),
        });
        lines.extend(approvals.map(|ruling| format!("approvals: {ruling}")));

        lines.push("turns:".into());
        lines.extend(self.turns.iter().map(DraftTurn::to_yaml));
        if !self.has_answered() {
            lines.push("  - say: Done.  # No last turn was recorded.".into());
        }
        lines.push(if self.calls.is_empty() { "results: []" } else { "results:" }.into());
        lines.extend(self.calls.iter().map(DraftCall::to_yaml));

        let ending =
            if self.awaits_ruling { "reason: approval_required" } else { "status: completed" };
        let order = Vec::from_iter(self.calls.iter().map(|call| &call.tool));
        let steps: usize = self.turns.iter().map(|turn| turn.turn.calls.len()).sum();
        lines.push("expect:".into());
        lines.push(format!("  {ending}"));
        lines.push(format!("  order: {}", yaml_flow(&json!(order))));
        lines.push(format!("  max_steps: {steps}"));
        lines.join("\n") + "\n"
    }
}

impl DraftTurn {
    fn to_yaml(&self) -> String {
        let ModelTurn { say, calls, .. } = &self.turn;
        let mut lines = Vec::new();
        lines.extend(
            self.speaker.as_ref().map(|name| format!("agent: {}", yaml_flow(&json!(name)))),
        );
        lines.extend(say.as_ref().map(|text| format!("say: {}", yaml_flow(&json!(text)))));
        if !calls.is_empty() {
            lines.push("calls:".into());
        }
        for RequestedCall { name, arguments, .. } in calls {
            let tool = yaml_flow(&json!(name));
            lines.push(format!("  - {{ tool: {tool}, args: {} }}", lossless_yaml(arguments)));
        }
        if lines.is_empty() { "  - {}".into() } else { format!("  - {}", lines.join("\n    ")) }
    }
}

impl DraftCall {
    fn to_yaml(&self) -> String {
        let result = match &self.result {
            Some(json) => result_yaml(json),
            None => r#"text: ""  # It was not kept; see `capture` and `trace_level`."#.into(),
        };
        format!("  - tool: {}\n    {result}", yaml_flow(&json!(self.tool)))
    }
}

fn as_error(message: &str) -> String {
    toolgate_wire::result::tool_error(message, toolgate_wire::Era::Legacy)
}

/// A value in YAML's flow style. JSON is that, once nothing in it is a control character.
fn yaml_flow(value: &Value) -> String {
    visible_json(&value.to_string())
}

/// `json` as a YAML object where that keeps every digit of its numbers, and otherwise as a string.
fn lossless_yaml(json: &str) -> String {
    let is_plain = |value: &Value| {
        let digit_runs = json.split(|c: char| !c.is_ascii_digit()).map(str::len);
        value.is_object() && digit_runs.max() < Some(16)
    };
    yaml_flow(&parse_strict(json).ok().filter(is_plain).unwrap_or(json!(json)))
}

/// A result of one text block is written as `text` or `error`, and any other whole, as `result`.
fn result_yaml(json: &str) -> String {
    let is_text = |block: &str| {
        Object::parse(block).is_ok_and(|block| block.string("type").as_deref() == Some("text"))
    };
    match ToolResult::parse(json) {
        Ok(result)
            if result.structured().is_none()
                && matches!(result.content()[..], [block] if is_text(block)) =>
        {
            format!(
                "{}: {}",
                if result.is_error() { "error" } else { "text" },
                yaml_flow(&json!(result.text()))
            )
        }
        _ => format!("result: {}", lossless_yaml(json)),
    }
}
