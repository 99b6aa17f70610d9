//! Logs on stderr. A thread of their own writes them, and drops lines before it would let a stuck
//! pipe hold up a call. The ledger is the record that loses nothing.

use std::io::{self, Write};

use toolgate_config::{Diagnostic, Severity};
use toolgate_core::Secrets;
use toolgate_output::{scrub_json, scrub_text};
use toolgate_wire::text::printable;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::args::{LogArgs, LogFormat, LogLevel};
use crate::error::Error;
use crate::output::wants_colour;

const BUFFERED_LINES: usize = 4096;
const BURST_BYTES: usize = 32 << 10;
const BATCH_DELAY: std::time::Duration = std::time::Duration::from_millis(2);

pub struct Logs {
    format: LogFormat,
    secrets: Secrets,
    /// Flushes when it is dropped.
    writer: WorkerGuard,
}

impl Logs {
    pub fn start(args: &LogArgs, is_server: bool, secrets: Secrets) -> Self {
        let level = match args.log_level {
            Some(LogLevel::Off) => LevelFilter::OFF,
            Some(LogLevel::Error) => LevelFilter::ERROR,
            Some(LogLevel::Warn) => LevelFilter::WARN,
            Some(LogLevel::Info) => LevelFilter::INFO,
            Some(LogLevel::Debug) => LevelFilter::DEBUG,
            None if is_server => LevelFilter::INFO,
            None => LevelFilter::ERROR,
        };
        let format = args.log_format;
        let (sink, writer) = NonBlockingBuilder::default()
            .buffered_lines_limit(BUFFERED_LINES)
            .thread_name("log")
            .finish(RedactingWriter { secrets: secrets.clone(), format, pending: Vec::new() });
        // Libraries' own events could show a URL or a header.
        let own_events =
            tracing_subscriber::registry().with(Targets::new().with_target("toolgate", level));
        let lines = tracing_subscriber::fmt::layer().with_writer(sink).with_target(false);
        match format {
            LogFormat::Text => own_events.with(lines.with_ansi(wants_colour(&io::stderr()))).init(),
            LogFormat::Json => own_events.with(lines.json().flatten_event(true)).init(),
        }
        Self { format, secrets, writer }
    }

    /// Shows the configuration's problems.
    pub fn report(&self, problems: &[Diagnostic]) {
        for problem in problems {
            let file = problem.file.as_ref().map(|file| file.to_string_lossy());
            let file = file.as_deref();
            let line = problem.line;
            let help = problem.help.as_deref();
            match (self.format, problem.severity) {
                (LogFormat::Text, _) => {
                    let text = problem.render(wants_colour(&io::stderr()));
                    let _ = writeln!(io::stderr(), "{}\n", self.secrets.redact(&text));
                }
                (_, Severity::Error) => tracing::error!(file, line, help, "{}", problem.message),
                (_, Severity::Warning) => tracing::warn!(file, line, help, "{}", problem.message),
            }
        }
    }

    /// Makes `error` the last thing on stderr.
    pub fn end_with(self, error: &Error) {
        if self.format == LogFormat::Json {
            return tracing::error!("{error}");
        }
        drop(self.writer);
        let _ = writeln!(
            io::stderr(),
            "error: {}",
            printable(&self.secrets.redact(&error.to_string()))
        );
    }
}

/// Takes whole lines, and writes each burst of them to stderr at once.
struct RedactingWriter {
    secrets: Secrets,
    format: LogFormat,
    pending: Vec<u8>,
}

impl Write for RedactingWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let line_to_keep = match self.format {
            LogFormat::Text => {
                let text = self.secrets.redact(&text);
                scrub_text(&text).unwrap_or_else(|| text.into_owned())
            }
            LogFormat::Json => {
                let json = self.secrets.redact_json(text.into());
                scrub_json(&json).unwrap_or(json)
            }
        };
        self.pending.extend(line_to_keep.bytes());
        if self.pending.len() >= BURST_BYTES {
            self.flush()?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        // There is nowhere to report a broken stderr.
        let _ = io::stderr().write_all(&self.pending);
        // The next lines gather meanwhile. Waking this thread for each line would make a call cost
        // a fifth more.
        if (1..BURST_BYTES).contains(&self.pending.len()) {
            std::thread::sleep(BATCH_DELAY);
        }
        self.pending.clear();
        Ok(())
    }
}
