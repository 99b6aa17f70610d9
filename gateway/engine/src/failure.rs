//! Why a call has no result from its tool.

use toolgate_policy::Behaviour;
use toolgate_store::State;
use toolgate_wire::rpc::RpcError;

use crate::path::Shaped;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    UnknownTool,
    ArgsInvalid,
    SchemaChanged,
    PolicyDenied,
    ApprovalRequired,
    ApprovalRejected,
    RateLimited,
    BudgetExhausted,
    LoopDetected,
    LedgerUnavailable,
    UpstreamUnavailable,
    CircuitOpen,
    ToolTimeout,
    OutcomeUncertain,
    OutputTooLarge,
    OutputInvalid,
    ToolError,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::UnknownTool => "unknown_tool",
            Self::ArgsInvalid => "args_invalid",
            Self::SchemaChanged => "schema_changed",
            Self::PolicyDenied => "policy_denied",
            Self::ApprovalRequired => "approval_required",
            Self::ApprovalRejected => "approval_rejected",
            Self::RateLimited => "rate_limited",
            Self::BudgetExhausted => "budget_exhausted",
            Self::LoopDetected => "loop_detected",
            Self::LedgerUnavailable => "ledger_unavailable",
            Self::UpstreamUnavailable => "upstream_unavailable",
            Self::CircuitOpen => "circuit_open",
            Self::ToolTimeout => "tool_timeout",
            Self::OutcomeUncertain => "outcome_uncertain",
            Self::OutputTooLarge => "output_too_large",
            Self::OutputInvalid => "output_invalid",
            Self::ToolError => "tool_error",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Identify,
    Resolve,
    Validate,
    Authorize,
    Limit,
    Record,
    Dispatch,
    Shape,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Identify => "identify",
            Self::Resolve => "resolve",
            Self::Validate => "validate",
            Self::Authorize => "authorize",
            Self::Limit => "limit",
            Self::Record => "record",
            Self::Dispatch => "dispatch",
            Self::Shape => "shape",
        }
    }

    /// The gateway says no, and nothing has been sent.
    pub fn refuses(self, code: Code, message: impl Into<String>) -> Failure {
        self.ends(State::Refused, Some(code), message.into())
    }

    /// The call went wrong in a way that leaves no doubt about the world.
    pub fn fails(self, code: Code, message: impl Into<String>) -> Failure {
        self.ends(State::Failed, Some(code), message.into())
    }

    /// A call that can change something was sent, and `what` happened instead of an answer.
    pub fn is_uncertain(self, what: &str, behaviour: Behaviour) -> Failure {
        let advice = if behaviour.safe_to_repeat {
            "It is safe to repeat."
        } else {
            "Check before you try it again."
        };
        let message = format!("{what} The call may or may not have taken effect. {advice}");
        self.ends(State::Uncertain, Some(Code::OutcomeUncertain), message)
    }

    /// The gateway cannot decide or cannot record, so it refuses.
    pub fn lacks_state(self, cause: impl std::fmt::Display) -> Failure {
        let message =
            format!("The call cannot be recorded, so it was not sent: {}", sentence(cause));
        self.refuses(Code::LedgerUnavailable, message)
    }

    pub fn is_cancelled(self) -> Failure {
        self.ends(State::Cancelled, None, "The caller cancelled the call.".into())
    }

    fn ends(self, state: State, code: Option<Code>, message: String) -> Failure {
        Failure { stage: self, state, code, message, shown: Shown::Message, may_switch: false }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub stage: Stage,
    pub state: State,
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
