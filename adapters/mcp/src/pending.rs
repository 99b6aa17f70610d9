//! The requests that await an answer, where all answers come by one channel. The engine's cap on
//! calls in flight bounds them.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use toolgate_adapter::{SendOutcome, UpstreamError};
use toolgate_core::memory::Claim;
use toolgate_wire::text::strip_bom;

use crate::inbound::{Dispatcher, Inbound, Replier, id_of_unreadable};
use crate::subscription::LISTEN;
use crate::transport::{TransportContext, UpstreamRequest};

/// By request id. `None` once the channel has ended.
pub struct PendingRequests(Mutex<Option<HashMap<u64, Waiting>>>);

struct Waiting {
    outcome: oneshot::Sender<SendOutcome>,
    memory: Claim,
    is_read: bool,
    /// `None` for a subscription, which is no work.
    since: Option<Instant>,
}

impl PendingRequests {
    pub fn new() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }

    /// The receiver fails if the channel ends before the answer.
    pub fn expect(&self, request: &UpstreamRequest) -> Option<oneshot::Receiver<SendOutcome>> {
        let (outcome, receiver) = oneshot::channel();
        let since = (request.method != LISTEN).then(Instant::now);
        let waiting =
            Waiting { outcome, memory: request.memory.clone(), is_read: request.is_read, since };
        self.0.lock().as_mut()?.insert(request.id, waiting);
        Some(receiver)
    }

    /// Whether a write is awaited, or any request from before `time`.
    pub fn has_work_from(&self, time: Instant) -> bool {
        let is_work = |one: &Waiting| !one.is_read || one.since.is_some_and(|since| since <= time);
        self.0.lock().as_ref().is_some_and(|all| all.values().any(is_work))
    }

    /// Acts on one message from the channel. What `reader` holds for it goes to the request that it
    /// answers, or else back.
    pub fn deliver(
        &self,
        message: &[u8],
        reader: &Claim,
        context: &TransportContext,
        replier: &impl Replier,
    ) {
        let text = context.text(message);
        let dispatcher = Dispatcher { context, stream: None, replier };
        dispatcher.dispatch(strip_bom(&text), |inbound| match inbound {
            Inbound::Answer { id: Some(id), answer } => {
                if let Some(waiting) = self.remove(id) {
                    waiting.memory.take_result_from(reader);
                    let _ = waiting.outcome.send(SendOutcome::Answered(answer.map(str::to_owned)));
                }
            }
            Inbound::Answer { id: None, .. } | Inbound::Noise => self.unreadable(message, context),
        });
        reader.keep_of_result(0);
    }

    /// Fails the request that `message` seems meant for, which would otherwise wait in vain.
    fn unreadable(&self, message: &[u8], context: &TransportContext) {
        let Some(id) = id_of_unreadable(message, message) else {
            if context.chatter.may_log() {
                let output = context.quote(message);
                let namespace = &context.namespace;
                tracing::info!(namespace, output, "skipped output that answers nothing");
            }
            return;
        };
        let why = format!("its answer is not JSON-RPC: {}", context.quote(message));
        self.finish(id, SendOutcome::Unknown(UpstreamError::malformed(why)));
    }

    pub fn finish(&self, id: u64, outcome: SendOutcome) {
        if let Some(waiting) = self.remove(id) {
            let _ = waiting.outcome.send(outcome);
        }
    }

    /// Says whether the request was still unanswered.
    pub fn forget(&self, id: u64) -> bool {
        self.remove(id).is_some()
    }

    pub fn close(&self) {
        self.0.lock().take();
    }

    fn remove(&self, id: u64) -> Option<Waiting> {
        self.0.lock().as_mut()?.remove(&id)
    }
}
