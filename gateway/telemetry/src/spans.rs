//! A call as spans, by OpenTelemetry's conventions for MCP.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::trace::v1::span::{Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use toolgate_core::{Attempt, AttemptOutcome, CallRecord, CallState, Code, Stage, micros};
use toolgate_policy::{Action, Effect, Overflow};
use toolgate_wire::Method;
use toolgate_wire::json::{Object, as_str};
use toolgate_wire::trace::{Context, Hop};

use crate::otlp::{numbers, texts};
use crate::{Part, PartKind, ids, timeline};

/// A larger payload stands in a span as a reference.
pub const MAX_PAYLOAD_BYTES: usize = 4096;

/// An entry, and what only the process that made the call knows.
pub struct Traced {
    /// Its `arguments` are not looked at.
    pub call: CallRecord,
    pub arguments: Option<Payload>,
    pub result: Option<Payload>,
    pub state: Option<String>,
    pub hop: Option<Hop>,
    pub session: Option<String>,
    pub server: Option<Server>,
    /// The JSON-RPC error that the caller got.
    pub error_code: Option<i64>,
}

pub enum Payload {
    Inline(String),
    Elsewhere,
}

pub enum Server {
    Pipe,
    /// An OpenAPI service's address may differ by operation.
    Tcp(Option<(String, u16)>),
}

impl Payload {
    pub fn of(json: &str) -> Self {
        if json.len() <= MAX_PAYLOAD_BYTES { Self::Inline(json.into()) } else { Self::Elsewhere }
    }

    fn inline(&self) -> Option<&str> {
        if let Self::Inline(json) = self { Some(json) } else { None }
    }
}

impl From<CallRecord> for Traced {
    fn from(call: CallRecord) -> Self {
        let (arguments, result) = (
            call.arguments.as_deref().map(Payload::of),
            call.detail.artifact.as_ref().map(|_| Payload::Elsewhere),
        );
        Self {
            call,
            arguments,
            result,
            state: None,
            hop: None,
            session: None,
            server: None,
            error_code: None,
        }
    }
}

impl Traced {
    pub(crate) fn add_spans(&self, spans: &mut Vec<Span>) {
        let (call, parent) = (&self.call, ids::parent(&self.call));
        let (detail, own) = (&call.detail, ids::own_context(&call.id, parent.clone()));
        let began = micros(call.started_at).unsigned_abs();
        let span = |id: u64, parent: Option<u64>, start_us: u64, duration_us: u64| Span {
            trace_id: own.trace.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            parent_span_id: parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            trace_state: self.state.clone().unwrap_or_default(),
            flags: 1,
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: began.saturating_add(start_us).saturating_mul(1000),
            end_time_unix_nano: began
                .saturating_add(start_us)
                .saturating_add(duration_us)
                .saturating_mul(1000),
            ..Span::default()
        };
        let link =
            detail.trace.as_ref().and_then(|trace| Context::parse(trace.link.as_ref()?, None));
        let link = link.map(|link| Link {
            trace_id: link.trace.to_be_bytes().into(),
            span_id: link.span.to_be_bytes().into(),
            ..Link::default()
        });
        spans.push(Span {
            name: self.name(),
            kind: if detail.fallback_for.is_some() { SpanKind::Internal } else { SpanKind::Server }
                .into(),
            attributes: self.attributes(),
            links: Vec::from_iter(link),
            status: self
                .error_type()
                .map(|_| error(detail.message.as_deref().or(call.code.map(Code::as_str)))),
            ..span(
                own.span,
                parent.map(|parent| parent.span),
                0,
                detail.duration_us.unwrap_or_default(),
            )
        });
        for (index, part) in (1..).zip(timeline(call)) {
            let Part { start_us, duration_us, is_fault, .. } = part;
            match part.kind {
                // A fallback has spans of its own.
                PartKind::Attempt { attempt: Attempt { call: Some(_), .. }, .. } => {}
                PartKind::Attempt { index, attempt } => spans.push(Span {
                    name: self.name(),
                    kind: SpanKind::Client.into(),
                    attributes: self.attempt_attributes(index, attempt, is_fault),
                    status: is_fault
                        .then(|| error(attempt.error.as_deref().or(detail.message.as_deref()))),
                    ..span(
                        ids::attempt_span(&call.id, index),
                        Some(own.span),
                        start_us,
                        duration_us,
                    )
                }),
                PartKind::Stage(stage) => {
                    spans.extend(self.stage(stage).map(|(name, attributes)| Span {
                        name: name.into(),
                        attributes,
                        status: is_fault.then(|| error(call.code.map(Code::as_str))),
                        ..span(ids::span(&call.id, index), Some(own.span), start_us, duration_us)
                    }))
                }
            }
        }
    }

    fn method(&self) -> Method {
        self.call.detail.method.unwrap_or_default()
    }

    /// The tool's or the prompt's name.
    fn subject(&self) -> Option<&str> {
        matches!(self.method(), Method::CallTool | Method::GetPrompt).then_some(&self.call.tool)
    }

    /// A name that a caller made up stays out of it, as collectors make labels of span names.
    fn name(&self) -> String {
        let known = self
            .subject()
            .filter(|_| self.call.detail.effect.is_some() || self.call.detail.decision.is_some());
        let method = self.method().as_str();
        known.map_or_else(|| method.into(), |name| format!("{method} {name}"))
    }

    fn error_type(&self) -> Option<&str> {
        self.call
            .code
            .map(Code::as_str)
            .or((self.call.state == CallState::Cancelled).then_some("cancelled"))
    }

