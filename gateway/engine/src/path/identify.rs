//! Who is calling, in which run, and under which id. This makes the [`Call`] and begins its entry.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use toolgate_catalog::{Builtin, Endpoint};
use toolgate_core::memory::Claim;
use toolgate_core::{CallRecord, Stage, Trace};
use toolgate_store::StoreError;
use toolgate_telemetry::own_context;
use toolgate_wire::Method;
use toolgate_wire::call::{CallParams, MAX_NAME_BYTES};
use toolgate_wire::json::Object;
use toolgate_wire::trace::TraceContext;

use crate::announcements::key_in_request;
use crate::call::{
    AnsweredQuestion, Call, CallRequest, Caller, Draft, Failure, FallbackTerms, HookTerms, Origin,
    Prompter, Run,
};
use crate::engine::Engine;

pub struct Identified<'a> {
    pub call: Call<'a>,
    pub draft: Draft,
    /// Set if the store could not say which run the call is in.
    pub refusal: Option<Failure>,
}

pub async fn identify(engine: &Engine, mut request: CallRequest) -> Identified<'_> {
    let began = Instant::now();
    let started_at = SystemTime::now();
    let id = engine.call_ids.next(started_at);
    let mut refusal = None;
    let run = find_run(engine, &mut request).await.unwrap_or_else(|cause| {
        refusal = Some(Failure::store_unavailable(Stage::Identify, cause));
        // A run of its own, which no later call can take for the current one.
        Run { name: id.clone(), is_implicit: false, has_hooks: false }
    });
    let beginning = Beginning { id, began, started_at };
    Identified { refusal, ..build(engine, request, beginning, run, None, None) }
}

/// The call of a client's own tool in `run`. With `stored`, it is the call that has this entry.
pub fn identify_hooked<'a>(
    engine: &'a Engine,
    request: CallRequest,
    run: String,
    terms: HookTerms,
    stored: Option<CallRecord>,
) -> Identified<'a> {
    let started_at = stored.as_ref().map_or_else(SystemTime::now, |entry| entry.started_at);
    let id = stored.as_ref().map_or_else(|| engine.call_ids.next(started_at), |it| it.id.clone());
    let beginning = Beginning { id, began: Instant::now(), started_at };
    let run = Run { name: run, is_implicit: false, has_hooks: true };
    let mut identified = build(engine, request, beginning, run, None, Some(Box::new(terms)));
    if let Some(stored) = stored {
        identified.draft.resume(stored);
    }
    identified
}

/// The call of the tool `name` in place of `first`. It has the same caller and run.
pub fn identify_fallback<'a>(
    first: &Call<'a>,
    first_draft: &Draft,
    name: String,
    arguments: String,
    terms: FallbackTerms,
) -> Identified<'a> {
    let caller = Caller {
        principal: first.identity.clone(),
        client: first.client.clone(),
        era: first.era,
        endpoint: Endpoint::default(),
        named_run: None,
        session_run: first.session.clone(),
    };
    let params = CallParams {
        name,
        arguments: Some(arguments),
        passthrough: first.passthrough.clone(),
        context: first.trace.clone(),
        ..CallParams::default()
    };
    let prompter = match &first.prompter {
        live @ Prompter::Live(_) => live.clone(),
        // A client that answers by calling again would start from the first tool.
        Prompter::ByRetry | Prompter::None => Prompter::None,
    };
    let request = CallRequest {
        caller,
        params: Ok(params),
        origin: Origin::Fallback(first.id.clone()),
        cancel: first.cancel.clone(),
        progress: first.progress.clone(),
        relay: first.relay.clone(),
        prompter,
        memory: Some(first.memory.clone()),
    };
    let started_at = SystemTime::now();
    let id = first.engine.call_ids.next(started_at);
    let beginning = Beginning { id, began: Instant::now(), started_at };
    let mut fallback =
        build(first.engine, request, beginning, first.run.clone(), Some(terms), None);
    fallback.draft.inherit(first_draft, first);
    fallback
}

/// A call's id, and when it came by each of the two clocks.
struct Beginning {
    id: String,
    began: Instant,
    started_at: SystemTime,
}

/// The run that the front names, or else the message, or else a client's hook, or else the session.
async fn find_run(engine: &Engine, request: &mut CallRequest) -> Result<Run, StoreError> {
    let params = request.params.as_mut().unwrap_or_else(|bad| &mut bad.params);
    let caller = &mut request.caller;
    let principal = &caller.principal.name;
    let explicit = |name: &str| {
        let name = engine.secrets.redact(name).into_owned();
        Run { name, is_implicit: false, has_hooks: false }
    };
    if let Some(name) = caller.named_run.take().or(params.run.take()) {
        return Ok(explicit(&name));
    }
    if let Some(key) = key_in_request(caller.client.as_deref(), params)
        && let Some(name) = Box::pin(engine.store.announced_run(principal, &key)).await?
    {
        return Ok(Run { name, is_implicit: false, has_hooks: true });
    }
    match &caller.session_run {
        Some(name) => Ok(explicit(name)),
        None => {
            Ok(Run { name: engine.runs.of(principal).await?, is_implicit: true, has_hooks: false })
        }
    }
}

