//! Writes requests for one server, each with an id of the gateway's own.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use toolgate_adapter::{SendGate, SendOutcome, ToolCall, UpstreamError};
use toolgate_wire::json::{Object, ObjectWriter};
use toolgate_wire::{Abilities, Era, Version, headers, meta, rpc};

use crate::transport::{Context, Request, Transport};

pub struct Peer {
    pub transport: Transport,
    pub context: Arc<Context>,
    start_timeout: Duration,
    next_id: AtomicU64,
}

impl Peer {
    pub fn new(transport: Transport, context: Arc<Context>, start_timeout: Duration) -> Self {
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
        let request = Request {
            id,
            method,
            message: rpc::request(id, method, &params.finish()),
            version,
            mirrored: Vec::new(),
            is_read: true,
            gate: SendGate::default(),
        };
        self.transport.request(request).await
    }

    /// Sends one round of a call. `further` are the members that answer the round before.
    pub async fn call(
        &self,
        version: Version,
        call: &ToolCall<'_>,
        further: &ObjectWriter,
        gate: SendGate,
    ) -> SendOutcome {
        let (id, method) = (self.next_id.fetch_add(1, Ordering::Relaxed), call.method.as_str());
        let mut params = ObjectWriter::with_capacity(call.arguments.map_or(0, str::len) + 384);
        let mut subject = Cow::Borrowed(call.name);
        if let Some(own) = call.method.members() {
            let arguments = Object::parse(call.arguments.unwrap_or("{}")).unwrap_or_default();
            params.extend(arguments.members().filter(|(key, _)| own.contains(key)));
            subject =
                call.method.subject().and_then(|key| arguments.string(key)).unwrap_or_default();
        } else {
            params
                .string("name", call.name)
                .extend(call.arguments.map(|arguments| ("arguments", arguments)));
        }
        params.append(further).append(&call.passthrough.params);
        let mut meta = call.passthrough.traced_meta();
        if call.progress.is_some() {
            meta.raw(meta::PROGRESS_TOKEN, &id.to_string());
        }
        let is_modern = version.era() == Era::Modern;
        if let Some(level) = call.relay.log_level.filter(|_| is_modern) {
            meta.string(meta::LOG_LEVEL, level.as_str());
        }
        add_meta(&mut params, meta, Some(version), call.relay.abilities);

        let (is_modern_http, mut mirrored) =
            (is_modern && matches!(self.transport, Transport::Http(_)), Vec::new());
        if is_modern_http {
            mirrored
                .extend(call.method.subject().map(|_| (headers::NAME, headers::encode(&subject))));
            for param in call.param_headers {
                let value = call.arguments.and_then(|arguments| param.value(arguments));
                mirrored.extend(value.map(|value| (param.name.clone(), value)));
            }
            let unknown = call
                .passthrough
                .headers
                .iter()
                .filter(|(name, _)| call.param_headers.iter().all(|param| param.name != name));
            mirrored.extend(unknown.cloned());
        }
        let message = rpc::request(id, method, &params.finish());
        let request = Request {
            id,
            method,
            message,
            version: Some(version),
            mirrored,
            is_read: call.is_read,
            gate,
        };
        // There, each message comes on its own call's stream, and a call that wants none needs no entry.
        let is_attended = !is_modern_http || call.progress.is_some() || call.relay.log.is_some();
        let attending = is_attended
            .then(|| self.context.callers.attend(id, call.progress.clone(), call.relay.clone()));
        let outcome = self.until_withdrawn(request, version, call).await;
        if let (Some(attending), false) = (attending, matches!(outcome, SendOutcome::Unknown(_))) {
            attending.finish();
        }
        outcome
    }

    async fn until_withdrawn(
        &self,
        request: Request,
        version: Version,
        call: &ToolCall<'_>,
    ) -> SendOutcome {
        let (id, method) = (request.id, request.method);
        let mut answer = pin!(self.transport.request(request));
        let Some(withdrawn) = &call.withdrawn else { return answer.await };
        if let Some(outcome) = withdrawn.run_until_cancelled(&mut answer).await {
            return outcome;
        }
        // There, closing the connection is the only way to say it.
        if version.era() == Era::Modern && matches!(self.transport, Transport::Http(_)) {
            return SendOutcome::Unknown(UpstreamError::unavailable("the call was cancelled"));
        }
        if let Some(message) = Request::cancellation(method, id) {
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
                Transport::Stdio(stdio) => stdio.last_words(),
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

fn add_meta(
    params: &mut ObjectWriter,
    mut meta: ObjectWriter,
    version: Option<Version>,
    abilities: Abilities,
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
