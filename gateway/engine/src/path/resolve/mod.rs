//! From the name that a client used to a tool that it can see, and whose live definition matches
//! its pin. This stage takes the snapshot that the rest of the pass is judged by.

mod absence;
mod client_tool;
mod lookup;
mod subject;
mod waiting;

use std::sync::Arc;

pub use absence::{schema_changed, unavailable};
pub use client_tool::find as find_client_tool;
use lookup::Lookup;
use toolgate_adapter::UpstreamError;
use toolgate_catalog::Tool;
use toolgate_config::Namespace;
use toolgate_core::{Code, Stage};
use toolgate_policy::Shaping;
use toolgate_wire::Method;
use toolgate_wire::call::CallParamsError;
use toolgate_wire::rpc::{INVALID_PARAMS, RpcError};

use crate::call::{Call, Draft, Failure, Pass, Presentation, Stop};
use crate::ongoing::{Awaited, Listed};
use crate::upstream::{Lease, PATIENCE};

/// A call whose tool has been found.
pub struct Resolved {
    pass: Pass,
    tool: Arc<Tool>,
    task_tool: Option<Arc<Tool>>,
    arguments: Option<Arc<str>>,
    shaping: Shaping,
    upstream: Lease,
    outage: Option<UpstreamError>,
    contract_fallbacks: Vec<String>,
    has_fallback: bool,
}

impl Resolved {
    pub fn pass(&self) -> &Pass {
        &self.pass
    }

    pub fn tool(&self) -> &Arc<Tool> {
        &self.tool
    }

    /// The tool that began the task, for a request about one.
    pub fn task_tool(&self) -> Option<&Arc<Tool>> {
        self.task_tool.as_ref()
    }

    /// The tool whose output the call will bring: the one that began its task, or else its own.
    pub fn source_tool(&self) -> &Arc<Tool> {
        self.task_tool().unwrap_or(&self.tool)
    }

    /// The caller's arguments, with any URI, prompt or task in them as the upstream names it.
    pub fn arguments(&self) -> Option<&Arc<str>> {
        self.arguments.as_ref()
    }

    pub fn shaping(&self) -> &Shaping {
        &self.shaping
    }

    pub(super) fn set_shaping(&mut self, shaping: Shaping) {
        self.shaping = shaping;
    }

    pub fn namespace(&self) -> &Namespace {
        self.pass.config.namespaces.get(self.tool.namespace).unwrap_or(&self.upstream.namespace)
    }

    pub fn upstream(&self) -> &Lease {
        &self.upstream
    }

    /// Why the upstream was down when this stage waited for it. That does not end the call yet, as
    /// one that would be refused anyway should hear that instead.
    pub fn outage(&self) -> Option<&UpstreamError> {
        self.outage.as_ref()
    }

    /// The canonical names of the tools that the caller's contract switches to.
    pub fn contract_fallbacks(&self) -> &[String] {
        &self.contract_fallbacks
    }

    /// Whether this call goes on to other tools if its upstream fails. A fallback never does, as
    /// its own fallbacks are tried by the call that it stands in for.
    pub fn has_fallback(&self) -> bool {
        self.has_fallback
    }

    /// Whether the call can go on without waiting for its upstream to come up.
    fn is_ready(&self) -> bool {
        // Behind a breaker that is not closed, only the probe waits for the upstream.
        self.upstream.live_now().is_some_and(|live| live.offers(&self.tool))
            || !self.upstream.breaker.is_closed()
            || self.upstream.is_left_to_callers()
    }
}

/// An upstream that did not come up while a call waited for it.
struct Outage {
    /// An index into the configuration's namespaces.
    namespace: usize,
    cause: UpstreamError,
}

pub async fn resolve(call: &Call<'_>, draft: &mut Draft) -> Result<Resolved, Stop> {
    if let Some(refusal) = call.defect.as_ref().and_then(refusal_on_sight) {
        return Err(refusal.into());
    }
    if call.hook.is_some() {
        return Ok(Box::pin(client_tool::resolve(call, draft)).await?);
    }
    let lookup = Lookup::take(call, draft).await?;
    match lookup.find(call, draft, &[])? {
        Some(resolved) if resolved.is_ready() || call.is_rehearsal => Ok(resolved),
        None if call.is_rehearsal => Err(absence::explain(&lookup, call, draft, &[]).into()),
        found => Box::pin(resolve_after_waiting(call, draft, lookup, found)).await,
    }
}

/// For a tool whose upstream is not up, or a name that an upstream has yet to list.
async fn resolve_after_waiting(
    call: &Call<'_>,
    draft: &mut Draft,
    before: Lookup,
    found: Option<Resolved>,
) -> Result<Resolved, Stop> {
    let patience = match &found {
        Some(resolved) if resolved.has_fallback => PATIENCE.min(resolved.tool.timeout),
        _ => PATIENCE,
    };
    let _listed = found.as_ref().map(|resolved| Listed::unchecked(call, resolved, Awaited::Start));
    let owner = found.map(|resolved| resolved.tool.namespace);
    let waited = match call.method {
        Method::CallTool => {
            call.unless_interrupted(waiting::for_tool(call, &before, patience)).await
        }
        _ => call.unless_interrupted(waiting::for_subject(&before, owner)).await,
    };
    let outages = waited.map_err(|interrupt| interrupt.at(Stage::Resolve))?;

    if owner.is_none() {
        let listed = call.unless_interrupted(call.engine.list_as(&call.identity, &call.endpoint));
        listed.await.map_err(|interrupt| interrupt.at(Stage::Resolve))?;
    }

    let after = Lookup::take(call, draft).await?;
    if !Arc::ptr_eq(&before.pass.config, &after.pass.config) {
        return Err(Stop::Reconsider);
    }
    match after.find(call, draft, &outages)? {
        Some(resolved) => Ok(resolved),
        None => Err(absence::explain(&after, call, draft, &outages).into()),
    }
}

/// The defects that leave nothing to look up. The others are refused by `validate`, so that a
/// hidden tool stays hidden.
fn refusal_on_sight(defect: &CallParamsError) -> Option<Failure> {
    match defect {
        CallParamsError::NoName => {
            Some(Failure::refused(Stage::Identify, Code::UnknownTool, defect.to_string()).hidden())
        }
        CallParamsError::NoSubject(_)
        | CallParamsError::UnknownState
        | CallParamsError::BadResponses => {
            let message = format!("{defect} Nothing was sent.");
            let error = Presentation::Error(Box::new(RpcError::new(INVALID_PARAMS, "")));
            Some(Failure::refused(Stage::Identify, Code::ArgsInvalid, message).presented_as(error))
        }
        CallParamsError::ReplicaGone => {
            let message = format!("{defect} Nothing was sent. Begin that work again.");
            Some(Failure::refused(Stage::Resolve, Code::UpstreamUnavailable, message))
        }
        CallParamsError::Unreadable(_)
        | CallParamsError::LookAlikeKey(..)
        | CallParamsError::BadRun
        | CallParamsError::BadKey => None,
    }
}
