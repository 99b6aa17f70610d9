//! Holds a call while a person decides. Rulings come from other processes, so they are polled.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use toolgate_store::{Approval, ApprovalRequest, Ruling};
use toolgate_wire::elicitation::Answer;

use super::ask::no_state;
use crate::failure::{Failure, Stage};
use crate::path::validate::Valid;
use crate::path::{Call, Question};

pub const MAX_HELD_CALLS: usize = 256;
const POLL: Duration = Duration::from_millis(200);
const REPORT: Duration = Duration::from_secs(5);

/// Kept across a call's starting over, so that it is held once in all.
#[derive(Clone, Copy)]
pub struct Hold {
    until: Instant,
    next_report: Instant,
    reports: u32,
}

pub enum Ended {
    /// Yes or no.
    Answered(Answer),
    Rejected(Box<Approval>),
    /// It is approved, or the configuration or the suspensions are no longer what they were.
    Changed,
    TimeUp,
}

pub async fn wait(
    call: &mut Call<'_>,
    valid: &Valid,
    approval: &Approval,
    ask: &ApprovalRequest,
    question: Option<Question>,
) -> Result<Ended, Failure> {
    let (engine, now) = (call.engine, Instant::now());
    let until = now + valid.resolved().config().gateway.approvals.wait;
    let mut hold = call.hold.unwrap_or(Hold { until, next_report: now, reports: 0 });
    let until = hold.until;
    let Some(_slot) = engine.held_calls.try_acquire().ok().filter(|_| now < until) else {
        return Ok(Ended::TimeUp);
    };
    call.enter(Stage::Approval);
    let user = async {
        // If the user gives no answer, an operator still can.
        match if let Some(question) = question { question.await } else { Answer::None } {
            Answer::None => pending().await,
            answer => Ended::Answered(answer),
        }
    };
    let waited = call.unless_interrupted(async {
        tokio::select! {
            biased;
            ended = user => Ok(ended),
            () = engine.stop_holding.cancelled() => Ok(Ended::TimeUp),
            () = sleep_until(until) => Ok(Ended::TimeUp),
            ended = poll(call, valid, approval, ask, &mut hold) => ended,
        }
    });
    let ended = waited.await.map_err(|interrupt| interrupt.at(Stage::Authorize))?;
    call.hold = Some(hold);
    ended
}

async fn poll(
    call: &Call<'_>,
    valid: &Valid,
    approval: &Approval,
    ask: &ApprovalRequest,
    hold: &mut Hold,
) -> Result<Ended, Failure> {
    let (engine, resolved) = (call.engine, valid.resolved());
    loop {
        hold.report(call);
        sleep(POLL).await;
        let (id, wanted) = (approval.id.clone(), ask.clone());
        let looked = engine
            .store
            .governance
            .read(move |tables| Ok((tables.approval(&id)?, tables.approval_for(&wanted)?)));
        match looked.await.map_err(no_state)? {
            (Some(own), _) if own.ruling == Some(Ruling::Rejected) => {
                return Ok(Ended::Rejected(Box::new(own)));
            }
            (_, Some(standing)) if standing.ruling.is_none() => {}
            _ => return Ok(Ended::Changed),
        }
        let suspensions = engine.suspensions.seen_by(&call.identity).await.map_err(no_state)?;
        let is_suspended =
            suspensions.iter().any(|stop| stop.stops(&ask.principal, &resolved.tool().policy.tool));
        if is_suspended || !Arc::ptr_eq(&engine.snapshot().config, resolved.config()) {
            return Ok(Ended::Changed);
        }
    }
}

impl Hold {
    fn report(&mut self, call: &Call<'_>) {
        let Some(progress) = call.progress.as_ref().filter(|_| Instant::now() >= self.next_report)
        else {
            return;
        };
        (self.reports, self.next_report) = (self.reports + 1, Instant::now() + REPORT);
        // Progress must only rise, so this stays below whatever the tool goes on to report.
        let done = f64::from(self.reports) / 1e6;
        progress(&format!(
            r#"{{"progressToken":0,"progress":{done},"message":"Waiting for approval"}}"#
        ));
    }
}
