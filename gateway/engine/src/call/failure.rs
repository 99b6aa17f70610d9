//! Why a call has no result from its tool.

use std::fmt::Display;
use std::time::Duration;

use toolgate_core::{CallState, Code, Stage};
use toolgate_policy::Behaviour;
use toolgate_wire::rpc::RpcError;

#[derive(Debug, Clone)]
pub struct Failure {
    pub stage: Stage,
    pub state: CallState,
    /// `None` only for a call that its caller cancelled.
    pub code: Option<Code>,
    /// Whole sentences that a model can act on. Never the command that would lift the refusal.
    pub message: String,
    pub presentation: Presentation,
    /// The upstream is to blame, and a fallback would repeat nothing that matters.
    pub may_switch: bool,
}

/// How a failure is put to the caller.
#[derive(Debug, Clone)]
pub enum Presentation {
    Message,
    /// Only that there is no such tool. The ledger has the true reason.
    UnknownTool,
    /// This result, which makes a modern client ask its user and call again.
    Question(String),
    /// A protocol error, where the caller can act on its code.
    Error(Box<RpcError>),
}

/// Why a pass through the stages did not run to its end.
#[derive(Debug)]
pub enum Stop {
    Failed(Failure),
    /// What the pass was judged by has changed. Nothing is spent or sent, and a new pass begins.
    Reconsider,
}

/// Why a wait was cut short.
#[derive(Debug, Clone, Copy)]
pub enum Interrupt {
    Cancelled,
    Shutdown,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Failure {
    /// The gateway says no, and nothing has been sent.
    pub fn refused(stage: Stage, code: Code, message: impl Into<String>) -> Self {
        Self::new(stage, CallState::Refused, Some(code), message.into())
    }

    /// The call went wrong in a way that leaves no doubt about the world.
    pub fn failed(stage: Stage, code: Code, message: impl Into<String>) -> Self {
        Self::new(stage, CallState::Failed, Some(code), message.into())
    }

    /// A call that can change something was sent, and `what` happened instead of an answer.
    pub fn uncertain(stage: Stage, what: &str, behaviour: Behaviour) -> Self {
        let advice = if behaviour.safe_to_repeat {
            "It is safe to repeat."
        } else {
            "Check before you try it again."
        };
        let message = format!("{what} The call may or may not have taken effect. {advice}");
        Self::new(stage, CallState::Uncertain, Some(Code::OutcomeUncertain), message)
    }

    /// The gateway cannot decide or cannot record, so it refuses.
    pub fn store_unavailable(stage: Stage, cause: impl Display) -> Self {
        let cause = sentence(cause);
        let message = format!("The call cannot be recorded, so it was not sent: {cause}");
        Self::refused(stage, Code::LedgerUnavailable, message)
    }

    fn new(stage: Stage, state: CallState, code: Option<Code>, message: String) -> Self {
        Self { stage, state, code, message, presentation: Presentation::Message, may_switch: false }
    }

    /// Lets the call go on to its tool's fallbacks.
    pub fn switchable(self) -> Self {
        Self { may_switch: true, ..self }
    }

    /// Tells the caller only that there is no such tool.
    pub fn hidden(self) -> Self {
        self.presented_as(Presentation::UnknownTool)
    }

    pub fn shown(self) -> Self {
        self.presented_as(Presentation::Message)
    }

    pub fn presented_as(self, presentation: Presentation) -> Self {
        Self { presentation, ..self }
    }
}

impl Interrupt {
    pub fn clause(self) -> &'static str {
        match self {
            Self::Cancelled => "the caller cancelled it",
            Self::Shutdown => "the gateway shut down",
        }
    }

    /// The failure of a call that was interrupted before it could change anything.
    pub fn at(self, stage: Stage) -> Failure {
        match self {
            Self::Cancelled => {
                let message = "The caller cancelled the call.".to_owned();
                Failure::new(stage, CallState::Cancelled, None, message)
            }
            Self::Shutdown => {
                let message = "The gateway shut down. Try again shortly.";
                Failure::failed(stage, Code::UpstreamUnavailable, message)
            }
        }
    }
}

/// A wait in whole seconds, so that a caller who waits that long is not early.
pub fn rounded_up(wait: Duration) -> String {
    format!("{} s", wait.as_millis().div_ceil(1000).max(1))
}

/// `clause` as the end of a sentence, whether or not the upstream's words brought a full stop.
pub fn sentence(clause: impl Display) -> String {
    let text = clause.to_string();
    format!("{}.", text.trim_end().trim_end_matches('.'))
}
