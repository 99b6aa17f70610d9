//! Keeps a write from being sent twice.
//!
//! A call repeats an earlier one if it has the same idempotency key, or if it has the same
//! principal, tool and arguments as a write whose outcome is not known. Both are in its
//! [`RepeatKey`]. What then happens depends on the earlier call:
//!
//! | The earlier call              | This one                              |
//! |-------------------------------|---------------------------------------|
//! | is still running              | waits for it, and is looked at again  |
//! | is `uncertain`                | is refused, until someone resolves it |
//! | has ended, with the same key  | gets that result, and is not sent     |
//! | had the key, and other arguments | is refused                         |
//!
//! The store has the last word. It looks for an earlier call in the transaction that writes
//! `started`, so of two calls that race, in any processes, one is turned away. That one comes back
//! here on its next pass to learn why. This stage asks beforehand only for a call with a key,
//! or one that needs approval. A limit asks before it tells a call to try again.
//!
//! The store hears of a call a moment after it has claimed a key or been cancelled. A
//! [`RepeatGuard`] covers that moment among the calls of this process.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolgate_core::{Code, Stage, recorded_key};
use toolgate_policy::Effect;
use toolgate_store::{EarlierCall, RepeatKey};
use toolgate_wire::meta;
use toolgate_wire::result::ToolResult;

use crate::call::{Call, Draft, Failure, Stop, call_hash};
use crate::in_flight::Membership;
use crate::path::authorize::Authorized;
use crate::path::validate::Outbound;

const POLL: Duration = Duration::from_millis(50);
/// How long past the tool's timeout an earlier call is waited for. It may have queued, and its
/// gateway may have died.
const GRACE: Duration = Duration::from_secs(10);
const CANCELLATION_PAUSE: Duration = Duration::from_millis(2);

pub enum Checked {
    Original(Original),
    Replay(Replay),
}

/// A call that repeats none that is known so far.
pub struct Original {
    authorized: Authorized,
    repeat_key: Option<RepeatKey>,
}

/// The stored result of an earlier call with the same idempotency key.
pub struct Replay {
    outbound: Arc<Outbound>,
    result: String,
}

/// A call's entries among the running calls of this process. It is kept until the call is recorded.
#[derive(Default)]
pub struct RepeatGuard<'a> {
    by_key: Option<Membership<'a>>,
    by_hash: Option<Membership<'a>>,
    /// The store has turned the call away as a repeat, and has yet to be asked of what.
    was_turned_away: bool,
}

/// Why a repeat is not sent, in words for the model.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(
        "A call with this idempotency key is still running. Nothing was sent. Ask again with the \
         same key."
    )]
    KeyIsRunning,
    #[error(
        "This same call is still running, or its outcome is not known yet. Nothing was sent. \
         Check whether it took effect."
    )]
    SameCallIsRunning,
    #[error("This idempotency key was used for a different call ({0}). Nothing was sent.")]
    KeyIsTaken(String),
    #[error(
        "This same call ({0}) may or may not have taken effect. Nothing was sent. Check whether \
         it did, and tell the user: an operator can record the outcome."
    )]
    Uncertain(String),
    #[error(
        "An operator found that this call ({0}) took effect. It left no result, and was not sent \
         again."
    )]
    DoneWithoutResult(String),
    #[error(
        "The recorded result came from a fallback that you can no longer use. Nothing was sent."
    )]
    FallbackIsDenied,
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::KeyIsTaken(_) => Code::ArgsInvalid,
            Refusal::FallbackIsDenied => Code::PolicyDenied,
            Refusal::KeyIsRunning
            | Refusal::SameCallIsRunning
            | Refusal::Uncertain(_)
            | Refusal::DoneWithoutResult(_) => Code::OutcomeUncertain,
        };
        Failure::refused(Stage::Repeats, code, refusal.to_string()).into()
    }
}

impl Original {
    pub fn authorized(&self) -> &Authorized {
        &self.authorized
    }

