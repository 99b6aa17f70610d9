//! How a run ended, and the steps that it took.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolgate_core::{CallState, Code};
use toolgate_policy::Effect;
use toolgate_wire::json;

use crate::model::RequestedCall;

#[derive(Debug, Serialize)]
pub struct RunResult {
    pub execution_id: String,
    pub agent: String,
    pub status: RunStatus,
    /// `None` if the run is completed.
    pub reason: Option<StopReason>,
    pub message: Option<String>,
    pub steps: Vec<RunStep>,
    pub final_output: Option<String>,
    pub usage: Usage,
    /// Every call that the model asked for, even those that the run stopped before making.
    #[serde(skip)]
    pub requested_calls: Vec<RequestedCall>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunStatus {
    Completed,
    /// The run waits for a person, and can then be resumed.
    Suspended,
    Cancelled,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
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

/// Why a conversation ends without the model's answer.
#[derive(Debug)]
pub struct RunStop {
    pub reason: StopReason,
    pub message: String,
}

/// One tool call, or one task that was delegated to another agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunStep {
    pub tool_id: String,
    /// A string, if the model's text was not JSON.
    pub input: Box<RawValue>,
    /// The result's structured content, or else its text.
    pub output: Option<Box<RawValue>>,
    pub error: Option<String>,
    pub duration_ms: u64,
    pub agent: String,
    /// The call's id in the ledger. A delegated task has none.
    pub call_id: Option<String>,
    pub state: CallState,
    pub code: Option<Code>,
    pub effect: Option<Effect>,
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

impl StopReason {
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

    pub fn status(self) -> RunStatus {
        match self {
            Self::ApprovalRequired | Self::OutcomeUncertain => RunStatus::Suspended,
            Self::Cancelled => RunStatus::Cancelled,
            _ => RunStatus::Failed,
        }
    }

    pub(crate) fn because(self, message: impl Into<String>) -> RunStop {
        RunStop { reason: self, message: message.into() }
    }
}

impl RunStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Suspended => "suspended",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }
}

impl Serialize for RunStatus {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Serialize for StopReason {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl RunResult {
    pub fn to_json(&self) -> String {
        // Strings, numbers and JSON that is known to be valid always serialise.
        json::single_line(serde_json::to_string(self).unwrap_or_default())
    }
}

/// `text` if it is JSON, and otherwise a string of it.
pub fn raw_json(text: &str) -> Box<RawValue> {
    let json =
        if json::parse_strict(text).is_ok() { text.trim().into() } else { json::quote(text) };
    RawValue::from_string(json).unwrap_or_default()
}
