//! The `toolgate` binary. Data goes to stdout and logs to stderr. Exit status 0 is success, 1 a
//! finding or failure, and 2 wrong usage.

mod adapters;
mod args;
mod auditing;
mod browser;
mod checkout;
mod clients;
mod commands;
mod drafting;
mod error;
mod logging;
mod output;
mod packages;
mod process;
mod progress;
mod reload;
mod signals;
mod spreadsheet;
mod survey;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use args::{Cli, Command, LogArgs};
use clap::{CommandFactory, Parser};
use commands::{CheckOptions, Verdict};
use error::Error;
use logging::Logs;
use reload::Reloader;
use toolgate_config::Purpose;
use toolgate_process::{reaper, sandbox};

use crate::commands::KeysCommand;

/// What one thread frees here, another can use. The C library keeps it for the thread that freed it,
/// so that a process would grow to the sum of its threads' largest calls, whatever `limits.memory` is.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    toolgate_http::raise_descriptor_limit();
    let Cli { config, log, command } = Cli::parse();
    // A hook answers in its client's format whatever goes wrong, and has no time for logs.
    if let Some(Command::Hook(hook)) = command {
        return commands::hook(&config, hook);
    }
    let mut logs = None;
    match run(command.unwrap_or(Command::Serve), &config, &log, &mut logs) {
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

/// Loads the configuration and runs `command`. `logs` is set once the secrets are known.
fn run(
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
    let mut import_source = None;
    match &command {
        Command::Init(format) => return commands::init(config, *format),
        Command::Completions { shell } => return print_completions(*shell),
        Command::Ledger(ledger) => {
            if let Some(verdict) = commands::without_deployment(ledger) {
                return verdict;
            }
        }
        Command::Add(_) => commands::begin_deployment(config),
        Command::Import(import) => import_source = Some(import.prepare(config)?),
        _ => {}
    }
    let draft_policies = match &command {
        Command::Policy(policy) => policy.policies.as_deref(),
        _ => None,
    };
    let reloader = Reloader::new(config.into());
    let loaded = toolgate_config::load_with_policies(config, purpose_of(&command), draft_policies);
    let is_server = matches!(command, Command::Serve | Command::Stdio { .. });
    let logs = logs.insert(Logs::start(log, is_server, loaded.config.secrets.clone()));
    let is_usable = match command {
        Command::Check { .. } | Command::Accept(_) | Command::Disconnect(_) => true,
        // A broken policy must not stand in the way of stopping something.
        Command::Suspend(_)
        | Command::Resume { .. }
        | Command::Offboard(_)
        | Command::Remove(_)
        | Command::Status(_)
        | Command::Keys(KeysCommand::Revoke { .. }) => loaded.config.gateway.is_state_known,
        // A request holds the terms of its rules, and its call is judged again.
        Command::Approvals(_) => loaded.config.gateway.is_state_known,
        _ => !loaded.has_errors(),
    };
    if !matches!(command, Command::Check { .. } | Command::Accept(_)) {
        logs.report(&loaded.diagnostics);
    }
    let config = &Arc::new(loaded.config);
    match command {
        Command::Init(_) | Command::Completions { .. } | Command::Hook(_) => Ok(Verdict::Good),
        _ if !is_usable => Ok(Verdict::Bad),
        Command::Accept(accept) => {
            commands::accept(config, &loaded.diagnostics, loaded.losses, &accept, logs)
        }
        Command::Add(add) => commands::add(config, &add, logs),
        Command::Check { strict, live, format } => {
            commands::check(config, loaded.diagnostics, CheckOptions { strict, live }, format)
        }
        Command::Keys(keys) => commands::keys(config, keys),
        Command::Login(login) => commands::login(config, &login),
        Command::Accounts(accounts) => commands::accounts(config, accounts),
        Command::Serve => commands::serve(config, reloader),
        Command::Run(run) => commands::run(config, run),
        Command::Eval(eval) => commands::eval(config, eval, logs),
        Command::Stdio { client, .. } => commands::stdio(config, reloader, &client),
        Command::Tools { client, groups, format } => {
            commands::tools(config, &client, groups, format)
        }
        Command::Call(call) => commands::call(config, call),
        Command::Lock(lock) => commands::lock(config, lock),
        Command::Policy(policy) => commands::policy(config, policy),
        Command::Approvals(approvals) => commands::approvals(config, approvals),
        Command::Suspend(suspend) => commands::suspend(config, suspend),
        Command::Resume { kind, name, operator } => {
            commands::resume(config, kind, &name, &operator)
        }
        Command::Notifications(command) => commands::notifications(config, command),
        Command::Offboard(offboard) => commands::offboard(config, &offboard),
        Command::Ledger(ledger) => commands::ledger(config, ledger),
        Command::Report(report) => commands::report(config, report),
        Command::Undo(undo) => commands::undo(config, undo),
        Command::Trace(trace) => commands::trace(config, trace),
        Command::Import(import) => import_source.map_or(Ok(Verdict::Bad), |import_source| {
            commands::import(config, &import, import_source, logs)
        }),
        Command::Connect(connect) => commands::connect(config, &connect),
        Command::Disconnect(disconnect) => commands::disconnect(config, &disconnect),
        Command::Remove(remove) => commands::remove(config, &remove),
        Command::Status(format) => commands::status(config, format),
        Command::Doctor { names, format } => commands::doctor(config, &names, format),
        Command::Console(console) => commands::console(config, reloader, &console, logs),
    }
}

/// How much of the configuration `command` needs.
fn purpose_of(command: &Command) -> Purpose {
    match command {
        Command::Check { .. }
        | Command::Accept(_)
        | Command::Suspend(_)
        | Command::Resume { .. }
        | Command::Offboard(_)
        | Command::Eval(_)
        | Command::Connect(_)
        | Command::Disconnect(_)
        | Command::Notifications(_)
        | Command::Remove(_)
        | Command::Status(_)
        | Command::Approvals(_)
        | Command::Report(_)
        | Command::Policy(_) => Purpose::Check,
        Command::Ledger(_)
        | Command::Trace(_)
        | Command::Undo(_)
        | Command::Keys(_)
        | Command::Console(_) => Purpose::ReadState,
        _ => Purpose::Run,
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<Verdict, Error> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolgate", &mut script);
    Ok(std::io::stdout().write_all(&script).map(|()| Verdict::Good)?)
}
