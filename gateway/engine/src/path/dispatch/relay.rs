//! What passes between an upstream and its caller during a call: progress, log messages and
//! questions. It is redacted like a result on the way in, and like arguments on the way out.
//!
//! An attempt can outlive its call, so it holds the caller's stream only weakly.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolgate_adapter::{Answers, Asker, Clearance, Progress, Relay};
use toolgate_catalog::Tool;
use toolgate_core::{QuestionOutcome, RelayedQuestion, Secrets, cpu_bound};
use toolgate_output::Redactor;
use toolgate_policy::{Effect, Redaction};
use toolgate_wire::abilities::{ELICIT, SAMPLE};
use toolgate_wire::input::Input;
use toolgate_wire::json::{Object, ObjectWriter, as_str_lossy, quote, replace_strings};
use toolgate_wire::rpc::{GATEWAY_ERROR, METHOD_NOT_FOUND, RpcError};
use toolgate_wire::text::excerpt;
use toolgate_wire::{Abilities, Level, Method, elicitation, stand_in};

use super::clearance::SuspensionCheck;
use crate::path::resolve::Resolved;
use crate::path::validate::redact_answer;
use crate::path::{Call, Origin};

/// In one attempt. Each stops the call's clock, so they must have an end.
const MAX_QUESTIONS: usize = 256;
/// Of one question or log message.
const MAX_BYTES: usize = 1 << 20;
const STAND_IN_ANSWER: &str = "The answer holds a mark that the gateway put in place of redacted or omitted text, so it is withheld";
const CLOCK_CHECK: Duration = Duration::from_millis(100);

/// What an upstream may ask, and the rules for what it says.
pub struct Screen {
    namespace: String,
    may_ask: Abilities,
    secrets: Secrets,
    rules: Vec<Arc<Redaction>>,
}

impl Screen {
    pub fn new(call: &Call<'_>, tool: &Tool) -> Self {
        Self {
            namespace: tool.policy.tool.namespace.clone(),
            may_ask: tool.may_ask,
            secrets: call.engine.secrets.clone(),
            rules: call.shaping.results.clone(),
        }
    }

    pub fn redact(&self, json: &str) -> String {
        cpu_bound(json.len(), || {
            let json = self.secrets.redact_json(json.to_owned());
            Redactor::new(&self.rules).json(&json).unwrap_or(json)
        })
    }

    /// A rule's paths start at each member, as they do at a result's structured content. They are
    /// not for a form's schema, whose keys only name what is asked for.
    fn redact_members(&self, params: &str) -> String {
        let (members, mut out) =
            (Object::parse_with_duplicates(params).unwrap_or_default(), ObjectWriter::default());
        let in_string = |token: &str| Some(self.redact(token)).filter(|new| new != token);
        for (key, json) in members.members() {
            let redacted = match key {
                "requestedSchema" => replace_strings(json, in_string),
                _ => Some(self.redact(json)),
            };
            out.raw(key, redacted.as_deref().unwrap_or(json));
        }
        out.finish()
    }

    /// The questions as the caller may get them, and what it needs in order to answer.
    pub fn questions(&self, mut inputs: Vec<Input>) -> Result<(Vec<Input>, Abilities), RpcError> {
        let refuse = |why: &str| Err(RpcError::new(METHOD_NOT_FOUND, why));
        let Some(needs) = Input::needs(&inputs).filter(|needs| self.may_ask.has(*needs)) else {
            return refuse("The gateway does not let this server ask that (`trust`, `may_ask`)");
        };
        for input in &mut inputs {
            if input.key == elicitation::KEY || input.params.len() + input.key.len() > MAX_BYTES {
                return refuse("The question is over 1 MiB, or has the key of the gateway's own");
            }
            if input.method == SAMPLE {
                // To the client, all namespaces are one server, and this would show it the others' results.
                let params = Object::parse(&input.params).unwrap_or_default();
                input.params = ObjectWriter::default()
                    .extend(params.members().filter(|(key, _)| *key != "includeContext"))
                    .finish();
            }
            input.params = self.redact_members(&input.params);
            // To the user too, all are one server: this question would pass for the gateway's own.
            let params = Object::parse_with_duplicates(&input.params).unwrap_or_default();
            if input.method == ELICIT {
                let words = params.get("message").and_then(as_str_lossy).unwrap_or_default();
                let message = format!("The server {} asks: {words}", self.namespace);
                let others = params.members().filter(|(key, _)| *key != "message");
                input.params =
                    ObjectWriter::default().string("message", &message).extend(others).finish();
            }
        }
        Ok((inputs, needs))
    }
}

