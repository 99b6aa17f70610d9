use std::io;
use std::net::SocketAddr;

use toolgate_catalog::LockError;
use toolgate_engine::StartError;
use toolgate_ops::approvals::RulingError;
use toolgate_store::StoreError;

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
    #[error("`{name}` is no tool or namespace here; {hint}")]
    NoSuchItem { name: String, hint: String },
    #[error(
        "`{0}` is now in a version that you were not shown, so nothing was approved; review it with `toolgate lock diff`"
    )]
    NotReviewed(String),
    #[error("`{namespace}` cannot be listed, so nothing was approved: {cause}")]
    Unreachable { namespace: String, cause: String },
    #[error(transparent)]
    NoSuchTool(#[from] toolgate_catalog::NoSuchTool),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}{hint}", hint = if matches!(.0, RulingError::NoRequest(_)) { "; `toolgate approvals list` shows the open ones" } else { "" })]
    Ruling(#[from] RulingError),
    #[error(transparent)]
    Tls(#[from] toolgate_server::http::TlsError),
    #[error("cannot change {}: {cause}", .file.display())]
    NotEdited { file: std::path::PathBuf, cause: String },
    #[error("cannot use {}: {cause}", .file.display())]
    Unreadable { file: std::path::PathBuf, cause: String },
    #[error("cannot log in to `{namespace}`: {cause}")]
    NotLoggedIn { namespace: String, cause: String },
    #[error("`{name}` was not added: {cause}")]
    NotAdded { name: String, cause: String },
    #[error(transparent)]
    NoModel(#[from] toolgate_agent::NoModel),
    #[error(transparent)]
    NotRun(#[from] toolgate_agent::NotRun),
    #[error(transparent)]
    NoDraft(#[from] toolgate_agent::eval::NoDraft),
    #[error("interrupted")]
    Interrupted,
}
