//! Shows on stderr how far a long job is. A short one shows nothing.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use toolgate_store::ProgressFn;

pub struct Progress {
    doing: &'static str,
    next: Instant,
    /// A line on the terminal is waiting to be written over.
    is_drawn: bool,
}

impl Progress {
    pub fn new(doing: &'static str) -> Self {
        Self { doing, next: Instant::now() + Duration::from_secs(1), is_drawn: false }
    }

    pub fn show(&mut self, how_far: impl FnOnce() -> String) {
        if Instant::now() < self.next {
            return;
        }
        self.is_drawn = io::stderr().is_terminal();
        let (end, pause) = if self.is_drawn { ("\x1b[K\r", 200) } else { ("\n", 5000) };
        let _ = write!(io::stderr(), "{}: {}{end}", self.doing, how_far());
        self.next = Instant::now() + Duration::from_millis(pause);
    }

    pub fn of_all(mut self) -> ProgressFn {
        Box::new(move |done, all| {
            self.show(|| format!("{:.0}%", 100.0 * done as f64 / all.max(1) as f64))
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = write!(io::stderr(), "\x1b[K");
        }
    }
}
