//! Keeps a modern client's call running while that client is asked a question.
//!
//! A modern client is asked by ending its request with `input_required`, and it answers by sending
//! the request again. The call itself is not repeated. It is *parked* under a random handle, which
//! the client echoes, and the request that brings the answers *resumes* it. So the tool runs once,
//! and an upstream's own state never leaves the gateway.
//!
//! ```text
//! running in its request's task ── question ──▶ parked ◀── question ── resumed
//!              │                                   └─────── answers ──────▶ │
//!              └─────────────────────▶ reply ◀──────────────────────────────┘
//! ```
//!
//! - A call moves to a task of its own when it is first parked, so that it times out and is
//!   recorded even if the client never returns. A call that asks nothing never pays for that task.
//! - A handle works once, and only with the same [`ResumeKey`]. Each parking makes a new one.
//! - If some answers are missing, the call is parked again with the questions that are left.
//! - If there is no room to park, the question fails and the call goes on without its answers.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_catalog::Endpoint;
use toolgate_core::{Holder, Pool, Share, cpu_bound};
use toolgate_engine::{Asker, CallRequest, Engine, Progress, Reply};
use toolgate_wire::Method;
use toolgate_wire::call::CallParams;
use toolgate_wire::digest::sha256;
use toolgate_wire::input::{Input, input_required};
use toolgate_wire::json::{Object, Tree};
use toolgate_wire::rpc::{GATEWAY_ERROR, RpcError};
use ulid::Ulid;

use crate::call::response;
use crate::outgoing::Notifier;
use crate::{Requester, Service};

pub const HANDLE_PREFIX: &str = "p1.";
const MAX_PARKED: usize = 1024;
/// How many questions of one call may wait behind the one that its client has been given.
const MAX_QUEUED_QUESTIONS: usize = 16;
/// How long the reply of a call that has ended without its answers is kept for a late client.
const REPLY_RETENTION: Duration = Duration::from_secs(600);

/// What a request must repeat in order to resume a call.
pub struct ResumeKey {
    principal: String,
    endpoint: Endpoint,
    method: Method,
    name: String,
    /// JSON text.
    arguments: String,
}

impl ResumeKey {
    pub fn of(Requester { principal, endpoint }: &Requester, params: &CallParams) -> Self {
        let arguments = match params.arguments.as_deref() {
            None | Some("null") => "{}".to_owned(),
            Some(json) => json.to_owned(),
        };
        Self {
            principal: principal.name.clone(),
            endpoint: endpoint.clone(),
            method: params.method,
            name: params.name.clone(),
            arguments,
        }
    }

    /// Equal for two requests that differ only in how their arguments are written.
    fn digest(&self) -> String {
        let Self { principal, endpoint, method, name, arguments } = self;
        let arguments = cpu_bound(arguments.len(), || canonical_json(arguments));
        let Endpoint { namespace, agents, .. } = endpoint;
        let parts = json!([principal, namespace, agents, method.as_str(), name, arguments]);
        sha256(parts.to_string().as_bytes())
    }
}

fn canonical_json(json: &str) -> String {
    let Ok(mut tree) = Tree::parse(json) else { return json.to_owned() };
    tree.sort_keys();
    tree.normalise_scalars();
    tree.compact()
}

/// Inputs that were asked for together, and are answered together.
struct PendingQuestion {
    /// Each input with its answer, once the client has given one.
    inputs: Vec<(Input, Option<String>)>,
    asker: oneshot::Sender<Vec<String>>,
}

impl PendingQuestion {
    fn unanswered(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|(_, answer)| answer.is_none()).map(|(input, _)| input)
    }
}

/// A call that can outlive the request that began it.
pub struct ParkableCall {
    reply: Pin<Box<dyn Future<Output = Reply> + Send>>,
    cancel: CancellationToken,
    /// Of the request that is waiting for the call. `None` while the call is parked.
    notifier: Arc<Mutex<Option<Notifier>>>,
    queued_questions: mpsc::Receiver<PendingQuestion>,
    /// The question that the client has been given.
    open_question: Option<PendingQuestion>,
    state: ParkState,
    holder: Holder,
}

enum ParkState {
    /// The call runs in its request's task. Its key is hashed only if it is ever parked.
    NeverParked(ResumeKey),
    /// The call runs in a task of its own, which sets `ended_at`.
    Detached { key_digest: String, ended_at: Arc<OnceLock<Instant>> },
}

impl ParkableCall {
    /// The `first` request decides whether the upstream is asked for progress and logs at all.
    pub fn start(
        engine: Arc<Engine>,
        mut request: CallRequest,
        key: ResumeKey,
        first: &Notifier,
    ) -> Self {
        let notifier = Arc::new(Mutex::new(None));
        let to_waiting_request = |send: fn(&Notifier, &str)| -> Progress {
            let notifier = Arc::clone(&notifier);
            Arc::new(move |params| {
                if let Some(notifier) = &*notifier.lock() {
                    send(notifier, params);
                }
            })
        };
        request.progress =
            first.progress_token.is_some().then(|| to_waiting_request(Notifier::report_progress));
        request.relay.log = first.wants_logs.then(|| to_waiting_request(Notifier::log));
        let (queue, queued_questions) = mpsc::channel(MAX_QUEUED_QUESTIONS);
        request.relay.ask = Some(queueing_asker(queue));
        // The end of the first request must not cancel the call.
        let cancel = CancellationToken::new();
        request.cancel = cancel.clone();
        Self {
            reply: Box::pin(async move { engine.call(request).await.reply }),
            cancel,
            notifier,
            queued_questions,
            open_question: None,
            state: ParkState::NeverParked(key),
            holder: first.memory.holder().clone(),
        }
    }

