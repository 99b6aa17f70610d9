//! Runs the process for one call, and turns its output and exit status into the call's result.

use std::borrow::Cow;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{ErrorKind, SendOutcome, ToolCall, UpstreamError};
use toolgate_config::{CommandTool, Program};
use toolgate_core::cpu_bound;
use toolgate_core::memory::Claim;
use toolgate_oauth::Personalized;
use toolgate_process::{Child, ChildKind, Pipes};
use toolgate_wire::result::{json_result, text_result, tool_error};
use toolgate_wire::text::strip_bom;
use toolgate_wire::trace::TraceContext;
use toolgate_wire::{Era, json, stand_in};

use crate::argv;

const CHUNK_BYTES: usize = 32 << 10;
const STDERR_BYTES: usize = 8 << 10;
/// How long the pipes are read after the exit. What the program left running may hold them open.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// The exit status and the output of a process.
struct Finished {
    /// `None` if the process was not waited for, or the wait failed.
    status: Option<ExitStatus>,
    /// `None` if it went over `max_output`.
    stdout: Option<Vec<u8>>,
    /// Only its last lines.
    stderr: Vec<u8>,
}

pub async fn run(
    tool: &CommandTool,
    call: ToolCall<'_>,
    own: Option<&Personalized>,
    max_bytes: usize,
) -> SendOutcome {
    let arguments = call.arguments.unwrap_or("{}");
    let (child, pipes) = match start(tool, &call, own, arguments).await {
        Ok(started) => started,
        Err(error) => return SendOutcome::NotSent(error),
    };
    let input = tool.is_json.then(|| format!("{}\n", json::single_line(arguments.into())));
    // A write runs on past the limit: stopped halfway, nobody would know what it had done.
    let stops_at_limit = call.is_read;
    let mut running = ChildGuard(Some(child));
    let Finished { status, stdout, stderr } =
        communicate(&mut running, pipes, input, max_bytes, stops_at_limit, call.memory).await;
    if stdout.is_none() && stops_at_limit {
        let why = format!("it printed more than {max_bytes} bytes (`max_output`); ask for less");
        return SendOutcome::Unknown(UpstreamError::new(ErrorKind::TooLarge, why));
    }
    let Some(status) = status else {
        return SendOutcome::Unknown(UpstreamError::unavailable("its exit status was lost"));
    };
    let stdout = stdout.as_deref();
    match cpu_bound(stdout.map_or(0, <[u8]>::len), || result(tool, status, stdout, &stderr)) {
        Ok(result) => SendOutcome::Answered(Ok(result)),
        Err(error) => SendOutcome::Unknown(error),
    }
}

async fn start(
    tool: &CommandTool,
    call: &ToolCall<'_>,
    own: Option<&Personalized>,
    arguments: &str,
) -> Result<(Child, Pipes), UpstreamError> {
    let args = cpu_bound(arguments.len(), || argv::fill(tool, &call.relay.principal, arguments));
    let mut program =
        Program { args: args.map_err(UpstreamError::arguments)?, ..tool.program.clone() };
    if let Some(own) = own {
        own.apply_to(&mut program);
    }
    let context = call.passthrough.context.iter().flat_map(TraceContext::fields);
    program.env.extend(context.map(|(name, value)| (name.to_ascii_uppercase(), value)));
    if !call.gate.pass().await {
        return Err(UpstreamError::unavailable("the call was given up"));
    }
    // One missing program says nothing about the namespace's others.
    let started = Child::spawn(&program, ChildKind::Command).await;
    started.map_err(|error| UpstreamError { kind: ErrorKind::Rejected, ..error })
}

