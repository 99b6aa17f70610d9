//! A call as spans, by OpenTelemetry's conventions for MCP.
//!
//! No span is ever open. All are made, finished, from the call's record, with ids that follow from
//! the call's. A call has one span of its own, with a child for each attempt, each check and each
//! stage that decides something.

mod attributes;

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use toolgate_core::{Attempt, CallRecord, CallState, CheckRecord, Code, Stage, micros};
use toolgate_wire::Method;
use toolgate_wire::trace::{Hop, TraceContext};

use crate::{Part, PartKind, ids, otlp, timeline};

/// A larger payload stands in a span as a reference.
pub const MAX_PAYLOAD_BYTES: usize = 4096;

/// A call's record, and what only the process that made the call knows.
pub struct Traced {
    /// The record, whose own `arguments` are not looked at.
    pub call: CallRecord,
    pub arguments: Option<Payload>,
    pub result: Option<Payload>,
    /// The caller's `tracestate`.
    pub state: Option<String>,
    pub hop: Option<Hop>,
    pub session: Option<String>,
    pub server: Option<UpstreamAddress>,
    /// The JSON-RPC error that the caller got.
    pub error_code: Option<i64>,
}

/// Arguments or a result, as a span shows them.
pub enum Payload {
    Inline(String),
    /// Too large for a span, which refers to the ledger or to an artifact instead.
    Elsewhere,
}

/// How the upstream is reached.
pub enum UpstreamAddress {
    Pipe,
    /// With the host and port, unless they differ by operation, as an OpenAPI service's may.
    Tcp(Option<(String, u16)>),
}

impl Payload {
    pub fn of(json: &str) -> Self {
        if json.len() <= MAX_PAYLOAD_BYTES { Self::Inline(json.into()) } else { Self::Elsewhere }
    }
}

impl From<CallRecord> for Traced {
    fn from(call: CallRecord) -> Self {
        Self {
            arguments: call.arguments.as_deref().map(Payload::of),
            result: call.detail.artifact.as_ref().map(|_| Payload::Elsewhere),
            call,
            state: None,
            hop: None,
            session: None,
            server: None,
            error_code: None,
        }
    }
}

impl Traced {
    /// The call's own span, and then its children in order of time.
    pub(crate) fn spans(&self) -> Vec<SpanData> {
        let parent = ids::parent(&self.call);
        let own = ids::own_context(&self.call.id, parent.clone());
        let frame = Frame {
            own: TraceContext { is_sampled: true, state: self.state.clone(), ..own },
            began: SystemTime::UNIX_EPOCH
                + Duration::from_micros(micros(self.call.started_at).unsigned_abs()),
        };
        let mut spans = vec![self.call_span(&frame, parent)];
        for (position, part) in (1..).zip(timeline(&self.call)) {
            spans.extend(match part.kind {
                // A fallback has spans of its own.
                PartKind::Attempt { attempt: Attempt { call: Some(_), .. }, .. } => None,
                PartKind::Attempt { index, attempt } => {
                    Some(self.attempt_span(&frame, &part, index, attempt))
                }
                PartKind::Check(check) => Some(self.check_span(&frame, &part, check)),
                PartKind::Stage(stage) => self.stage_span(&frame, &part, position, stage),
            });
        }
        spans
    }

    fn call_span(&self, frame: &Frame, parent: Option<TraceContext>) -> SpanData {
        let detail = &self.call.detail;
        let is_fallback = detail.fallback_for.is_some();
        let mut links = SpanLinks::default();
        let link = detail.trace.as_ref().and_then(|trace| trace.link.as_deref());
        if let Some(link) = link.and_then(|link| TraceContext::parse(link, None)) {
            links.links.push(Link::with_context(span_context(&link)));
        }
        let message = detail.message.as_deref().or(self.call.code.map(Code::as_str));
        SpanData {
            parent_span_is_remote: parent.is_some() && !is_fallback,
            parent_span_id: parent.map_or(SpanId::INVALID, |parent| parent.span.into()),
            span_kind: if is_fallback { SpanKind::Internal } else { SpanKind::Server },
            name: self.name(),
            attributes: attributes::of_call(self),
            links,
            status: status(self.error_type().is_some(), message),
            ..frame.span(frame.own.span, 0, detail.duration_us.unwrap_or_default())
        }
    }

