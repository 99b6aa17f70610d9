//! The questions that an upstream puts to its caller during one attempt.
//!
//! The time that a caller takes to answer is not the tool's, so the attempt's clock stands still
//! while any question is open. Each has its own time limit, and their number has one too.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_adapter::{Answers, Asker, Clearance};
use toolgate_core::{QuestionOutcome, RelayedQuestion};
use toolgate_policy::{Effect, Redaction};
use toolgate_wire::input::Input;
use toolgate_wire::rpc::{GATEWAY_ERROR, RpcError};
use toolgate_wire::text::excerpt;
use toolgate_wire::{ClientCapabilities, stand_in};

use super::Route;
use super::clearance::SuspensionCheck;
use super::screen::{Screen, ScreenedQuestions};
use crate::path::validate::redact_answer;

const MAX_QUESTIONS: usize = 256;
const MAX_METHOD_BYTES: usize = 64;
/// How often an overdue attempt looks whether its clock is running again.
const CLOCK_CHECK: Duration = Duration::from_millis(100);
const STAND_IN_ANSWER: &str = "The answer holds a mark that the gateway put in place of redacted \
    or omitted text, so it is withheld";

/// Dropping it withdraws the questions that are open.
pub struct Questions {
    exchange: Arc<Exchange>,
    _withdraws: DropGuard,
}

/// What the attempt shares with the adapter's [`Asker`].
struct Exchange {
    screen: Screen,
    caller_abilities: ClientCapabilities,
    answer_rules: Vec<Arc<Redaction>>,
    /// The tool can change something, so it must not be given a stand-in.
    is_write: bool,
    check: Arc<SuspensionCheck>,
    patience: Duration,
    ended: CancellationToken,
    asked: Mutex<Vec<RelayedQuestion>>,
    clock: Mutex<StoppedClock>,
}

/// For how long questions have been open.
#[derive(Default)]
struct StoppedClock {
    open: usize,
    /// When the first of the open questions was put.
    since: Option<Instant>,
    /// The time for which earlier questions were open.
    earlier: Duration,
}

/// Keeps the attempt's clock stopped for as long as it lasts.
struct ClockStop(Arc<Exchange>);

impl Questions {
    /// `None` if the caller cannot be asked anything.
    pub fn open(route: &Route<'_>) -> Option<(Asker, Self)> {
        let caller = Arc::downgrade(route.call.relay.ask.as_ref()?);
        let tool = route.outbound.tool();
        let exchange = Arc::new(Exchange {
            screen: Screen::of(route),
            caller_abilities: route.call.relay.abilities,
            answer_rules: route.outbound.resolved().shaping().arguments.clone(),
            is_write: tool.behaviour.effect != Effect::Read,
            check: SuspensionCheck::new(route),
            patience: tool.input_timeout,
            // A gateway that is draining takes no more answers.
            ended: route.call.engine.stop_holding.child_token(),
            asked: Mutex::default(),
            clock: Mutex::default(),
        });
        let _withdraws = exchange.ended.clone().drop_guard();
        let questions = Self { exchange: Arc::clone(&exchange), _withdraws };
        Some((Arc::new(move |inputs| exchange.ask(caller.upgrade(), inputs)), questions))
    }

    /// Like tokio's `timeout_at`, with `until` put off by the time that questions are open.
    pub async fn timeout_at<T>(&self, until: Instant, work: impl Future<Output = T>) -> Option<T> {
        let due = || until + self.exchange.clock.lock().total();
        let expiry = async {
            sleep_until(until).await;
            while Instant::now() < due() {
                sleep_until(due().max(Instant::now() + CLOCK_CHECK)).await;
            }
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = expiry => None,
        }
    }

    /// Withdraws the open questions, and returns all for the ledger.
    pub fn close(self) -> Vec<RelayedQuestion> {
        self.exchange.asked.lock().clone()
    }
}

impl Exchange {
    fn ask(
        self: &Arc<Self>,
        caller: Option<Asker>,
        inputs: Vec<Input>,
    ) -> Result<Answers, RpcError> {
        let caller = caller.ok_or_else(|| unanswered("The call has ended"))?;
        let indexes = self.note_as_refused(&inputs)?;
        let ScreenedQuestions { inputs, needs } = self.screen.questions(inputs)?;
        if !self.caller_abilities.has(needs) {
            return Err(RpcError::missing_capability(needs));
        }
        let answers = caller(inputs)?;
        self.mark(&indexes, QuestionOutcome::Unanswered);
        let stop = ClockStop::new(self);
        Ok(Box::pin(async move {
            let exchange = &stop.0;
            let answers = exchange.wait_for(answers).await?;
            let answers = exchange.screen_answers(&answers).await?;
            exchange.mark(&indexes, QuestionOutcome::Answered);
            Ok(answers)
        }))
    }

    async fn wait_for(&self, answers: Answers) -> Result<Vec<String>, RpcError> {
        match self.ended.run_until_cancelled(timeout(self.patience, answers)).await {
            Some(Ok(answers)) => answers,
            Some(Err(_)) => {
                let patience = humantime::format_duration(self.patience);
                Err(unanswered(format!("No answer came within {patience} (`input_timeout`)")))
            }
            None => Err(unanswered("The call has ended, or the gateway is shutting down")),
        }
    }

    /// An answer goes to the upstream as arguments do, so the same checks apply.
    async fn screen_answers(&self, answers: &[String]) -> Result<Vec<String>, RpcError> {
        if !self.check.holds().await {
            return Err(unanswered("The call was stopped while it waited for the answer"));
        }
        if self.is_write && answers.iter().any(|answer| stand_in::is_in(answer)) {
            return Err(unanswered(STAND_IN_ANSWER));
        }
        let redact =
            |answer: &String| redact_answer(&self.answer_rules, answer).map_err(unanswered);
        answers.iter().map(redact).collect()
    }

    /// Returns where these questions are among all of the attempt's.
    fn note_as_refused(&self, inputs: &[Input]) -> Result<Range<usize>, RpcError> {
        let mut asked = self.asked.lock();
        let indexes = asked.len()..asked.len() + inputs.len();
        if indexes.end > MAX_QUESTIONS {
            return Err(unanswered("The call has asked too many questions"));
        }
        asked.extend(inputs.iter().map(|input| RelayedQuestion {
            method: excerpt(&input.method, MAX_METHOD_BYTES).into_owned(),
            outcome: QuestionOutcome::Refused,
        }));
        Ok(indexes)
    }

    fn mark(&self, indexes: &Range<usize>, outcome: QuestionOutcome) {
        for question in self.asked.lock().get_mut(indexes.clone()).into_iter().flatten() {
            question.outcome = outcome;
        }
    }
}

fn unanswered(why: impl ToString) -> RpcError {
    RpcError::new(GATEWAY_ERROR, why.to_string())
}

impl StoppedClock {
    fn total(&self) -> Duration {
        self.earlier + self.since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl ClockStop {
    fn new(exchange: &Arc<Exchange>) -> Self {
        let mut clock = exchange.clock.lock();
        clock.open += 1;
        clock.since.get_or_insert_with(Instant::now);
        Self(Arc::clone(exchange))
    }
}

impl Drop for ClockStop {
    fn drop(&mut self) {
        let mut clock = self.0.clock.lock();
        clock.open -= 1;
        if clock.open == 0 {
            clock.earlier = clock.total();
            clock.since = None;
        }
    }
}
