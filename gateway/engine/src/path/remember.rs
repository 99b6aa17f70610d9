//! Adds what a call brings to its run's memory, for the guard.
//!
//! This happens before the caller gets the result. So no call that the result has prompted can be
//! judged without it, in any process. All that reaches a model from an upstream passes here: a
//! result, a page of a stored one, and the words of an error.

use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_catalog::Tool;
use toolgate_core::memory::{MAX_RESULT_TREE_BYTES, tree_bytes};
use toolgate_core::{Code, Stage, cpu_bound};
use toolgate_policy::Footprint;
use toolgate_policy::guard::{Exchange, Intake, Part, parts_to_remember};
use toolgate_store::StoreError;
use toolgate_wire::Method;
use toolgate_wire::text::head;

use crate::call::{Call, Draft, Failure, sentence};
use crate::path::shape::{Shaped, withheld};
use crate::path::validate::Outbound;

/// A value takes many times the memory of its text, so a larger result is read as plain text.
const MAX_PARSED_BYTES: usize = 4 << 20;

/// What the last pass has found out about a call.
#[derive(Default)]
pub struct Judged {
    pub outbound: Option<Arc<Outbound>>,
    /// The run had taken in nobody else's text.
    pub is_unsteered: bool,
    /// The call follows a link that the model has made up.
    pub is_guess: bool,
    /// Set for a client's own tool.
    pub footprint: Option<Box<Footprint>>,
}

pub async fn remember(
    call: &Call<'_>,
    draft: &Draft,
    judged: &Judged,
    outcome: Result<Shaped, Failure>,
) -> Result<Shaped, Failure> {
    let Some(tool) = source_of(call, draft, judged) else { return outcome };
    let shown = match &outcome {
        Ok(shaped) => shaped.result(),
        Err(failure) if failure.code == Some(Code::ToolError) => &failure.message,
        Err(_) => return outcome,
    };
    let arguments = judged.outbound.as_ref().and_then(|outbound| outbound.arguments());
    let arguments = arguments.unwrap_or("{}");
    let result_tree = size_as_tree(shown);
    let arguments_tree = tree_bytes(arguments);
    let room = call.memory.hold_briefly(result_tree.unwrap_or(MAX_PARSED_BYTES) + arguments_tree);
    let room = room.await;
    let intakes = cpu_bound(shown.len() + arguments.len(), || {
        let footprint = judged.footprint.as_deref().unwrap_or(Footprint::none());
        let intake_of = |part: Part<'_>| {
            let exchange = Exchange {
                call: &call.id,
                tool: &tool.canonical_name,
                profile: part.profile,
                arguments: &part.arguments,
                result: parsed(shown, result_tree.is_some()),
                is_unsteered: judged.is_unsteered,
                is_guess: judged.is_guess,
            };
            Intake::of(exchange, call.store().fingerprinter())
        };
        let arguments = parsed(arguments, arguments.len() <= MAX_PARSED_BYTES);
        let parts = parts_to_remember(&tool.policy.tool.profile, &arguments, footprint);
        Vec::from_iter(parts.into_iter().map(intake_of))
    });
    drop(room);
    let store_all = async {
        for intake in intakes {
            call.store()
                .remember(call.principal(), &call.run.name, intake, call.started_at)
                .await?;
        }
        Ok::<_, StoreError>(())
    };
    match store_all.await {
        Ok(()) => outcome,
        Err(cause) => {
            let what =
                format!("Its result is withheld, as the run cannot record it: {}", sentence(cause));
            Err(match outcome {
                Ok(shaped) if shaped.error().is_none() => {
                    withheld(tool, Code::LedgerUnavailable, &what)
                }
                _ => Failure::failed(Stage::Shape, Code::LedgerUnavailable, what),
            })
        }
    }
}

/// The tool whose output the caller is about to get. `None` if there is none.
fn source_of<'a>(call: &Call<'_>, draft: &'a Draft, judged: &'a Judged) -> Option<&'a Tool> {
    if matches!(call.method, Method::Complete | Method::UpdateTask | Method::CancelTask) {
        return None;
    }
    let tool = match &judged.outbound {
        Some(outbound) => outbound.resolved().source_tool(),
        None => draft.tool.as_ref()?,
    };
    Some(tool)
}

/// `None` if `result` is too large to be made into a tree.
fn size_as_tree(result: &str) -> Option<usize> {
    if result.len() > MAX_PARSED_BYTES {
        return None;
    }
    Some(tree_bytes(result)).filter(|bytes| *bytes <= MAX_RESULT_TREE_BYTES)
}

/// `json` as a value. If it may not be a tree or is no JSON, its beginning as a text.
fn parsed(json: &str, may_be_tree: bool) -> Value {
    let whole = if may_be_tree { serde_json::from_str(json).ok() } else { None };
    whole.unwrap_or_else(|| json!({ "text": head(json, MAX_PARSED_BYTES) }))
}
