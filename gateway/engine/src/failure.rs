//! Why a call has no result from its tool.

use toolgate_policy::Behaviour;
use toolgate_store::State;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    UnknownTool,
    ArgsInvalid,
    SchemaChanged,
    PolicyDenied,
    ApprovalRequired,
    RateLimited,
    LedgerUnavailable,
    UpstreamUnavailable,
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
            Self::RateLimited => "rate_limited",
            Self::LedgerUnavailable => "ledger_unavailable",
            Self::UpstreamUnavailable => "upstream_unavailable",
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

    pub fn is_cancelled(self) -> Failure {
        self.ends(State::Cancelled, None, "The caller cancelled the call.".into())
    }

    fn ends(self, state: State, code: Option<Code>, message: String) -> Failure {
        Failure { stage: self, state, code, message, is_hidden: false }
    }
}

#[derive(Debug)]
pub struct Failure {
    pub stage: Stage,
    pub state: State,
    pub code: Option<Code>,
    /// Whole sentences that a model can act on. Never the command that would lift the refusal.
    pub message: String,
    /// The caller is told only that there is no such tool; the ledger has the true reason.
    pub is_hidden: bool,
}

impl Failure {
    pub fn hidden(self) -> Self {
        Self { is_hidden: true, ..self }
    }
}

/// `clause` as the end of a sentence, whether or not the upstream's words brought a full stop.
pub fn sentence(clause: impl std::fmt::Display) -> String {
    let text = clause.to_string();
    format!("{}.", text.trim_end().trim_end_matches('.'))
}
