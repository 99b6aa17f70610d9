//! A modern client is asked by ending its request with `input_required`. The call itself runs on,
//! parked under a random handle, and the request that brings the answers takes it up again. So the
//! tool runs once, and an upstream's own state never leaves the gateway.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_catalog::Endpoint;
use toolgate_core::cpu_bound;
use toolgate_engine::{CallRequest, Engine, Progress, Reply};
use toolgate_wire::Method;
use toolgate_wire::call::CallParams;
use toolgate_wire::digest::sha256;
use toolgate_wire::input::{Input, input_required};
use toolgate_wire::json::{Object, Tree};
use toolgate_wire::rpc::{GATEWAY_ERROR, RpcError};
use ulid::Ulid;

use crate::call::response;
use crate::outgoing::{self, Outlet};
use crate::{Audience, Service};

pub const HANDLE: &str = "p1.";
const MAX_PARKED: usize = 1024;
/// Of one call, beside the one that its client has been given.
const MAX_QUEUED: usize = 16;
/// How long the reply of a call that has ended without its answers is kept for a late client.
const KEPT: Duration = Duration::from_secs(600);

/// What a request must repeat in order to take up a call.
pub struct Binding {
    principal: String,
    endpoint: Endpoint,
    method: Method,
    name: String,
    /// JSON text.
    arguments: String,
}

impl Binding {
    pub fn of(Audience { principal, endpoint }: &Audience, params: &CallParams) -> Self {
        let arguments =
            params.arguments.clone().filter(|json| json != "null").unwrap_or_else(|| "{}".into());
        Self {
            principal: principal.name.clone(),
            endpoint: endpoint.clone(),
            method: params.method,
            name: params.name.clone(),
            arguments,
        }
    }

    fn digest(&self) -> String {
        let Self { principal, endpoint, method, name, arguments } = self;
        let canonical = cpu_bound(arguments.len(), || {
            Tree::parse(arguments).map_or_else(
                |_| arguments.clone(),
                |mut tree| {
                    tree.sort_keys();
                    tree.respell();
                    tree.compact()
                },
            )
        });
        sha256(
            serde_json::json!([
                principal,
                endpoint.namespace,
                endpoint.agents,
                method.as_str(),
                name,
                canonical
            ])
            .to_string()
            .as_bytes(),
        )
    }
}

/// The request that is waiting for the call, and so gets its progress and its log messages.
pub struct Leg {
    outlet: Outlet,
    token: Option<String>,
    wants_logs: bool,
}

impl Leg {
    pub fn new(outlet: &Outlet, token: Option<String>, wants_logs: bool) -> Self {
        Self { outlet: outlet.clone(), token, wants_logs }
    }
}

struct Question {
    /// Each with its answer, once there is one.
    inputs: Vec<(Input, Option<String>)>,
    asker: oneshot::Sender<Vec<String>>,
}

pub struct Running {
    reply: Pin<Box<dyn Future<Output = Reply> + Send>>,
    cancel: CancellationToken,
    leg: Arc<Mutex<Option<Leg>>>,
    questions: mpsc::Receiver<Question>,
    /// The one that the client has been given.
    open: Option<Question>,
    bond: Bond,
}

enum Bond {
    /// It has never been parked, and runs in its request's task.
    Fresh(Binding),
    Detached {
        digest: String,
        ended: Arc<OnceLock<Instant>>,
    },
}

impl Running {
    pub fn start(
        engine: Arc<Engine>,
        mut request: CallRequest,
        binding: Binding,
        first: &Leg,
    ) -> Self {
        let (leg, (queue, questions)) =
            (Arc::new(Mutex::new(None::<Leg>)), mpsc::channel(MAX_QUEUED));
        let to_leg = |send: fn(&Leg, &str)| {
            let leg = Arc::clone(&leg);
            Arc::new(move |params: &str| leg.lock().iter().for_each(|leg| send(leg, params)))
                as Progress
        };
        request.progress = first.token.is_some().then(|| {
            to_leg(|leg, params| {
                leg.token
                    .iter()
                    .for_each(|token| outgoing::report_progress(&leg.outlet, token, params))
            })
        });
        request.relay.log = first.wants_logs.then(|| {
            to_leg(|leg, params| {
                if leg.wants_logs {
                    outgoing::log(&leg.outlet, params)
                }
            })
        });
        request.relay.ask = Some(Arc::new(move |inputs| {
            let too_many =
                || RpcError::new(GATEWAY_ERROR, "Too many questions are waiting for answers");
            let (asker, answers) = oneshot::channel();
            queue
                .try_send(Question {
                    inputs: inputs.into_iter().map(|input| (input, None)).collect(),
                    asker,
                })
                .map_err(|_| too_many())?;
            Ok(Box::pin(async move { answers.await.map_err(|_| too_many()) }))
        }));
        // The end of the first request must not cancel it.
        request.cancel = CancellationToken::new();
        let cancel = request.cancel.clone();
        let reply = Box::pin(async move { engine.call(request).await.reply });
        Self { reply, cancel, leg, questions, open: None, bond: Bond::Fresh(binding) }
    }

