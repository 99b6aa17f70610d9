//! What a front gives the engine for a call, and what it gets back.

use std::pin::Pin;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Progress, Relay};
use toolgate_catalog::Endpoint;
use toolgate_core::memory::Claim;
use toolgate_core::{CallState, Code, Identity};
use toolgate_wire::Era;
use toolgate_wire::call::{BadCall, CallParams};
use toolgate_wire::elicitation::UserAnswer;
use toolgate_wire::rpc::RpcError;

/// One call, as a front hands it over.
pub struct CallRequest {
    pub caller: Caller,
    pub params: Result<CallParams, Box<BadCall>>,
    pub origin: Origin,
    pub cancel: CancellationToken,
    pub progress: Option<Progress>,
    pub prompter: Prompter,
    /// What the caller offers. The upstream gets what its namespace and policy allow of that.
    pub relay: Relay,
    /// The memory that the front has claimed for the call, if it has.
    pub memory: Option<Claim>,
}

impl CallRequest {
    /// A call whose caller takes no progress, and can be asked nothing.
    pub fn unattended(
        caller: Caller,
        params: CallParams,
        origin: Origin,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            caller,
            params: Ok(params),
            origin,
            cancel,
            progress: None,
            prompter: Prompter::None,
            relay: Relay::default(),
            memory: None,
        }
    }
}

/// Who wants the call made. All but a client name their tool as policies do, and can reach one
/// that has `hide` set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    Client,
    Canary,
    /// In place of the call with this id.
    Fallback(String),
    /// A person's, to undo the call with this id.
    Compensation(String),
}

/// How the person at the client can be asked something.
#[derive(Clone)]
pub enum Prompter {
    None,
    /// Takes a question's params. Dropping the future withdraws the question.
    Live(Arc<dyn Fn(String) -> Question + Send + Sync>),
    /// The call ends with the question, and the client repeats it with the answer.
    ByRetry,
}

/// A question that has been put to the user, which resolves to the answer.
pub type Question = Pin<Box<dyn Future<Output = UserAnswer> + Send>>;

#[derive(Debug, Clone)]
pub struct Caller {
    pub principal: Identity,
    /// As the client describes itself.
    pub client: Option<String>,
    pub era: Era,
    pub endpoint: Endpoint,
    /// The run that the front's own header or option names.
    pub named_run: Option<String>,
    /// The run of the caller's protocol session or stdio process.
    pub session_run: Option<String>,
}

/// How a call ended, once it is recorded.
#[derive(Debug)]
pub struct Settled {
    pub reply: Reply,
    /// Whether the tool ran and reported no error.
    pub succeeded: bool,
    /// How the result strayed from the tool's output schema.
    pub output_problem: Option<String>,
    /// The call's id in the ledger.
    pub id: String,
    pub state: CallState,
    pub code: Option<Code>,
    /// The call ended while a request for its approval was open.
    pub awaits_approval: bool,
    /// The result is that of an earlier call with the same idempotency key.
    pub is_replay: bool,
}

#[derive(Debug)]
pub enum Reply {
    /// JSON text.
    Result(String),
    Error(RpcError),
    /// The caller cancelled, and is owed nothing.
    None,
}
