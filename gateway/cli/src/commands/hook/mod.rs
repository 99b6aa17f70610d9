//! `hook CLIENT`: answers one event of a client's hooks.
//!
//! A hook runs twice for each tool call, and compiling a policy and opening the store take longer
//! than a user should wait that often. So the command hands its event to the deployment's
//! [`resident`] process over a [`socket`], and starts that process if there is none. Where none can
//! run, the command does the same work itself. With `--url` it asks a shared gateway ([`remote`]).
//!
//! Most clients run a call whose hook has failed. So whatever goes wrong here, a panic or a hang
//! included, ends in the answer that stops the call.

mod remote;
mod resident;
mod socket;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
pub use socket::stop_residents;
use socket::{Request, Socket};
use strum::VariantNames;
use toolgate_config::{Config, Diagnostic, Loaded, Purpose, Severity, main_file};
use toolgate_hooks::{Answer, HookClient};
use toolgate_wire::text::{decode, printable};
use url::Url;

use crate::args::PrincipalArgs;
use crate::error::Error;

/// An event after a read holds the whole file, or a picture in Base64.
const MAX_EVENT_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, clap::Args)]
pub struct HookArgs {
    #[arg(ignore_case = true, value_parser = client_parser())]
    client: HookClient,
    /// Ask the shared gateway at this address, with the key in TOOLGATE_KEY
    #[arg(long, conflicts_with = "principal")]
    url: Option<Url>,
    /// Certificates to trust for --url, besides the system's
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    caller: PrincipalArgs,
    /// Be the process that answers this deployment's hooks
    #[arg(long, hide = true)]
    resident: bool,
}

fn client_parser() -> impl TypedValueParser<Value = HookClient> {
    PossibleValuesParser::new(HookClient::VARIANTS).try_map(|name| name.to_lowercase().parse())
}

#[derive(Debug, thiserror::Error)]
enum HookError {
    #[error("the event cannot be read: {0}")]
    Input(io::Error),
    #[error("the event is over the limit of 64 MiB")]
    TooLarge,
    #[error("the event is not UTF-8")]
    Encoding,
    #[error("its configuration cannot be used: {0}")]
    Configuration(String),
    #[error("{0}")]
    Setup(#[from] Error),
    #[error("the process that answers hooks has stopped: {0}")]
    Resident(io::Error),
    #[error("the gateway cannot be asked: {0}")]
    Remote(String),
    #[error("it has not come to a verdict in time")]
    NoVerdict,
}

pub fn hook(config: &Path, args: HookArgs) -> ExitCode {
    let config = std::path::absolute(main_file(config)).unwrap_or_else(|_| config.into());
    if args.resident {
        // The command that has started this process meets the same error, and reports it.
        return resident::run(&config).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let client = args.client;
    let mut bytes = Vec::new();
    let answer = read_event(&mut bytes).and_then(|event| answer_in_time(config, args, event));
    let answer = answer.unwrap_or_else(|error| {
        // Even a part of an event can say in which form it is to be answered.
        client.failure(&String::from_utf8_lossy(&bytes), &printable(&error.to_string()))
    });
    // A client that has gone needs no answer.
    let _ = io::stdout().write_all(answer.stdout.as_bytes()).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(answer.stderr.as_bytes());
    ExitCode::from(answer.status)
}

fn read_event(bytes: &mut Vec<u8>) -> Result<String, HookError> {
    let mut stdin = io::stdin().take(MAX_EVENT_BYTES as u64 + 1);
    stdin.read_to_end(bytes).map_err(HookError::Input)?;
    if bytes.len() > MAX_EVENT_BYTES {
        return Err(HookError::TooLarge);
    }
    Ok(decode(bytes).map_err(|_| HookError::Encoding)?.into_owned())
}

fn answer_in_time(config: PathBuf, args: HookArgs, event: String) -> Result<Answer, HookError> {
    let deadline = args.client.deadline(&event);
    let (sender, answer) = mpsc::sync_channel(1);
    let work = move || sender.send(find_answer(&config, &args, &event));
    std::thread::Builder::new().spawn(work).map_err(Error::Process)?;
    answer.recv_timeout(deadline).map_err(|_| HookError::NoVerdict)?
}

fn find_answer(config: &Path, args: &HookArgs, event: &str) -> Result<Answer, HookError> {
    let request = Request {
        client: <&str>::from(args.client).to_owned(),
        principal: args.caller.name().to_owned(),
        home: std::env::home_dir(),
        project: project_of(args.client),
    };
    if let Some(url) = &args.url {
        return remote::ask(url, args.ca_file.clone(), &request, event);
    }
    let main = usable(toolgate_config::load(config, Purpose::ReadState))?;
    let socket = Socket::of(&main.gateway).map_err(Error::Process)?;
    if let Some(answer) = socket.ask(&request, event).map_err(HookError::Resident)? {
        return Ok(answer);
    }
    if resident::start(config, args.client)
        && let Some(answer) = socket.ask(&request, event).map_err(HookError::Resident)?
    {
        return Ok(answer);
    }
    resident::answer_alone(config, request, event)
}

/// An event's own folder follows the agent's `cd`, so the hook's surroundings tell the project.
fn project_of(client: HookClient) -> Option<PathBuf> {
    let variable = match client {
        HookClient::ClaudeCode => "CLAUDE_PROJECT_DIR",
        HookClient::Gemini => "GEMINI_PROJECT_DIR",
        // Codex runs its hooks in the session's folder.
        HookClient::Codex => return std::env::current_dir().ok(),
        // Their events name it.
        HookClient::Cline | HookClient::Cursor => return None,
    };
    std::env::var(variable).ok().map(PathBuf::from)
}

/// The configuration, unless it has an error that bears on hooks. One in a namespace or an agent's
/// contract does not, and must not keep an agent from its own tools.
fn usable(loaded: Loaded) -> Result<Config, HookError> {
    let gateway = &loaded.config.gateway;
    let is_apart = |problem: &Diagnostic| {
        let mut file_and_folder = problem.file.iter().flat_map(|file| file.ancestors().take(2));
        file_and_folder.any(|path| {
            path.parent() == Some(&gateway.folder)
                && (path.ends_with("namespaces") || path.ends_with("agents"))
        })
    };
    let mut errors = loaded.diagnostics.iter().filter(|it| it.severity == Severity::Error);
    match errors.find(|problem| !is_apart(problem)) {
        Some(error) => {
            let words = loaded.config.secrets.redact(&error.to_string()).into_owned();
            Err(HookError::Configuration(words))
        }
        None if gateway.is_state_known => Ok(loaded.config),
        None => Err(HookError::Configuration("it does not say where its state is".into())),
    }
}
