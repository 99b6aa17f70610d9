//! Trying a policy on its test cases, on one call, or on past calls.
//!
//! All three judge by the same code as a live call, from the files alone, and start no upstream.

mod arguments;
mod cases;
mod explain;
mod replay;
mod replay_meters;
mod subject;

pub use cases::{CaseReport, run_cases};
pub use explain::{
    ExplainError, Explanation, ExplanationSummary, HypotheticalCall, RuleExplanation, explain,
};
pub use replay::{ChangedCalls, DecisionChange, ReplayOptions, ReplayReport, replay, replay_with};
pub use subject::{GroupSource, Subject, SubjectSummary};
