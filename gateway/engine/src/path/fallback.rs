//! Tries a tool's fallbacks in turn. This is no stage: each fallback is a call of its own, through
//! every stage and with its own entry. Its result then goes through the first call's `shape` too.

use std::pin::Pin;
use std::sync::Arc;

use toolgate_catalog::Tool;
use toolgate_core::{Attempt, AttemptOutcome, CallState, Code, Stage};
use toolgate_policy::{Budget, Effect};
use toolgate_wire::text::excerpt;

use super::dispatch::LateAttempt;
use super::identify::{Identified, identify_fallback};
use super::settle::settle_fallback;
use super::shape::{Shaped, Unshaped};
use super::validate::Outbound;
use super::{Carried, govern};
use crate::call::{Call, Draft, Failure, FallbackTerms, Presentation, handoff};

const MAX_FALLBACKS: usize = 8;
/// For the words of all the tools together.
const MAX_CHAIN_BYTES: usize = 5000;
const MAX_ERROR_BYTES: usize = 1000;

struct Candidate {
    name: String,
    /// JSON text.
    arguments: String,
    /// The failed tool, if a contract chose this candidate for it.
    switched_from: Option<Arc<Tool>>,
}

struct Tried {
    name: String,
    failure: Failure,
}

/// The search for a tool that answers in place of the one that `first` called.
struct Chain<'a, 'e> {
    first: &'a Call<'e>,
    draft: &'a mut Draft,
    outbound: Arc<Outbound>,
    /// A stack: the next to try is last.
    waiting: Vec<Candidate>,
    /// The first tool, and each fallback that has failed.
    tried: Vec<Tried>,
    late: &'a mut Option<Box<LateAttempt>>,
}

/// The future is boxed by name, as the path leads back into itself here.
pub fn try_each<'a>(
    first: &'a Call<'_>,
    draft: &'a mut Draft,
    outbound: Arc<Outbound>,
    failure: Failure,
    late: &'a mut Option<Box<LateAttempt>>,
) -> Pin<Box<dyn Future<Output = Result<Unshaped, Failure>> + Send + 'a>> {
    let mut waiting = of_contract(&outbound);
    waiting.extend(of_tool(&outbound));
    let tried = vec![Tried { name: outbound.tool_name().to_owned(), failure }];
    Box::pin(Chain { first, draft, outbound, waiting, tried, late }.run())
}

/// The tool's own fallbacks, with the first to try last.
fn of_tool(outbound: &Outbound) -> Vec<Candidate> {
    let tool = outbound.tool();
    let candidates = tool.fallback.iter().rev().map(|next| Candidate {
        name: next.tool.clone(),
        arguments: handoff::arguments(next, tool, outbound.arguments(), None).json,
        switched_from: None,
    });
    candidates.collect()
}

/// The tools that the caller's contract switches to, with the first to try last.
fn of_contract(outbound: &Outbound) -> Vec<Candidate> {
    let candidates = outbound.resolved().contract_fallbacks().iter().rev().map(|name| Candidate {
        name: name.clone(),
        arguments: handoff::without_fixed(outbound.tool(), outbound.arguments()),
        switched_from: Some(Arc::clone(outbound.tool())),
    });
    candidates.collect()
}

impl Chain<'_, '_> {
    async fn run(mut self) -> Result<Unshaped, Failure> {
        while self.tried.len() <= MAX_FALLBACKS
            && let Some(candidate) = self.waiting.pop()
        {
            if self.tried.iter().any(|tried| tried.name == candidate.name) {
                continue;
            }
            let name = candidate.name.clone();
            let failure = match self.try_one(candidate).await {
                Ok((shaped, budget)) => {
                    self.credit(&name);
                    return Ok(Unshaped::from_fallback(self.outbound, &name, shaped, budget));
                }
                Err(failure) => failure,
            };
            match failure.state {
                CallState::Cancelled => return Err(failure),
                // The fallback ran, and only its result is withheld.
                CallState::Succeeded => {
                    self.draft.entry.detail.answered_by = Some(name);
                    return Err(failure);
                }
                CallState::Uncertain => self.credit(&name),
                CallState::Refused | CallState::Started | CallState::Failed => {}
            }
            let is_last = !goes_on(&failure);
            self.tried.push(Tried { name, failure });
            if is_last {
                break;
            }
        }
        Err(self.all_failed())
    }

    /// Notes that this fallback has acted, or may have. Its own entry says how to undo that.
    fn credit(&mut self, name: &str) {
        self.draft.entry.detail.answered_by = Some(name.to_owned());
        self.draft.entry.detail.compensation = None;
    }

