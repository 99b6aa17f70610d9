//! The attributes of each kind of span. `docs/observability.md` lists them.

use opentelemetry::KeyValue;
use toolgate_core::{Attempt, AttemptOutcome, CallRecord, CheckRecord, Code, Stage};
use toolgate_policy::{Action, Effect, Overflow};
use toolgate_wire::Method;
use toolgate_wire::json::{Object, as_str};
use toolgate_wire::trace::Hop;

use super::{Payload, Traced, UpstreamAddress};

pub const CALL_ID: &str = "toolgate.call.id";

pub fn of_call(traced: &Traced) -> Vec<KeyValue> {
    let call = &traced.call;
    let detail = &call.detail;
    let mut all = Attributes(Vec::with_capacity(24));
    all.add_operation(traced);
    all.optional("error.type", traced.error_type());
    all.optional("rpc.status_code", traced.error_code.map(|code| code.to_string()));
    all.optional("mcp.session.id", traced.session.as_deref());
    if let Some(hop) = &traced.hop {
        all.add_transport(hop);
    }
    all.add_payloads(traced);
    all.text(CALL_ID, &*call.id);
    all.text("toolgate.run", &*call.run);
    all.text("toolgate.principal", &*call.principal);
    all.optional("toolgate.client", call.client.as_deref());
    all.text("toolgate.state", call.state.as_str());
    all.optional("toolgate.stage", detail.stage.map(Stage::as_str));
    all.optional("toolgate.effect", detail.effect.map(Effect::as_str));
    all.optional("toolgate.limit", detail.limit.as_deref());
    all.optional("toolgate.answered_by", detail.answered_by.as_deref());
    all.optional("toolgate.replay_of", detail.replay_of.as_deref());
    all.optional("toolgate.sandbox", detail.sandbox.as_deref());
    if !detail.unenforced.is_empty() {
        all.text("toolgate.sandbox.unenforced", detail.unenforced.join(","));
    }
    all.0
}

pub fn of_attempt(
    traced: &Traced,
    index: usize,
    attempt: &Attempt,
    is_fault: bool,
) -> Vec<KeyValue> {
    let mut all = Attributes(Vec::with_capacity(10));
    all.add_operation(traced);
    if is_fault {
        let kind = match attempt.outcome {
            AttemptOutcome::Answered => Code::ToolError.as_str(),
            other => other.as_str(),
        };
        all.text("error.type", kind);
    }
    match &traced.server {
        Some(UpstreamAddress::Pipe) => all.text("network.transport", "pipe"),
        Some(UpstreamAddress::Tcp(_)) => all.text("network.transport", "tcp"),
        None => {}
    }
    if let Some(UpstreamAddress::Tcp(Some((host, port)))) = &traced.server {
        all.text("server.address", host);
        all.number("server.port", Some(usize::from(*port)));
    }
    all.number("toolgate.attempt", Some(index + 1));
    all.text("toolgate.attempt.outcome", attempt.outcome.as_str());
    all.optional("toolgate.sandbox", traced.call.detail.sandbox.as_deref());
    all.0
}

pub fn of_authorize(call: &CallRecord) -> Vec<KeyValue> {
    let mut all = Attributes::default();
    all.optional("toolgate.decision", call.detail.decision.map(Action::as_str));
    all.optional("toolgate.rule", call.detail.rule.as_deref());
    all.optional("toolgate.policy.hash", call.detail.policy_hash.as_deref());
    all.0
}

pub fn of_check(check: &CheckRecord) -> Vec<KeyValue> {
    let mut all = Attributes::default();
    all.text("toolgate.check.name", &*check.name);
    all.text("toolgate.check.on", check.on.as_str());
    all.text("toolgate.check.verdict", check.verdict.as_str());
    all.0.push(KeyValue::new("toolgate.check.enforced", check.enforced));
    all.0
}

pub fn of_approval(call: &CallRecord) -> Vec<KeyValue> {
    let mut all = Attributes::default();
    if let Some(approval) = &call.detail.approval {
        all.text("toolgate.approval.id", &*approval.id);
        all.optional("toolgate.approval.decided_by", approval.decided_by.as_deref());
    }
    all.0
}

pub fn of_shape(call: &CallRecord) -> Vec<KeyValue> {
    let mut all = Attributes::default();
    all.optional("toolgate.overflow", call.detail.overflow.map(Overflow::as_str));
    all.number("toolgate.result.bytes", call.detail.result_bytes);
    all.number("toolgate.result.shown_bytes", call.detail.shown_bytes);
    all.number("toolgate.redactions", Some(call.detail.redacted.values().sum()));
    all.0
}

#[derive(Default)]
struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn add_operation(&mut self, traced: &Traced) {
        self.text("mcp.method.name", traced.method().as_str());
        if traced.method() == Method::CallTool {
            self.optional("gen_ai.tool.name", traced.subject());
            self.text("gen_ai.operation.name", "execute_tool");
        } else {
            self.optional("gen_ai.prompt.name", traced.subject());
        }
    }

    fn add_transport(&mut self, hop: &Hop) {
        let request_id = as_str(&hop.request_id);
        self.text("jsonrpc.request.id", request_id.as_deref().unwrap_or(&hop.request_id));
        self.optional("mcp.protocol.version", hop.version.map(|version| version.as_str()));
        match hop.address {
            Some(address) => {
                self.text("network.transport", "tcp");
                self.text("network.protocol.name", "http");
                self.text("client.address", address.to_string());
            }
            None => self.text("network.transport", "pipe"),
        }
    }

    fn add_payloads(&mut self, traced: &Traced) {
        let call = &traced.call;
        match (&traced.arguments, traced.method()) {
            (Some(Payload::Inline(json)), Method::CallTool) => {
                self.text("gen_ai.tool.call.arguments", json);
            }
            (Some(Payload::Inline(json)), Method::ReadResource) => {
                let uri = Object::parse(json).ok().and_then(|params| params.string("uri"));
                self.optional("mcp.resource.uri", uri);
            }
            (Some(Payload::Elsewhere), _) => {
                self.text("toolgate.arguments.ref", format!("toolgate:call/{}", call.id));
            }
            _ => {}
        }
        match (&traced.result, traced.method()) {
            (Some(Payload::Inline(json)), Method::CallTool) => {
                self.text("gen_ai.tool.call.result", json);
            }
            (Some(Payload::Elsewhere), _) => {
                let artifact = call.detail.artifact.as_ref();
                let reference = artifact.map(|id| format!("toolgate:artifact/{id}"));
                self.optional("toolgate.result.ref", reference);
            }
            _ => {}
        }
    }

    fn text(&mut self, key: &'static str, text: impl Into<String>) {
        self.0.push(KeyValue::new(key, text.into()));
    }

    fn optional(&mut self, key: &'static str, text: Option<impl Into<String>>) {
        if let Some(text) = text {
            self.text(key, text);
        }
    }

    fn number(&mut self, key: &'static str, number: Option<usize>) {
        if let Some(number) = number {
            self.0.push(KeyValue::new(key, i64::try_from(number).unwrap_or(i64::MAX)));
        }
    }
}
