//! Decides whether a call may go ahead. No I/O, no clock: the same inputs give the same answer.
//!
//! A [`Policy`] is a set of rules and limits, in which order means nothing. It is narrowed once to
//! each tool, as a [`ToolPolicy`], and that is what judges calls.

mod amount;
mod caller;
mod client_tool;
mod condition;
mod decision;
mod effect;
mod facts;
mod footprint;
pub mod guard;
mod history;
mod index;
mod json_path;
mod limit;
mod limit_match;
mod output;
#[cfg(test)]
mod properties;
mod quota;
mod resource;
mod rule;
mod scope;
mod terms;
mod trust;

pub use amount::{Amount, AmountError};
pub use caller::CallerPolicy;
pub use client_tool::{CLIENT_NAMESPACE, ClientTool};
pub use condition::{ArgumentUse, Condition, ConditionError, CredentialFileSearch, Unevaluable};
pub use condition::{Cost, CostError};
pub use decision::{Decision, GUARD, RuleMatch, TRUST_TABLE, ToolPolicy};
pub use effect::{Behaviour, Declared, Effect, Hints, Risk};
pub use facts::{CallFacts, Labels, Principal, ToolFacts};
pub use footprint::{Control, Footprint, OwnFiles, is_target_grant, only_looks};
pub use history::{History, HistoryPattern, PastCall};
pub use json_path::{JsonPath, PathSegment};
pub use limit::{BUDGET_RETENTION, Counter, Exceeded, Limit, Meter, Per, Rate, Repeats};
pub use limit_match::{LimitMatch, Spender, Uncountable};
pub use output::{Budget, Detector, OutputRule, Overflow, Redaction, Shaping};
pub use quota::{Quota, QuotaCharge, Shortfall, Spending, worst_shortfall};
pub use resource::Location;
pub use rule::{CHECK_PREFIX, Policy, Rule};
pub use scope::{Patterns, RuleScope};
pub use terms::{ApprovalTerms, Approver, GrantLimit, RuleTerms};
pub use toolgate_shell::Access;
pub use trust::{Action, Trust};
