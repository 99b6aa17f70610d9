//! A child's stdin and stdout: one message a line.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{join_all, poll_immediate};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use toolgate_adapter::{SendGate, SendOutcome, UpstreamError};
use toolgate_core::cpu_bound;
use toolgate_core::memory::Claim;
use toolgate_wire::json::single_line;
use toolgate_wire::lines::{Line, LineSplitter};

use super::{OUTBOX_MESSAGES, Shared};
use crate::inbound::{Replier, id_of_unreadable};

pub struct Outgoing {
    pub message: String,
    pub gate: Option<SendGate>,
}

impl Outgoing {
    async fn is_cleared(&self) -> bool {
        match &self.gate {
            Some(gate) => gate.is_cleared().await,
            None => true,
        }
    }
}

/// The one writer, so that an abandoned call can never leave half a line in the pipe. Returns when
/// the pipe breaks.
///
/// A call's clearance may take a round trip to the store, so all that are queued ask together.
pub async fn write(mut stdin: ChildStdin, mut outgoing: mpsc::Receiver<Outgoing>) {
    let mut queued = Vec::new();
    while !queued.is_empty() || outgoing.recv_many(&mut queued, OUTBOX_MESSAGES).await > 0 {
        let verdicts = join_all(queued.iter().map(Outgoing::is_cleared)).await;
        let judged = std::mem::take(&mut queued).into_iter().zip(verdicts);
        let mut cleared = judged.filter_map(|(message, is_cleared)| is_cleared.then_some(message));
        while let Some(message) = cleared.next() {
            let mut writing = pin!(write_cleared(&mut stdin, message));
            let written = match poll_immediate(&mut writing).await {
                Some(written) => written,
                None => {
                    // The pipe is full, and the others may be stopped while they wait for it.
                    queued.extend(&mut cleared);
                    writing.await
                }
            };
            if written.is_err() {
                return;
            }
        }
    }
}

async fn write_cleared(stdin: &mut ChildStdin, outgoing: Outgoing) -> io::Result<()> {
    let Outgoing { message, gate } = outgoing;
    let line = single_line(message) + "\n";
    if gate.as_ref().is_some_and(|gate| !gate.pass_cleared()) {
        return Ok(());
    }
    // The first write is made apart, as only its failure shows that nothing was sent.
    let first = stdin.write(line.as_bytes()).await;
    if let (Err(_), Some(gate)) = (&first, gate) {
        gate.retract();
    }
    stdin.write_all(line.as_bytes().get(first?..).unwrap_or_default()).await
}

pub async fn read(shared: Arc<Shared>, stdout: ChildStdout) {
    let limit = shared.context.max_message_bytes;
    let memory = &shared.memory;
    each_line(stdout, limit, Some(memory), |line| match line {
        Line::Whole(line) if line.trim_ascii().is_empty() => {}
        Line::Whole(line) => {
            shared.heard.notify_waiters();
            let Shared { calls, context, outbox, .. } = &*shared;
            cpu_bound(line.len(), || calls.deliver(&line, memory, context, outbox));
        }
        Line::TooLong { head, tail } => match id_of_unreadable(&head, &tail) {
            Some(id) => {
                shared.calls.finish(id, SendOutcome::Unknown(UpstreamError::too_large(limit)))
            }
            None if !shared.context.chatter.may_log() => {}
            None => {
                let namespace = &shared.context.namespace;
                tracing::warn!(namespace, "skipped a line of output that is over `max_message`");
            }
        },
    })
    .await;
}

impl Replier for mpsc::Sender<Outgoing> {
    fn reply(&self, message: String) {
        let _ = self.try_send(Outgoing { message, gate: None });
    }
}

/// Returns when the pipe ends. It reads on only when `memory`, if given, has room for the line.
pub async fn each_line(
    pipe: impl AsyncRead + Unpin,
    max_bytes: usize,
    memory: Option<&Claim>,
    mut handle: impl FnMut(Line),
) {
    let mut pipe = BufReader::with_capacity(32 << 10, pipe);
    let mut splitter = LineSplitter::new(max_bytes);
    while let Ok(mut chunk @ [_, ..]) = pipe.fill_buf().await {
        let length = chunk.len();
        while !chunk.is_empty() {
            let line = splitter.next(&mut chunk);
            if let Some(memory) = memory {
                let bytes = match &line {
                    Some(Line::Whole(line)) => line.len(),
                    Some(Line::TooLong { .. }) | None => splitter.held_bytes(),
                };
                memory.hold_only_result(bytes).await;
            }
            line.into_iter().for_each(&mut handle);
        }
        pipe.consume(length);
    }
    splitter.finish().into_iter().for_each(handle);
}
