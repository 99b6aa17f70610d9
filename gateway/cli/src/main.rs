//! The `toolgate` binary. Data goes to stdout and logs to stderr. Exit status 0 is success, 1 a
//! finding or failure, and 2 wrong usage.

mod adapters;
mod args;
mod browser;
mod checkout;
mod clients;
mod commands;
mod drafting;
mod error;
mod logging;
mod output;
mod process;
mod progress;
mod reload;
mod survey;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use args::{Args, Command, LogArgs};
use clap::{CommandFactory, Parser};
use commands::{Depth, Verdict};
use error::Error;
use logging::Logs;
use reload::Watch;
use toolgate_config::Purpose;
use toolgate_process::{reaper, sandbox};

use crate::commands::KeysCommand;

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == sandbox::HELPER) {
        let _ = writeln!(
            std::io::stderr(),
            "toolgate: {}",
            sandbox::confine(std::env::args_os().skip(2))
        );
        return ExitCode::from(126);
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == reaper::ARGUMENT) {
        reaper::run();
        return ExitCode::SUCCESS;
    }
    let Args { config, log, command } = Args::parse();
    let mut logs = None;
    match start(command.unwrap_or(Command::Serve), &config, &log, &mut logs) {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Bad) => ExitCode::FAILURE,
        // As in `toolgate ledger list | head`.
        Err(Error::Output(error)) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let status = if error.is_usage() { 2 } else { 1 };
            logs.unwrap_or_else(|| Logs::start(&log, false, Default::default())).end_with(&error);
            ExitCode::from(status)
        }
    }
}

/// Logging starts once the secrets are known.
fn start(
    command: Command,
    config: &Path,
    log: &LogArgs,
    logs: &mut Option<Logs>,
) -> Result<Verdict, Error> {
    let config = &match &command {
        Command::Stdio { project_entry: Some(name), .. } => {
            clients::project_with_entry(name)?.join(config)
        }
        _ => config.to_owned(),
    };
    let mut source = None;
    match &command {
        Command::Init(format) => return commands::init(config, *format),
        Command::Completions { shell } => return print_completions(*shell),
        Command::Add(_) => commands::begin_deployment(config),
        Command::Import(import) => source = Some(import.prepare(config)?),
        _ => {}
    }
    let (purpose, draft) = match &command {
        Command::Check { .. }
        | Command::Accept(_)
        | Command::Suspend(_)
        | Command::Resume { .. }
        | Command::Eval(_)
        | Command::Connect(_) => (Purpose::Check, None),
        Command::Policy(policy) => (Purpose::Check, policy.policies.as_deref()),
        Command::Ledger(_)
        | Command::Trace(_)
        | Command::Approvals(_)
        | Command::Keys(_)
        | Command::Console(_) => (Purpose::ReadState, None),
        _ => (Purpose::Run, None),
    };
    let watch = Watch::new(config.into());
    let loaded = toolgate_config::load_with_policies(config, purpose, draft);
    let is_server = matches!(command, Command::Serve | Command::Stdio { .. });
    let logs = logs.insert(Logs::start(log, is_server, loaded.config.secrets.clone()));
    let is_sound = !loaded.has_errors();
    let is_usable = match command {
        Command::Check { .. } | Command::Accept(_) => true,
        // A broken policy must not stand in the way of stopping something.
        Command::Suspend(_)
        | Command::Resume { .. }
        | Command::Keys(KeysCommand::Revoke { .. }) => loaded.config.gateway.is_state_known,
        _ => is_sound,
    };
    if !matches!(command, Command::Check { .. } | Command::Accept(_)) {
        logs.report(&loaded.diagnostics);
    }
    let config = &Arc::new(loaded.config);
    match command {
        Command::Init(_) | Command::Completions { .. } => Ok(Verdict::Good),
        _ if !is_usable => Ok(Verdict::Bad),
        Command::Accept(accept) => {
            commands::accept(config, &loaded.diagnostics, loaded.losses, &accept, logs)
        }
        Command::Add(add) => commands::add(config, &add, logs),
        Command::Check { strict, live, format } => {
            commands::check(config, loaded.diagnostics, Depth { strict, live }, format)
        }
        Command::Keys(keys) => commands::keys(config, keys),
        Command::Login(login) => commands::login(config, &login),
        Command::Serve => commands::serve(config, watch),
        Command::Run(run) => commands::run(config, run),
        Command::Eval(eval) => commands::eval(config, eval, logs),
        Command::Stdio { client, .. } => commands::stdio(config, watch, &client),
        Command::Tools { client, format } => commands::tools(config, &client, format),
        Command::Call(call) => commands::call(config, call),
        Command::Lock(lock) => commands::lock(config, lock),
        Command::Policy(policy) => commands::policy(config, policy),
        Command::Approvals(approvals) => commands::approvals(config, approvals),
        Command::Suspend(suspend) => commands::suspend(config, suspend),
        Command::Resume { kind, name, operator } => {
            commands::resume(config, kind, &name, &operator)
        }
        Command::Ledger(ledger) => commands::ledger(config, ledger),
        Command::Trace(trace) => commands::trace(config, trace),
        Command::Import(import) => source
            .map_or(Ok(Verdict::Bad), |source| commands::import(config, &import, source, logs)),
        Command::Connect(connect) => commands::connect(config, &connect),
        Command::Doctor { names, format } => commands::doctor(config, &names, format),
        Command::Console(console) => commands::console(config, watch, &console, logs),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<Verdict, Error> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "toolgate", &mut script);
    Ok(std::io::stdout().write_all(&script).map(|()| Verdict::Good)?)
}
