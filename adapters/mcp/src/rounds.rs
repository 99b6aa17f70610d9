//! A call that the server answers with questions. They are put to the caller, and the server gets
//! the answers and its own state in a further round of the same call.

use std::time::Duration;

use toolgate_adapter::{SendGate, SendOutcome, ToolCall};
use toolgate_wire::abilities::ELICIT;
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::result::{INPUT_REQUIRED, of_type};
use toolgate_wire::rpc::{self, RpcError};
use toolgate_wire::{Abilities, Era, Version};

use crate::peer::Peer;

const MAX_ROUNDS: usize = 16;
/// After a round that asks nothing, which is how a server sheds load.
const PAUSE: Duration = Duration::from_millis(200);

struct Wanted {
    inputs: Vec<Input>,
    /// JSON text.
    state: Option<String>,
}

pub async fn call(peer: &Peer, version: Version, call: ToolCall<'_>) -> SendOutcome {
    let is_modern = version.era() == Era::Modern;
    let mut further = ObjectWriter::default();
    further.extend(call.input_responses.filter(|_| is_modern).map(|json| ("inputResponses", json)));
    let first = peer.call(version, &call, &further, call.gate.clone()).await;
    match wanted(&first, &call) {
        None => first,
        Some(wanted) => Box::pin(go_on(peer, version, &call, wanted))
            .await
            .unwrap_or_else(|error| SendOutcome::Answered(Err(error))),
    }
}

/// Fails where the server has answered every round that it was sent, so that nothing starts over.
/// The call's own gate stays passed, as the server may have acted in any round.
async fn go_on(
    peer: &Peer,
    version: Version,
    call: &ToolCall<'_>,
    mut asked: Wanted,
) -> Result<SendOutcome, RpcError> {
    let broken_off = |why: String| RpcError::new(rpc::GATEWAY_ERROR, why);
    for _ in 0..MAX_ROUNDS {
        let (mut further, keys) = (
            ObjectWriter::default(),
            Vec::from_iter(asked.inputs.iter().map(|input| input.key.clone())),
        );
        if keys.is_empty() {
            tokio::time::sleep(PAUSE).await;
        } else {
            let withdrawn = call.withdrawn.clone().unwrap_or_default();
            let answers = withdrawn.run_until_cancelled(call.relay.ask(asked.inputs)?).await;
            let answers = answers.ok_or_else(|| broken_off("The call was cancelled".into()))??;
            if version.era() == Era::Modern {
                let named =
                    keys.iter().zip(&answers).map(|(key, answer)| (key.as_str(), answer.as_str()));
                further.raw("inputResponses", &ObjectWriter::default().extend(named).finish());
            } else if !answers.iter().all(|answer| is_accepted(answer)) {
                return Err(broken_off(
                    "The user did not go to the page that the server needs visited".into(),
                ));
            }
        }
        further.extend(asked.state.as_deref().map(|state| ("requestState", state)));
        asked = match peer.call(version, call, &further, SendGate::default()).await {
            SendOutcome::NotSent(cause) | SendOutcome::Refused(cause) => {
                return Err(broken_off(format!("The answers could not be delivered: {cause}")));
            }
            outcome => match wanted(&outcome, call) {
                Some(again) => again,
                None => return Ok(outcome),
            },
        };
    }
    Err(broken_off(format!("The server still wants input after {MAX_ROUNDS} rounds")))
}

fn wanted(outcome: &SendOutcome, call: &ToolCall<'_>) -> Option<Wanted> {
    match outcome {
        SendOutcome::Answered(Ok(result)) if call.method.may_ask() => {
            let result = of_type(result, INPUT_REQUIRED)?;
            Some(Wanted {
                inputs: Input::all_in(&result),
                state: result.present("requestState").map(Into::into),
            })
            .filter(|wanted| !wanted.inputs.is_empty() || wanted.state.is_some())
        }
        // A legacy server's way to say that it has not run the call, and will once these pages are visited.
        SendOutcome::Answered(Err(RpcError {
            code: rpc::URL_ELICITATION_REQUIRED,
            data: Some(data),
            ..
        })) if call.relay.abilities.has(Abilities::URLS) => {
            let pages = as_array(Object::parse(data).ok()?.get("elicitations")?)
                .filter(|pages| !pages.is_empty())?;
            let input = |(index, params): (usize, &str)| Input {
                key: format!("page-{index}"),
                method: ELICIT.into(),
                params: params.into(),
            };
            Some(Wanted { inputs: pages.into_iter().enumerate().map(input).collect(), state: None })
        }
        _ => None,
    }
}

fn is_accepted(answer: &str) -> bool {
    Object::parse(answer).is_ok_and(|answer| answer.string("action").as_deref() == Some("accept"))
}
