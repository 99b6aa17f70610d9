//! Keeps a server that prints without end from filling the gateway's log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);

/// Lets a number of lines into the log each minute, and counts the rest.
pub struct Chatter {
    namespace: String,
    max_lines: usize,
    window: Mutex<Window>,
}

struct Window {
    began: Instant,
    lines: usize,
}

impl Chatter {
    pub fn new(namespace: &str, max_lines: usize) -> Self {
        let window = Mutex::new(Window { began: Instant::now(), lines: 0 });
        Self { namespace: namespace.to_owned(), max_lines, window }
    }

    /// Counts a line.
    pub fn may_log(&self) -> bool {
        let Self { namespace, max_lines, .. } = self;
        let mut window = self.window.lock();
        if window.began.elapsed() >= WINDOW {
            if let Some(lines @ 1..) = window.lines.checked_sub(*max_lines) {
                tracing::info!(namespace, lines, "left some of its output out of the log");
            }
            *window = Window { began: Instant::now(), lines: 0 };
        }
        window.lines += 1;
        if window.lines == max_lines + 1 {
            tracing::info!(namespace, "only {max_lines} lines of its output are logged a minute");
        }
        window.lines <= *max_lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_allowance_is_whole_again_after_a_minute() {
        let chatter = Chatter::new("a", 3);
        for _ in 0..2 {
            assert_eq!((0..10).filter(|_| chatter.may_log()).count(), 3);
            tokio::time::advance(WINDOW).await;
        }
    }
}
