//! What a run comes to.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Debug, Serialize)]
pub struct Answer {
    pub execution_id: String,
    pub agent: String,
    pub status: &'static str,
    /// `None` if it is completed.
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub steps: Vec<Step>,
    pub final_output: Option<String>,
    pub usage: Usage,
    /// Each tool that the model asked for, with its arguments, though the run may have stopped before it.
    #[serde(skip)]
    pub wanted: Vec<(String, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    ApprovalRequired,
    OutcomeUncertain,
    Cancelled,
    InvalidInput,
    MaxStepsExceeded,
    Timeout,
    BudgetExhausted,
    ContextOverflow,
    ModelOutputTruncated,
    ModelRequestFailed,
    LedgerUnavailable,
}

/// Why a conversation ends without an answer, in a word and in a sentence.
#[derive(Debug)]
pub struct Stop(pub Reason, pub String);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub tool_id: String,
    /// A string, if the model's text was not JSON.
    pub input: Box<RawValue>,
    /// Its structured content, or else its text.
    pub output: Option<Box<RawValue>>,
    pub error: Option<String>,
    pub duration_ms: u64,
    pub agent: String,
    /// As the ledger has them. A task that is handed to an agent has no id.
    pub call_id: Option<String>,
    pub state: String,
    pub code: Option<String>,
    pub effect: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
}

impl Usage {
    pub fn of_turn(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            turns: 1,
            input_tokens,
            output_tokens,
            total_tokens: input_tokens.saturating_add(output_tokens),
        }
    }

    pub fn add(&mut self, more: Self) {
        *self = Self {
            turns: self.turns + more.turns,
            ..Self::of_turn(
                self.input_tokens.saturating_add(more.input_tokens),
                self.output_tokens.saturating_add(more.output_tokens),
            )
        };
    }
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ApprovalRequired => "approval_required",
            Self::OutcomeUncertain => "outcome_uncertain",
            Self::Cancelled => "cancelled",
            Self::InvalidInput => "invalid_input",
            Self::MaxStepsExceeded => "max_steps_exceeded",
            Self::Timeout => "timeout",
            Self::BudgetExhausted => "budget_exhausted",
            Self::ContextOverflow => "context_overflow",
            Self::ModelOutputTruncated => "model_output_truncated",
            Self::ModelRequestFailed => "model_request_failed",
            Self::LedgerUnavailable => "ledger_unavailable",
        }
    }

    pub fn status(self) -> &'static str {
        match self {
            Self::ApprovalRequired | Self::OutcomeUncertain => "suspended",
            Self::Cancelled => "cancelled",
            _ => "failed",
        }
    }

    pub(crate) fn because(self, words: impl Into<String>) -> Stop {
        Stop(self, words.into())
    }
}

impl Serialize for Reason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Answer {
    pub fn to_json(&self) -> String {
        // Strings, numbers and JSON that is known to be valid always serialise.
        toolgate_wire::json::single_line(serde_json::to_string(self).unwrap_or_default())
    }
}

/// `text` if it is JSON, and otherwise a string of it.
pub fn raw(text: &str) -> Box<RawValue> {
    let json = if toolgate_wire::json::parse_strict(text).is_ok() {
        text.trim().into()
    } else {
        toolgate_wire::json::quote(text)
    };
    RawValue::from_string(json).unwrap_or_default()
}
