//! A call's part in traces and metrics: the context that it continues, and the report of its end.

use toolgate_catalog::Builtin;
use toolgate_config::{Capture, Endpoint, Source, TraceLevel};
use toolgate_core::{CallRecord as Entry, Trace};
use toolgate_telemetry::{Payload, Server, Traced, attempt_span, own_context};
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;
use toolgate_wire::text::excerpt;
use toolgate_wire::trace::{Context, Hop};

use super::{Call, Reply, capture};
use crate::Engine;
use crate::failure::Stage;

/// A call that starts over many times keeps its first stages and its last.
const MAX_STAGES: usize = 40;
const MAX_ID_BYTES: usize = 128;

pub(super) struct Tracing {
    /// The call's own.
    pub context: Context,
    /// As they stand in its `started` entry.
    arguments: Option<Payload>,
}

/// `None` if the caller sent no context and nothing is exported. Then no upstream is sent one.
pub(super) fn begin(
    engine: &Engine,
    params: &mut CallParams,
    entry: &mut Entry,
) -> Option<Tracing> {
    let mut transport = params.hop.as_mut().and_then(|hop| hop.context.take());
    let parent = params.context.take().or_else(|| transport.take());
    let link = transport.filter(|link| Some(link) != parent.as_ref()).map(|link| link.to_string());
    entry.detail.trace = parent.as_ref().map(|parent| Trace { parent: parent.to_string(), link });
    let has_parent = parent.is_some();
    let mut context =
        (has_parent || engine.exporter.is_some()).then(|| own_context(&entry.id, parent))?;
    if let Some(exporter) = &engine.exporter {
        context.is_sampled = exporter.samples(&context, has_parent);
    }
    Some(Tracing { context, arguments: None })
}

impl Call<'_> {
    pub(super) fn at(&mut self, stage: Stage) -> &mut Self {
        self.enter(stage);
        self
    }

    pub(super) fn enter(&mut self, stage: Stage) {
        let (now, stages) = (self.elapsed_us(), &mut self.entry.detail.stages);
        if stages.len() == MAX_STAGES {
            stages.drain(MAX_STAGES / 2..MAX_STAGES * 3 / 4);
        }
        stages.push((stage, now));
    }

    /// For the upstream, whose spans are then children of this attempt's.
    pub(super) fn next_attempt_context(&self) -> Option<Context> {
        let context = self.tracing.as_ref()?.context.clone();
        Some(Context {
            span: attempt_span(&self.entry.id, self.entry.detail.attempts.len()),
            ..context
        })
    }
}

pub(super) fn note_started(call: &mut Call<'_>, started: &Entry) {
    if let Some(tracing) = &mut call.tracing {
        tracing.arguments = started.arguments.as_deref().map(Payload::of);
    }
}

/// The entry must have been scrubbed.
pub(super) fn report(call: &mut Call<'_>, reply: Option<&Reply>) {
    let (engine, name) = (call.engine, &call.entry.tool);
    let is_known = call.tool.as_ref().is_some_and(|tool| tool.canonical_name == *name)
        || Builtin::named(name).is_some()
        || engine.snapshot().catalog.maker(name).is_some();
    engine.metrics.count(&call.entry, is_known.then_some(name));
    let level = call.trace_level;
    if let Some((exporter, tracing)) = engine
        .exporter
        .as_ref()
        .zip(call.tracing.take())
        .filter(|(_, tracing)| tracing.context.is_sampled && level != TraceLevel::None)
    {
        let most =
            if level == TraceLevel::Minimal { Capture::None } else { exporter.settings.capture };
        exporter.add(traced(call, tracing, reply, most));
    }
}

fn traced(call: &mut Call<'_>, tracing: Tracing, reply: Option<&Reply>, most: Capture) -> Traced {
    let (level, secrets) = (capture::level(call).min(most), &call.engine.secrets);
    // These can be large, and are not copied.
    let (arguments, kept) = (call.entry.arguments.take(), call.entry.result.take());
    let mut copy = call.entry.clone();
    let payload = tracing.arguments.or_else(|| arguments.as_deref().map(Payload::of));
    (call.entry.arguments, call.entry.result) = (arguments, kept);
    capture::scrub(&mut copy, level, &call.shaping);
    let result = match reply {
        Some(Reply::Result(json))
            if level == Capture::Full
                && copy.detail.result_hash.is_some()
                && copy.detail.overflow.is_none() =>
        {
            Some(Payload::of(&capture::scrubbed_json(json.clone())))
        }
        _ => copy.detail.artifact.as_ref().map(|_| Payload::Elsewhere),
    };
    let hop = call.params.hop.take().map(|hop| Hop {
        request_id: excerpt(&secrets.redact(&hop.request_id), MAX_ID_BYTES).into_owned(),
        ..hop
    });
    Traced {
        arguments: payload.filter(|_| level != Capture::None),
        state: tracing.context.state.map(|state| secrets.redact(&state).into_owned()),
        session: call.session.clone().filter(|_| call.era == Era::Legacy),
        server: server(call),
        error_code: if let Some(Reply::Error(error)) = reply { Some(error.code) } else { None },
        call: copy,
        result: result.filter(|_| level != Capture::None),
        hop,
    }
}

fn server(call: &Call<'_>) -> Option<Server> {
    let snapshot = call.engine.snapshot();
    let url = match &snapshot.config.namespace(&call.tool.as_ref()?.policy.tool.namespace)?.source {
        Source::Mcp(mcp) => match &mcp.endpoint {
            Endpoint::Http(endpoint) => Some(&endpoint.url),
            Endpoint::Stdio(_) => return Some(Server::Pipe),
        },
        Source::OpenApi(api) => api.base_url.as_ref(),
        Source::Command(_) | Source::Unavailable(_) => return Some(Server::Pipe),
    };
    Some(Server::Tcp(url.and_then(|url| {
        let port =
            url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
        Some((call.engine.secrets.redact(url.host()?).into_owned(), port))
    })))
}
