//! `call`: the same path as a client's call, from a shell.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_catalog::{Builtin, canonical_name};
use toolgate_config::{Config, Namespace};
use toolgate_engine::{CallRequest, Caller, Origin, Progress, Prompter, Relay, Reply};
use toolgate_ops::namespaces::with_fallbacks;
use toolgate_server::{MAX_MESSAGE_BYTES, Requester};
use toolgate_wire::Era;
use toolgate_wire::call::{CallParams, CallParamsError, MAX_KEY_BYTES, is_run_name};
use toolgate_wire::json::{Object, single_line};
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::{decode, printable, strip_bom};

use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::CallArgs;
use crate::error::Error;
use crate::process::{block_on, with_engine};

pub fn call(
    config: &Arc<Config>,
    CallArgs { tool, args, run, idempotency_key, compensates, client, format }: CallArgs,
) -> CommandResult {
    if run.as_deref().is_some_and(|run| !is_run_name(run)) {
        return Err(Error::Usage(format!("--run: {}", CallParamsError::BadRun)));
    }
    if idempotency_key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        return Err(Error::Usage(format!("--idempotency-key: {}", CallParamsError::BadKey)));
    }
    let origin = match compensates {
        Some(id) => Origin::Compensation(block_on(super::ledger::find_call(config, &id))?.id),
        None => Origin::Client,
    };
    let Requester { principal, endpoint } = client.requester(config)?;
    // The tool may be in any namespace that the endpoint serves.
    let may_be_anywhere = endpoint.namespace.is_some()
        || !endpoint.agents.is_empty()
        || Builtin::named(&tool).is_some_and(|own| own != Builtin::ReadArtifact);
    let caller = Caller {
        principal,
        endpoint,
        client: Some(concat!("toolgate-cli/", env!("CARGO_PKG_VERSION")).to_owned()),
        era: Era::Modern,
        named_run: run,
        session_run: None,
    };
    let params = CallParams {
        name: tool.clone(),
        arguments: Some(read_arguments(args)?),
        idempotency_key,
        ..Default::default()
    };
    let cancel = CancellationToken::new();
    let request = CallRequest {
        caller,
        params: Ok(params),
        origin: origin.clone(),
        cancel: cancel.clone(),
        progress: Some(Arc::new(show_progress) as Progress),
        prompter: Prompter::None,
        relay: Relay::default(),
        memory: None,
    };

    let is_prefixed = config.namespaces.iter().any(|namespace| namespace.is_prefix_of(&tool));
    let reaches = client.reaches(config);
    // Only the namespaces that could have the tool are started.
    let could_own = move |namespace: &Namespace| {
        if origin != Origin::Client {
            tool.starts_with(&canonical_name(&namespace.name, ""))
        } else if may_be_anywhere {
            reaches(namespace)
        } else if is_prefixed {
            namespace.is_prefix_of(&tool)
        } else {
            namespace.prefix.is_empty()
        }
    };
    with_engine(config, with_fallbacks(config, &could_own), async |engine, _, mut signals| {
        let settled = signals.cancelling(&cancel, engine.call(request)).await;
        match settled.reply {
            Reply::Result(result) => verdict_after_output(
                Verdict::good_if(settled.succeeded),
                print(result, format.json),
            ),
            Reply::Error(error) => Err(Error::UnknownTool(error.message)),
            Reply::None => Err(Error::Interrupted),
        }
    })
}

pub(super) fn read_arguments(text: String) -> Result<String, Error> {
    read_json("--args", text)
}

/// The JSON that was given for `option`, or that on stdin if `-` was.
pub(super) fn read_json(option: &str, given: String) -> Result<String, Error> {
    let unusable = |why: String| Error::Usage(format!("{option} {why}"));
    let text = if given == "-" { read_stdin().map_err(unusable)? } else { given };
    // An argument arrives decoded, and still has the mark of a file that a shell put there.
    let json = strip_bom(&text).trim();
    serde_json::from_str::<&serde_json::value::RawValue>(json).map_err(|error| {
        unusable(format!(
            r#"is not JSON: {error}; write it like {option} '{{"path": "notes.md"}}'"#
        ))
    })?;
    Ok(json.to_owned())
}

fn read_stdin() -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| format!("cannot be read: {error}"))?;
    let text = decode(&bytes).map_err(|_| "cannot be read: stream did not contain valid UTF-8")?;
    if bytes.len() > MAX_MESSAGE_BYTES {
        return Err("is over the limit of 4 MiB".into());
    }
    Ok(text.into_owned())
}

fn show_progress(params: &str) {
    if let Some(message) = Object::parse(params).ok().and_then(|params| params.string("message")) {
        let _ = writeln!(io::stderr(), "{}", printable(&message));
    }
}

fn print(result: String, as_json: bool) -> io::Result<()> {
    let out = &mut io::stdout().lock();
    let parsed = match ToolResult::parse(&result) {
        Ok(parsed) if !as_json => parsed,
        _ => return writeln!(out, "{}", single_line(result)),
    };
    let mut blocks = parsed.content();
    if blocks.is_empty() {
        blocks.extend(parsed.structured());
    }
    for json in blocks {
        let block = Object::parse(json).unwrap_or_default();
        let is_text = block.string("type").as_deref() == Some("text");
        let text = match block.string("text") {
            Some(text) if is_text => text,
            _ => json.into(),
        };
        if out.is_terminal() {
            // A tool's output must not be able to drive the terminal.
            text.lines()
                .try_for_each(|line| writeln!(out, "{}", printable(&line.replace('\t', "    "))))?;
        } else {
            writeln!(out, "{}", text.strip_suffix('\n').unwrap_or(&text))?;
        }
    }
    Ok(())
}