    /// Notes the client's answers, and hands them to the asker once none is missing.
    fn take_answers(&mut self, responses: &Object<'_>) {
        let Some(open) = &mut self.open_question else { return };
        for (input, answer) in &mut open.inputs {
            if let Some(response) = responses.get(&input.key) {
                *answer = Some(response.into());
            }
        }
        let answered = self.open_question.take_if(|open| open.unanswered().next().is_none());
        if let Some(PendingQuestion { inputs, asker }) = answered {
            let _ = asker.send(inputs.into_iter().filter_map(|(_, answer)| answer).collect());
        }
    }

    /// Moves the call to a task of its own, unless it has one.
    fn detach(self, tasks: &TaskTracker) -> Self {
        let ParkState::NeverParked(key) = &self.state else { return self };
        let ended_at = Arc::new(OnceLock::new());
        let state =
            ParkState::Detached { key_digest: key.digest(), ended_at: Arc::clone(&ended_at) };
        let reply = self.reply;
        let task = tasks.spawn(async move {
            let reply = reply.await;
            let _ = ended_at.set(Instant::now());
            reply
        });
        Self { reply: Box::pin(async { task.await.unwrap_or(Reply::None) }), state, ..self }
    }

    fn has_key(&self, digest: &str) -> bool {
        matches!(&self.state, ParkState::Detached { key_digest, .. } if key_digest == digest)
    }

    fn ended_at(&self) -> Option<Instant> {
        match &self.state {
            ParkState::NeverParked(_) => None,
            ParkState::Detached { ended_at, .. } => ended_at.get().copied(),
        }
    }

    fn has_expired(&self) -> bool {
        self.ended_at().is_some_and(|at| at.elapsed() >= REPLY_RETENTION)
    }
}

/// A question fails if `queue` is full, or if it is dropped for lack of room to park its call.
fn queueing_asker(queue: mpsc::Sender<PendingQuestion>) -> Asker {
    Arc::new(move |inputs| {
        let too_many =
            || RpcError::new(GATEWAY_ERROR, "Too many questions are waiting for answers");
        let inputs = inputs.into_iter().map(|input| (input, None)).collect();
        let (asker, answers) = oneshot::channel();
        queue.try_send(PendingQuestion { inputs, asker }).map_err(|_| too_many())?;
        Ok(Box::pin(async move { answers.await.map_err(|_| too_many()) }))
    })
}

/// The calls that wait for their clients' answers, by handle.
pub struct ParkedCalls {
    by_handle: Mutex<HashMap<String, (ParkableCall, Share)>>,
    places: Pool,
}

impl ParkedCalls {
    pub fn new() -> Self {
        Self { by_handle: Mutex::default(), places: Pool::new(MAX_PARKED) }
    }

    /// Takes out the call whose handle `params` has, and gives it the answers there. With the
    /// wrong `key`, the call stays parked and its handle stays good.
    pub fn resume(&self, key: &ResumeKey, params: &CallParams) -> Option<ParkableCall> {
        let handle = params.state.as_ref()?;
        let key_digest = key.digest();
        let (mut call, _) = {
            let mut parked = self.by_handle.lock();
            if !parked.get(handle)?.0.has_key(&key_digest) {
                return None;
            }
            parked.remove(handle)?
        };
        if call.has_expired() {
            return None;
        }
        let responses = params.input_responses.as_deref().unwrap_or("{}");
        call.take_answers(&Object::parse(responses).unwrap_or_default());
        Some(call)
    }

    /// Gives the call back if there is no room, even without the calls that have ended.
    fn park(&self, handle: String, call: ParkableCall) -> Option<ParkableCall> {
        let mut parked = self.by_handle.lock();
        parked.retain(|_, (other, _)| !other.has_expired());
        let place = self.places.try_take(&call.holder, 1).or_else(|| {
            parked.retain(|_, (other, _)| other.ended_at().is_none());
            self.places.try_take(&call.holder, 1)
        });
        let Some(place) = place else { return Some(call) };
        parked.insert(handle, (call, place));
        None
    }
}

impl Service {
    /// Responds with the call's reply, or parks the call and responds with its next question.
    pub(crate) async fn run_until_reply_or_question(
        &self,
        mut call: ParkableCall,
        notifier: Notifier,
        cancel: &CancellationToken,
    ) -> Option<Result<String, RpcError>> {
        *call.notifier.lock() = Some(notifier);
        loop {
            if let Some(question) = &call.open_question
                && !question.asker.is_closed()
            {
                let handle = self.new_handle();
                let result = input_required(question.unanswered(), &handle);
                let notifier = call.notifier.lock().take();
                call = match self.parked.park(handle, call.detach(&self.tasks)) {
                    None => return Some(Ok(result)),
                    Some(not_parked) => not_parked,
                };
                *call.notifier.lock() = notifier;
            }
            // Its asker has given up, or there was no room to park.
            call.open_question = None;
            tokio::select! {
                biased;
                () = cancel.cancelled() => {
                    call.cancel.cancel();
                    return response(call.reply.await);
                }
                reply = &mut call.reply => return response(reply),
                Some(question) = call.queued_questions.recv() => {
                    call.open_question = Some(question);
                }
            }
        }
    }

    fn new_handle(&self) -> String {
        format!("{HANDLE_PREFIX}{}{}{}", Ulid::generate(), Ulid::generate(), self.replica_suffix)
    }
}
