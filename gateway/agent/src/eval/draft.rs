//! Turns a recorded run into a case that passes, for a person to edit into what should have happened.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use toolgate_catalog::Catalog;
use toolgate_core::{CallRecord, CallState, Code};
use toolgate_store::{Checkpoint, Filter, Store, StoreError};
use toolgate_wire::json::{Object, parse_strict};
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::visible_json;

use crate::model::{ToolCall, Turn};
use crate::run::journal::{self, Done, START, Start};

const MAX_CALLS: u32 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum NoDraft {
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
struct Draft {
    agent: Option<String>,
    input: Option<String>,
    /// Each with its agent, unless that is the first.
    turns: Vec<(Option<String>, Turn)>,
    /// The tool, and its result where that was kept.
    results: Vec<(String, Option<String>)>,
    /// The tools that were not refused.
    made: Vec<String>,
    /// It is still waiting for its first ruling.
    is_held: bool,
}

/// Returns the case as YAML.
pub async fn draft(
    store: &Store,
    catalog: &Catalog,
    run: &str,
    principal: Option<String>,
    agent: Option<String>,
) -> Result<String, NoDraft> {
    let checkpoints = store.checkpoints(run, principal.as_deref()).await?;
    let filter = Filter { run: Some(run.into()), principal, ..Filter::default() };
    let calls: Vec<_> = store.reader().calls(filter, Some(MAX_CALLS + 1)).try_collect().await?;
    let mut principals = calls
        .iter()
        .map(|call| &call.principal)
        .chain(checkpoints.iter().map(|one| &one.principal));
    let principal = principals.next().ok_or_else(|| NoDraft::Unknown(run.into()))?;
    if principals.any(|other| other != principal) {
        return Err(NoDraft::Ambiguous);
    }
    let decided = calls.iter().rfind(|call| {
        call.detail.approval.as_ref().is_some_and(|request| request.decided_by.is_some())
    });
    let draft = match Draft::of_checkpoints(&checkpoints) {
        Some(draft) => Draft {
            is_held: decided.is_none()
                && calls.last().is_some_and(awaits_approval)
                && !draft.has_answered(),
            ..draft
        },
        None if calls.len() > MAX_CALLS as usize => return Err(NoDraft::TooLong),
        None => Draft::of_calls(&calls, store, catalog).await?,
    };
    let approvals = decided
        .map(|call| if call.code == Some(Code::ApprovalRejected) { "reject" } else { "approve" });
    Ok(draft.to_yaml(&agent.or(draft.agent.clone()).ok_or(NoDraft::NoAgent)?, principal, approvals))
}

fn awaits_approval(call: &CallRecord) -> bool {
    call.code == Some(Code::ApprovalRequired)
}

impl Draft {
    fn has_answered(&self) -> bool {
        self.turns
            .iter()
            .rfind(|(speaker, _)| speaker.is_none())
            .is_some_and(|(_, last)| last.calls.is_empty())
    }

    fn of_checkpoints(all: &[Checkpoint]) -> Option<Self> {
        let by_place =
            BTreeMap::from_iter(all.iter().filter_map(|one| {
                Some((&*one.place, (one.data.as_deref()?, one.report.as_deref())))
            }));
        let Start { agent, input } = journal::read(by_place.get(START)?.0)?;
        let mut draft = Self { agent: Some(agent), input: Some(input), ..Self::default() };
        for (place, (data, report)) in &by_place {
            if let Some((report, turn)) =
                report.zip(journal::read::<Turn>(data)).filter(|(_, turn)| turn.is_usable())
            {
                let speaker =
                    Object::parse(report).ok()?.string("agent").filter(|_| place.contains('/'));
                draft.turns.push((speaker.map(Into::into), turn));
            } else if let Some(Done { step, result, .. }) = journal::read(data)
                && step.state != CallState::Refused.as_str()
                && step.call_id.is_some()
            {
                draft.results.push((
                    step.tool_id.clone(),
                    result.map(|(_, json)| json).or(step.error.as_deref().map(as_error)),
                ));
                draft.made.push(step.tool_id);
            }
        }
        Some(draft)
    }

    /// For an outside client's, whose model the gateway has not seen.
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
            let call = ToolCall {
                id: String::new(),
                name: name.clone(),
                arguments: arguments.clone().unwrap_or("{}".into()),
            };
            draft.turns.push((None, Turn { calls: vec![call], ..Turn::default() }));
            if *state != CallState::Refused {
                let kept = match &detail.artifact {
                    Some(id) => store.artifact(id, None).await?.map(|kept| kept.contents),
                    None => detail
                        .message
                        .as_deref()
                        .filter(|_| *state != CallState::Succeeded)
                        .map(as_error),
                };
                draft.results.push((name.clone(), kept));
                draft.made.push(name);
            }
        }
        Ok(draft)
    }

    fn to_yaml(&self, agent: &str, principal: &str, approvals: Option<&str>) -> String {
        let mut lines = vec![
            format!("agent: {}", flow(&json!(agent))),
            format!("principal: {}", flow(&json!(principal))),
        ];
        lines.push(
            self.input
                .as_deref()
                .map_or("input: {}  # It was not seen. Write the task here.".into(), |json| {
                    format!("input: {}", visible_json(json))
                }),
        );
        lines.extend(approvals.map(|ruling| format!("approvals: {ruling}")));
        lines.push("turns:".into());
        for (speaker, Turn { say, calls, .. }) in &self.turns {
            let mut members =
                Vec::from_iter([("agent", speaker), ("say", say)].into_iter().filter_map(
                    |(key, text)| Some(format!("{key}: {}", flow(&json!(text.as_ref()?)))),
                ));
            let calls = String::from_iter(calls.iter().map(|call| {
                format!(
                    "\n      - {{ tool: {}, args: {} }}",
                    flow(&json!(call.name)),
                    exact(&call.arguments)
                )
            }));
            members.push(if calls.is_empty() { String::new() } else { format!("calls:{calls}") });
            lines.push(format!(
                "  - {}",
                Some(members.join("\n    ").trim_end())
                    .filter(|all| !all.is_empty())
                    .unwrap_or("{}")
            ));
        }
        if !self.has_answered() {
            lines.push("  - say: Done.  # No last turn was recorded.".into());
        }
        lines.push(if self.results.is_empty() { "results: []" } else { "results:" }.into());
        for (tool, result) in &self.results {
            let answer = result.as_deref().map_or(
                r#"text: ""  # It was not kept; see `capture` and `trace_level`."#.into(),
                answer_of,
            );
            lines.push(format!("  - tool: {}\n    {answer}", flow(&json!(tool))));
        }
        lines.push(format!(
            "expect:\n  {}\n  order: {}\n  max_steps: {}\n",
            if self.is_held { "reason: approval_required" } else { "status: completed" },
            flow(&json!(self.made)),
            self.turns.iter().map(|(_, turn)| turn.calls.len()).sum::<usize>()
        ));
        lines.join("\n")
    }
}

fn as_error(words: &str) -> String {
    toolgate_wire::result::tool_error(words, toolgate_wire::Era::Legacy)
}

/// JSON is YAML, once nothing in it is a control character.
fn flow(value: &Value) -> String {
    visible_json(&value.to_string())
}

/// As an object where that keeps every digit, and otherwise as its text.
fn exact(json: &str) -> String {
    let is_plain = |value: &Value| {
        let runs = json.split(|c: char| !c.is_ascii_digit()).map(str::len);
        value.is_object() && runs.max() < Some(16)
    };
    flow(&parse_strict(json).ok().filter(is_plain).unwrap_or(json!(json)))
}

fn answer_of(json: &str) -> String {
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
                flow(&json!(result.text()))
            )
        }
        _ => format!("result: {}", exact(json)),
    }
}
