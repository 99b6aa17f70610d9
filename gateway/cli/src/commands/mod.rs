//! One module for each command.

mod accept;
mod accounts;
mod add;
mod approvals;
mod call;
mod check;
mod connect;
mod console;
mod disconnect;
mod doctor;
mod eval;
mod hook;
mod import;
mod init;
mod keys;
mod ledger;
mod lock;
mod login;
mod notifications;
mod offboard;
mod policy;
mod remove;
mod report;
mod run;
mod serve;
mod status;
mod suspend;
mod tools;
mod trace;
mod undo;

pub use accept::{AcceptArgs, accept};
pub use accounts::{AccountsCommand, accounts};
pub use add::{AddArgs, add, begin_deployment};
pub use approvals::approvals;
pub use call::call;
pub use check::{CheckOptions, check};
pub use connect::{ConnectArgs, connect};
pub use console::{ConsoleArgs, console};
pub use disconnect::{DisconnectArgs, disconnect};
pub use doctor::doctor;
pub use eval::{EvalArgs, eval};
pub use hook::{HookArgs, hook, stop_residents};
pub use import::{ImportArgs, find_secrets, import};
pub use init::init;
pub use keys::{KeysCommand, keys};
pub use ledger::{LedgerCommand, ledger, without_deployment};
pub use lock::lock;
pub use login::{LoginArgs, login};
pub use notifications::{NotificationsCommand, notifications};
pub use offboard::{OffboardArgs, offboard};
pub use policy::{AccessArgs, SuggestArgs, policy};
pub use remove::{RemoveArgs, remove};
pub use report::{ReportArgs, report};
pub use run::{RunArgs, run};
pub use serve::{on_this_machine, serve, stdio};
pub use status::status;
pub use suspend::{resume, suspend};
pub use tools::tools;
pub use trace::{TraceCommand, trace};
pub use undo::{UndoArgs, undo};

/// What a command that ran to its end found. `Bad` is exit status 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    Bad,
}

impl Verdict {
    pub fn good_if(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }
}

type CommandResult = Result<Verdict, crate::error::Error>;

/// Combines a verdict with the result of printing it. A reader that has gone away must not turn a
/// bad verdict into success.
fn verdict_after_output(verdict: Verdict, written: std::io::Result<()>) -> CommandResult {
    match written {
        Err(error) if verdict == Verdict::Good => Err(error.into()),
        _ => Ok(verdict),
    }
}