    /// Returns the fallback's result, and the budget that is still to be applied to it.
    async fn try_one(&mut self, candidate: Candidate) -> Result<(Shaped, Budget), Failure> {
        let Candidate { name, arguments, switched_from } = candidate;
        let is_free_of_stand_ins = self.outbound.tool().behaviour.effect != Effect::Read;
        let terms = FallbackTerms { switched_from, is_free_of_stand_ins };
        let start_us = self.draft.elapsed_us();
        let Identified { call, mut draft, .. } =
            identify_fallback(self.first, self.draft, name, arguments, terms);
        let mut carried = Carried::default();
        let mut outcome = govern(&call, &mut draft, &mut carried).await;

        if let Err(failure) = &mut outcome {
            // The first call will quote these words, and knows nothing of this tool's rules.
            failure.message = draft.redact_words(&call, &failure.message);
            if failure.may_switch
                && let Some(outbound) = &carried.judged.outbound
            {
                self.waiting.extend(of_tool(outbound));
            }
        }
        self.copy_attempts(&draft, outcome.as_ref().err(), start_us);
        // A late answer can settle both calls only once both are in the ledger.
        *self.late = carried.follow_up.late.take();
        let budget = draft.shaping.budget;
        settle_fallback(&call, draft, &outcome, carried.follow_up).await;
        drop(carried.repeats);
        outcome.map(|shaped| (shaped, budget))
    }

    /// Lists a fallback's attempts among the first call's own. It began at `start_us` of that call.
    fn copy_attempts(&mut self, fallback: &Draft, failure: Option<&Failure>, start_us: u64) {
        let own = &mut self.draft.entry.detail;
        let mut attempts = fallback.entry.detail.attempts.clone();
        // The first tool may be safe to repeat, but not after another has acted for it.
        let is_unsafe = fallback.tool.as_ref().is_some_and(|tool| !tool.behaviour.safe_to_repeat);
        if fallback.entry.detail.may_have_acted() && is_unsafe {
            own.safe_to_repeat = false;
        }
        if attempts.is_empty()
            && let Some(failure) = failure
        {
            attempts.push(Attempt {
                outcome: AttemptOutcome::NotSent,
                start_us: 0,
                duration_us: fallback.elapsed_us(),
                error: Some(excerpt(&failure.message, MAX_ERROR_BYTES).into_owned()),
                tool: None,
                call: None,
            });
        }
        own.attempts.extend(attempts.into_iter().map(|attempt| Attempt {
            start_us: start_us + attempt.start_us,
            tool: Some(fallback.entry.tool.clone()),
            call: Some(fallback.entry.id.clone()),
            ..attempt
        }));
    }

    fn all_failed(&self) -> Failure {
        let links: Vec<_> = (1..).zip(&self.tried).map(|(n, tried)| self.link(n, tried)).collect();
        let links = links.join(" ");
        if self.failures().any(|failure| failure.state == CallState::Uncertain) {
            let message = format!(
                "A fallback may or may not have taken effect. Check before you try it again. \
                 {links}"
            );
            let failure = Failure::failed(Stage::Dispatch, Code::OutcomeUncertain, message);
            return Failure { state: CallState::Uncertain, ..failure };
        }
        let code = self.decisive_code().or(self.shared_code()).unwrap_or(Code::UpstreamUnavailable);
        Failure::failed(Stage::Dispatch, code, format!("No tool could answer. {links}"))
    }

    /// What one tool of the chain came to, in words for the caller.
    fn link(&self, number: usize, Tried { name, failure }: &Tried) -> String {
        if matches!(failure.presentation, Presentation::UnknownTool) {
            return format!("({number}) A fallback is not available.");
        }
        let words = self.draft.redact_words(self.first, &failure.message);
        let words = excerpt(&words, MAX_CHAIN_BYTES / self.tried.len());
        format!("({number}) {name}, {}: {words}", failure.code.map_or("", Code::as_str))
    }

    fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.tried.iter().map(|tried| &tried.failure)
    }

    /// The code of the failure that ended the chain, or else of one that a person can lift.
    fn decisive_code(&self) -> Option<Code> {
        let awaits_approval = |failure: &&Failure| failure.code == Some(Code::ApprovalRequired);
        let stopper = self.failures().find(|failure| !goes_on(failure));
        stopper.or_else(|| self.failures().find(awaits_approval))?.code
    }

    /// Only what all have in common is said of the whole, so one timeout among others is not.
    fn shared_code(&self) -> Option<Code> {
        let first = self.failures().next()?.code?;
        self.failures().all(|failure| failure.code == Some(first)).then_some(first)
    }
}

/// The chain stops at a fallback that has an earlier such call in doubt, and at a person's no.
fn goes_on(failure: &Failure) -> bool {
    let is_final = matches!(failure.code, Some(Code::OutcomeUncertain | Code::ApprovalRejected));
    failure.may_switch || (failure.state == CallState::Refused && !is_final)
}
