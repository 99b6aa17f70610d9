//! One process, from its start to the result that it comes to.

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
use toolgate_process::{Child, Kind, Pipes};
use toolgate_wire::result::{json_result, text_result, tool_error};
use toolgate_wire::trace::Context;
use toolgate_wire::{Era, json, stand_in};

use crate::argv;

const STDERR_BYTES: usize = 8 << 10;
/// How long the pipes are read after the exit. What the program left running may hold them open.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub async fn run(tool: &CommandTool, call: ToolCall<'_>, max_bytes: usize) -> SendOutcome {
    let arguments = call.arguments.unwrap_or("{}");
    let mut program = match cpu_bound(arguments.len(), || argv::fill(tool, arguments)) {
        Ok(args) => Program { args, ..tool.program.clone() },
        Err(unfit) => return SendOutcome::NotSent(UpstreamError::arguments(unfit)),
    };
    program.env.extend(call.delegation.into_iter().flat_map(|own| own.env.clone()));
    let context = call.passthrough.context.iter().flat_map(Context::fields);
    program.env.extend(context.map(|(name, value)| (name.to_ascii_uppercase(), value)));
    if !call.gate.pass().await {
        return SendOutcome::NotSent(UpstreamError::unavailable("the call was given up"));
    }
    let (child, Pipes { mut stdin, stdout, stderr }) =
        match Child::spawn(&program, Kind::Command).await {
            Ok(started) => started,
            // One missing program says nothing about the namespace's others.
            Err(error) => {
                return SendOutcome::NotSent(UpstreamError { kind: ErrorKind::Rejected, ..error });
            }
        };
    let (mut running, mut output, mut errors) = (Running(Some(child)), Vec::new(), Vec::new());
    let overflow = CancellationToken::new();
    let status = {
        let input = async move {
            if tool.is_json {
                // A program that has no use for its input may close it.
                let _ = stdin
                    .write_all(format!("{}\n", json::single_line(arguments.into())).as_bytes())
                    .await;
            }
        };
        let keep_all = |chunk: &[u8]| match output.len() + chunk.len() > max_bytes {
            true => overflow.cancel(),
            false => output.extend_from_slice(chunk),
        };
        let keep_end = |chunk: &[u8]| keep_last_lines(&mut errors, chunk);
        let mut pipes =
            pin!(async { tokio::join!(input, drain(stdout, keep_all), drain(stderr, keep_end)) });
        tokio::select! {
            _ = &mut pipes => running.exit().await,
            status = running.exit() => {
                let _ = timeout(LAST_WORDS, pipes).await;
                status
            }
            // A write runs on: stopped halfway, nobody would know what it had done.
            () = overflow.cancelled(), if call.is_read => None,
        }
    };
    let output = match overflow.is_cancelled() {
        true if call.is_read => {
            let why =
                format!("it printed more than {max_bytes} bytes (`max_output`); ask for less");
            return SendOutcome::Unknown(UpstreamError::new(ErrorKind::TooLarge, why));
        }
        true => None,
        false => Some(output),
    };
    let Some(status) = status else {
        return SendOutcome::Unknown(UpstreamError::unavailable("its exit status was lost"));
    };
    cpu_bound(output.as_ref().map_or(0, Vec::len), || conclude(tool, status, output, &errors))
}

fn conclude(
    tool: &CommandTool,
    status: ExitStatus,
    output: Option<Vec<u8>>,
    errors: &[u8],
) -> SendOutcome {
    let text: Cow<'_, str> = match output.as_deref().map(String::from_utf8_lossy) {
        None => stand_in::omitted("what it printed, which is over `max_output`").into(),
        Some(Cow::Owned(lossy)) => stand_in::mark_undecodable(&lossy).into(),
        Some(whole) => whole,
    };
    let errors = String::from_utf8_lossy(errors);
    let said = [("stderr", errors.trim()), ("stdout", text.trim())].into_iter();
    let said = || {
        String::from_iter(
            said.filter(|(_, words)| !words.is_empty())
                .map(|(pipe, words)| format!("\n{pipe}:\n{words}")),
        )
    };
    let json = text.trim_start_matches('\u{feff}').trim();
    let result = match status.code() {
        None => {
            return SendOutcome::Unknown(UpstreamError::unavailable(format!(
                "it was ended by {status}{}",
                said()
            )));
        }
        Some(code) if !tool.success.contains(&code) => {
            tool_error(&format!("The command exited with status {code}.{}", said()), Era::Legacy)
        }
        Some(_) if !tool.is_json || output.is_none() => text_result(&text, Era::Legacy),
        Some(_) if json::is_valid(json) => json_result(json),
        Some(_) => {
            return SendOutcome::Unknown(UpstreamError::malformed(format!(
                "it did not print JSON{}",
                said()
            )));
        }
    };
    SendOutcome::Answered(Ok(result))
}

async fn drain(mut pipe: impl AsyncRead + Unpin, mut keep: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 32 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        keep(buffer.get(..length).unwrap_or_default());
    }
}

/// It cuts at white space, or part of a credential could remain and not be recognised.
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

/// However the call ends, the process and all that it started end with it.
struct Running(Option<Child>);

impl Running {
    async fn exit(&mut self) -> Option<ExitStatus> {
        self.0.as_mut()?.exit().await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let (Some(child), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(child.terminate());
        }
    }
}
