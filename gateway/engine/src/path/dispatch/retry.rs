//! Attempts on the tool's own upstream, for as long as another is safe, affordable and in time.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolgate_adapter::{Clearance, ErrorKind, SendOutcome};
use toolgate_wire::text::{excerpt, printable};

use super::attempt::{Ending, GaveUp, attempt, forgo};
use super::clearance::SuspensionCheck;
use super::{Answer, verdict};
use crate::breaker::Pass;
use crate::failure::{Code, Ends, Failure, Stage};
use crate::path::Call;
use crate::path::limit::circuit_open;
use crate::path::validate::Valid;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

pub async fn send(call: &mut Call<'_>, valid: &Valid) -> Result<Answer, Failure> {
    let (tool, upstream) = (valid.resolved().tool(), valid.resolved().upstream());
    let pass = upstream.breaker.admit().map_err(|open| {
        forgo(
            call,
            Stage::Dispatch
                .fails(Code::CircuitOpen, circuit_open(&upstream.namespace.name, &open))
                .switchable(),
        )
    })?;
    upstream.retry_budget.note_call();
    let may_repeat = tool.behaviour.safe_to_repeat || valid.resolved().namespace().drops_repeats();
    let (deadline, mut retries, mut may_resend, mut may_have_run) =
        (Instant::now() + tool.timeout, 0, true, false);
    let ending = loop {
        let mut ending = attempt(call, valid, deadline).await;
        may_have_run |= matches!(ending.outcome, SendOutcome::Unknown(_));
        // A connection that was dead beforehand says nothing about the next, so this is no retry.
        if ending.was_stale && std::mem::take(&mut may_resend) {
            continue;
        }
        // A person is not asked the same again.
        if retries
            == call.agent.as_ref().and_then(|agent| agent.plan.max_retries).unwrap_or(tool.retries)
            || !call.entry.detail.asked.is_empty()
            || !is_worth_retrying(&ending, may_repeat)
        {
            break ending;
        }
        let backoff = FIRST_BACKOFF
            .saturating_mul(1 << retries)
            .min(MAX_BACKOFF)
            .mul_f64(0.5 + 0.5 * fastrand::f64());
        let pause =
            backoff.max(ending.cause().and_then(|cause| cause.retry_after).unwrap_or_default());
        if pause >= deadline.saturating_duration_since(Instant::now())
            || !upstream.retry_budget.try_spend()
        {
            break ending;
        }
        retries += 1;
        if let Err(interrupt) = Box::pin(call.unless_interrupted(sleep(pause))).await {
            ending.gave_up = Some(GaveUp::Interrupt(interrupt));
            break ending;
        }
        if !SuspensionCheck::new(call, tool).holds().await {
            break ending;
        }
    };
    tell_breaker(pass, &ending, call, valid);
    verdict::conclude(call, valid, ending, may_have_run)
}

fn is_worth_retrying(ending: &Ending, safe_to_repeat: bool) -> bool {
    match (&ending.outcome, ending.gave_up) {
        (_, Some(GaveUp::Interrupt(_) | GaveUp::Changed | GaveUp::Vetoed(_))) => false,
        (SendOutcome::NotSent(cause) | SendOutcome::Refused(cause), _) => {
            !matches!(cause.kind, ErrorKind::Absent | ErrorKind::Rejected | ErrorKind::Arguments)
        }
        (SendOutcome::Unknown(cause), _) => safe_to_repeat && cause.kind != ErrorKind::TooLarge,
        (SendOutcome::Answered(_), _) => safe_to_repeat && verdict::is_passing_error(ending),
    }
}

/// Any answer shows that the upstream works. What a caller's arguments could have caused never counts against it.
fn tell_breaker(pass: Pass<'_>, ending: &Ending, call: &Call<'_>, valid: &Valid) {
    let namespace = valid.resolved().namespace();
    match (ending.cause(), ending.gave_up) {
        (_, Some(GaveUp::Interrupt(_) | GaveUp::Changed | GaveUp::Vetoed(_))) => {}
        (Some(cause), _) if cause.kind == ErrorKind::Arguments => {}
        (Some(cause), _)
            if !matches!(
                cause.kind,
                ErrorKind::Busy | ErrorKind::Rejected | ErrorKind::TooLarge
            ) =>
        {
            // Other callers will be told this, so it must not echo this one's arguments.
            let words =
                if matches!(ending.outcome, SendOutcome::NotSent(_)) || ending.gave_up.is_some() {
                    &cause.message
                } else {
                    "it took the call and gave no usable answer"
                };
            if pass.failed(&excerpt(&call.engine.secrets.redact(words), 1000), namespace.breaker) {
                tracing::warn!(
                    namespace = namespace.name,
                    "the breaker is open: {}",
                    printable(&cause.message)
                );
            }
        }
        _ => {
            if pass.answered() {
                tracing::info!(namespace = namespace.name, "the breaker is closed");
            }
        }
    }
}
