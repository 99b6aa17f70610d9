//! The `toolgate` binary. Data goes to stdout and logs to stderr. Exit status 0 is success, 1 a
//! finding or failure, and 2 wrong usage.

mod adapters;
mod args;
mod commands;
mod error;
mod logging;
mod output;
mod process;

use std::process::ExitCode;

use args::{Args, Command};
use clap::Parser;
use commands::Verdict;
use error::Error;
use logging::Logs;
use toolgate_config::Purpose;

fn main() -> ExitCode {
    let Args { config, log, command } = Args::parse();
    let command = command.unwrap_or(Command::Serve);
    let purpose = match command {
        Command::Check(_) => Purpose::Check,
        Command::Ledger(_) => Purpose::ReadState,
        _ => Purpose::Run,
    };
    let loaded = toolgate_config::load(&config, purpose);
    let is_server = matches!(command, Command::Serve | Command::Stdio);
    let logs = Logs::start(&log, is_server, loaded.config.secrets.clone());

    let outcome = match command {
        Command::Check(format) => commands::check(loaded, format),
        _ if logs.report(&loaded) == Verdict::Bad => Ok(Verdict::Bad),
        Command::Serve => commands::serve(&loaded.config),
        Command::Stdio => commands::stdio(&loaded.config),
        Command::Tools(format) => commands::tools(&loaded.config, format),
        Command::Call(call) => commands::call(&loaded.config, call),
        Command::Lock(lock) => commands::lock(&loaded.config, lock),
        Command::Ledger(ledger) => commands::ledger(&loaded.config, ledger),
    };
    match outcome {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Bad) => ExitCode::FAILURE,
        // As in `toolgate ledger list | head`.
        Err(Error::Output(error)) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let status = if matches!(error, Error::Usage(_)) { 2 } else { 1 };
            logs.end_with(&error);
            ExitCode::from(status)
        }
    }
}