    /// `None` for a read without an idempotency key, which may be repeated freely.
    pub fn repeat_key(&self) -> Option<&RepeatKey> {
        self.repeat_key.as_ref()
    }

    /// Starts the call over if it is a repeat after all, so that it is refused as one.
    pub async fn check_again(
        &self,
        call: &Call<'_>,
        guard: &mut RepeatGuard<'_>,
    ) -> Result<(), Stop> {
        let Some(repeat_key) = &self.repeat_key else { return Ok(()) };
        if earlier_call(call, repeat_key, guard).await?.is_none() {
            return Ok(());
        }
        guard.note_turned_away();
        Err(Stop::Reconsider)
    }
}

impl Replay {
    /// The call that asks, and the result that it gets.
    pub fn into_parts(self) -> (Arc<Outbound>, String) {
        (self.outbound, self.result)
    }
}

pub async fn repeats<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    authorized: Authorized,
    guard: &mut RepeatGuard<'a>,
) -> Result<Checked, Stop> {
    let outbound = authorized.outbound();
    let repeat_key = repeat_key(call, outbound);
    let was_turned_away = std::mem::take(&mut guard.was_turned_away);
    if let Some(key) = &repeat_key
        && (was_turned_away || is_worth_asking(key, &authorized))
    {
        draft.enter(Stage::Repeats);
        if let Some(replay) = Box::pin(look_up(call, draft, outbound, key, guard)).await? {
            return Ok(Checked::Replay(replay));
        }
    }
    Ok(Checked::Original(Original { authorized, repeat_key }))
}

/// Refuses a call that would be turned away as the repeat of an uncertain one. It waits for none.
pub async fn check_not_in_doubt(call: &Call<'_>, outbound: &Outbound) -> Result<(), Stop> {
    let Some(key) = repeat_key(call, outbound) else { return Ok(()) };
    match earlier_call(call, &key, &RepeatGuard::default()).await? {
        Some(EarlierCall::Uncertain(id)) => Err(Refusal::Uncertain(id).into()),
        _ => Ok(()),
    }
}

fn repeat_key(call: &Call<'_>, outbound: &Outbound) -> Option<RepeatKey> {
    let key = call.idempotency_key.as_deref();
    // A client's own read is `started` too, for the event after it to find.
    if outbound.tool().behaviour.effect == Effect::Read && key.is_none() && call.hook.is_none() {
        return None;
    }
    Some(RepeatKey {
        call_hash: call_hash(call.principal(), outbound.tool_name(), outbound.meaning_hash()),
        key: key.map(|key| recorded_key(call.principal(), key)),
        doubt_lasts: outbound.resolved().namespace().uncertain_for,
    })
}

/// Whether to ask the store now, which most writes need not wait for. A key may have a result to
/// replay, and no person should be asked to approve a call that would then be turned away.
fn is_worth_asking(key: &RepeatKey, authorized: &Authorized) -> bool {
    let is_safe_to_repeat = authorized.outbound().tool().behaviour.safe_to_repeat;
    key.key.is_some() || (authorized.needs_approval() && !is_safe_to_repeat)
}

/// `None` if nothing stands in the call's way.
async fn look_up<'a>(
    call: &Call<'a>,
    draft: &mut Draft,
    outbound: &Arc<Outbound>,
    repeat_key: &RepeatKey,
    guard: &mut RepeatGuard<'a>,
) -> Result<Option<Replay>, Stop> {
    if let (Some(key), None) = (&repeat_key.key, &guard.by_key) {
        guard.by_key = Some(call.engine.in_flight.join(key, &call.id, &call.cancel));
    }
    let deadline = Instant::now() + outbound.tool().timeout + GRACE;
    let mut has_waited = false;
    loop {
        match earlier_call(call, repeat_key, guard).await? {
            // What the call was judged by may have changed while it waited.
            None | Some(EarlierCall::Done { .. }) if has_waited => return Err(Stop::Reconsider),
            None => return Ok(None),
            Some(EarlierCall::Running) => wait_a_moment(call, repeat_key, deadline).await?,
            Some(EarlierCall::OtherArguments(id)) => return Err(Refusal::KeyIsTaken(id).into()),
            Some(EarlierCall::Uncertain(id)) => return Err(Refusal::Uncertain(id).into()),
            Some(EarlierCall::Done { id, result: None, .. }) => {
                return Err(Refusal::DoneWithoutResult(id).into());
            }
            Some(EarlierCall::Done { id, result: Some(result), answered_by }) => {
                return replay(call, draft, outbound, id, result, answered_by).await.map(Some);
            }
        }
        has_waited = true;
    }
}

