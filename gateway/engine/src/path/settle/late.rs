//! Goes on listening for the answer to a write that was given up on, which settles its entry.

use std::time::Duration;

use tokio::time::timeout;
use toolgate_adapter::SendOutcome;
use toolgate_core::{CallState, Resolution, Secrets, cpu_bound};
use toolgate_output::scrub_text;
use toolgate_store::{LateAnswer, Settlement};
use toolgate_wire::Era;
use toolgate_wire::result::tool_error;

use crate::call::{Call, handoff, scrubbed_json};
use crate::path::dispatch::LateAttempt;
use crate::path::shape::{Inspected, Inspector};

const PATIENCE: Duration = Duration::from_secs(600);

/// For a call whose `uncertain` entry is on its way to the ledger.
pub fn listen(call: &Call<'_>, late: Box<LateAttempt>, inspector: Inspector) {
    let engine = call.engine;
    let Some(permit) = engine.late_answers.try_take(call.holder(), 1) else { return };
    let store = engine.store.clone();
    let secrets = engine.secrets.clone();
    let namespace = late.outbound.resolved().namespace().name.clone();
    engine.spawn_until_stopped(async move {
        if let Some(settlement) = wait_for_settlement(late, inspector, &secrets).await {
            let call_id = &settlement.id;
            let state = settlement.state.as_str();
            tracing::info!(call_id, namespace, "a late answer shows that the call {state}");
            store.append_settlement(settlement);
        }
        drop(permit);
    });
}

/// `None` if no answer comes, or if it leaves the doubt as it is.
async fn wait_for_settlement(
    mut late: Box<LateAttempt>,
    inspector: Inspector,
    secrets: &Secrets,
) -> Option<Settlement> {
    let result = match timeout(PATIENCE, &mut late.answer).await.ok()? {
        SendOutcome::Answered(Ok(result)) => result,
        SendOutcome::Answered(Err(error)) => tool_error(&error.to_string(), Era::Legacy),
        SendOutcome::NotSent(_) | SendOutcome::Refused(_) | SendOutcome::Unknown(_) => return None,
    };
    let inspected = inspector.inspect(result).await.ok()?;
    if inspected.error.is_some() && !late.is_error_final {
        return None;
    }
    Some(cpu_bound(inspected.result.len(), || settlement(&late, inspected, secrets)))
}

fn settlement(late: &LateAttempt, inspected: Inspected, secrets: &Secrets) -> Settlement {
    let Inspected { result, error, refusal, .. } = inspected;
    let state = if error.is_some() { CallState::Failed } else { CallState::Succeeded };
    let outbound = &late.outbound;
    let mut compensation =
        handoff::compensation(outbound.tool(), outbound.arguments(), Some(&result), secrets);
    let mut note = None;
    if late.keeps_data {
        note = error.map(|words| scrub_text(&words).unwrap_or(words));
    }
    if let Some(compensation) = &mut compensation {
        let arguments = compensation.arguments.take();
        compensation.arguments = if late.keeps_data { arguments.map(scrubbed_json) } else { None };
    }
    // A replay under the call's key gets what the caller would have, had the answer been in time.
    let result = refusal.map_or(result, |refusal| tool_error(&refusal.message, Era::Legacy));
    Settlement {
        id: late.call_id.clone(),
        state,
        resolution: Resolution::now("late answer".into(), note),
        answer: Some(LateAnswer { result, compensation }),
    }
}