    fn attempt_span(
        &self,
        frame: &Frame,
        part: &Part<'_>,
        index: usize,
        attempt: &Attempt,
    ) -> SpanData {
        let message = attempt.error.as_deref().or(self.call.detail.message.as_deref());
        SpanData {
            span_kind: SpanKind::Client,
            name: self.name(),
            attributes: attributes::of_attempt(self, index, attempt, part.is_fault),
            status: status(part.is_fault, message),
            ..frame.span(ids::attempt_span(&self.call.id, index), part.start_us, part.duration_us)
        }
    }

    fn check_span(&self, frame: &Frame, part: &Part<'_>, check: &CheckRecord) -> SpanData {
        let id = ids::check_span(&self.call.id, check.start_us);
        SpanData {
            span_kind: SpanKind::Client,
            name: format!("check {}", check.name).into(),
            attributes: attributes::of_check(check),
            status: status(part.is_fault, check.reason.as_deref()),
            ..frame.span(id, part.start_us, part.duration_us)
        }
    }

    /// `None` for a stage that gets no span.
    fn stage_span(
        &self,
        frame: &Frame,
        part: &Part<'_>,
        position: u64,
        stage: Stage,
    ) -> Option<SpanData> {
        let (name, attributes) = match stage {
            Stage::Authorize => ("authorize", attributes::of_authorize(&self.call)),
            Stage::Approval => ("approval wait", attributes::of_approval(&self.call)),
            Stage::Shape => ("shape output", attributes::of_shape(&self.call)),
            _ => return None,
        };
        Some(SpanData {
            name: name.into(),
            attributes,
            status: status(part.is_fault, self.call.code.map(Code::as_str)),
            ..frame.span(ids::span(&self.call.id, position), part.start_us, part.duration_us)
        })
    }

    fn method(&self) -> Method {
        self.call.detail.method.unwrap_or_default()
    }

    /// The tool's or the prompt's name.
    fn subject(&self) -> Option<&str> {
        matches!(self.method(), Method::CallTool | Method::GetPrompt).then_some(&self.call.tool)
    }

    /// A name that a caller made up stays out of it, as collectors make labels of span names.
    fn name(&self) -> Cow<'static, str> {
        let method = self.method().as_str();
        let is_known = self.call.detail.effect.is_some() || self.call.detail.decision.is_some();
        match self.subject() {
            Some(subject) if is_known => format!("{method} {subject}").into(),
            _ => method.into(),
        }
    }

    fn error_type(&self) -> Option<&str> {
        match self.call.code {
            Some(code) => Some(code.as_str()),
            None => (self.call.state == CallState::Cancelled).then_some("cancelled"),
        }
    }
}

/// What all spans of one call share.
struct Frame {
    /// The context of the call's own span.
    own: TraceContext,
    began: SystemTime,
}

impl Frame {
    /// An unnamed child of the call's own span.
    fn span(&self, id: u64, start_us: u64, duration_us: u64) -> SpanData {
        let after = |us| self.began.checked_add(Duration::from_micros(us)).unwrap_or(self.began);
        SpanData {
            span_context: span_context(&TraceContext { span: id, ..self.own.clone() }),
            parent_span_id: self.own.span.into(),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: Cow::Borrowed(""),
            start_time: after(start_us),
            end_time: after(start_us.saturating_add(duration_us)),
            attributes: Vec::new(),
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links: SpanLinks::default(),
            status: Status::Unset,
            instrumentation_scope: otlp::SCOPE.clone(),
        }
    }
}

/// Our context as the SDK's.
pub(crate) fn span_context(context: &TraceContext) -> SpanContext {
    let flags = TraceFlags::default().with_sampled(context.is_sampled);
    // By the W3C's rule, a malformed `tracestate` is left out and the trace goes on.
    let state = context.state.as_deref().and_then(|state| state.parse().ok());
    let state = state.unwrap_or(TraceState::NONE);
    SpanContext::new(context.trace.into(), context.span.into(), flags, false, state)
}

/// Whether `span` is a call's own, and not one of its children.
pub(crate) fn is_call_span(span: &SpanData) -> bool {
    span.attributes.iter().any(|attribute| attribute.key.as_str() == attributes::CALL_ID)
}

fn status(is_fault: bool, message: Option<&str>) -> Status {
    if is_fault { Status::error(message.unwrap_or_default().to_owned()) } else { Status::Unset }
}