/// Writes `input` and reads both outputs at once, until the process exits.
async fn communicate(
    running: &mut ChildGuard,
    Pipes { mut stdin, mut stdout, stderr }: Pipes,
    input: Option<String>,
    max_bytes: usize,
    stops_at_limit: bool,
    memory: &Claim,
) -> Finished {
    let mut output = Vec::new();
    let mut errors = Vec::new();
    let overflow = CancellationToken::new();
    let has_exited = CancellationToken::new();
    let status = {
        let write = async move {
            if let Some(input) = input {
                // A program that has no use for its input may close it.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let keep_all = async {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = stdout.read(&mut buffer).await {
                if output.len() + length > max_bytes {
                    overflow.cancel();
                    continue;
                }
                output.extend_from_slice(buffer.get(..length).unwrap_or_default());
                // What is left in the pipe at the exit is little, and must be read in time.
                has_exited.run_until_cancelled(memory.hold_result(output.len())).await;
            }
        };
        let keep_end = |chunk: &[u8]| keep_last_lines(&mut errors, chunk);
        let mut pipes = pin!(async { tokio::join!(write, keep_all, drain(stderr, keep_end)) });
        tokio::select! {
            _ = &mut pipes => running.exit().await,
            status = running.exit() => {
                has_exited.cancel();
                let _ = timeout(EXIT_GRACE, pipes).await;
                status
            }
            () = overflow.cancelled(), if stops_at_limit => None,
        }
    };
    Finished { status, stdout: (!overflow.is_cancelled()).then_some(output), stderr: errors }
}

/// The tool's result, as JSON text, or why nobody can know what the program has done.
fn result(
    tool: &CommandTool,
    status: ExitStatus,
    stdout: Option<&[u8]>,
    stderr: &[u8],
) -> Result<String, UpstreamError> {
    // Output is passed on as it is, so a byte order mark stays and bad bytes are only marked.
    let text: Cow<'_, str> = match stdout.map(String::from_utf8_lossy) {
        None => stand_in::omitted("what it printed, which is over `max_output`").into(),
        Some(Cow::Owned(lossy)) => stand_in::mark_undecodable(&lossy).into(),
        Some(whole) => whole,
    };
    let printed =
        || labelled("stderr", &String::from_utf8_lossy(stderr)) + &labelled("stdout", &text);
    let Some(code) = status.code() else {
        return Err(UpstreamError::unavailable(format!("it was ended by {status}{}", printed())));
    };
    if !tool.success.contains(&code) {
        let message = format!("The command exited with status {code}.{}", printed());
        return Ok(tool_error(&message, Era::Legacy));
    }
    if !tool.is_json || stdout.is_none() {
        return Ok(text_result(&text, Era::Legacy));
    }
    let json = strip_bom(&text).trim();
    if !json::is_valid(json) {
        return Err(UpstreamError::malformed(format!("it did not print JSON{}", printed())));
    }
    Ok(json_result(json))
}

/// What came from a pipe, under its name, or nothing if that is blank.
fn labelled(pipe: &str, text: &str) -> String {
    match text.trim() {
        "" => String::new(),
        text => format!("\n{pipe}:\n{text}"),
    }
}

async fn drain(mut pipe: impl AsyncRead + Unpin, mut keep: impl FnMut(&[u8])) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        keep(buffer.get(..length).unwrap_or_default());
    }
}

/// Keeps the end of stderr. The cut is at white space, or part of a credential could remain and not
/// be recognised.
fn keep_last_lines(kept: &mut Vec<u8>, chunk: &[u8]) {
    kept.extend_from_slice(chunk);
    if let Some(excess) = kept.len().checked_sub(STDERR_BYTES) {
        let rest = || kept.iter().skip(excess);
        let to_break = rest()
            .position(|byte| *byte == b'\n')
            .or_else(|| rest().position(u8::is_ascii_whitespace));
        kept.drain(..excess + to_break.unwrap_or_default());
    }
}

/// Terminates the process, and all that it started, however the call ends.
struct ChildGuard(Option<Child>);

impl ChildGuard {
    async fn exit(&mut self) -> Option<ExitStatus> {
        self.0.as_mut()?.exit().await
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        if let Some(child) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(child.terminate());
        }
    }
}
