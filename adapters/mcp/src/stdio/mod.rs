//! A server as a child process. All calls share its one pair of pipes.

mod calls;
mod pipes;
mod stderr;

use std::sync::Arc;
use std::time::Duration;

use calls::Calls;
use pipes::Outgoing;
use stderr::Tail;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Outcome, SendGate, UpstreamError};
use toolgate_config::Program;
use toolgate_process::{Child, Pipes};

use crate::transport::{Context, Request};

const OUTBOX_MESSAGES: usize = 256;
/// How long a dying child's last output and exit status are waited for.
const LAST_WORDS: Duration = Duration::from_millis(250);

pub struct Stdio {
    shared: Arc<Shared>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

struct Shared {
    context: Arc<Context>,
    calls: Calls,
    outbox: mpsc::Sender<Outgoing>,
    stderr: Tail,
}

impl Stdio {
    pub async fn start(program: &Program, context: Arc<Context>) -> Result<Self, UpstreamError> {
        let (child, pipes) = Child::spawn(program).await?;
        let (outbox, outgoing) = mpsc::channel(OUTBOX_MESSAGES);
        let shared =
            Arc::new(Shared { context, calls: Calls::new(), outbox, stderr: Tail::default() });
        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        let life = live(Arc::clone(&shared), child, pipes, outgoing, stop.clone());
        let when_done = stopped.clone().drop_guard();
        tokio::spawn(async move {
            life.await;
            drop(when_done);
        });
        Ok(Self { shared, stop, stopped })
    }

    pub async fn request(&self, request: Request) -> Outcome {
        let Request { id, method, message, progress, gate, .. } = request;
        let Shared { context, calls, outbox, .. } = &*self.shared;
        let Some(outcome) = calls.expect(id, progress) else {
            return Outcome::NotSent(context.lost().await);
        };
        let _unless_answered = Abandon { shared: &self.shared, id, method, gate: &gate };
        // If the child is gone, `outcome` ends too.
        let _ = outbox.send(Outgoing { message, gate: Some(gate.clone()) }).await;
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) if gate.shut() => Outcome::Unknown(context.lost().await),
            Err(_) => Outcome::NotSent(context.lost().await),
        }
    }

    pub async fn notify(&self, message: String) {
        let _ = self.shared.outbox.send(Outgoing { message, gate: None }).await;
    }

    /// A clause that quotes the end of the child's stderr, or nothing.
    pub fn last_words(&self) -> String {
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
struct Abandon<'a> {
    shared: &'a Shared,
    id: u64,
    method: &'static str,
    gate: &'a SendGate,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        let was_in_flight = self.shared.calls.forget(self.id) && self.gate.shut();
        if was_in_flight && let Some(message) = Request::cancellation(self.method, self.id) {
            let _ = self.shared.outbox.try_send(Outgoing { message, gate: None });
        }
    }
}

/// Runs the child's pipes until it exits or is stopped, and then ends its process group.
async fn live(
    shared: Arc<Shared>,
    mut child: Child,
    pipes: Pipes,
    outgoing: mpsc::Receiver<Outgoing>,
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
    };
    let mut cause = "it was stopped".to_owned();
    if let Some(how) = how {
        let mut status = None;
        let last_words = async {
            status = child.exit().await;
            if !reading.is_finished() {
                let _ = (&mut reading).await;
            }
            let _ = (&mut draining).await;
        };
        let _ = tokio::time::timeout(LAST_WORDS, last_words).await;
        let how = status.map_or_else(|| how.to_owned(), |status| format!("exited ({status})"));
        cause = format!("its process {how}{}", shared.stderr.clause());
    }
    shared.context.lose(UpstreamError::unavailable(cause));
    shared.calls.close();
    child.end().await;
    reading.abort();
    draining.abort();
}
