//! Holds a call while a person decides. Rulings come from other processes, so they are polled.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use toolgate_core::Stage;
use toolgate_store::{Approval, Ruling, StoreError};
use toolgate_wire::elicitation::UserAnswer;

use super::{OpenRequest, store_failure};
use crate::call::{Call, Draft, Failure, Question};
use crate::ongoing::{Awaited, Listed};

const POLL: Duration = Duration::from_millis(200);
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

/// A call's time on hold. It lasts across passes, so that the call waits only once in all.
pub struct Hold {
    until: Instant,
    next_report: Instant,
    reports: u32,
}

pub enum HoldEnd {
    /// The user said yes or no.
    Answered(UserAnswer),
    Rejected(Box<Approval>),
    /// The call is approved, or the configuration or the suspensions have changed.
    Changed,
    TimeUp,
}

impl Hold {
    pub fn new(patience: Duration) -> Self {
        let now = Instant::now();
        Self { until: now + patience, next_report: now, reports: 0 }
    }

    /// `question` has been put to the user, and is withdrawn when this returns.
    pub(super) async fn wait(
        &mut self,
        call: &Call<'_>,
        draft: &mut Draft,
        pending: &OpenRequest<'_>,
        question: Option<Question>,
    ) -> Result<HoldEnd, Failure> {
        let until = self.until;
        let permit = call.engine.held_calls.try_take(call.holder(), 1);
        if permit.is_none() || Instant::now() >= until {
            return Ok(HoldEnd::TimeUp);
        }
        draft.enter(Stage::Approval);
        let awaits = Awaited::Approval(pending.stored.id.clone());
        let _listed = Listed::checked(call, pending.authorized.outbound(), awaits);
        let first_end = async {
            tokio::select! {
                biased;
                answer = answer_to(question) => Ok(HoldEnd::Answered(answer)),
                () = call.engine.stop_holding.cancelled() => Ok(HoldEnd::TimeUp),
                () = sleep_until(until) => Ok(HoldEnd::TimeUp),
                end = self.poll(call, pending) => end.map_err(store_failure),
            }
        };
        let waited = call.unless_interrupted(first_end).await;
        waited.map_err(|interrupt| interrupt.at(Stage::Authorize))?
    }

    async fn poll(
        &mut self,
        call: &Call<'_>,
        pending: &OpenRequest<'_>,
    ) -> Result<HoldEnd, StoreError> {
        loop {
            self.report_progress(call);
            sleep(POLL).await;
            if let Some(end) = ruling_on(call, pending).await? {
                return Ok(end);
            }
            if is_pass_outdated(call, pending).await? {
                return Ok(HoldEnd::Changed);
            }
        }
    }

    fn report_progress(&mut self, call: &Call<'_>) {
        let Some(progress) = &call.progress else { return };
        if Instant::now() < self.next_report {
            return;
        }
        self.reports += 1;
        self.next_report = Instant::now() + REPORT_INTERVAL;
        // Progress must only rise, so this stays below whatever the tool goes on to report.
        let done = f64::from(self.reports) / 1e6;
        progress(&format!(
            r#"{{"progressToken":0,"progress":{done},"message":"Waiting for approval"}}"#
        ));
    }
}

/// Never resolves if the user gives no answer, as an operator still can.
async fn answer_to(question: Option<Question>) -> UserAnswer {
    if let Some(question) = question
        && let answer @ (UserAnswer::Yes(_) | UserAnswer::No) = question.await
    {
        return answer;
    }
    pending().await
}

/// `None` while the request is open, and no other ruling covers the call.
async fn ruling_on(
    call: &Call<'_>,
    pending: &OpenRequest<'_>,
) -> Result<Option<HoldEnd>, StoreError> {
    let standing = call.store().approval_for(&pending.request).await?;
    // This is read second. Another call may have used a rejection up, which hides it from the
    // first.
    let own = call.store().approval(&pending.stored.id).await?;
    Ok(match (own, standing) {
        (Some(own), _) if own.ruling == Some(Ruling::Rejected) => {
            Some(HoldEnd::Rejected(Box::new(own)))
        }
        (_, Some(standing)) if standing.ruling.is_none() => None,
        _ => Some(HoldEnd::Changed),
    })
}

/// Whether the call has been suspended, or the configuration reloaded, since it was judged.
async fn is_pass_outdated(call: &Call<'_>, pending: &OpenRequest<'_>) -> Result<bool, StoreError> {
    let resolved = pending.authorized.outbound().resolved();
    let is_suspended = call.engine.suspensions.stops(&call.identity, resolved.tool()).await?;
    Ok(is_suspended || !Arc::ptr_eq(&call.engine.snapshot().config, &resolved.pass().config))
}
