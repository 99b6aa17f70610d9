//! For a call of a client's own tool, which is in no catalog and has no upstream to wait for.

use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_core::{Code, Stage, cpu_bound};
use toolgate_policy::ClientTool;

use super::Resolved;
use super::lookup::Lookup;
use crate::call::{Call, Draft, Failure, sentence};

/// Finds the tool whether or not the caller may use it. A call that has run must have its result
/// redacted and recorded even if its tool has been suspended since.
pub async fn find(call: &Call<'_>, draft: &mut Draft) -> Result<Resolved, Failure> {
    let Lookup { pass, .. } = Lookup::take(call, draft).await?;
    let unusable = |why: String| Failure::refused(Stage::Resolve, Code::ArgsInvalid, why);
    let (Some(name), Some(upstream)) =
        (ClientTool::own_name(&call.name), &call.engine.client_upstream)
    else {
        return Err(unusable("The event names no tool.".into()));
    };
    let json = call.arguments.as_deref().unwrap_or("{}");
    let arguments = cpu_bound(json.len(), || serde_json::from_str(json));
    let arguments = arguments.map_err(|error| unusable(sentence(error)))?;
    let tool = Tool::of_client(&pass.config.policies.policy, name, &arguments);
    let tool = Arc::new(tool.map_err(|why| unusable(sentence(why)))?);

    let shaping = tool.policy.shaping(&pass.principal, call.client.as_deref());
    draft.shaping = shaping.clone();
    draft.tool = Some(Arc::clone(&tool));
    draft.entry.detail.effect = Some(tool.behaviour.effect);
    Ok(Resolved {
        pass,
        tool,
        task_tool: None,
        arguments: call.arguments.clone(),
        shaping,
        upstream: upstream.clone(),
        outage: None,
        contract_fallbacks: Vec::new(),
        has_fallback: false,
    })
}

/// The model knows its client's tools, so a refusal says its reason where others hide their tool.
pub async fn resolve(call: &Call<'_>, draft: &mut Draft) -> Result<Resolved, Failure> {
    let resolved = find(call, draft).await.map_err(Failure::shown)?;
    resolved.pass.check_visible(draft, &resolved.tool.policy).map_err(Failure::shown)?;
    Ok(resolved)
}