fn build(
    engine: &Engine,
    request: CallRequest,
    Beginning { id, began, started_at }: Beginning,
    run: Run,
    fallback: Option<FallbackTerms>,
    hook: Option<Box<HookTerms>>,
) -> Identified<'_> {
    let CallRequest { caller, params, origin, cancel, progress, prompter, relay, memory } = request;
    let (mut params, defect) = match params {
        Ok(params) => (params, None),
        Err(bad) => (bad.params, Some(bad.defect)),
    };
    let snapshot = engine.snapshot();
    let mut builtin = builtin_named_in(&params, snapshot.is_search(&caller.endpoint));
    let mut via = None;
    if builtin == Some(Builtin::Call) && defect.is_none() && open_envelope(&mut params).is_some() {
        via = Some(Builtin::Call.name().into());
        builtin = builtin_named_in(&params, false);
    }
    let parents = TraceParents::take_from(&mut params);
    let principals = &snapshot.config.gateway.principals;
    let memory = memory.unwrap_or_else(|| Claim::new(principals.pool_holder(&caller.principal)));
    let call = Call {
        engine,
        trace: parents.own_context(engine, &id),
        id,
        started_at,
        identity: caller.principal,
        client: caller.client,
        era: caller.era,
        endpoint: caller.endpoint,
        origin,
        run,
        session: caller.session_run,
        method: params.method,
        name: params.name,
        builtin,
        arguments: params.arguments.as_deref().filter(|json| *json != "null").map(Arc::from),
        input_responses: params.input_responses,
        approval_answer: params.answer.map(|(nonce, answer)| AnsweredQuestion { nonce, answer }),
        idempotency_key: if params.method == Method::CallTool {
            params.idempotency_key
        } else {
            None
        },
        passthrough: params.passthrough,
        defect,
        fallback,
        hook,
        is_rehearsal: false,
        memory,
        cancel,
        progress,
        prompter,
        relay,
        hop: params.hop,
    };
    let mut draft = Draft::new(&call, began, Arc::clone(&snapshot.config), params.arguments);
    draft.entry.detail.via = via;
    draft.entry.detail.trace = parents.recorded();
    Identified { call, draft, refusal: None }
}

/// The gateway's own tool that `params` call. Some are there only where tools are searched.
fn builtin_named_in(params: &CallParams, is_search: bool) -> Option<Builtin> {
    let builtin = Builtin::named(&params.name)?;
    let is_offered = is_search || !builtin.needs_search();
    (params.method == Method::CallTool && is_offered).then_some(builtin)
}

/// Turns a call of `toolgate__call_tool` into the call inside it, which takes the ordinary path
/// under its own name. `None` if the envelope is malformed.
fn open_envelope(params: &mut CallParams) -> Option<()> {
    let envelope = Object::parse(params.arguments.as_deref()?).ok()?;
    let name = envelope.string("name")?.into_owned();
    let has_strays = envelope.members().any(|(key, _)| key != "name" && key != "arguments");
    if has_strays || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return None;
    }
    let arguments = envelope.present("arguments").map(str::to_owned);
    drop(envelope);
    params.name = name;
    params.arguments = arguments;
    Some(())
}

/// The trace contexts that a request came with.
struct TraceParents {
    /// The message's own, or else the transport's.
    parent: Option<TraceContext>,
    /// The transport's, where the message has another.
    link: Option<TraceContext>,
}

impl TraceParents {
    fn take_from(params: &mut CallParams) -> Self {
        let of_transport = params.hop.as_mut().and_then(|hop| hop.context.take());
        match params.context.take() {
            Some(own) => Self { link: of_transport.filter(|link| *link != own), parent: Some(own) },
            None => Self { parent: of_transport, link: None },
        }
    }

    /// `None` if the caller sent no context and nothing is exported. Then no upstream is sent one.
    fn own_context(&self, engine: &Engine, call_id: &str) -> Option<TraceContext> {
        if self.parent.is_none() && engine.exporter.is_none() {
            return None;
        }
        let mut context = own_context(call_id, self.parent.clone());
        if let Some(exporter) = &engine.exporter {
            context.is_sampled = exporter.samples(&context, self.parent.is_some());
        }
        Some(context)
    }

    fn recorded(&self) -> Option<Trace> {
        let parent = self.parent.as_ref()?.to_string();
        Some(Trace { parent, link: self.link.as_ref().map(TraceContext::to_string) })
    }
}
