//! Who is calling, in which run, and under which id.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use toolgate_catalog::Endpoint;
use toolgate_config::{Agent, Capture, TraceLevel};
use toolgate_core::{CallState, Detail, cpu_bound};
use toolgate_wire::Method;

use super::{Call, CallRequest, Origin, observe};
use crate::Engine;
use crate::failure::{Ends, Stage};

pub(super) async fn identify(engine: &Engine, request: CallRequest) -> Box<Call<'_>> {
    let CallRequest { caller, params, origin, cancel, progress, prompter, relay } = request;
    let (began, started_at) = (Instant::now(), SystemTime::now());
    let id = engine.call_ids.next(started_at);
    let (mut params, defect) = match params {
        Ok(params) => (params, None),
        Err(bad) => (bad.params, Some(bad.defect)),
    };
    let named_run = caller.named_run.or(params.run.take()).or_else(|| caller.session_run.clone());
    let (run, run_is_implicit, obstacle) = match named_run {
        Some(run) => (run, false, None),
        None => match engine.runs.of(&caller.principal.name).await {
            Ok(run) => (run, true, None),
            // Its refusal is recorded as a run of its own, which no later call can take for the current one.
            Err(cause) => (id.to_string(), false, Some(Stage::Identify.lacks_state(cause))),
        },
    };
    // A URI or a task's id is among the arguments, and is recorded only as they are.
    let name =
        if params.method.members().is_some() { params.method.as_str() } else { &params.name };
    params.idempotency_key.take_if(|_| params.method != Method::CallTool);
    let arguments_bytes = params.arguments.as_ref().map_or(0, String::len);
    let redact = |arguments| cpu_bound(arguments_bytes, || engine.secrets.redact_json(arguments));
    let (agent, trace_level) = contract(engine, &caller.endpoint);
    let mut entry = toolgate_core::CallRecord {
        id: id.to_string(),
        started_at,
        run: engine.secrets.redact(&run).into_owned(),
        run_is_implicit,
        step: None,
        principal: caller.principal.name.clone(),
        client: caller.client,
        tool: engine.secrets.redact(name).into_owned(),
        state: CallState::Started,
        code: None,
        arguments: params.arguments.clone().map(redact),
        result: None,
        detail: Box::new(Detail {
            arguments_bytes,
            agent: agent.as_ref().map(|agent| agent.name.clone()),
            agent_version: agent
                .as_ref()
                .map(|agent| agent.version.clone())
                .filter(|version| !version.is_empty()),
            method: (params.method != Method::CallTool).then_some(params.method),
            stages: Vec::with_capacity(8),
            fallback_for: if let Origin::Fallback(id) = &origin { Some(id.clone()) } else { None },
            compensates: if let Origin::Compensation(id) = &origin {
                Some(id.clone())
            } else {
                None
            },
            ..Detail::default()
        }),
    };
    let arguments: Option<Arc<str>> =
        params.arguments.take().filter(|json| json != "null").map(Into::into);
    let tracing = observe::begin(engine, &mut params, &mut entry);
    let (era, hold, watchers) = (caller.era, None, Vec::new());
    // It is large, and each future that held it by value would be copied with it.
    Box::new(Call {
        engine,
        began,
        era,
        identity: caller.principal,
        endpoint: caller.endpoint,
        params,
        defect,
        obstacle,
        cancel,
        progress,
        prompter,
        relay,
        given_arguments: arguments.clone(),
        arguments,
        first_config: Arc::clone(&engine.snapshot().config),
        max_capture: Capture::Full,
        hold,
        watchers,
        loan: None,
        spent: Default::default(),
        origin,
        agent,
        trace_level,
        tool: None,
        task_tool: None,
        shaping: engine.snapshot().config.policies.policy.shaping_without_tool(),

        is_free_of_stand_ins: false,
        switched_from: None,
        by_key: None,
        by_hash: None,
        slot: None,
        session: caller.session_run,
        instance: None,
        delegation: None,
        has_precedent: false,
        late: None,
        tracing,
        entry,
    })
}

/// Forgets what the last pass took from a configuration that may since have been replaced, such as
/// a fixed argument that an operator has removed.
pub(super) fn start_over(call: &mut Call<'_>) {
    if call.arguments != call.given_arguments {
        call.arguments.clone_from(&call.given_arguments);
        let redact =
            |json: &str| cpu_bound(json.len(), || call.engine.secrets.redact_json(json.to_owned()));
        call.entry.arguments = call.arguments.as_deref().map(redact);
    }
    call.entry.detail.repairs.clear();
    call.entry.detail.redacted.clear();
    let (agent, trace_level) = contract(call.engine, &call.endpoint);
    call.agent = agent;
    call.trace_level = call.trace_level.min(trace_level);
}

/// The contract that a call is made under, and the lowest trace level of all that narrow it.
fn contract(engine: &Engine, endpoint: &Endpoint) -> (Option<Arc<Agent>>, TraceLevel) {
    let chain =
        endpoint.agents.iter().filter_map(|name| engine.snapshot().config.agent(name).cloned());
    chain.fold((None, TraceLevel::Full), |(_, lowest), agent| {
        (Some(Arc::clone(&agent)), lowest.min(agent.trace_level))
    })
}
