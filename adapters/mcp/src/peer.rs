//! Writes requests for one server, each with an id of the gateway's own.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use toolgate_adapter::{SendGate, SendOutcome, ToolCall, UpstreamError};
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::{ClientCapabilities, Era, Version, headers, meta, rpc};

use crate::transport::{Transport, TransportContext, UpstreamRequest};

pub struct Peer {
    pub transport: Transport,
    pub context: Arc<TransportContext>,
    start_timeout: Duration,
    next_id: AtomicU64,
}

impl Peer {
    pub fn new(
        transport: Transport,
        context: Arc<TransportContext>,
        start_timeout: Duration,
    ) -> Self {
        Self { transport, context, start_timeout, next_id: AtomicU64::new(1) }
    }

    pub fn child_has_exited(&self) -> bool {
        matches!(self.transport, Transport::Stdio(_)) && self.context.is_lost()
    }

    /// A request on the gateway's own behalf.
    pub async fn ask(
        &self,
        method: &'static str,
        version: Option<Version>,
        mut params: ObjectWriter,
    ) -> SendOutcome {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        add_meta(&mut params, ObjectWriter::default(), version, self.context.declared);
        let request = UpstreamRequest {
            id,
            method,
            message: rpc::request(id, method, &params.finish()),
            version,
            mirrored: Vec::new(),
            is_read: true,
            gate: SendGate::default(),
            principal: None,
            memory: self.context.own_claim(),
        };
        self.transport.request(request).await
    }

    /// Sends one round of a call. `responses` are the members that answer the round before.
    pub async fn call(
        &self,
        version: Version,
        call: &ToolCall<'_>,
        responses: &ObjectWriter,
        gate: SendGate,
    ) -> SendOutcome {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let method = call.method.as_str();
        let (mut params, subject) = own_params(call);
        params.append(responses).append(&call.passthrough.params);
        add_meta(&mut params, call_meta(call, id, version), Some(version), call.relay.abilities);
        let is_modern_http = self.is_modern_http(version);
        let request = UpstreamRequest {
            id,
            method,
            message: rpc::request(id, method, &params.finish()),
            version: Some(version),
            mirrored: if is_modern_http { mirrored_headers(call, &subject) } else { Vec::new() },
            is_read: call.is_read,
            gate,
            principal: Some(Arc::clone(&call.relay.principal)),
            memory: call.memory.clone(),
        };
        // Over modern HTTP each message comes on its own call's stream, so a call that wants none
        // needs no entry.
        let needs_entry = !is_modern_http || call.progress.is_some() || call.relay.log.is_some();
        let registration = needs_entry
            .then(|| self.context.callers.register(id, call.progress.clone(), call.relay.clone()));
        let outcome = self.until_withdrawn(request, version, call).await;
        if let Some(registration) = registration
            && !matches!(outcome, SendOutcome::Unknown(_))
        {
            registration.finish();
        }
        outcome
    }

    fn is_modern_http(&self, version: Version) -> bool {
        version.era() == Era::Modern && matches!(self.transport, Transport::Http(_))
    }

    /// Sends the request. If the call is withdrawn, tells the server, and still waits for its
    /// answer.
    async fn until_withdrawn(
        &self,
        request: UpstreamRequest,
        version: Version,
        call: &ToolCall<'_>,
    ) -> SendOutcome {
        let UpstreamRequest { id, method, .. } = request;
        let mut answer = pin!(self.transport.request(request));
        let Some(withdrawn) = &call.withdrawn else { return answer.await };
        if let Some(outcome) = withdrawn.run_until_cancelled(&mut answer).await {
            return outcome;
        }
        // Over modern HTTP, closing the connection is the only way to cancel.
        if self.is_modern_http(version) {
            return SendOutcome::Unknown(UpstreamError::unavailable("the call was cancelled"));
        }
        if let Some(message) = UpstreamRequest::cancellation(method, id) {
            Box::pin(self.transport.notify(message, version)).await;
        }
        answer.await
    }

