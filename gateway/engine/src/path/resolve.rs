//! From the name that a client used to a tool whose live definition matches its pin.

use std::sync::Arc;

use toolgate_adapter::UpstreamError;
use toolgate_catalog::{Reason, Tool, Withheld};
use toolgate_policy::{Effect, Trust, decide};
use toolgate_wire::call::Defect;

use super::Call;
use crate::Engine;
use crate::failure::{Code, Failure, Stage, sentence};
use crate::upstream::Upstream;

pub(super) struct Resolved<'a> {
    tool: Arc<Tool>,
    upstream: &'a Upstream,
    /// Not fatal yet: a call that would be refused anyway should hear that instead.
    outage: Option<UpstreamError>,
}

impl<'a> Resolved<'a> {
    pub fn tool(&self) -> &Tool {
        &self.tool
    }

    pub fn upstream(&self) -> &'a Upstream {
        self.upstream
    }

    pub fn outage(&self) -> Option<&UpstreamError> {
        self.outage.as_ref()
    }
}

pub(super) async fn resolve<'a>(call: &mut Call<'a>) -> Result<Resolved<'a>, Failure> {
    if let Some(defect @ Defect::NoName) = &call.defect {
        return Err(Stage::Identify.refuses(Code::UnknownTool, defect.to_string()).hidden());
    }
    let resolved = match when_up(call.engine, &call.params.name) {
        Some(resolved) => resolved,
        None => Box::pin(after_waiting(call)).await?,
    };
    name_in_entry(call, &resolved.tool.canonical_name);
    call.entry.detail.schema_hash = Some(resolved.tool.hash.to_string());
    call.entry.detail.effect = Some(resolved.tool.behaviour.effect.as_str().into());
    Ok(resolved)
}

fn when_up<'a>(engine: &'a Engine, name: &str) -> Option<Resolved<'a>> {
    let tool = Arc::clone(engine.catalog().tool(name)?);
    let upstream = engine.upstreams.get(tool.namespace)?;
    upstream.live_now()?.offers(&tool).then_some(Resolved { tool, upstream, outage: None })
}

/// Gives the upstreams that could own the name their chance to come up, and then looks again.
async fn after_waiting<'a>(call: &mut Call<'a>) -> Result<Resolved<'a>, Failure> {
    let (engine, name) = (call.engine, call.params.name.clone());
    let mut outages = Vec::new();
    let owners = possible_owners(engine, &name);
    let listed_by_one = async {
        let mut changes = engine.list_changes();
        while owners.len() == 1 || engine.catalog().tool(&name).is_none() {
            let _ = changes.changed().await;
        }
    };
    let all_tried = async {
        for &upstream in &owners {
            outages.extend(upstream.live().await.err().map(|cause| (upstream, cause)));
        }
    };
    let waited = async {
        tokio::select! {
            () = listed_by_one => {}
            () = all_tried => {}
        }
    };
    call.unless_interrupted(waited).await.map_err(|interrupt| interrupt.at(Stage::Resolve))?;
    let catalog = engine.catalog();
    if let Some(tool) = catalog.tool(&name)
        && let Some(upstream) = engine.upstreams.get(tool.namespace)
    {
        let outage = outages.into_iter().find(|(down, _)| std::ptr::eq(*down, &**upstream));
        return Ok(Resolved {
            tool: Arc::clone(tool),
            upstream,
            outage: outage.map(|(_, cause)| cause),
        });
    }
    if let Some(withheld) = catalog.withheld_as(&name) {
        return Err(refuse_withheld(call, withheld));
    }
    if let Some(canonical_name) = catalog.blocked_as(&name) {
        name_in_entry(call, canonical_name);
        return Err(refuse_blocked(call));
    }
    for (upstream, cause) in outages {
        let namespace = &upstream.namespace;
        if namespace.trust == Trust::Blocked && !namespace.prefix.is_empty() {
            return Err(refuse_blocked(call));
        } else if namespace.trust != Trust::Blocked && !catalog.is_pinned(&namespace.name) {
            // It has never been listed, so nobody knows whether it has this tool.
            return Err(unavailable(Stage::Resolve, upstream, &cause));
        }
    }
    Err(Stage::Resolve.refuses(Code::UnknownTool, "No tool has this name.").hidden())
}

fn possible_owners<'a>(engine: &'a Engine, name: &str) -> Vec<&'a Upstream> {
    let catalog = engine.catalog();
    let known = catalog.tool(name).map(|tool| tool.namespace);
    let known = known.or_else(|| catalog.withheld_as(name).map(|tool| tool.namespace));
    let all = || engine.upstreams.iter().map(Arc::as_ref);
    let by_prefix = || all().find(|upstream| upstream.namespace.is_prefix_of(name));
    match known.and_then(|index| all().nth(index)).or_else(by_prefix) {
        Some(owner) => vec![owner],
        None => all().filter(|upstream| upstream.namespace.prefix.is_empty()).collect(),
    }
}

fn refuse_withheld(call: &mut Call<'_>, tool: &Withheld) -> Failure {
    name_in_entry(call, &tool.canonical_name);
    match &tool.reason {
        Reason::Drift(drift) => {
            call.entry.detail.reason = Some(drift.to_string().into());
            schema_changed(Stage::Resolve)
        }
        Reason::Unusable(why) => {
            let message = format!("The tool is withheld: {}", sentence(why));
            Stage::Resolve.refuses(Code::UnknownTool, message).hidden()
        }
    }
}

fn refuse_blocked(call: &mut Call<'_>) -> Failure {
    super::authorize::note(call, decide(Trust::Blocked, Effect::Write));
    Stage::Resolve.refuses(Code::PolicyDenied, "The namespace is blocked.").hidden()
}

fn name_in_entry(call: &mut Call<'_>, canonical_name: &str) {
    if call.entry.tool != canonical_name {
        let called_as = std::mem::replace(&mut call.entry.tool, canonical_name.to_owned());
        call.entry.detail.called_as = Some(called_as);
    }
}

/// Says nothing of what changed: the model must not read any part of an unpinned definition.
pub(super) fn schema_changed(stage: Stage) -> Failure {
    stage.refuses(
        Code::SchemaChanged,
        "The tool is not as it was when it was last reviewed, so it is withheld until an operator \
         reviews it. Nothing was sent.",
    )
}

pub(super) fn unavailable(stage: Stage, upstream: &Upstream, cause: &UpstreamError) -> Failure {
    let (name, cause) = (&upstream.namespace.name, sentence(cause));
    stage
        .fails(Code::UpstreamUnavailable, format!("The tool did not run. Upstream {name}: {cause}"))
}
