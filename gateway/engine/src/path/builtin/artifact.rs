//! `toolgate__read_artifact`.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_output::Reading;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::excerpt;

use crate::failure::{Code, Ends, Failure, Stage, sentence};
use crate::path::Call;
use crate::path::authorize::source_tool;
use crate::path::shape::{Shaped, aside};

/// Each holds a whole result in memory.
pub const MAX_ARTIFACT_READS: usize = 4;

/// It is the tool's output still: only for a caller who may use the tool, and under its budget and labels.
pub async fn read(call: &mut Call<'_>) -> Result<Shaped, Failure> {
    let (engine, invalid) =
        (call.engine, |why: String| Stage::Validate.refuses(Code::ArgsInvalid, why));
    let reading: Reading = serde_json::from_str(call.arguments.as_deref().unwrap_or("{}"))
        .map_err(|error| {
            invalid(format!(
                "The arguments do not fit the schema, in which `block`, `offset` and the lines are numbers: {}",
                sentence(excerpt(&error.to_string(), 300))
            ))
        })?;
    let unknown = || {
        invalid(
            "You have no artifact with this id. It may have expired; if so, get the result again."
                .into(),
        )
    };
    let _turn = engine.artifact_reads.acquire().await;
    let stored = engine.store.artifacts.get(reading.id.trim(), Some(&call.entry.principal)).await;
    let (maker, result) =
        stored.map_err(|cause| Stage::Resolve.lacks_state(cause))?.ok_or_else(unknown)?;

    let (tool, principal) = source_tool(call, &maker).await?.ok_or_else(unknown)?;
    let snapshot = engine.snapshot();
    let is_within = |name| snapshot.is_within_contract(&principal.name, &call.endpoint, Some(name));
    let falls_back_on_it = |other: &Arc<Tool>| {
        other.fallback.iter().any(|next| next.tool == maker)
            && snapshot.is_within_contract(
                &principal.name,
                &call.endpoint,
                Some(&other.canonical_name),
            )
    };
    if !is_within(&maker) && !snapshot.catalog.listed().iter().any(falls_back_on_it) {
        return Err(unknown());
    }
    let budget = tool.policy.shaping(&principal, call.entry.client.as_deref()).budget;

    // What is searched for says something of the result, so the tool's capture level applies.
    call.tool = Some(tool);
    let page = aside(move || reading.answer(&result, &budget))
        .await?
        .map_err(|error| invalid(error.to_string()))?;
    call.entry.detail.result_bytes = Some(page.len());
    let adapted = ToolResult::parse(&page).ok().and_then(|page| page.adapted(call.era));
    Ok(Shaped { result: adapted.unwrap_or(page), error: None })
}
