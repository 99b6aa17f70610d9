//! Tries a tool's fallbacks in turn. Each is a call of its own, through every stage, with its own entry.

use std::pin::Pin;
use std::sync::Arc;

use toolgate_catalog::{Endpoint, Tool};
use toolgate_config::Capture;
use toolgate_core::{Attempt, CallState};
use toolgate_wire::call::CallParams;
use toolgate_wire::meta;
use toolgate_wire::result::ToolResult;
use toolgate_wire::text::excerpt;

use super::Answer;
use crate::failure::{Code, Ends, Failure, Shown, Stage};
use crate::path::capture::redact_words;
use crate::path::identify::identify;
use crate::path::settle::close;
use crate::path::{Call, CallRequest, Caller, Origin, Prompter, Shaped, capture, conduct, handoff};

const MAX_FALLBACKS: usize = 8;
/// For the words of all the tools together.
const CHAIN_BYTES: usize = 5000;

struct Candidate {
    name: String,
    /// JSON text.
    arguments: String,
    /// The failed tool, if a contract chose this candidate for it.
    switched_from: Option<Arc<Tool>>,
}

/// Boxed by name, as the path leads back into itself here.
pub fn switch<'a>(
    call: &'a mut Call<'_>,
    tool: Arc<Tool>,
    failure: Failure,
) -> Pin<Box<dyn Future<Output = Result<Answer, Failure>> + Send + 'a>> {
    Box::pin(async move {
        let same_arguments = |name| Candidate {
            name,
            arguments: handoff::without_fixed(&tool, call.arguments.as_deref()),
            switched_from: Some(Arc::clone(&tool)),
        };
        let mut waiting =
            Vec::from_iter(call.contract_fallbacks(&tool).into_iter().rev().map(same_arguments));
        waiting.extend(candidates(&tool, call.arguments.as_deref()));
        let mut chain = vec![(call.entry.tool.clone(), failure)];
        while let Some(candidate) = waiting.pop().filter(|_| chain.len() <= MAX_FALLBACKS) {
            if chain.iter().any(|(tried, _)| *tried == candidate.name) {
                continue;
            }
            let name = candidate.name.clone();
            match try_one(call, candidate, &mut waiting).await {
                Ok(Shaped { result, .. }) => {
                    let notice = format!(
                        "toolgate: the tool that you called failed, so {name} answered in its place."
                    );
                    let result = ToolResult::parse(&result)
                        .map(|parsed| parsed.annotated(meta::ANSWERED_BY, &name, Some(&notice)))
                        .unwrap_or(result);
                    (call.entry.detail.answered_by, call.entry.detail.compensation) =
                        (Some(name), None);
                    return Ok(Answer { result, tool });
                }
                Err(failure) if failure.state == CallState::Cancelled => return Err(failure),
                // It ran, and only its result is withheld.
                Err(failure) if failure.state == CallState::Succeeded => {
                    call.entry.detail.answered_by = Some(name);
                    return Err(failure);
                }
                Err(failure) => {
                    let goes_on = goes_on(&failure);
                    if failure.state == CallState::Uncertain {
                        (call.entry.detail.answered_by, call.entry.detail.compensation) =
                            (Some(name.clone()), None);
                    }
                    chain.push((name, failure));
                    if !goes_on {
                        break;
                    }
                }
            }
        }
        Err(all_failed(&chain, call))
    })
}

/// Not past a fallback that has an earlier such call in doubt, or past a person's no.
fn goes_on(failure: &Failure) -> bool {
    failure.may_switch
        || (failure.state == CallState::Refused
            && !matches!(failure.code, Some(Code::OutcomeUncertain | Code::ApprovalRejected)))
}

/// The first to try is last.
fn candidates(tool: &Tool, arguments: Option<&str>) -> Vec<Candidate> {
    tool.fallback
        .iter()
        .rev()
        .map(|next| Candidate {
            name: next.tool.clone(),
            arguments: handoff::arguments(next, tool, arguments, None).0,
            switched_from: None,
        })
        .collect()
}

