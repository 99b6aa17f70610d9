//! Behavioural evals: cases that are run like any other run, and then judged by what the agent did.

mod draft;
mod judge;
mod junit;
mod recorded;

use std::time::Duration;

pub use draft::{DraftError, draft};
pub use judge::judge;
pub use junit::junit;
pub use recorded::RecordedUpstreams;
use toolgate_config::EvalCase;
use toolgate_engine::Engine;
use toolgate_policy::Principal;
use toolgate_store::{Decider, GrantScope, NewRuling, Ruling, Store, StoreError};

use crate::{RunError, RunRequest, RunResult, StopReason};

const RULING_LIFETIME: Duration = Duration::from_secs(600);

pub struct EvalReport {
    pub name: String,
    pub agent: String,
    pub time: Duration,
    /// Empty if the case passed.
    pub failures: Vec<String>,
}

/// Runs the case, and goes on past each request for approval if the case says how to rule.
pub async fn run_case(
    engine: &Engine,
    store: &Store,
    case: &EvalCase,
    request: &RunRequest,
) -> Result<RunResult, RunError> {
    loop {
        let result = crate::run(engine, store, request).await?;
        let ruling = match (result.reason, case.approves) {
            (Some(StopReason::ApprovalRequired), Some(true)) => Ruling::Approved(GrantScope::Once),
            (Some(StopReason::ApprovalRequired), Some(false)) => Ruling::Rejected,
            _ => return Ok(result),
        };
        if !rule_on_open_requests(store, ruling).await? {
            return Ok(result);
        }
    }
}

/// Returns whether there was any request.
async fn rule_on_open_requests(store: &Store, ruling: Ruling) -> Result<bool, StoreError> {
    let mut last = None;
    loop {
        let page = store.approvals(false, last.as_ref()).await?;
        if page.is_empty() {
            return Ok(last.is_some());
        }
        for open in page {
            // The case speaks for as many people as the rules demand, in all their groups.
            let groups = Vec::from_iter(open.approval.approvers().into_iter().cloned());
            for person in 1..=open.approval.quorum() {
                let name = format!("(eval {person})");
                let principal = Principal { name, groups: groups.clone(), ..Principal::default() };
                let decider =
                    Decider { name: "eval".into(), is_user: false, principal: Some(principal) };
                let vote = NewRuling::new(&open.approval.id, ruling, RULING_LIFETIME, decider);
                // A request that has been decided meanwhile needs no ruling.
                let _ = store.decide_approval(vote).await?;
            }
            last = Some(open.approval);
        }
    }
}
