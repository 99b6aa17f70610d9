//! Keeps a call from repeating one that is in doubt, or that had its idempotency key.
//!
//! The ledger has the last word, in the transaction that writes `started`. It is asked earlier too
//! where the call would otherwise spend what cannot be given back, or trouble a person, only to be turned away.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolgate_core::recorded_key;
use toolgate_policy::Effect;
use toolgate_store::{EarlierCall, RepeatKey};
use toolgate_wire::digest::sha256;
use toolgate_wire::meta;
use toolgate_wire::result::ToolResult;

use super::authorize::source_tool;
use super::dispatch::Answer;
use super::limit::gather_labels;
use super::shape::shape;
use super::validate::Valid;
use super::{Call, Shaped};
use crate::failure::{Code, Ends, Failure, Stage, Stop};

const TWIN_PAUSE: Duration = Duration::from_millis(2);
const POLL: Duration = Duration::from_millis(50);
/// Beyond the first call's own timeout: it may have queued, and its gateway may have died.
const GRACE: Duration = Duration::from_secs(10);

/// `None` for a call that needs no `started` entry: a read without a key.
pub(super) fn likeness(call: &Call<'_>, valid: &Valid) -> Option<RepeatKey> {
    let (resolved, key) = (valid.resolved(), call.params.idempotency_key.as_ref());
    let (principal, behaviour) = (&call.entry.principal, resolved.tool().behaviour);
    (behaviour.effect != Effect::Read || key.is_some()).then(|| RepeatKey {
        call_hash: sha256(
            [principal, &call.entry.tool, &valid.meaning_hash()]
                .map(String::as_str)
                .join("\0")
                .as_bytes(),
        ),
        key: key.map(|key| recorded_key(principal, key)),
        doubt_lasts: resolved.namespace().uncertain_for,
    })
}

/// A client that cancels a write and sends it again must meet the doubt that the first one leaves.
pub(super) async fn wait_for_cancelled_twins(
    call: &mut Call<'_>,
    likeness: &RepeatKey,
) -> Result<(), Failure> {
    call.by_hash = None;
    let (twins, is_alone) =
        call.engine.twins.join(&likeness.call_hash, &call.entry.id, &call.cancel);
    // One pause in any case, as a closed connection may be noticed after the next one is read.
    let mut must_pause = !is_alone;
    while must_pause {
        Box::pin(call.unless_interrupted(sleep(TWIN_PAUSE)))
            .await
            .map_err(|interrupt| interrupt.at(Stage::Record))?;
        must_pause = twins.has_cancelled_twin();
    }
    call.by_hash = Some(twins);
    Ok(())
}

pub(super) async fn check(call: &mut Call<'_>, valid: &Valid) -> Result<(), Stop> {
    let Some(likeness) = likeness(call, valid) else { return Ok(()) };
    let until = Instant::now() + valid.resolved().tool().timeout + GRACE;
    let refuse = |code, message: String| Err(Stage::Authorize.refuses(code, message).into());
    call.has_precedent = false;
    if let Some(key) = likeness.key.as_ref().filter(|_| call.by_key.is_none()) {
        call.by_key = Some(call.engine.twins.join(key, &call.entry.id, &call.cancel).0);
    }
    loop {
        // Asked first: a twin that ends during the lookup may have left a precedent that the lookup missed.
        let is_first = call.by_key.as_ref().is_none_or(|twins| twins.is_first());
        let precedent = call
            .engine
            .store
            .lookups
            .precedent(likeness.clone())
            .await
            .map_err(|cause| Stage::Authorize.lacks_state(cause))?;
        match precedent.or((!is_first).then_some(EarlierCall::Running)) {
None => return Ok(()),
Some(EarlierCall::Running) if call.engine.store.ledger.outage().is_some() => return Err(Stage::Authorize.lacks_state("the ledger cannot be written").into()),
            Some(EarlierCall::Running) if Instant::now() < until => {
                call.unless_interrupted(sleep(POLL)).await.map_err(|interrupt| interrupt.at(Stage::Authorize))?;
            }
            Some(EarlierCall::Running) => return refuse(Code::OutcomeUncertain, match likeness.key {
 Some(_) => "A call with this idempotency key is still running. Nothing was sent. Ask again with the same key.",
 None => "This same call is still running, or its outcome is not known yet. Nothing was sent. Check whether it took effect.",
}.into()),
            Some(EarlierCall::OtherArguments(id)) => return refuse(Code::ArgsInvalid, format!("This idempotency key was used for a different call ({id}). Nothing was sent.")),
            Some(EarlierCall::Uncertain(id)) => {
                let advice = "Nothing was sent. Check whether it did, and tell the user: an operator can record the outcome.";
                return refuse(Code::OutcomeUncertain, format!("This same call ({id}) may or may not have taken effect. {advice}"));
            }
            Some(EarlierCall::Done { id, result: None, .. }) => return refuse(Code::OutcomeUncertain, format!("An operator found that this call ({id}) took effect. It left no result, and was not sent again.")),
            Some(EarlierCall::Done { id, result: Some(result), answered_by }) => {
if let Some(fallback) = answered_by && source_tool(call, &fallback).await?.is_none() {
    return refuse(Code::PolicyDenied, "The recorded result came from a fallback that you can no longer use. Nothing was sent.".into());
}
return Err(Stop::Replay(replay(call, valid, id, &result).await?)); }
        }
    }
}

async fn replay(
    call: &mut Call<'_>,
    valid: &Valid,
    id: String,
    result: &str,
) -> Result<Shaped, Failure> {
    gather_labels(call, valid.resolved().tool()).await?;
    let result = ToolResult::parse(result)
        .map_or_else(|_| result.to_owned(), |parsed| parsed.annotated(meta::REPLAY_OF, &id, None));
    call.entry.detail.replay_of = Some(id);
    shape(call, Answer { result, tool: Arc::clone(valid.resolved().tool()) }).await
}
