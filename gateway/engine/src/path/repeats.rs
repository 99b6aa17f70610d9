//! Keeps a call from repeating one that is in doubt, or that had its idempotency key.
//!
//! The ledger has the last word, in the transaction that writes `started`. It is asked earlier too
//! where the call would otherwise spend something, or trouble a person, only to be turned away.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolgate_policy::Effect;
use toolgate_store::{Durability, Likeness, Precedent};
use toolgate_wire::digest::sha256;
use toolgate_wire::meta;
use toolgate_wire::result::ToolResult;

use super::validate::Valid;
use super::{Call, Shaped};
use crate::failure::{Code, Failure, Stage, Stop};

const POLL: Duration = Duration::from_millis(50);
/// Beyond the first call's own timeout: it may have queued, and its gateway may have died.
const GRACE: Duration = Duration::from_secs(10);

/// `None` for a call that needs no `started` entry: a read without a key.
pub(super) fn likeness(call: &Call<'_>, valid: &Valid) -> Option<Likeness> {
    let (resolved, key) = (valid.resolved(), call.params.idempotency_key.as_ref());
    let (principal, behaviour) = (&call.entry.principal, resolved.tool().behaviour);
    (behaviour.effect != Effect::Read || key.is_some()).then(|| Likeness {
        call_hash: sha256(
            [principal, &call.entry.tool, &valid.call_hash()]
                .map(String::as_str)
                .join("\0")
                .as_bytes(),
        ),
        key: key.map(|key| sha256(format!("{principal}\0{key}").as_bytes())),
        doubt_lasts: resolved.namespace().uncertain_for,
    })
}

pub(super) async fn check(call: &mut Call<'_>, valid: &Valid) -> Result<(), Stop> {
    let Some(likeness) = likeness(call, valid) else { return Ok(()) };
    let until = Instant::now() + valid.resolved().tool().timeout + GRACE;
    let refuse = |code, message: String| Err(Stage::Authorize.refuses(code, message).into());
    call.has_precedent = false;
    loop {
        match call.engine.store.lookups.precedent(likeness.clone()).await.map_err(|cause| Stage::Authorize.lacks_state(cause))? {
            None => return Ok(()),
            Some(Precedent::Running) if Instant::now() < until => {
                call.unless_interrupted(sleep(POLL)).await.map_err(|interrupt| interrupt.at(Stage::Authorize))?;
            }
            Some(Precedent::Running) => return refuse(Code::OutcomeUncertain, "A call with this idempotency key is still running. Nothing was sent. Ask again with the same key.".into()),
            Some(Precedent::OtherArguments(id)) => return refuse(Code::ArgsInvalid, format!("This idempotency key was used for a different call ({id}). Nothing was sent.")),
            Some(Precedent::Uncertain(id)) => {
                let advice = "Nothing was sent. Check whether it did, and tell the user: an operator can record the outcome.";
                return refuse(Code::OutcomeUncertain, format!("This same call ({id}) may or may not have taken effect. {advice}"));
            }
            Some(Precedent::Done(id, None)) => return refuse(Code::OutcomeUncertain, format!("An operator found that this call ({id}) took effect. It left no result, and was not sent again.")),
            Some(Precedent::Done(id, Some(result))) => return Err(Stop::Replay(replay(call, valid, id, &result).await?)),
        }
    }
}

/// The result reaches this run like any other, so the run gathers the tool's labels.
async fn replay(
    call: &mut Call<'_>,
    valid: &Valid,
    id: String,
    result: &str,
) -> Result<Shaped, Failure> {
    let (entry, labels) = (&call.entry, valid.resolved().tool().policy.tool.labels.clone());
    if !labels.is_empty() {
        let (principal, run, since) =
            (entry.principal.clone(), entry.run.clone(), entry.started_at);
        let gathered = call.engine.store.governance.update(Durability::Written, move |tables| {
            tables.gather(&principal, &run, &labels, since)
        });
        gathered.await.map_err(|cause| Stage::Authorize.lacks_state(cause))?;
    }
    let result = ToolResult::parse(result)
        .map_or_else(|_| result.to_owned(), |parsed| parsed.annotated(meta::REPLAY_OF, &id, None));
    call.entry.detail.replay_of = Some(id);
    super::shape::shape(
        call,
        super::dispatch::Answer { result, behaviour: valid.resolved().tool().behaviour },
    )
}
