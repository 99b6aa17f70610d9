//! The HTTP+SSE transport of 2024-11-05: one event stream brings all answers, and names the address
//! that messages are posted to. The session ends with that stream.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::Method;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolgate_adapter::{SendOutcome, UpstreamError};
use toolgate_config::HttpEndpoint;
use toolgate_core::cpu_bound;
use toolgate_core::memory::Claim;
use toolgate_http::{Body, SendError, next_chunk};
use toolgate_wire::sse::Decoder;
use url::Url;

use super::cookies::redact_error;
use super::exchange::{Reply, Target};
use super::{CancelOnDrop, Http, response};
use crate::identity::Identity;
use crate::pending::PendingRequests;
use crate::transport::{TransportContext, UpstreamRequest};

const ANSWER_GRACE: Duration = Duration::from_secs(1);

pub struct EventChannel {
    http: Http,
    pending: Arc<PendingRequests>,
    reading: AbortOnDropHandle<()>,
}

impl EventChannel {
    /// `None` if the server does not speak this transport.
    pub async fn open(
        endpoint: &HttpEndpoint,
        identity: Arc<Identity>,
        context: Arc<TransportContext>,
    ) -> Result<Option<Self>, UpstreamError> {
        let http = Http::new(endpoint, identity, Arc::clone(&context)).await?;
        let opened = http.open_stream(None, http.0.cookies.own()).await;
        let Ok(Reply { mut body, lease, target: stream, .. }) = opened else { return Ok(None) };
        let mut events = Decoder::new(context.max_message_bytes);
        let pending = Arc::new(PendingRequests::new());
        let memory = context.own_claim();
        while events.endpoint.is_none() {
            if read_chunk(&http, &pending, &mut body, &mut events, &memory).await.is_err() {
                return Ok(None);
            }
        }
        let named = events.endpoint.as_deref().unwrap_or_default();
        let target = on_same_origin(&stream.url, named)
            .and_then(|url| Target::new(url, &http.0.pool.dialer));
        let target = target.ok_or_else(|| {
            UpstreamError::unavailable("its event stream names an endpoint on another origin")
        })?;
        *http.0.target.write() = target;
        http.0.is_channel.store(true, Ordering::Relaxed);

        let reader = http.clone();
        let answers = Arc::clone(&pending);
        let reading = tokio::spawn(async move {
            let cause = loop {
                if let Err(cause) =
                    read_chunk(&reader, &answers, &mut body, &mut events, &memory).await
                {
                    break cause;
                }
            };
            context.lose(cause);
            answers.close();
            drop(lease);
        });
        Ok(Some(Self { http, pending, reading: AbortOnDropHandle::new(reading) }))
    }

    pub async fn request(&self, mut request: UpstreamRequest) -> SendOutcome {
        let Self { http, pending, .. } = self;
        let context = &http.0.context;
        let Some(answer) = pending.expect(&request) else {
            return SendOutcome::NotSent(context.lost().await);
        };
        let post = http.prepare(Method::POST, std::mem::take(&mut request.message), None);
        let _forget = ForgetOnDrop { pending, id: request.id };
        let mut cancel = CancelOnDrop { http, request: Some(&request) };
        let cookies = http.cookies_of(&request);
        let outcome = match http.send(post, &request.gate, request.is_read, &cookies).await {
            Ok(accepted) if accepted.head.status.is_success() => {
                response::release(http, accepted.body, accepted.lease).await;
                match answer.await {
                    Ok(outcome) => outcome,
                    Err(_) => SendOutcome::Unknown(context.lost().await),
                }
            }
            Ok(refusal) => response::read(http, &request, refusal).await,
            Err(SendError::NotSent(error)) => SendOutcome::NotSent(error),
            // The answer comes by the stream, whatever became of the POST.
            Err(SendError::Unknown(error)) => match timeout(ANSWER_GRACE, answer).await {
                Ok(Ok(outcome)) => outcome,
                _ => SendOutcome::Unknown(error),
            },
        };
        cancel.request = None;
        redact_error(outcome, &cookies)
    }

    pub async fn notify(&self, message: String) {
        self.http.send_side_message(Method::POST, message).await;
    }

    pub fn close(&self) {
        self.reading.abort();
        self.http.0.context.lose(UpstreamError::unavailable("its connection was closed"));
        self.pending.close();
    }
}

/// The URL that the stream has `named`. Messages carry the namespace's credentials, so it must be
/// on the stream's own origin.
fn on_same_origin(stream: &Url, named: &[u8]) -> Option<Url> {
    let named = stream.join(str::from_utf8(named).ok()?).ok()?;
    (named.origin() == stream.origin()).then_some(named)
}

async fn read_chunk(
    http: &Http,
    pending: &PendingRequests,
    body: &mut Body,
    events: &mut Decoder,
    memory: &Claim,
) -> Result<(), UpstreamError> {
    let chunk = next_chunk(body)
        .await?
        .ok_or_else(|| UpstreamError::unavailable("it closed its event stream"))?;
    let mut chunk = &chunk[..];
    let context = &http.0.context;
    while let Some(event) =
        events.next(&mut chunk).map_err(|_| UpstreamError::too_large(context.max_message_bytes))?
    {
        memory.hold_result(event.len()).await;
        cpu_bound(event.len(), || pending.deliver(&event, memory, context, http));
    }
    memory.hold_result(events.held_bytes()).await;
    Ok(())
}

/// Takes a request out of the pending ones, however its future ends.
struct ForgetOnDrop<'a> {
    pending: &'a PendingRequests,
    id: u64,
}

impl Drop for ForgetOnDrop<'_> {
    fn drop(&mut self) {
        self.pending.forget(self.id);
    }
}
