//! What an operator's checks have made of a call and of its result.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use toolgate_policy::Action;

/// One question to a check, with its answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckRecord {
    pub name: String,
    pub on: CheckPoint,
    pub verdict: CheckVerdict,
    /// The service's own words, or why it gave no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// False in audit mode, and where a check that fails open has failed.
    pub enforced: bool,
    /// When the question was put, counted from the call's own start.
    pub start_us: u64,
    pub duration_us: u64,
}

/// What a check is shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckPoint {
    Call,
    Result,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckVerdict {
    Pass,
    Refuse,
    Ask,
    Rewrite,
    /// The service gave no verdict that can be used.
    Failed,
}

impl CheckPoint {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl CheckVerdict {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl CheckRecord {
    /// Whether it has kept a result from its caller.
    pub fn has_withheld_result(&self) -> bool {
        let objects = matches!(self.verdict, CheckVerdict::Refuse | CheckVerdict::Ask);
        self.enforced && self.on == CheckPoint::Result && objects
    }

    /// What the verdict came to in the decision on the call.
    pub fn action(&self) -> Action {
        match self.verdict {
            _ if !self.enforced || self.on == CheckPoint::Result => Action::Allow,
            CheckVerdict::Refuse => Action::Deny,
            CheckVerdict::Ask => Action::Ask,
            CheckVerdict::Pass | CheckVerdict::Rewrite | CheckVerdict::Failed => Action::Allow,
        }
    }
}