async fn try_one(
    first: &mut Call<'_>,
    Candidate { name, arguments, switched_from }: Candidate,
    waiting: &mut Vec<Candidate>,
) -> Result<Shaped, Failure> {
    let caller = Caller {
        principal: first.identity.clone(),
        client: first.entry.client.clone(),
        era: first.era,
        endpoint: Endpoint::default(),
        named_run: Some(first.entry.run.clone()),
        session_run: first.session.clone(),
    };
    let request = CallRequest {
        caller,
        params: Ok(CallParams {
            name,
            arguments: Some(arguments),
            passthrough: first.params.passthrough.clone(),
            context: first.tracing.as_ref().map(|tracing| tracing.context.clone()),
            ..CallParams::default()
        }),
        origin: Origin::Fallback(first.entry.id.clone()),
        cancel: first.cancel.clone(),
        progress: first.progress.clone(),
        relay: first.relay.clone(),
        // A client that answers by calling again would start from the first tool.
        prompter: if matches!(first.prompter, Prompter::Live(_)) {
            first.prompter.clone()
        } else {
            Prompter::None
        },
    };
    let start_us = first.elapsed_us();
    let mut call = identify(first.engine, request).await;
    (call.entry.run_is_implicit, call.trace_level) =
        (first.entry.run_is_implicit, first.trace_level);
    (call.entry.detail.agent, call.entry.detail.agent_version) =
        (first.entry.detail.agent.clone(), first.entry.detail.agent_version.clone());
    call.first_config = Arc::clone(&first.first_config);
    if capture::level(first) == Capture::None {
        call.max_capture = Capture::None;
    }
    call.switched_from = switched_from;
    call.is_free_of_stand_ins = first.is_free_of_stand_ins;
    let mut outcome = conduct(&mut call).await;
    match &mut outcome {
        Ok(_) => first.shaping.budget = first.shaping.budget.tightest(call.shaping.budget),
        Err(failure) => failure.message = redact_words(&call, &failure.message),
    }

    if let (Err(Failure { may_switch: true, .. }), Some(tool)) = (&outcome, &call.tool) {
        waiting.extend(candidates(tool, call.arguments.as_deref()));
    }
    // The first tool may be safe to repeat, but not after another has acted for it.
    let may_have_acted =
        call.entry.detail.attempts.iter().any(|attempt| attempt.outcome.may_have_acted());
    if may_have_acted && call.tool.as_ref().is_some_and(|tool| !tool.behaviour.safe_to_repeat) {
        first.entry.detail.safe_to_repeat = false;
    }
    let mut attempts = call.entry.detail.attempts.clone();
    if let (Err(failure), []) = (&outcome, &attempts[..]) {
        let error = Some(excerpt(&failure.message, 1000).into_owned());
        attempts.push(Attempt {
            outcome: toolgate_core::AttemptOutcome::NotSent,
            start_us: 0,
            duration_us: call.elapsed_us(),
            error,
            tool: None,
            call: None,
        });
    }
    let as_own = |attempt: Attempt| Attempt {
        start_us: start_us + attempt.start_us,
        tool: Some(call.entry.tool.clone()),
        call: Some(call.entry.id.clone()),
        ..attempt
    };
    first.entry.detail.attempts.extend(attempts.into_iter().map(as_own));
    // A late answer can settle both calls only once both are in the ledger.
    first.late = call.late.take();
    close(call, &outcome).await;
    outcome
}

fn all_failed(chain: &[(String, Failure)], call: &Call<'_>) -> Failure {
    let link = |(index, (name, failure)): (usize, &(String, Failure))| match failure.shown {
        Shown::UnknownTool => format!("({}) A fallback is not available.", index + 1),
        _ => {
            let words = redact_words(call, &failure.message);
            format!(
                "({}) {name}, {}: {}",
                index + 1,
                failure.code.map_or("", Code::as_str),
                excerpt(&words, CHAIN_BYTES / chain.len())
            )
        }
    };
    let links = Vec::from_iter(chain.iter().enumerate().map(link)).join(" ");
    if chain.iter().any(|(_, failure)| failure.state == CallState::Uncertain) {
        let message = format!(
            "A fallback may or may not have taken effect. Check before you try it again. {links}"
        );
        return Failure {
            state: CallState::Uncertain,
            ..Stage::Dispatch.fails(Code::OutcomeUncertain, message)
        };
    }
    // Only what all have in common is said of the whole, so one timeout among other failures is not.
    let mut codes = chain.iter().map(|(_, failure)| failure.code);
    let shared = codes.next().flatten().filter(|first| codes.all(|code| code == Some(*first)));
    let mut failures = chain.iter().map(|(_, failure)| failure);
    let decisive = failures
        .clone()
        .find(|failure| !goes_on(failure))
        .or_else(|| failures.find(|failure| failure.code == Some(Code::ApprovalRequired)));
    Stage::Dispatch.fails(
        decisive.and_then(|failure| failure.code).or(shared).unwrap_or(Code::UpstreamUnavailable),
        format!("No tool could answer. {links}"),
    )
}