    fn take_answers(&mut self, responses: &Object<'_>) {
        for (input, answer) in self.open.iter_mut().flat_map(|open| &mut open.inputs) {
            *answer = responses.get(&input.key).map(Into::into).or(answer.take());
        }
        if let Some(Question { inputs, asker }) =
            self.open.take_if(|open| open.inputs.iter().all(|(_, answer)| answer.is_some()))
        {
            let _ = asker.send(inputs.into_iter().filter_map(|(_, answer)| answer).collect());
        }
    }

    fn ended(&self) -> Option<Instant> {
        if let Bond::Detached { ended, .. } = &self.bond { ended.get().copied() } else { None }
    }
}

/// By handle.
#[derive(Default)]
pub struct ParkedCalls(Mutex<HashMap<String, Running>>);

impl ParkedCalls {
    /// A handle works once. One that comes with another request stays as it is.
    pub fn resume(&self, binding: &Binding, params: &CallParams) -> Option<Running> {
        let (handle, own) = (params.state.as_ref()?, binding.digest());
        let mut all = self.0.lock();
        all.get(handle).filter(
            |running| matches!(&running.bond, Bond::Detached { digest, .. } if *digest == own),
        )?;
        let mut running = all
            .remove(handle)
            .filter(|running| running.ended().is_none_or(|at| at.elapsed() < KEPT))?;
        drop(all);
        running.take_answers(
            &Object::parse(params.input_responses.as_deref().unwrap_or("{}")).unwrap_or_default(),
        );
        Some(running)
    }

    /// Gives the call back if there is no room.
    fn park(&self, handle: String, running: Running) -> Option<Running> {
        let mut all = self.0.lock();
        let is_full = all.len() >= MAX_PARKED;
        all.retain(|_, other| other.ended().is_none_or(|at| !is_full && at.elapsed() < KEPT));
        if all.len() >= MAX_PARKED {
            return Some(running);
        }
        all.insert(handle, running)
    }
}

impl Service {
    /// Waits for the call's reply, or for its next question.
    pub(crate) async fn follow(
        &self,
        mut running: Running,
        leg: Leg,
        cancel: &CancellationToken,
    ) -> Option<Result<String, RpcError>> {
        *running.leg.lock() = Some(leg);
        loop {
            if let Some(open) = running.open.as_ref().filter(|open| !open.asker.is_closed()) {
                let handle =
                    format!("{HANDLE}{}{}{}", Ulid::generate(), Ulid::generate(), self.postmark);
                let result = input_required(
                    open.inputs
                        .iter()
                        .filter(|(_, answer)| answer.is_none())
                        .map(|(input, _)| input),
                    &handle,
                );
                let leg = running.leg.lock().take();
                running = match self.parked.park(handle, self.detached(running)) {
                    None => return Some(Ok(result)),
                    Some(running) => running,
                };
                *running.leg.lock() = leg;
            }
            running.open = None;
            tokio::select! {
                biased;
                () = cancel.cancelled() => {
                    running.cancel.cancel();
                    return response(running.reply.await);
                }
                reply = &mut running.reply => return response(reply),
                Some(question) = running.questions.recv() => running.open = Some(question),
            }
        }
    }

    /// A parked call must go on by itself, to time out and to be recorded.
    fn detached(&self, running: Running) -> Running {
        let Bond::Fresh(binding) = &running.bond else { return running };
        let (digest, ended, reply) = (binding.digest(), Arc::new(OnceLock::new()), running.reply);
        let end = Arc::clone(&ended);
        let task = self.tasks.spawn(async move { (reply.await, end.set(Instant::now())).0 });
        Running {
            reply: Box::pin(async { task.await.unwrap_or(Reply::None) }),
            bond: Bond::Detached { digest, ended },
            ..running
        }
    }
}
