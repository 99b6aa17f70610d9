//! The fixed sets of words in a call's record. Each is stored and shown in snake case.
//!
//! During a rolling upgrade a replica reads what the next release has written. So the sets that
//! releases add to, [`Code`] and [`Stage`], read a word that they lack as `unrecognized`.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// Where a call stands. Every state but `Started` is an end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum CallState {
    /// The gateway said no, and nothing was sent.
    Refused,
    /// On disk, and about to be sent.
    Started,
    Succeeded,
    Failed,
    Cancelled,
    /// The call may have changed something, and nobody knows whether it did.
    Uncertain,
}

impl CallState {
    pub const ALL: [Self; 6] = [
        Self::Refused,
        Self::Started,
        Self::Succeeded,
        Self::Failed,
        Self::Cancelled,
        Self::Uncertain,
    ];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// Why a call has no result from its tool. Callers act on these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    UnknownTool,
    ArgsInvalid,
    SchemaChanged,
    PolicyDenied,
    CheckUnavailable,
    AccountRequired,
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
    /// Written by a later release.
    #[serde(other)]
    Unrecognized,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn from_stored(text: &str) -> Self {
        text.parse().unwrap_or(Self::Unrecognized)
    }
}

/// The stages of a call's path, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Identify,
    Resolve,
    Validate,
    Authorize,
    Repeats,
    /// The wait for a person. It is timed by itself, and its failures are those of `Authorize`.
    Approval,
    Limit,
    Record,
    Dispatch,
    Shape,
    /// Written by a later release.
    #[serde(other)]
    Unrecognized,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// How one attempt to send a call ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AttemptOutcome {
    /// No byte of the call left the gateway.
    NotSent,
    /// The upstream got the call, and said that it did not run it.
    Refused,
    /// The call was sent, and no usable answer came.
    Unknown,
    Answered,
}

impl AttemptOutcome {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether the tool may have run.
    pub fn may_have_acted(self) -> bool {
        matches!(self, Self::Unknown | Self::Answered)
    }
}

/// What came of a question that an upstream put to the caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionOutcome {
    /// The gateway did not pass it on.
    Refused,
    Unanswered,
    Answered,
}
