//! The state of a task. Its result is the result of the tool that began it, under that tool's rules.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_config::Endpoint;
use toolgate_core::cpu_bound;
use toolgate_output::Document;
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE, TASK, of_type};
use toolgate_wire::text::excerpt;
use toolgate_wire::{Abilities, Method};

use super::{Shaped, shape_as_tool, unusable, withheld};
use crate::failure::{Code, Ends, Failure, Stage};
use crate::path::Call;
use crate::path::dispatch::{Answer, Screen, abilities};
use crate::path::limit::gather_labels;
use crate::task_id::TaskId;

/// So that the sealed id still fits in a header.
const MAX_ID_BYTES: usize = 2048;

/// A task that the upstream was not free to begin is an answer that cannot be used.
pub fn has_begun(call: &Call<'_>, Answer { result, tool }: &Answer) -> bool {
    let has_id =
        |task: Object<'_>| task.string("taskId").is_some_and(|id| id.len() <= MAX_ID_BYTES);
    abilities(call, tool).has(Abilities::TASKS)
        && cpu_bound(result.len(), || of_type(result, TASK).is_some_and(has_id))
}

/// This replica, unless any can reach the upstream that has the task.
fn keeper<'a>(call: &Call<'a>, tool: &Tool) -> Option<&'a str> {
    let (replicas, snapshot) = (call.engine.store.replicas.as_ref()?, call.engine.snapshot());
    let mcp = snapshot.config.namespaces.get(tool.namespace)?.mcp()?;
    (matches!(mcp.endpoint, Endpoint::Stdio(_)) || call.instance.is_some()).then_some(&replicas.id)
}

pub async fn shape(
    call: &mut Call<'_>,
    Answer { result, tool: called }: Answer,
) -> Result<Shaped, Failure> {
    let tool = call.task_tool.clone().unwrap_or_else(|| Arc::clone(&called));
    let task = cpu_bound(result.len(), || Object::parse_valid(&result))
        .map_err(|error| unusable(&error.into(), &called))?;
    let (kind, id) = if call.params.method == Method::CallTool {
        let id = TaskId {
            tool: tool.canonical_name.clone(),
            call: call.entry.id.clone(),
            id: task.string("taskId").unwrap_or_default().into_owned(),
        };
        (TASK, id.sealed_at(keeper(call, &tool), &call.engine.store.seal, &call.entry.principal))
    } else {
        gather_labels(call, &tool).await?;
        (COMPLETE, call.params.name.clone())
    };
    let screen = Screen::new(call, &tool);
    let is_own = |key: &str| [RESULT_TYPE, "taskId", "result", "inputRequests"].contains(&key);
    let rest = screen.redact(
        &ObjectWriter::default().extend(task.members().filter(|(key, _)| !is_own(key))).finish(),
    );
    let rest = Object::parse_valid(&rest).unwrap_or_default();
    call.entry.detail.task = rest.string("status").map(|status| excerpt(&status, 32).into_owned());

    let mut out = ObjectWriter::default();
    out.string(RESULT_TYPE, kind).string("taskId", &id);
    let words = ObjectWriter::default()
        .extend(rest.members().filter(|(key, _)| !is_plain(key, &rest)))
        .finish();
    if cpu_bound(words.len(), || Document::is_over(&words, &call.shaping.budget)) {
        return Err(withheld(
            &called,
            Code::OutputTooLarge,
            "What is said of the task is over its budget, and is withheld.",
            false,
        ));
    }
    out.extend(rest.members());
    if task.present("inputRequests").is_some() {
        let (inputs, _) = screen.questions(Input::all_in(&task)).map_err(|refusal| {
            Stage::Shape
                .fails(Code::PolicyDenied, format!("The task asks for input. {}.", refusal.message))
        })?;
        out.raw("inputRequests", &Input::to_json(&inputs));
    }
    if let Some(result) = task.present("result") {
        // What is read again by polling changes nothing, whatever the tool did.
        let shaped = shape_as_tool(call, Answer { result: result.to_owned(), tool }).await;
        let shaped = shaped.map_err(|failure| {
            if call.task_tool.is_some() {
                Failure { state: toolgate_core::CallState::Failed, ..failure }
            } else {
                failure
            }
        })?;
        return Ok(Shaped {
            result: out.raw("result", &shaped.result).finish(),
            error: shaped.error,
        });
    }
    Ok(Shaped { result: out.finish(), error: None })
}

/// A task's own bookkeeping, which even the smallest budget leaves room for.
fn is_plain(key: &str, task: &Object<'_>) -> bool {
    ["status", "createdAt", "lastUpdatedAt", "ttlMs", "pollIntervalMs"].contains(&key)
        && task.get(key).is_some_and(|json| json.len() <= 64)
}
