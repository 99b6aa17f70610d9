//! Why a call has no result from its tool.

use toolgate_core::CallState;
pub use toolgate_core::{Code, Stage};
use toolgate_policy::Behaviour;
use toolgate_wire::rpc::RpcError;

use crate::path::Shaped;

/// The ways in which a stage ends a call.
pub trait Ends: Copy {
    fn ends(self, state: CallState, code: Option<Code>, message: String) -> Failure;

    /// The gateway says no, and nothing has been sent.
    fn refuses(self, code: Code, message: impl Into<String>) -> Failure {
        self.ends(CallState::Refused, Some(code), message.into())
    }

    /// The call went wrong in a way that leaves no doubt about the world.
    fn fails(self, code: Code, message: impl Into<String>) -> Failure {
        self.ends(CallState::Failed, Some(code), message.into())
    }

    /// A call that can change something was sent, and `what` happened instead of an answer.
    fn is_uncertain(self, what: &str, behaviour: Behaviour) -> Failure {
        let advice = if behaviour.safe_to_repeat {
            "It is safe to repeat."
        } else {
            "Check before you try it again."
        };
        let message = format!("{what} The call may or may not have taken effect. {advice}");
        self.ends(CallState::Uncertain, Some(Code::OutcomeUncertain), message)
    }

    /// The gateway cannot decide or cannot record, so it refuses.
    fn lacks_state(self, cause: impl std::fmt::Display) -> Failure {
        let message =
            format!("The call cannot be recorded, so it was not sent: {}", sentence(cause));
        self.refuses(Code::LedgerUnavailable, message)
    }

    fn is_cancelled(self) -> Failure {
        self.ends(CallState::Cancelled, None, "The caller cancelled the call.".into())
    }
}

impl Ends for Stage {
    fn ends(self, state: CallState, code: Option<Code>, message: String) -> Failure {
        Failure { stage: self, state, code, message, shown: Shown::Message, may_switch: false }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub stage: Stage,
    pub state: CallState,
    pub code: Option<Code>,
    /// Whole sentences that a model can act on. Never the command that would lift the refusal.
    pub message: String,
    pub shown: Shown,
    /// The upstream is to blame, and a fallback would repeat nothing that matters.
    pub may_switch: bool,
}

/// What the caller gets.
#[derive(Debug)]
pub enum Shown {
    Message,
    /// Only that there is no such tool; the ledger has the true reason.
    UnknownTool,
    /// This result, which makes a modern client ask its user and call again.
    Question(String),
    /// The upstream's own error, where the caller can act on its code.
    Error(Box<RpcError>),
}

/// Why the stages did not run to their end.
#[derive(Debug)]
pub enum Stop {
    Failed(Failure),
    /// What the call was judged by has changed, and nothing has been spent or sent. It starts over.
    Reconsider,
    /// An earlier call with its idempotency key has the answer.
    Replay(Shaped),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Failure {
    pub fn switchable(self) -> Self {
        Self { may_switch: true, ..self }
    }

    pub fn hidden(self) -> Self {
        Self { shown: Shown::UnknownTool, ..self }
    }
}

pub fn rounded_up(wait: std::time::Duration) -> String {
    format!("{} s", wait.as_millis().div_ceil(1000).max(1))
}

/// `clause` as the end of a sentence, whether or not the upstream's words brought a full stop.
pub fn sentence(clause: impl std::fmt::Display) -> String {
    let text = clause.to_string();
    format!("{}.", text.trim_end().trim_end_matches('.'))
}