/// Those of the caller's that the upstream is told of.
pub fn abilities(call: &Call<'_>, tool: &Tool) -> Abilities {
    // A key's replay, a compensation and a fallback's caller all need the result itself.
    let may_be_task = call.origin == Origin::Client
        && call.params.idempotency_key.is_none()
        && tool.compensate.is_none();
    let tasks = if may_be_task && (tool.method == Method::CallTool || tool.method.is_of_a_task()) {
        Abilities::TASKS
    } else {
        Abilities::NONE
    };
    call.relay.abilities & (tool.may_ask | Abilities::APPS | tasks)
}

pub fn progress(call: &Call<'_>) -> Option<Progress> {
    let (progress, secrets) =
        (Arc::downgrade(call.progress.as_ref()?), call.engine.secrets.clone());
    let rules = call.shaping.results.clone();
    Some(Arc::new(move |params| {
        let params = secrets.redact_json(params.to_owned());
        let members = Object::parse(&params).unwrap_or_default();
        let message =
            members.string("message").and_then(|message| Redactor::new(&rules).text(&message));
        if let Some(progress) = progress.upgrade() {
            progress(
                message
                    .map(|message| members.replacing("message", &quote(&message)))
                    .as_ref()
                    .unwrap_or(&params),
            );
        }
    }))
}

fn log(call: &Call<'_>, tool: &Tool) -> Option<Progress> {
    let (log, screen, least) =
        (Arc::downgrade(call.relay.log.as_ref()?), Screen::new(call, tool), call.relay.log_level);
    Some(Arc::new(move |params| {
        let level =
            Object::parse(params).ok().and_then(|params| Level::parse(&params.string("level")?));
        if let Some(log) =
            log.upgrade().filter(|_| level.is_some() && level >= least && params.len() <= MAX_BYTES)
        {
            log(&screen.redact_members(params));
        }
    }))
}

/// The relay for one attempt, and its questions if the caller can be asked any.
pub fn open(call: &Call<'_>, resolved: &Resolved) -> (Relay, Option<Questions>) {
    let tool = resolved.tool();
    let (entry, (ask, questions)) = (&call.entry, asker(call, tool).unzip());
    let relay = Relay {
        principal: entry.principal.as_str().into(),
        client: call
            .session
            .as_ref()
            .or((!entry.run_is_implicit).then_some(&entry.run))
            .map(|own| own.as_str().into()),
        is_sole_principal: call.instance.is_some()
            || resolved.config().gateway.principals.is_open(),
        abilities: abilities(call, tool),
        ask,
        log: log(call, tool),
        log_level: call.relay.log_level,
    };
    (relay, questions)
}

pub struct Questions {
    exchange: Arc<Exchange>,
    _withdraws: DropGuard,
}

struct Exchange {
    screen: Screen,
    abilities: Abilities,
    for_answers: Vec<Arc<Redaction>>,
    /// The tool can change something, so it must not be given a stand-in.
    is_write: bool,
    check: Arc<SuspensionCheck>,
    patience: Duration,
    ended: CancellationToken,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    asked: Vec<RelayedQuestion>,
    open: usize,
    /// Since when any has been open, and for how long any was before.
    since: Option<Instant>,
    waited: Duration,
}

fn asker(call: &Call<'_>, tool: &Arc<Tool>) -> Option<(Asker, Questions)> {
    let caller = Arc::downgrade(call.relay.ask.as_ref()?);
    let exchange = Arc::new(Exchange {
        screen: Screen::new(call, tool),
        abilities: call.relay.abilities,
        for_answers: call.shaping.arguments.clone(),
        is_write: tool.behaviour.effect != Effect::Read,
        check: SuspensionCheck::new(call, tool),
        patience: tool.input_timeout,
        // A gateway that is draining takes no more answers.
        ended: call.engine.stop_holding.child_token(),
        record: Mutex::default(),
    });
    let questions = Questions {
        exchange: Arc::clone(&exchange),
        _withdraws: exchange.ended.clone().drop_guard(),
    };
    Some((Arc::new(move |inputs| Arc::clone(&exchange).ask(caller.upgrade(), inputs)), questions))
}

