//! Finds a condition that needs earlier calls' arguments which the ledger does not keep.

use toolgate_config::{Capture, Config, Diagnostic};
use toolgate_policy::Condition;

use super::PinnedTool;

pub fn check(when: &Condition, config: &Config, tools: &[PinnedTool]) -> Option<Diagnostic> {
    if !when.source().contains(".args") {
        return None;
    }
    let is_read = |name: &&String| when.history_patterns().iter().any(|glob| glob.matches(name));
    let is_not_kept = |name: &&String| config.capture_for(name) == Capture::None;
    let name = tools.iter().map(|tool| &tool.facts.name).filter(is_read).find(is_not_kept)?;
    let message =
        format!("this reads earlier calls' arguments, and `capture` keeps none of {name}");
    Some(Diagnostic::warning(message).help("give that tool a `capture` of its own"))
}
