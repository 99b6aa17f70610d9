//! Why a command failed. An error of an operator action gains a hint that names the next command.

use std::io;
use std::net::SocketAddr;

use toolgate_catalog::LockError;
use toolgate_engine::StartError;
use toolgate_ops::approvals::RulingError;
use toolgate_ops::audit::export::ExportError;
use toolgate_ops::calls::CallError;
use toolgate_ops::keys::KeyError;
use toolgate_ops::pins::PinError;
use toolgate_ops::policy::ExplainError;
use toolgate_ops::reports::HistoryError;
use toolgate_ops::suspensions::SuspensionError;
use toolgate_store::StoreError;

use crate::output::shell_word;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot listen on {address}: {source}; stop what is using it, or change `listen`")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot set up the process: {0}")]
    Process(io::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("{0}; `toolgate tools` lists the tools, and says why any is withheld")]
    UnknownTool(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}{hint}", hint = call_hint(.0))]
    Call(#[from] CallError),
    #[error(transparent)]
    Explain(#[from] ExplainError),
    #[error("{0}{hint}", hint = history_hint(.0))]
    History(#[from] HistoryError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Offboard(#[from] toolgate_ops::offboarding::OffboardError),
    #[error(transparent)]
    Observe(#[from] toolgate_ops::status::ObserveError),
    #[error("{0}{hint}", hint = pin_hint(.0))]
    Pin(#[from] PinError),
    #[error(transparent)]
    Removal(#[from] toolgate_ops::removal::RemovalError),
    #[error("{0}{hint}", hint = ruling_hint(.0))]
    Ruling(#[from] RulingError),
    #[error(
        "TOOLGATE_OPERATOR_KEY cannot be used: {0}; it takes a key from `toolgate keys add NAME \
         --role ROLE`, or a provider's token for the admin API"
    )]
    OperatorKey(#[from] toolgate_server::http::CommandLoginError),
    #[error("{0}{hint}", hint = suspension_hint(.0))]
    Suspension(#[from] SuspensionError),
    #[error(transparent)]
    Suggest(#[from] toolgate_ops::policy::suggest::SuggestError),
    #[error(transparent)]
    Tls(#[from] toolgate_server::http::TlsError),
    #[error("cannot change {}: {cause}", .file.display())]
    NotEdited { file: std::path::PathBuf, cause: String },
    #[error("cannot use {}: {cause}", .file.display())]
    Unreadable { file: std::path::PathBuf, cause: String },
    #[error(transparent)]
    Account(#[from] toolgate_oauth::AccountError),
    #[error("cannot log in to `{namespace}`: {cause}")]
    NotLoggedIn { namespace: String, cause: String },
    #[error("`{name}` was not added: {cause}")]
    NotAdded { name: String, cause: String },
    #[error(transparent)]
    Model(#[from] toolgate_agent::ModelError),
    #[error(transparent)]
    Run(#[from] toolgate_agent::RunError),
    #[error(transparent)]
    Draft(#[from] toolgate_agent::eval::DraftError),
    #[error(transparent)]
    Signing(#[from] toolgate_ops::audit::signing::SigningError),
    #[error(transparent)]
    Export(ExportError),
    #[error("interrupted")]
    Interrupted,
}

impl From<ExportError> for Error {
    /// A closed pipe must stay known as one.
    fn from(error: ExportError) -> Self {
        match error {
            ExportError::Output(error) => Self::Output(error),
            other => Self::Export(other),
        }
    }
}

impl Error {
    /// Whether the command line itself is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::Usage(_)
                | Self::History(HistoryError::Ambiguous(..))
                | Self::Key(KeyError::Invalid(_))
                | Self::Pin(PinError::ShortHash(_))
        )
    }
}

const LIST_CALLS: &str = "; `toolgate ledger list` shows the ids";

fn call_hint(error: &CallError) -> &'static str {
    match error {
        CallError::NoSuchCall(_) => LIST_CALLS,
        _ => "",
    }
}

fn history_hint(error: &HistoryError) -> String {
    match error {
        HistoryError::Unknown(_) => LIST_CALLS.into(),
        HistoryError::TooLarge { run } => {
            format!("; use `toolgate ledger list --run {}`", shell_word(run))
        }
        HistoryError::Ambiguous(..) => "; choose with --principal".into(),
        _ => String::new(),
    }
}

fn pin_hint(error: &PinError) -> &'static str {
    match error {
        PinError::NotReviewed(_) => "; review it with `toolgate lock diff`",
        _ => "",
    }
}

fn ruling_hint(error: &RulingError) -> &'static str {
    match error {
        RulingError::NoRequest(_) => "; `toolgate approvals list` shows the open ones",
        RulingError::NeedsAuthentication(_) => {
            "; set TOOLGATE_OPERATOR_KEY to the key from `toolgate keys add NAME --role approver`, \
             or to your provider's token for the admin API"
        }
        _ => "",
    }
}

fn suspension_hint(error: &SuspensionError) -> &'static str {
    match error {
        SuspensionError::NotSuspended(_) => "; `toolgate suspend` lists what is",
        _ => "",
    }
}