    fn operation(&self) -> impl Iterator<Item = KeyValue> {
        let is_tool = self.method() == Method::CallTool;
        texts([
            ("mcp.method.name", Some(self.method().as_str())),
            (if is_tool { "gen_ai.tool.name" } else { "gen_ai.prompt.name" }, self.subject()),
            ("gen_ai.operation.name", is_tool.then_some("execute_tool")),
        ])
    }

    fn attributes(&self) -> Vec<KeyValue> {
        let (call, detail, hop) = (&self.call, &self.call.detail, self.hop.as_ref());
        let (arguments, result) = (
            self.arguments.as_ref().and_then(Payload::inline),
            self.result.as_ref().and_then(Payload::inline),
        );
        let is_tool = self.method() == Method::CallTool;
        let uri = arguments
            .filter(|_| self.method() == Method::ReadResource)
            .and_then(|json| Object::parse(json).ok()?.string("uri"));
        let (address, request_id) = (
            hop.and_then(|hop| hop.address),
            hop.map(|hop| as_str(&hop.request_id).unwrap_or(hop.request_id.as_str().into())),
        );
        let artifact =
            detail.artifact.as_ref().filter(|_| matches!(self.result, Some(Payload::Elsewhere)));
        let entry = matches!(self.arguments, Some(Payload::Elsewhere))
            .then(|| format!("toolgate:call/{}", call.id));
        let mut all = Vec::with_capacity(24);
        all.extend(self.operation().chain(texts([
            ("error.type", self.error_type()),
            ("rpc.status_code", self.error_code.map(|code| code.to_string()).as_deref()),
            ("jsonrpc.request.id", request_id.as_deref()),
            ("mcp.protocol.version", hop.and_then(|hop| Some(hop.version?.as_str()))),
            ("mcp.session.id", self.session.as_deref()),
            ("mcp.resource.uri", uri.as_deref()),
            ("network.transport", hop.map(|_| if address.is_some() { "tcp" } else { "pipe" })),
            ("network.protocol.name", address.map(|_| "http")),
            ("client.address", address.map(|address| address.to_string()).as_deref()),
            ("gen_ai.tool.call.arguments", arguments.filter(|_| is_tool)),
            ("gen_ai.tool.call.result", result.filter(|_| is_tool)),
            ("toolgate.arguments.ref", entry.as_deref()),
            (
                "toolgate.result.ref",
                artifact.map(|id| format!("toolgate:artifact/{id}")).as_deref(),
            ),
            ("toolgate.call.id", Some(&call.id)),
            ("toolgate.run", Some(&call.run)),
            ("toolgate.principal", Some(&call.principal)),
            ("toolgate.client", call.client.as_deref()),
            ("toolgate.state", Some(call.state.as_str())),
            ("toolgate.stage", detail.stage.map(Stage::as_str)),
            ("toolgate.effect", detail.effect.map(Effect::as_str)),
            ("toolgate.limit", detail.limit.as_deref()),
            ("toolgate.answered_by", detail.answered_by.as_deref()),
            ("toolgate.replay_of", detail.replay_of.as_deref()),
            ("toolgate.sandbox", detail.sandbox.as_deref()),
            (
                "toolgate.sandbox.unenforced",
                Some(detail.unenforced.join(",")).filter(|parts| !parts.is_empty()).as_deref(),
            ),
        ])));
        all
    }

    fn attempt_attributes(&self, index: usize, attempt: &Attempt, is_fault: bool) -> Vec<KeyValue> {
        let address =
            if let Some(Server::Tcp(Some(address))) = &self.server { Some(address) } else { None };
        let kind = match attempt.outcome {
            AttemptOutcome::Answered => Code::ToolError.as_str(),
            other => other.as_str(),
        };
        let own = texts([
            ("error.type", is_fault.then_some(kind)),
            (
                "network.transport",
                self.server
                    .as_ref()
                    .map(|server| if let Server::Pipe = server { "pipe" } else { "tcp" }),
            ),
            ("server.address", address.map(|(host, _)| host.as_str())),
            ("toolgate.attempt.outcome", Some(attempt.outcome.as_str())),
            ("toolgate.sandbox", self.call.detail.sandbox.as_deref()),
        ]);
        self.operation()
            .chain(own)
            .chain(numbers([
                ("server.port", address.map(|(_, port)| usize::from(*port))),
                ("toolgate.attempt", Some(index + 1)),
            ]))
            .collect()
    }

    /// `None` for one that gets no span.
    fn stage(&self, stage: Stage) -> Option<(&'static str, Vec<KeyValue>)> {
        let (detail, request) = (&self.call.detail, self.call.detail.approval.as_ref());
        Some(match stage {
            Stage::Authorize => (
                "authorize",
                texts([
                    ("toolgate.decision", detail.decision.map(Action::as_str)),
                    ("toolgate.rule", detail.rule.as_deref()),
                    ("toolgate.policy.hash", detail.policy_hash.as_deref()),
                ])
                .collect(),
            ),
            Stage::Approval => (
                "approval wait",
                texts([
                    ("toolgate.approval.id", request.map(|request| &*request.id)),
                    (
                        "toolgate.approval.decided_by",
                        request.and_then(|request| request.decided_by.as_deref()),
                    ),
                ])
                .collect(),
            ),
            Stage::Shape => {
                let sizes = [
                    ("toolgate.result.bytes", detail.result_bytes),
                    ("toolgate.result.shown_bytes", detail.shown_bytes),
                    ("toolgate.redactions", Some(detail.redacted.values().sum())),
                ];
                (
                    "shape output",
                    texts([("toolgate.overflow", detail.overflow.map(Overflow::as_str))])
                        .chain(numbers(sizes))
                        .collect(),
                )
            }
            _ => return None,
        })
    }
}

fn error(message: Option<&str>) -> Status {
    Status { code: StatusCode::Error.into(), message: message.unwrap_or_default().into() }
}
