//! A turn: builds the context, asks the model, and writes the checkpoint.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::json;
use tokio::time::{Instant, sleep};
use toolgate_config::{Capture, TraceLevel};
use toolgate_core::cpu_heavy;
use toolgate_store::Artifact;
use toolgate_wire::Era;
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::text::excerpt;

use super::Execution;
use super::frame::{Frame, as_tool};
use super::journal::{ASIDE, Done};
use crate::context::{self, Context, Conversation, Observation};
use crate::model::{Turn, TurnFailure};
use crate::result::{Reason, Stop, Usage};

const MAX_SHOWN_BYTES: usize = 2000;

/// By artifact id, the tools and results that have not been stored as artifacts yet.
pub type Results = HashMap<String, (String, String)>;

pub fn observe(Done { text, result, .. }: Done, results: &mut Results) -> Observation {
    let artifact = result.as_ref().map(|(_, json)| Artifact::id_of(&sha256(json.as_bytes())));
    results.extend(artifact.clone().zip(result));
    Observation { tokens: cpu_heavy(|| context::cost(&text)), text, artifact }
}

impl Execution<'_> {
    pub(super) async fn turn(
        &self,
        frame: &Frame,
        place: &str,
        conversation: &Conversation,
        results: &mut Results,
    ) -> Result<Turn, Stop> {
        let turn = match self.journal.take::<Turn>(place) {
            Some(turn) => turn,
            None => self.ask(frame, place, conversation, results).await?,
        };
        let mut tally = self.tally.lock();
        tally.usage.add(turn.usage.unwrap_or_default());
        tally
            .wanted
            .extend(turn.calls.iter().map(|call| (call.name.clone(), call.arguments.clone())));
        *tally.turns.entry((!frame.is_first()).then(|| frame.agent.name.clone())).or_default() += 1;
        if let Some(failure) = &turn.failure {
            let why = failure.to_string();
            return Err(Reason::ModelRequestFailed.because(format!(
                "The model's turn failed, so none of it was acted on: {}. Resume the run to ask again.",
                excerpt(why.trim_end_matches('.'), MAX_SHOWN_BYTES)
            )));
        }
        if turn.is_truncated {
            return Err(Reason::ModelOutputTruncated.because("The model's turn was cut off, so none of it was acted on. Raise `max_output_tokens`."));
        }
        Ok(turn)
    }

    async fn ask(
        &self,
        frame: &Frame,
        place: &str,
        conversation: &Conversation,
        results: &mut Results,
    ) -> Result<Turn, Stop> {
        self.may_go_on(frame).await?;
        let (model, tools) = (&self.job.model, self.tools(frame).await?);
        let context = cpu_heavy(|| context::fit(conversation, tools, &model.settings))?;
        let speaker = (!frame.is_first()).then(|| frame.agent.name.clone());
        let (spent, taken) = {
            let tally = self.tally.lock();
            (tally.usage.total_tokens, tally.turns.get(&speaker).copied().unwrap_or_default())
        };
        if spent.saturating_add(context.tokens as u64) > frame.last_token {
            return Err(Reason::BudgetExhausted.because(format!(
                "After {spent} tokens, a further turn of {} would pass `max_tokens`.",
                context.tokens
            )));
        }
        self.store_artifacts(&context, results).await?;

        let (started_at, began) = (SystemTime::now(), Instant::now());
        let is_parallel = frame.agent.plan.strategy == toolgate_config::Strategy::Parallel;
        let mut turn = tokio::select! {
            turn = model.take_turn(&context, (speaker.as_deref(), taken), is_parallel, &self.config.secrets) => turn?,
            () = sleep(self.time_left(frame)) => return Err(Reason::Timeout.because("The run used up its `timeout_ms` while the model was at work.")),
            () = self.job.cancel.cancelled() => return Err(Reason::Cancelled.because("The run was cancelled.")),
            () = self.job.pause.cancelled() => return Err(Reason::Cancelled.because("The gateway is shutting down.")),
        };
        self.tidy(&mut turn, conversation.exchanges.len());
        turn.usage = turn.usage.or_else(|| {
            Some(Usage::of_turn(
                context.tokens as u64,
                cpu_heavy(|| context::cost_of_turn(&turn)) as u64,
            ))
        });
        let is_shown = frame.agent.trace_level == TraceLevel::Full
            && self.config.gateway.capture != Capture::None
            && !self.tally.lock().is_private;
        let report = json!({
            "turn": conversation.exchanges.len() + 1, "agent": frame.agent.name, "principal": self.job.principal.name, "model": model.name(),
            "started_at": humantime::format_rfc3339_micros(started_at).to_string(), "duration_us": u64::try_from(began.elapsed().as_micros()).ok(),
            "said": turn.say.as_deref().filter(|_| is_shown).map(|words| excerpt(words, MAX_SHOWN_BYTES)),
            "calls": Vec::from_iter(turn.calls.iter().map(|call| excerpt(&call.name, 128))), "truncated": turn.is_truncated,
            "failed": turn.failure.is_some(), "usage": turn.usage, "context": context.report,
        });
        // A turn that failed or was cut off leaves its place free, so that a resumed run asks again.
        let aside = (!turn.is_usable())
            .then(|| format!("{place}{ASIDE}{}", toolgate_core::micros(started_at)));
        self.journal
            .write(aside.as_deref().unwrap_or(place), &turn, Some(report.to_string()))
            .await
            .map(|()| turn)
    }

    /// Gives each call an id of its own, and takes out any of the gateway's secrets.
    fn tidy(&self, turn: &mut Turn, earlier_turns: usize) {
        let redact = |text: &mut String| *text = self.config.secrets.redact(text).into_owned();
        turn.say.iter_mut().for_each(redact);
        if let Some(
            TurnFailure::FinishReason(words)
            | TurnFailure::Refusal(words)
            | TurnFailure::UnknownContent(words),
        ) = &mut turn.failure
        {
            redact(words);
        }
        let mut seen = std::collections::HashSet::new();
        for (index, call) in turn.calls.iter_mut().enumerate() {
            if call.id.is_empty() || !seen.insert(call.id.clone()) {
                call.id = format!("call_{}_{}", earlier_turns + 1, index + 1);
            }
            [&mut call.id, &mut call.name, &mut call.arguments].into_iter().for_each(redact);
        }
    }

    /// As they are now, since policy or a pin can change during a run.
    async fn tools(&self, frame: &Frame) -> Result<Vec<String>, Stop> {
        let view = self.engine.view(&self.job.principal, &frame.endpoint).await;
        let view = view.map_err(|error| {
            Reason::LedgerUnavailable.because(format!("The tools cannot be listed: {error}."))
        })?;

        let function = |definition: &str| {
            let definition = Object::parse(definition).ok()?;
            let mut function = ObjectWriter::default();
            function
                .extend(
                    definition.members().filter(|(key, _)| matches!(*key, "name" | "description")),
                )
                .raw("parameters", definition.get("inputSchema")?);
            Some(
                ObjectWriter::default()
                    .string("type", "function")
                    .raw("function", &function.finish())
                    .finish(),
            )
        };
        let own =
            as_array(view.list(Era::Modern)).unwrap_or_default().into_iter().filter_map(function);
        Ok(own.chain(self.helpers(frame).into_iter().map(|agent| as_tool(agent))).collect())
    }

    async fn store_artifacts(&self, context: &Context, results: &mut Results) -> Result<(), Stop> {
        let settings = self.config.gateway.artifacts;
        for (id, (tool, json)) in
            Vec::from_iter(context.artifacts.iter().filter_map(|id| results.remove_entry(id)))
        {
            let artifact = Artifact { id, principal: Some(self.job.principal.name.clone()), tool };
            let stored = self
                .store
                .put_artifact(artifact, Arc::new(json), settings.lifetime, settings.quota)
                .await;
            stored.map_err(|error| {
                Reason::LedgerUnavailable
                    .because(format!("A result cannot be kept as an artifact: {error}."))
            })?;
        }
        Ok(())
    }
}
