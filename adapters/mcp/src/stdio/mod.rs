//! A server as a child process. All calls share its one pair of pipes.

mod environment;
mod pipes;
mod stderr;

use std::sync::Arc;
use std::time::Duration;

pub use environment::InheritedVariables;
use pipes::Outgoing;
use stderr::Tail;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{SendGate, SendOutcome, UpstreamError};
use toolgate_config::Program;
use toolgate_core::Secrets;
use toolgate_core::memory::Claim;
use toolgate_process::{Child, Pipes};

use crate::inbound::Replier;
use crate::pending::PendingRequests;
use crate::transport::{TransportContext, UpstreamRequest};

const OUTBOX_MESSAGES: usize = 256;
/// How long a dying child's last output and exit status are waited for.
const EXIT_GRACE: Duration = Duration::from_millis(250);

pub struct Stdio {
    pub unenforced: Vec<&'static str>,
    shared: Arc<Shared>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

struct Shared {
    context: Arc<TransportContext>,
    calls: PendingRequests,
    /// For the line that is being read.
    memory: Claim,
    /// Notified when the child has written a line.
    heard: Notify,
    /// Notified when a request is given up on without an answer.
    abandoned: Notify,
    outbox: mpsc::Sender<Outgoing>,
    stderr: Tail,
    inherited_credentials: Secrets,
}

impl Stdio {
    /// `ping_timeout` is how long the child may ignore a ping.
    pub async fn start(
        program: &Program,
        inherited: InheritedVariables,
        ping_timeout: Duration,
        context: Arc<TransportContext>,
    ) -> Result<Self, UpstreamError> {
        let program = &inherited.add_to(program);
        let unenforced = toolgate_process::sandbox::unenforced(program.sandbox.as_deref()).await?;
        let (child, pipes) = Child::spawn(program, toolgate_process::ChildKind::Server).await?;
        let (outbox, outgoing) = mpsc::channel(OUTBOX_MESSAGES);
        let shared = Arc::new(Shared {
            memory: context.own_claim(),
            context,
            calls: PendingRequests::new(),
            heard: Notify::new(),
            abandoned: Notify::new(),
            outbox,
            stderr: Tail::default(),
            inherited_credentials: inherited.credentials(),
        });
        let stop = CancellationToken::new();
        let stopped = CancellationToken::new();
        let supervising =
            supervise(Arc::clone(&shared), child, pipes, outgoing, ping_timeout, stop.clone());
        let when_done = stopped.clone().drop_guard();
        tokio::spawn(async move {
            supervising.await;
            drop(when_done);
        });
        Ok(Self { unenforced, shared, stop, stopped })
    }

    pub async fn request(&self, request: UpstreamRequest) -> SendOutcome {
        let Shared { context, calls, outbox, .. } = &*self.shared;
        let Some(outcome) = calls.expect(&request) else {
            return SendOutcome::NotSent(context.lost().await);
        };
        let UpstreamRequest { id, method, message, gate, .. } = request;
        let _unless_answered = CancelOnDrop { shared: &self.shared, id, method, gate: &gate };
        // If the child is gone, `outcome` ends too.
        let _ = outbox.send(Outgoing { message, gate: Some(gate.clone()) }).await;
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) if gate.shut() => SendOutcome::Unknown(context.lost().await),
            Err(_) => SendOutcome::NotSent(context.lost().await),
        }
    }

    pub async fn notify(&self, message: String) {
        let _ = self.shared.outbox.send(Outgoing { message, gate: None }).await;
    }

    /// A clause that quotes the end of the child's stderr, or nothing.
    pub fn stderr_clause(&self) -> String {
        self.shared.stderr.clause()
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Tells the server when nobody waits for a request any more.
struct CancelOnDrop<'a> {
    shared: &'a Shared,
    id: u64,
    method: &'static str,
    gate: &'a SendGate,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let was_in_flight = self.shared.calls.forget(self.id) && self.gate.shut();
        if was_in_flight && let Some(message) = UpstreamRequest::cancellation(self.method, self.id)
        {
            self.shared.outbox.reply(message);
            self.shared.abandoned.notify_one();
        }
    }
}

/// Resolves if, after a request was given up on, the child does not even answer a ping. A child
/// that does one thing at a time is silent while it works, so it is spared while work is awaited.
async fn hangs(shared: &Shared, ping_timeout: Duration) {
    loop {
        shared.abandoned.notified().await;
        let heard = shared.heard.notified();
        let asked = Instant::now();
        shared.outbox.reply(toolgate_wire::rpc::request(0, "ping", "{}"));
        if tokio::time::timeout(ping_timeout, heard).await.is_err()
            && !shared.calls.has_work_from(asked)
            // Its answer may be in the pipe.
            && !shared.memory.is_waiting()
        {
            return;
        }
    }
}

/// Runs the child's pipes until it exits or is stopped, and then ends its process group.
async fn supervise(
    shared: Arc<Shared>,
    mut child: Child,
    pipes: Pipes,
    outgoing: mpsc::Receiver<Outgoing>,
    ping_timeout: Duration,
    stop: CancellationToken,
) {
    let mut reading = tokio::spawn(pipes::read(Arc::clone(&shared), pipes.stdout));
    let mut draining = tokio::spawn(stderr::drain(Arc::clone(&shared), pipes.stderr));
    // Leaving this drops the writer, which closes the child's stdin: its cue to exit.
    let how = tokio::select! {
        () = stop.cancelled() => None,
        () = pipes::write(pipes.stdin, outgoing) => Some("closed its input"),
        _ = &mut reading => Some("closed its output"),
        _ = child.exit() => Some("exited"),
        () = hangs(&shared, ping_timeout) => Some("stopped answering"),
    };
    let mut cause = "it was stopped".to_owned();
    if let Some(how) = how {
        let mut status = None;
        let last_output = async {
            status = child.exit().await;
            if !reading.is_finished() {
                let _ = (&mut reading).await;
            }
            let _ = (&mut draining).await;
        };
        let _ = tokio::time::timeout(EXIT_GRACE, last_output).await;
        let how = status.map_or_else(|| how.to_owned(), |status| format!("exited ({status})"));
        cause = format!("its process {how}{}", shared.stderr.clause());
    }
    shared.context.lose(UpstreamError::unavailable(cause));
    shared.calls.close();
    child.end().await;
    reading.abort();
    draining.abort();
}
