//! Attempts on the tool's own upstream, for as long as another is safe, affordable and in time.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolgate_adapter::{Clearance, Delegation, ErrorKind, SendOutcome};
use toolgate_core::{Code, Stage};
use toolgate_oauth::AccountKey;
use toolgate_wire::text::{excerpt, printable};

use super::attempt::{Ending, GaveUp, attempt, forgo};
use super::clearance::SuspensionCheck;
use super::deadline::Deadline;
use super::{Dispatched, Route, verdict};
use crate::call::{Draft, Failure};
use crate::path::limit::circuit_open;
use crate::upstream::BreakerPermit;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const MAX_BREAKER_CAUSE_BYTES: usize = 1000;

pub async fn send(route: &Route<'_>, draft: &mut Draft) -> Dispatched {
    let upstream = route.outbound.resolved().upstream();
    let breaker = upstream.breaker_for(route.delegation);
    let breaker = match breaker.admit() {
        Ok(permit) => permit,
        Err(open) => {
            let message = circuit_open(&upstream.namespace.name, &open);
            let obstacle = Failure::failed(Stage::Dispatch, Code::CircuitOpen, message);
            return forgo(route.call, draft, obstacle.switchable());
        }
    };
    upstream.retry_budget.note_call();

    let deadline = Deadline::start(route);
    let mut paused = Duration::ZERO;
    let mut retries = 0;
    let mut has_reconnected = false;
    let mut late = None;
    let ending = loop {
        let mut ending = attempt(route, draft, &deadline).await;
        late = ending.late.take().or(late);
        // A connection that was dead beforehand says nothing about the next, so this is no retry.
        if ending.was_stale && !has_reconnected {
            has_reconnected = true;
            continue;
        }
        // A person is not asked the same again.
        let has_asked = !draft.entry.detail.asked.is_empty();
        if has_asked || retries == max_retries(route) || !is_safe_and_may_help(route, &ending) {
            break ending;
        }
        let pause = pause_before_retry(retries, &ending);
        paused = paused.saturating_add(pause);
        let time_left = deadline.expiry().at.saturating_duration_since(Instant::now());
        let is_in_time = pause < time_left && paused < deadline.patience.for_pauses;
        if !is_in_time || !upstream.retry_budget.try_spend() {
            break ending;
        }
        retries += 1;
        if let Err(interrupt) = Box::pin(route.call.unless_interrupted(sleep(pause))).await {
            ending.gave_up = Some(GaveUp::Interrupt(interrupt));
            break ending;
        }
        if !SuspensionCheck::new(route).holds().await {
            break ending;
        }
    };
    tell_breaker(breaker, route, &ending);
    if let Some(caller) = route.delegation {
        let failure = ending.cause().map(|cause| cause.kind);
        Box::pin(tell_account(route, caller, failure)).await;
    }
    let outcome = verdict::conclude(route, ending, &draft.entry.detail.attempts);
    Dispatched { outcome, late }
}

/// The caller's contract overrules the tool's setting.
fn max_retries(route: &Route<'_>) -> usize {
    let agent = route.outbound.resolved().pass().contract.agent.as_ref();
    agent.and_then(|agent| agent.plan.max_retries).unwrap_or(route.outbound.tool().retries)
}

/// The rule that keeps a retry from repeating a write: once the tool may have run, it must be safe
/// to repeat, or its upstream must drop repeats by their key.
fn is_safe_and_may_help(route: &Route<'_>, ending: &Ending) -> bool {
    let may_run_twice = route.outbound.tool().behaviour.safe_to_repeat
        || route.outbound.resolved().namespace().drops_repeats();
    match &ending.outcome {
        _ if ending.was_called_off() => false,
        SendOutcome::NotSent(cause) | SendOutcome::Refused(cause) => {
            use ErrorKind::{Absent, Arguments, NotConnected, Rejected};
            !matches!(cause.kind, Absent | Arguments | NotConnected | Rejected)
        }
        SendOutcome::Unknown(cause) => may_run_twice && cause.kind != ErrorKind::TooLarge,
        SendOutcome::Answered(_) => may_run_twice && verdict::is_passing_error(ending),
    }
}

/// Exponential backoff with jitter, or the upstream's `Retry-After` if that is longer.
fn pause_before_retry(retries: usize, ending: &Ending) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(1 << retries).min(MAX_BACKOFF);
    let backoff = full.mul_f64(0.5 + 0.5 * fastrand::f64());
    backoff.max(ending.cause().and_then(|cause| cause.retry_after).unwrap_or_default())
}

/// Any answer shows that the upstream works. What a caller's arguments or credentials could have
/// caused never counts against it.
fn tell_breaker(breaker: BreakerPermit<'_>, route: &Route<'_>, ending: &Ending) {
    let settings = route.outbound.resolved().namespace();
    let namespace = &settings.name;
    let kind = ending.cause().map(|cause| cause.kind);
    let is_callers_doing = matches!(kind, Some(ErrorKind::Arguments | ErrorKind::NotConnected));
    if ending.was_called_off() || is_callers_doing {
        return;
    }
    let is_alive =
        matches!(kind, Some(ErrorKind::Busy | ErrorKind::Rejected | ErrorKind::TooLarge));
    match ending.cause() {
        Some(cause) if !is_alive => {
            // Other callers will be told this, so it must not echo this one's arguments.
            let is_ours =
                matches!(ending.outcome, SendOutcome::NotSent(_)) || ending.gave_up.is_some();
            let words =
                if is_ours { &cause.message } else { "it took the call and gave no usable answer" };
            let words = route.call.secrets().redact(words);
            if breaker.failed(&excerpt(&words, MAX_BREAKER_CAUSE_BYTES), settings.breaker) {
                tracing::warn!(namespace, "the breaker is open: {}", printable(&cause.message));
            }
        }
        _ => {
            if breaker.answered() {
                tracing::info!(namespace, "the breaker is closed");
            }
        }
    }
}

/// Notes whether the upstream took the caller's pasted token, so that their page can say so.
async fn tell_account(route: &Route<'_>, caller: &Delegation, failure: Option<ErrorKind>) {
    let was_refused = match failure {
        None => false,
        Some(ErrorKind::NotConnected) => true,
        Some(_) => return,
    };
    let namespace = route.outbound.resolved().namespace();
    let Some(token) = &caller.pasted_token else { return };
    let Some(key) = AccountKey::of(namespace, Some(&caller.principal)) else { return };
    if let Err(error) = route.call.engine.accounts().note_answer(&key, token, was_refused).await {
        tracing::warn!(namespace = namespace.name, "an account's state cannot be noted: {error}");
    }
}