impl Exchange {
    fn ask(
        self: Arc<Self>,
        caller: Option<Asker>,
        inputs: Vec<Input>,
    ) -> Result<Answers, RpcError> {
        let caller = caller.ok_or_else(|| unanswered("The call has ended"))?;
        let places = self
            .record
            .lock()
            .note(&inputs)
            .ok_or_else(|| unanswered("The call has asked too many questions"))?;
        let (inputs, needs) = self.screen.questions(inputs)?;
        if !self.abilities.has(needs) {
            return Err(RpcError::missing_capability(needs));
        }
        let answers = caller(inputs)?;
        self.record.lock().mark(&places, QuestionOutcome::Unanswered);
        let waiting = Waiting::new(self);
        Ok(Box::pin(async move {
            let exchange = &waiting.0;
            let answers = match exchange
                .ended
                .run_until_cancelled(timeout(exchange.patience, answers))
                .await
            {
                Some(Ok(answers)) => answers?,
                Some(Err(_)) => {
                    return Err(unanswered(&format!(
                        "No answer came within {} (`input_timeout`)",
                        humantime::format_duration(exchange.patience)
                    )));
                }
                None => {
                    return Err(unanswered("The call has ended, or the gateway is shutting down"));
                }
            };
            if !exchange.check.holds().await {
                return Err(unanswered("The call was stopped while it waited for the answer"));
            }
            if exchange.is_write && answers.iter().any(|answer| stand_in::is_in(answer)) {
                return Err(unanswered(STAND_IN_ANSWER));
            }
            let answers = answers
                .into_iter()
                .map(|answer| {
                    redact_answer(&exchange.for_answers, &answer).map_err(|why| unanswered(&why))
                })
                .collect::<Result<_, _>>()?;
            exchange.record.lock().mark(&places, QuestionOutcome::Answered);
            Ok(answers)
        }))
    }
}

fn unanswered(why: &str) -> RpcError {
    RpcError::new(GATEWAY_ERROR, why)
}

impl Record {
    fn note(&mut self, inputs: &[Input]) -> Option<std::ops::Range<usize>> {
        let places = Some(self.asked.len()..self.asked.len() + inputs.len())
            .filter(|places| places.end <= MAX_QUESTIONS)?;
        let refused = |input: &Input| RelayedQuestion {
            method: excerpt(&input.method, 64).into_owned(),
            outcome: QuestionOutcome::Refused,
        };
        self.asked.extend(inputs.iter().map(refused));
        Some(places)
    }

    fn mark(&mut self, places: &std::ops::Range<usize>, outcome: QuestionOutcome) {
        self.asked
            .get_mut(places.clone())
            .into_iter()
            .flatten()
            .for_each(|asked| asked.outcome = outcome);
    }
}

/// Stops the call's clock.
struct Waiting(Arc<Exchange>);

impl Waiting {
    fn new(exchange: Arc<Exchange>) -> Self {
        let mut record = exchange.record.lock();
        record.open += 1;
        record.since.get_or_insert_with(Instant::now);
        drop(record);
        Self(exchange)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let Record { open, since, waited, .. } = &mut *self.0.record.lock();
        *open -= 1;
        *waited += since.take_if(|_| *open == 0).map(|since| since.elapsed()).unwrap_or_default();
    }
}

impl Questions {
    /// The time that a caller takes to answer is not the tool's.
    pub async fn timeout_at<T>(&self, until: Instant, work: impl Future<Output = T>) -> Option<T> {
        let due = || {
            let record = self.exchange.record.lock();
            until + record.waited + record.since.map(|since| since.elapsed()).unwrap_or_default()
        };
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

    /// Withdraws those that are open.
    pub fn close(self) -> Vec<RelayedQuestion> {
        self.exchange.record.lock().asked.clone()
    }
}
