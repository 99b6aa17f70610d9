//! A call that the server answers with questions. They are put to the caller, and the server gets
//! the answers and its own state in a further round of the same call.

use std::time::Duration;

use toolgate_adapter::{SendGate, SendOutcome, ToolCall, UpstreamError};
use toolgate_wire::abilities::ELICIT;
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::result::{INPUT_REQUIRED, of_type};
use toolgate_wire::rpc::{self, RpcError};
use toolgate_wire::{ClientCapabilities, Era, Version};

use crate::peer::Peer;

const MAX_ROUNDS: usize = 16;
/// The wait after a round that asks nothing, which is how a server sheds load.
const PAUSE: Duration = Duration::from_millis(200);

/// What a server needs before it goes on with a call.
struct InputRequest {
    inputs: Vec<Input>,
    /// The server's own state, as JSON text, which it gets back with the answers.
    state: Option<String>,
}

/// Why a call ends between two rounds.
#[derive(Debug, thiserror::Error)]
enum BrokenOff {
    #[error("The call was cancelled")]
    Cancelled,
    #[error("The user did not go to the page that the server needs visited")]
    PageNotVisited,
    #[error("The answers could not be delivered: {0}")]
    Undelivered(UpstreamError),
    #[error("The server still wants input after {MAX_ROUNDS} rounds")]
    TooManyRounds,
}

impl From<BrokenOff> for RpcError {
    fn from(why: BrokenOff) -> Self {
        Self::new(rpc::GATEWAY_ERROR, why.to_string())
    }
}

pub async fn call(peer: &Peer, version: Version, call: ToolCall<'_>) -> SendOutcome {
    let roots = &peer.context.callers.1;
    // One principal's folders are not shown to a server that others use too.
    let _roots_in_use = if roots.are_kept() && call.relay.is_sole_principal {
        match Box::pin(roots.follow(peer, version, &call.relay)).await {
            Ok(in_use) => Some(in_use),
            Err(cause) => return SendOutcome::NotSent(cause),
        }
    } else {
        None
    };
    let mut responses = ObjectWriter::default();
    if let Some(json) = call.input_responses
        && version.era() == Era::Modern
    {
        responses.raw("inputResponses", json);
    }
    let first = peer.call(version, &call, &responses, call.gate.clone()).await;
    let Some(request) = input_request(&first, &call) else { return first };
    let last = Box::pin(further_rounds(peer, version, &call, request)).await;
    last.unwrap_or_else(|error| SendOutcome::Answered(Err(error)))
}

/// An error here counts as the server's answer, so that the engine does not start the call over.
/// The call's own gate stays passed, as the server may have acted in any round.
async fn further_rounds(
    peer: &Peer,
    version: Version,
    call: &ToolCall<'_>,
    mut request: InputRequest,
) -> Result<SendOutcome, RpcError> {
    for _ in 0..MAX_ROUNDS {
        let responses = respond(version, call, request).await?;
        let outcome = peer.call(version, call, &responses, SendGate::default()).await;
        if let SendOutcome::NotSent(cause) | SendOutcome::Refused(cause) = outcome {
            return Err(BrokenOff::Undelivered(cause).into());
        }
        request = match input_request(&outcome, call) {
            Some(next) => next,
            None => return Ok(outcome),
        };
    }
    Err(BrokenOff::TooManyRounds.into())
}

/// Puts the questions to the caller, and returns the members that the next round adds to the call.
async fn respond(
    version: Version,
    call: &ToolCall<'_>,
    InputRequest { inputs, state }: InputRequest,
) -> Result<ObjectWriter, RpcError> {
    let mut members = ObjectWriter::default();
    if inputs.is_empty() {
        tokio::time::sleep(PAUSE).await;
    } else {
        let keys = Vec::from_iter(inputs.iter().map(|input| input.key.clone()));
        let withdrawn = call.withdrawn.clone().unwrap_or_default();
        let answers = withdrawn.run_until_cancelled(call.relay.ask(inputs)?).await;
        let answers = answers.ok_or(BrokenOff::Cancelled)??;
        if version.era() == Era::Modern {
            let named = keys.iter().map(String::as_str).zip(answers.iter().map(String::as_str));
            members.raw("inputResponses", &ObjectWriter::default().extend(named).finish());
        } else if !answers.iter().all(|answer| is_accepted(answer)) {
            return Err(BrokenOff::PageNotVisited.into());
        }
    }
    if let Some(state) = &state {
        members.raw("requestState", state);
    }
    Ok(members)
}

/// `None` if `outcome` ends the call.
fn input_request(outcome: &SendOutcome, call: &ToolCall<'_>) -> Option<InputRequest> {
    match outcome {
        SendOutcome::Answered(Ok(result)) if call.method.may_ask() => {
            let result = of_type(result, INPUT_REQUIRED)?;
            let inputs = Input::all_in(&result);
            let state = result.present("requestState").map(String::from);
            (!inputs.is_empty() || state.is_some()).then_some(InputRequest { inputs, state })
        }
        // A legacy server's way to say that it has not run the call, and will once these pages
        // have been visited.
        SendOutcome::Answered(Err(RpcError {
            code: rpc::URL_ELICITATION_REQUIRED,
            data: Some(data),
            ..
        })) if call.relay.abilities.has(ClientCapabilities::URLS) => {
            let pages = as_array(Object::parse(data).ok()?.get("elicitations")?)?;
            let input = |(index, params): (usize, &str)| Input {
                key: format!("page-{index}"),
                method: ELICIT.into(),
                params: params.into(),
            };
            let inputs = Vec::from_iter(pages.into_iter().enumerate().map(input));
            (!inputs.is_empty()).then_some(InputRequest { inputs, state: None })
        }
        _ => None,
    }
}

fn is_accepted(answer: &str) -> bool {
    Object::parse(answer).is_ok_and(|answer| answer.string("action").as_deref() == Some("accept"))
}
