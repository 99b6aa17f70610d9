//! The state of a task. Its result is the result of the tool that began it, under that tool's
//! rules.

use toolgate_config::McpTransport;
use toolgate_core::{CallState, Code, Stage, cpu_bound};
use toolgate_output::Document;
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE, TASK, of_type};
use toolgate_wire::text::excerpt;
use toolgate_wire::{ClientCapabilities, Method};

use super::{Shaped, Shaper, Source, unusable, withheld};
use crate::call::Failure;
use crate::path::dispatch::{Screen, abilities};
use crate::task_id::TaskId;

/// So that the sealed id still fits in a header.
const MAX_ID_BYTES: usize = 2048;
const MAX_STATUS_BYTES: usize = 32;
/// The members that are not passed on as they come.
const REWRITTEN: [&str; 4] = [RESULT_TYPE, "taskId", "result", "inputRequests"];
/// A task's own bookkeeping, which even the smallest budget leaves room for while it is short.
const BOOKKEEPING: [&str; 5] = ["status", "createdAt", "lastUpdatedAt", "ttlMs", "pollIntervalMs"];
const MAX_BOOKKEEPING_BYTES: usize = 64;

impl Shaper<'_> {
    /// A task that the upstream was not free to begin is an answer that cannot be used.
    pub fn begins_task(&self, result: &str) -> bool {
        let has_id =
            |task: Object<'_>| task.string("taskId").is_some_and(|id| id.len() <= MAX_ID_BYTES);
        abilities(self.call, self.tool()).has(ClientCapabilities::TASKS)
            && cpu_bound(result.len(), || of_type(result, TASK).is_some_and(has_id))
    }

    /// Shapes the answer that begins a task, or that to a poll of one.
    pub async fn task(&mut self, answer: String) -> Result<Shaped, Failure> {
        let task = cpu_bound(answer.len(), || Object::parse_valid(&answer))
            .map_err(|error| unusable(&error.into(), self.outbound.tool()))?;
        let is_poll = self.call.method == Method::GetTask;
        let mut out = ObjectWriter::default();
        if is_poll {
            self.call.gather_labels(self.tool(), Stage::Shape).await?;
            out.string(RESULT_TYPE, COMPLETE).string("taskId", &self.call.name);
        } else {
            out.string(RESULT_TYPE, TASK).string("taskId", &self.sealed_id(&task));
        }

        let rules = &self.outbound.resolved().shaping().results;
        let screen = Screen::new(self.tool(), self.call.secrets(), rules);
        self.copy_state(&task, &screen, &mut out)?;
        if task.present("inputRequests").is_some() {
            let screened = screen.questions(Input::all_in(&task)).map_err(|refusal| {
                let message = format!("The task asks for input. {}.", refusal.message);
                Failure::failed(Stage::Shape, Code::PolicyDenied, message)
            })?;
            out.raw("inputRequests", &Input::to_json(&screened.inputs));
        }

        let Some(result) = task.present("result") else {
            return Ok(Shaped { result: out.finish(), error: None });
        };
        match self.tool_result(result.to_owned()).await {
            Ok(Shaped { result, error }) => {
                Ok(Shaped { result: out.raw("result", &result).finish(), error })
            }
            // A poll changes nothing, whatever the tool did.
            Err(failure) if is_poll => Err(Failure { state: CallState::Failed, ..failure }),
            Err(failure) => Err(failure),
        }
    }

    /// Copies what is said of the task to `out`, redacted and within the budget.
    fn copy_state(
        &mut self,
        task: &Object<'_>,
        screen: &Screen,
        out: &mut ObjectWriter,
    ) -> Result<(), Failure> {
        let state = task.members().filter(|(key, _)| !REWRITTEN.contains(key));
        let state = screen.redact(&ObjectWriter::default().extend(state).finish());
        let state = Object::parse_valid(&state).unwrap_or_default();
        let status = state.string("status");
        self.draft.entry.detail.task = status.map(|text| excerpt(&text, MAX_STATUS_BYTES).into());

        let free_text = state
            .members()
            .filter(|(key, json)| !BOOKKEEPING.contains(key) || json.len() > MAX_BOOKKEEPING_BYTES);
        let free_text = ObjectWriter::default().extend(free_text).finish();
        if cpu_bound(free_text.len(), || Document::is_over(&free_text, &self.budget())) {
            let what = "What is said of the task is over its budget, and is withheld.";
            return Err(withheld(self.outbound.tool(), Code::OutputTooLarge, what));
        }
        out.extend(state.members());
        Ok(())
    }

    /// The id under which the caller will know the upstream's new task.
    fn sealed_id(&self, task: &Object<'_>) -> String {
        let id = TaskId {
            tool: self.tool().canonical_name.clone(),
            call: self.call.id.clone(),
            id: task.string("taskId").unwrap_or_default().into_owned(),
        };
        id.sealed_at(self.only_replica(), self.call.store().seal(), self.call.principal())
    }

    /// This replica's id, if no other can reach the upstream that has the task.
    fn only_replica(&self) -> Option<&str> {
        let replicas = self.call.store().replicas()?;
        let mcp = self.outbound.resolved().namespace().mcp()?;
        let is_child = matches!(mcp.endpoint, McpTransport::Stdio(_));
        let is_instance = matches!(self.source, Source::Upstream { is_instance: true });
        (is_child || is_instance).then_some(&replicas.id)
    }
}
