//! Behavioural evals: cases that are run like any other job, and then judged by what the agent did.

mod draft;
mod judge;
mod junit;
mod recorded;

use std::time::Duration;

pub use draft::{NoDraft, draft};
pub use judge::judge;
pub use junit::junit;
pub use recorded::Recorded;
use toolgate_config::EvalCase;
use toolgate_engine::Engine;
use toolgate_store::{Decider, GrantScope, Ruling, Store};

use crate::{Answer, Job, NotRun, Reason};

const RULING_LIFETIME: Duration = Duration::from_secs(600);

pub struct Report {
    pub name: String,
    pub agent: String,
    pub time: Duration,
    /// None if it passed.
    pub failures: Vec<String>,
}

/// Runs the job, and goes on past each request for approval if the case says how to rule.
pub async fn play(
    engine: &Engine,
    store: &Store,
    case: &EvalCase,
    job: &Job,
) -> Result<Answer, NotRun> {
    loop {
        let answer = crate::run(engine, store, job).await?;
        let ruling = match (answer.reason, case.approves) {
            (Some(Reason::ApprovalRequired), Some(true)) => Ruling::Approved(GrantScope::Once),
            (Some(Reason::ApprovalRequired), Some(false)) => Ruling::Rejected,
            _ => return Ok(answer),
        };
        let mut last = None;
        loop {
            let page = store.approvals(false, last.as_ref()).await?;
            if page.is_empty() {
                break;
            }
            for open in page {
                let decider = Decider { name: "eval".into(), is_user: false };
                // A request that has been decided meanwhile needs no ruling.
                let _ = store
                    .decide_approval(&open.approval.id, ruling, RULING_LIFETIME, decider)
                    .await?;
                last = Some(open.approval);
            }
        }
        if last.is_none() {
            return Ok(answer);
        }
    }
}
