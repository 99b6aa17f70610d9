//! Trying a policy on its test cases, on one call, on past calls or on every caller, and drafting
//! one.
//!
//! All of these judge by the same code as a live call, and start no upstream.

pub mod access;
mod answer;
mod arguments;
mod cases;
mod explain;
mod replay;
mod replay_meters;
mod subject;
pub mod suggest;

pub use answer::{CallAnswer, answer};
pub use cases::{CaseReport, run_cases};
pub use explain::{
    ExplainError, Explanation, ExplanationSummary, HypotheticalCall, RuleExplanation, RuleSource,
    explain,
};
pub use replay::{ChangedCalls, DecisionChange, ReplayOptions, ReplayReport, replay};
pub use subject::{GroupSource, Subject, SubjectSummary};
