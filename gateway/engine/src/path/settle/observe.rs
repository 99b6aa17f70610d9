//! Reports a call's end to the metrics and the trace exporter. Both are given its ledger entry, so
//! they can hold nothing that the ledger may not.

use toolgate_catalog::{Builtin, Tool};
use toolgate_config::{Capture, McpTransport, TraceLevel, UpstreamSource};
use toolgate_core::CallRecord;
use toolgate_policy::ClientTool;
use toolgate_telemetry::{Payload, Traced, UpstreamAddress};
use toolgate_wire::Era;
use toolgate_wire::text::excerpt;
use toolgate_wire::trace::{Hop, TraceContext};

use crate::call::{Call, Draft, Reply, scrubbed_json};

const MAX_REQUEST_ID_BYTES: usize = 128;

/// The draft must have been scrubbed.
pub fn report(call: &Call<'_>, draft: &mut Draft, reply: Option<&Reply>) {
    let engine = call.engine;
    let name = &draft.entry.tool;
    // A name that a caller made up must not become a label.
    let is_made_up = |tool: &Tool| {
        matches!(tool.client_tool(), Some(ClientTool::Other | ClientTool::OtherServer))
    };
    let is_its_own = |tool: &Tool| tool.canonical_name == *name && !is_made_up(tool);
    let is_known = draft.tool.as_deref().is_some_and(is_its_own)
        || Builtin::named(name).is_some()
        || engine.snapshot().catalog.by_ledger_name(name).is_some();
    engine.metrics.count(&draft.entry, is_known.then_some(name));

    let (Some(exporter), Some(context)) = (&engine.exporter, &call.trace) else { return };
    let most = match draft.trace_level {
        _ if !context.is_sampled => return,
        TraceLevel::None => return,
        TraceLevel::Minimal => Capture::None,
        _ => exporter.settings.capture,
    };
    let level = draft.capture_level(call).min(most);
    exporter.add(traced(call, draft, context, reply, level));
}

fn traced(
    call: &Call<'_>,
    draft: &mut Draft,
    context: &TraceContext,
    reply: Option<&Reply>,
    level: Capture,
) -> Traced {
    let copy = without_payloads(&mut draft.entry);
    let record = draft.scrubbed(copy, level);
    let mut arguments = None;
    let mut result = None;
    if level != Capture::None {
        let of_entry = || draft.entry.arguments.as_deref().map(Payload::of);
        arguments = draft.started_arguments.take().or_else(of_entry);
        result = result_payload(&record, reply, level);
    }
    let secrets = call.secrets();
    let hop = call.hop.clone().map(|hop| Hop {
        request_id: excerpt(&secrets.redact(&hop.request_id), MAX_REQUEST_ID_BYTES).into_owned(),
        ..hop
    });
    Traced {
        call: record,
        arguments,
        result,
        hop,
        state: context.state.as_ref().map(|state| secrets.redact(state).into_owned()),
        session: if call.era == Era::Legacy { call.session.clone() } else { None },
        server: server(call, draft),
        error_code: if let Some(Reply::Error(error)) = reply { Some(error.code) } else { None },
    }
}

/// A copy of `entry` without its arguments and result, which can be large.
fn without_payloads(entry: &mut CallRecord) -> CallRecord {
    let arguments = entry.arguments.take();
    let result = entry.result.take();
    let copy = entry.clone();
    entry.arguments = arguments;
    entry.result = result;
    copy
}

fn result_payload(record: &CallRecord, reply: Option<&Reply>, level: Capture) -> Option<Payload> {
    let detail = &record.detail;
    let is_shown_whole = detail.result_hash.is_some() && detail.overflow.is_none();
    match reply {
        Some(Reply::Result(json)) if level == Capture::Full && is_shown_whole => {
            Some(Payload::of(&scrubbed_json(json.clone())))
        }
        _ => detail.artifact.is_some().then_some(Payload::Elsewhere),
    }
}

/// Where the call's upstream is, for the attributes of its attempts.
fn server(call: &Call<'_>, draft: &Draft) -> Option<UpstreamAddress> {
    let snapshot = call.engine.snapshot();
    let namespace = snapshot.config.namespace(&draft.tool.as_ref()?.policy.tool.namespace)?;
    let url = match &namespace.source {
        UpstreamSource::Mcp(mcp) => match &mcp.endpoint {
            McpTransport::Http(endpoint) => Some(&endpoint.url),
            McpTransport::Stdio(_) => return Some(UpstreamAddress::Pipe),
        },
        UpstreamSource::OpenApi(api) => api.base_url.as_ref(),
        UpstreamSource::Command(_) | UpstreamSource::Unavailable(_) => {
            return Some(UpstreamAddress::Pipe);
        }
    };
    Some(UpstreamAddress::Tcp(url.and_then(|url| {
        let default_port = if url.scheme_str() == Some("https") { 443 } else { 80 };
        let host = call.secrets().redact(url.host()?).into_owned();
        Some((host, url.port_u16().unwrap_or(default_port)))
    })))
}
