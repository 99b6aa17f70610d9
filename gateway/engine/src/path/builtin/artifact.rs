//! `toolgate__read_artifact`.
//!
//! An artifact was inspected before it was stored, and is its tool's output still. So it is only
//! for a caller who may use that tool, and it comes under that tool's budget and labels.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_core::Stage;
use toolgate_output::ArtifactQuery;
use toolgate_store::{StoreError, StoredArtifact};
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::excerpt;

use super::invalid;
use crate::call::{Call, Draft, Failure, Pass, sentence};
use crate::path::shape::{Shaped, offload};

const MAX_ERROR_BYTES: usize = 300;

pub async fn read(call: &Call<'_>, draft: &mut Draft, arguments: &str) -> Result<Shaped, Failure> {
    let reading: ArtifactQuery = serde_json::from_str(arguments).map_err(|error| misfit(&error))?;
    let permit = call.engine.artifact_reads.take(call.holder(), 1).await;
    let stored = call.store().artifact(reading.id.trim(), Some(call.principal())).await;
    let StoredArtifact { tool, contents } = stored.map_err(store_failure)?.ok_or_else(unknown)?;
    call.memory.hold_result(contents.len()).await;
    drop(permit);

    let suspensions =
        call.engine.suspensions.seen_by(&call.identity).await.map_err(store_failure)?;
    let pass = Pass::over(&call.engine.snapshot(), suspensions, call).ok_or_else(unknown)?;
    let maker = pass.visible_source_tool(draft, &tool).ok_or_else(unknown)?;
    if !is_within_contract(call, &pass, &tool) {
        return Err(unknown());
    }
    call.gather_labels(maker, Stage::Resolve).await?;
    // What is searched for says something of the result, so the tool's capture level applies.
    draft.tool = Some(Arc::clone(maker));

    let client = call.client.as_deref();
    let chosen = maker.policy.shaping(&pass.principal, client).budget;
    let budget = if call.endpoint.is_driven { chosen.for_own_agent() } else { chosen };
    let budget = budget.for_pages(client);
    let page = offload(move || reading.answer(&contents, &budget)).await?;
    let page = page.map_err(|error| invalid(error.to_string()))?;
    draft.entry.detail.result_bytes = Some(page.len());
    let adapted = ToolResult::parse(&page).ok().and_then(|page| page.adapted(call.era));
    Ok(Shaped::of_builtin(adapted.unwrap_or(page)))
}

/// Whether the caller's contract has `maker`, or a tool that falls back on it.
fn is_within_contract(call: &Call<'_>, pass: &Pass, maker: &String) -> bool {
    let is_allowed = |name| pass.is_within_contract(&call.endpoint, Some(name));
    let falls_back_on_it = |tool: &&Arc<Tool>| tool.fallback.iter().any(|next| next.tool == *maker);
    let mut served_by_it = pass.catalog.listed().iter().filter(falls_back_on_it);
    is_allowed(maker) || served_by_it.any(|tool| is_allowed(&tool.canonical_name))
}

fn misfit(error: &serde_json::Error) -> Failure {
    invalid(format!(
        "The arguments do not fit the schema, in which `block`, `offset` and the lines are \
         numbers: {}",
        sentence(excerpt(&error.to_string(), MAX_ERROR_BYTES))
    ))
}

fn unknown() -> Failure {
    invalid("You have no artifact with this id. It may have expired; if so, get the result again.")
}

fn store_failure(cause: StoreError) -> Failure {
    Failure::store_unavailable(Stage::Resolve, cause)
}
