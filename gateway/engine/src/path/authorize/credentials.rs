//! Finds the caller's own credentials, and has a caller who lacks an account connect one.
//!
//! A client that can send its user to a URL is asked to, and the call waits for the account as it
//! would for an approval. Any other client, and one whose user declines or takes too long, gets the
//! link in the refusal.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{sleep, timeout};
use toolgate_adapter::Delegation;
use toolgate_core::{Code, Stage};
use toolgate_wire::input::Input;
use toolgate_wire::json::Object;
use toolgate_wire::{ClientCapabilities, elicitation};

use crate::accounts::{Lack, WayToConnect};
use crate::call::{Call, Failure, Origin, Stop};
use crate::path::resolve::Resolved;

/// The question's key in `inputRequests` and `inputResponses`.
const KEY: &str = "toolgate-connect";
/// The account is connected in a browser, perhaps at another replica, so the store is polled.
const POLL: Duration = Duration::from_millis(250);

pub async fn find(call: &Call<'_>, resolved: &Resolved) -> Result<Option<Arc<Delegation>>, Stop> {
    // A canary has no caller of its own, and goes with the namespace's credentials.
    if call.origin == Origin::Canary || resolved.namespace().source.personal().is_none() {
        return Ok(None);
    }
    let name = &resolved.namespace().name;
    let lack = match Box::pin(look_up(call, resolved)).await {
        Ok(delegation) => return Ok(delegation),
        Err(lack) => lack,
    };
    let code = match lack {
        Lack::Account => return Err(Box::pin(have_connected(call, resolved)).await),
        Lack::Entry(_) | Lack::Token => Code::PolicyDenied,
        Lack::Store(_) => Code::LedgerUnavailable,
    };
    let message = format!("Upstream {name} {lack}. Nothing was sent.");
    Err(Failure::refused(Stage::Authorize, code, message).into())
}

async fn look_up(call: &Call<'_>, resolved: &Resolved) -> Result<Option<Arc<Delegation>>, Lack> {
    call.engine.delegation(resolved.namespace(), &call.identity, &resolved.pass().principal).await
}

/// Starts the call over if the user connects an account in time, and otherwise refuses it.
async fn have_connected(call: &Call<'_>, resolved: &Resolved) -> Stop {
    let engine = call.engine;
    let name = &resolved.namespace().name;
    if let WayToConnect::Link(link) = engine.way_to_connect(&call.identity, name)
        && call.origin == Origin::Client
        && call.method.may_ask()
        && call.relay.abilities.has(ClientCapabilities::URLS)
        && let Some(_permit) = engine.held_calls.try_take(call.holder(), 1)
    {
        let patience = resolved.pass().config.gateway.approvals.wait;
        let asking = timeout(patience, ask_and_wait(call, resolved, &link));
        match call.unless_interrupted(engine.stop_holding.run_until_cancelled(asking)).await {
            Ok(Some(Ok(true))) => return Stop::Reconsider,
            Ok(_) => {}
            Err(interrupt) => return interrupt.at(Stage::Authorize).into(),
        }
    }
    engine.account_required(Stage::Authorize, &call.identity, name, Lack::Account).into()
}

/// Returns true once the user has agreed to open `link` and has an account. A user who has not
/// agreed may have given the call up, so it must not run just because an account turns up.
async fn ask_and_wait(call: &Call<'_>, resolved: &Resolved, link: &str) -> bool {
    let name = &resolved.namespace().name;
    let params = json!({
        "mode": "url",
        "url": link,
        "message": format!("toolgate needs you to connect your account at {name}."),
    });
    let question =
        Input { key: KEY.into(), method: elicitation::METHOD.into(), params: params.to_string() };
    let Ok(answers) = call.relay.ask(vec![question]) else { return false };
    let Ok(answers) = answers.await else { return false };
    let is_accepted = |answer: &String| {
        Object::parse(answer).is_ok_and(|own| own.string("action").as_deref() == Some("accept"))
    };
    if !answers.iter().any(is_accepted) {
        return false;
    }
    while matches!(look_up(call, resolved).await, Err(Lack::Account)) {
        sleep(POLL).await;
    }
    true
}
