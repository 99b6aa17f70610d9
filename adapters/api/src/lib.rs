//! What the gateway needs from a source of tools. The engine knows adapters only by these traits.
//!
//! An adapter never sends a call twice, and never gives up on one by itself. It says how its one
//! attempt ended, and the engine decides what that means.

pub mod binding;
mod delegation;
mod gate;
mod relay;
pub mod schema;

use std::sync::Arc;
use std::time::Duration;

pub use async_trait::async_trait;
pub use delegation::Delegation;
pub use gate::{Clearance, SendGate};
pub use relay::{Answers, Asker, Progress, Relay};
use tokio_util::sync::CancellationToken;
use toolgate_core::AttemptOutcome;
use toolgate_core::memory::Claim;
use toolgate_wire::call::Passthrough;
use toolgate_wire::headers::ParamHeader;
use toolgate_wire::rpc::RpcError;
use toolgate_wire::{ClientCapabilities, Method};

/// One configured upstream.
#[async_trait]
pub trait Adapter: Send + Sync {
    /// Starts or reaches the upstream, within the namespace's `start_timeout`. Dropping the future
    /// ends whatever it had started.
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError>;

    /// For an adapter whose connections hold credentials. Others use [`ToolCall::delegation`].
    fn delegate(&mut self, _to: Arc<Delegation>) {}
}

/// An upstream that has been started or reached.
#[async_trait]
pub trait Connection: Send + Sync {
    /// The protocol and transport, for people to read.
    fn describe(&self) -> String;

    /// The URLs that calls go to, where connecting and listing do not try them.
    fn untried_servers(&self) -> Vec<String> {
        Vec::new()
    }

    /// The parts of a best-effort sandbox that this machine does not enforce.
    fn unenforced(&self) -> &[&'static str] {
        &[]
    }

    /// What the upstream offers now. It is asked anew each time.
    async fn list(&self) -> Result<Offer, UpstreamError>;

    /// Whether a listing that nothing has announced is worth making.
    async fn may_have_changed(&self) -> bool {
        true
    }

    /// Whether a write that has timed out is dropped. Otherwise it is left to finish.
    fn stops_at_timeout(&self) -> bool {
        false
    }

    /// Whether the upstream sees nothing that ties one call on it to another.
    fn is_stateless(&self) -> bool {
        false
    }

    /// Makes one attempt. Dropping the future cancels it.
    async fn call(&self, call: ToolCall<'_>) -> SendOutcome;

    /// From now on `updated` gets the URI of each of these resources that changes, and of no other.
    /// Each comes with the abilities that its subscriber's calls have.
    async fn subscribe(&self, _wanted: Vec<(String, ClientCapabilities)>, _updated: Progress) {}

    /// Waits for the next thing that the connection's supervisor must act on.
    async fn next_event(&self) -> ConnectionEvent;

    /// Whether [`ConnectionEvent::Lost`] has happened. It is set before a call that found out
    /// returns.
    fn is_lost(&self) -> bool;

    /// Ends the connection, and any process behind it.
    async fn close(&self);
}

/// All that an upstream would have a model read. Definitions are JSON text in MCP's form.
#[derive(Debug)]
pub struct Offer {
    pub tools: Vec<String>,
    /// Prompts that cannot be listed do not cost an upstream its tools.
    pub prompts: Result<Vec<String>, UpstreamError>,
    pub instructions: Option<String>,
    /// Resources and their templates, if it has any.
    pub resources: Option<[Vec<String>; 2]>,
    /// What could not be made into a tool: its name, and why.
    pub skipped: Vec<(String, String)>,
    /// For the operator, about the namespace as a whole.
    pub warnings: Vec<String>,
}

impl Offer {
    pub fn of_tools(tools: Vec<String>) -> Self {
        Self {
            tools,
            prompts: Ok(Vec::new()),
            instructions: None,
            resources: None,
            skipped: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub enum ConnectionEvent {
    /// The upstream's offer may have changed.
    Changed,
    /// No further call can succeed on this connection.
    Lost(UpstreamError),
}

/// One attempt at a call, as an adapter gets it.
pub struct ToolCall<'a> {
    pub method: Method,
    /// The upstream's own name for the tool or the prompt.
    pub name: &'a str,
    /// A JSON object, as text.
    pub arguments: Option<&'a str>,
    /// How the adapter itself said that the tool is called, as it is pinned. JSON text.
    pub request: Option<&'a str>,
    /// The idempotency key to send with a write that has a `request`. It is the same for all of the
    /// write's attempts, and for all calls that their caller gave one key.
    pub key: Option<&'a str>,
    pub passthrough: &'a Passthrough,
    pub param_headers: &'a [ParamHeader],
    /// Whether the call changes nothing, so that an unknown outcome costs little.
    pub is_read: bool,
    pub progress: Option<Progress>,
    pub relay: Relay,
    pub delegation: Option<&'a Delegation>,
    /// Answers that the caller has brought unasked. JSON text.
    pub input_responses: Option<&'a str>,
    /// Must be passed before the first byte is written.
    pub gate: SendGate,
    /// Asks the upstream to stop. Unlike dropping the call, it leaves a late answer its way back.
    pub withdrawn: Option<CancellationToken>,
    /// Must be given room for the answer before that is read.
    pub memory: &'a Claim,
}

/// How an attempt ended. All that matters afterwards is whether the upstream may have acted.
#[derive(Debug)]
pub enum SendOutcome {
    /// No byte of it left the gateway.
    NotSent(UpstreamError),
    /// The upstream turned it away without running it.
    Refused(UpstreamError),
    /// It may have run.
    Unknown(UpstreamError),
    /// A result, as JSON text, or the upstream's own error.
    Answered(Result<String, RpcError>),
}

impl SendOutcome {
    /// This outcome as the ledger has it.
    pub fn recorded(&self) -> AttemptOutcome {
        match self {
            Self::NotSent(_) => AttemptOutcome::NotSent,
            Self::Refused(_) => AttemptOutcome::Refused,
            Self::Unknown(_) => AttemptOutcome::Unknown,
            Self::Answered(_) => AttemptOutcome::Answered,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct UpstreamError {
    pub kind: ErrorKind,
    /// A clause in lower case that keeps the upstream's own words.
    pub message: String,
    /// How long the upstream asked to be left alone.
    pub retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The upstream could not be reached, went away, or failed.
    Unavailable,
    /// It has not finished starting, or cannot be started, so a retry would find the same.
    Absent,
    /// It is there, and has too many requests.
    Busy,
    /// It is there, and will not take this request.
    Rejected,
    /// The caller has no account of their own that the upstream takes. Connecting one would help.
    NotConnected,
    /// It turned the request away unread, because the connection is out of date.
    Stale,
    /// The arguments fit their schema, and still cannot be sent. The message is a sentence.
    Arguments,
    /// Its answer was over the size limit.
    TooLarge,
    /// Its answer could not be read.
    Malformed,
}

impl UpstreamError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub fn malformed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Malformed, message)
    }

    pub fn arguments(message: impl ToString) -> Self {
        Self::new(ErrorKind::Arguments, message.to_string())
    }

    pub fn too_large(limit: usize) -> Self {
        Self::new(
            ErrorKind::TooLarge,
            format!("its answer is over the limit of {limit} bytes (`max_message`)"),
        )
    }
}
