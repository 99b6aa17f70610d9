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
use toolgate_store::{GrantScope, Ruling};

use crate::{Answer, Job, NotRun, Reason};

pub struct Report {
    pub name: String,
    pub agent: String,
    pub time: Duration,
    /// None if it passed.
    pub failures: Vec<String>,
}

/// Runs the job, and goes on past each request for approval if the case says how to rule.
pub async fn play(engine: &Engine, case: &EvalCase, job: &Job) -> Result<Answer, NotRun> {
    let store = engine.store();
    loop {
        let answer = crate::run(engine, job).await?;
        let Some(approves) =
            case.approves.filter(|_| answer.reason == Some(Reason::ApprovalRequired))
        else {
            return Ok(answer);
        };
        let open = store.governance.read(|tables| {
            let mut ids = Vec::new();
            tables.each_approval(false, |approval, _| ids.push(approval.id.clone())).map(|()| ids)
        });
        let open = open.await?;
        if open.is_empty() {
            return Ok(answer);
        }
        for id in open {
            let ruling =
                if approves { Ruling::Approved(GrantScope::Once) } else { Ruling::Rejected };
            let _ =
                store.rule(&id, (ruling, Duration::from_secs(600)), "eval".into(), None).await?;
        }
    }
}
