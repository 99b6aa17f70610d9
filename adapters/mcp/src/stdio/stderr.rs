//! A child's stderr: always drained, so that it never blocks, with its end kept for errors.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::process::ChildStderr;
use toolgate_wire::lines::Line;

use super::Shared;
use super::pipes::each_line;
use crate::chatter::Chatter;

/// In a minute, at the level `debug`.
const MAX_LOGGED_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 16 << 10;
/// Enough for a stack trace to keep the line that names the error.
const TAIL_BYTES: usize = 1500;

#[derive(Default)]
pub struct Tail(Mutex<VecDeque<String>>);

impl Tail {
    fn push(&self, line: String) {
        let mut lines = self.0.lock();
        lines.push_back(line);
        let mut bytes: usize = lines.iter().map(|line| line.len() + 3).sum();
        while bytes > TAIL_BYTES
            && let Some(oldest) = lines.pop_front()
        {
            bytes -= oldest.len() + 3;
        }
    }

    pub fn clause(&self) -> String {
        match self.0.lock().make_contiguous() {
            [] => String::new(),
            lines => format!("; its stderr ends: {}", lines.join(" | ")),
        }
    }
}

pub async fn drain(shared: Arc<Shared>, stderr: ChildStderr) {
    let chatter = Chatter::new(&shared.context.namespace, MAX_LOGGED_LINES);
    each_line(stderr, MAX_LINE_BYTES, None, |line| {
        let line = match line {
            Line::Whole(line) => {
                let text = shared.context.text(&line);
                shared.context.quote(shared.inherited_credentials.redact(&text).as_bytes())
            }
            // Its ends could hold part of a credential, which would not be recognised.
            Line::TooLong { .. } => "(a very long line)".to_owned(),
        };
        if !line.is_empty() {
            if tracing::enabled!(tracing::Level::DEBUG) && chatter.may_log() {
                tracing::debug!(namespace = shared.context.namespace, stderr = line);
            }
            shared.stderr.push(line);
        }
    })
    .await;
}
