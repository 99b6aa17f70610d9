//! Shows on stderr how far a long job is. A short one shows nothing.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use toolgate_store::ProgressFn;

pub struct ProgressLine {
    label: &'static str,
    next_update: Instant,
    /// A line on the terminal is waiting to be written over.
    is_drawn: bool,
}

impl ProgressLine {
    pub fn new(label: &'static str) -> Self {
        Self { label, next_update: Instant::now() + Duration::from_secs(1), is_drawn: false }
    }

    pub fn show(&mut self, describe: impl FnOnce() -> String) {
        if Instant::now() < self.next_update {
            return;
        }
        self.is_drawn = io::stderr().is_terminal();
        let end = if self.is_drawn { "\x1b[K\r" } else { "\n" };
        let _ = write!(io::stderr(), "{}: {}{end}", self.label, describe());
        // A log keeps every line, so it gets few.
        let pause = Duration::from_millis(if self.is_drawn { 200 } else { 5000 });
        self.next_update = Instant::now() + pause;
    }

    pub fn into_percentage(mut self) -> ProgressFn {
        Box::new(move |done, all| {
            self.show(|| format!("{:.0}%", 100.0 * done as f64 / all.max(1) as f64))
        })
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = write!(io::stderr(), "\x1b[K");
        }
    }
}