    /// Gives a step of starting up no longer than `start_timeout`.
    pub async fn in_time<T>(
        &self,
        step: &str,
        work: impl Future<Output = Result<T, UpstreamError>>,
    ) -> Result<T, UpstreamError> {
        tokio::time::timeout(self.start_timeout, work).await.unwrap_or_else(|_| {
            let stderr = match &self.transport {
                Transport::Stdio(stdio) => stdio.stderr_clause(),
                Transport::Http(_) | Transport::Sse(_) => String::new(),
            };
            let limit = humantime::format_duration(self.start_timeout);
            Err(UpstreamError::unavailable(format!(
                "it did not finish {step} within {limit} (`start_timeout`){stderr}"
            )))
        })
    }

    /// The result of one of the gateway's own requests, or why there is none.
    pub fn result(&self, method: &str, outcome: SendOutcome) -> Result<String, UpstreamError> {
        match outcome {
            SendOutcome::Answered(Ok(result)) => Ok(result),
            SendOutcome::Answered(Err(error)) => {
                let error = self.context.quote(error.to_string().as_bytes());
                Err(UpstreamError::unavailable(format!("it answered `{method}` with {error}")))
            }
            SendOutcome::NotSent(error)
            | SendOutcome::Refused(error)
            | SendOutcome::Unknown(error) => Err(error),
        }
    }
}

/// The params that the call itself gives, and the name or URI of what they are about.
fn own_params<'a>(call: &ToolCall<'a>) -> (ObjectWriter, Cow<'a, str>) {
    let mut params = ObjectWriter::with_capacity(call.arguments.map_or(0, str::len) + 384);
    let Some(members) = call.method.members() else {
        params.string("name", call.name);
        if let Some(arguments) = call.arguments {
            params.raw("arguments", arguments);
        }
        return (params, call.name.into());
    };
    // For a resource or a task, the engine's arguments are the params themselves.
    let arguments = Object::parse(call.arguments.unwrap_or("{}")).unwrap_or_default();
    params.extend(arguments.members().filter(|(key, _)| members.contains(key)));
    let subject = call.method.subject().and_then(|key| arguments.string(key));
    (params, subject.unwrap_or_default())
}

/// The caller's `_meta`, with what asks for its progress and its log messages.
fn call_meta(call: &ToolCall<'_>, id: u64, version: Version) -> ObjectWriter {
    let mut meta = call.passthrough.traced_meta();
    if call.progress.is_some() {
        meta.raw(meta::PROGRESS_TOKEN, &id.to_string());
    }
    if let Some(level) = call.relay.log_level
        && version.era() == Era::Modern
    {
        meta.string(meta::LOG_LEVEL, level.as_str());
    }
    meta
}

/// The headers by which a modern call repeats its subject and some of its arguments.
fn mirrored_headers(call: &ToolCall<'_>, subject: &str) -> Vec<(HeaderName, HeaderValue)> {
    let mut mirrored = Vec::new();
    if call.method.subject().is_some() {
        mirrored.push((headers::NAME, headers::encode(subject)));
    }
    for param in call.param_headers {
        if let Some(value) = call.arguments.and_then(|arguments| param.value(arguments)) {
            mirrored.push((param.name.clone(), value));
        }
    }
    let is_declared = |name| call.param_headers.iter().any(|param| param.name == name);
    let passed_on = call.passthrough.headers.iter().filter(|(name, _)| !is_declared(name));
    mirrored.extend(passed_on.cloned());
    mirrored
}

/// Adds `meta`, with what a modern request says about its client.
fn add_meta(
    params: &mut ObjectWriter,
    mut meta: ObjectWriter,
    version: Option<Version>,
    abilities: ClientCapabilities,
) {
    if let Some(version) = version.filter(|version| version.era() == Era::Modern) {
        meta.string(meta::PROTOCOL_VERSION, version.as_str())
            .raw(meta::CLIENT_INFO, meta::IMPLEMENTATION)
            .raw(meta::CLIENT_CAPABILITIES, &abilities.to_json());
    }
    if !meta.is_empty() {
        params.raw("_meta", &meta.finish());
    }
}