async fn earlier_call(
    call: &Call<'_>,
    repeat_key: &RepeatKey,
    guard: &RepeatGuard<'_>,
) -> Result<Option<EarlierCall>, Failure> {
    // This is read first. A call that ends during the lookup may have left what the lookup missed.
    let is_behind_another = guard.by_key.as_ref().is_some_and(|members| !members.is_first());
    match call.store().earlier_call(repeat_key).await {
        Ok(None) if is_behind_another => Ok(Some(EarlierCall::Running)),
        Ok(stored) => Ok(stored),
        Err(cause) => Err(Failure::store_unavailable(Stage::Repeats, cause)),
    }
}

async fn wait_a_moment(call: &Call<'_>, key: &RepeatKey, deadline: Instant) -> Result<(), Stop> {
    // During an outage the running call's end cannot be written, so waiting is in vain.
    if call.store().outage().is_some() {
        let cause = "the ledger cannot be written";
        return Err(Failure::store_unavailable(Stage::Repeats, cause).into());
    }
    if Instant::now() >= deadline {
        let has_key = key.key.is_some();
        return Err(if has_key { Refusal::KeyIsRunning } else { Refusal::SameCallIsRunning }.into());
    }
    let waited = call.unless_interrupted(sleep(POLL)).await;
    waited.map_err(|interrupt| interrupt.at(Stage::Repeats).into())
}

/// A stored result is its tool's output still: it is only for a caller who may use that tool, and
/// it gives the run that tool's labels.
async fn replay(
    call: &Call<'_>,
    draft: &mut Draft,
    outbound: &Arc<Outbound>,
    earlier_id: String,
    result: String,
    answered_by: Option<String>,
) -> Result<Replay, Stop> {
    if let Some(name) = answered_by {
        let fallback = outbound.resolved().pass().visible_source_tool(draft, &name);
        call.gather_labels(fallback.ok_or(Refusal::FallbackIsDenied)?, Stage::Repeats).await?;
    }
    call.gather_labels(outbound.tool(), Stage::Repeats).await?;
    let annotate = |parsed: ToolResult<'_>| parsed.annotated(meta::REPLAY_OF, &earlier_id, None);
    let result = ToolResult::parse(&result).map(annotate).unwrap_or(result);
    draft.entry.detail.replay_of = Some(earlier_id);
    Ok(Replay { outbound: Arc::clone(outbound), result })
}

impl<'a> RepeatGuard<'a> {
    /// Makes the next pass ask the store which call this one repeats.
    pub fn note_turned_away(&mut self) {
        self.was_turned_away = true;
    }

    /// Waits until each cancelled call with the same hash is recorded. A client that cancels a
    /// write and sends it again must meet the doubt that the first one leaves.
    pub async fn wait_for_cancelled(
        &mut self,
        call: &Call<'a>,
        repeat_key: &RepeatKey,
    ) -> Result<(), Failure> {
        self.by_hash = None;
        let members = call.engine.in_flight.join(&repeat_key.call_hash, &call.id, &call.cancel);
        // One pause in any case, as a closed connection may be noticed after the next one is read.
        let mut must_pause = !members.is_first();
        while must_pause {
            let waited = Box::pin(call.unless_interrupted(sleep(CANCELLATION_PAUSE))).await;
            waited.map_err(|interrupt| interrupt.at(Stage::Record))?;
            must_pause = members.has_cancelled_other();
        }
        self.by_hash = Some(members);
        Ok(())
    }
}
