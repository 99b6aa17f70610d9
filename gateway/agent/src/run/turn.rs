//! A turn: builds the context, asks the model, and writes the checkpoint.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::time::{Instant, sleep};
use toolgate_config::{Capture, Strategy, TraceLevel};
use toolgate_core::{cpu_heavy, micros};
use toolgate_store::Artifact;
use toolgate_wire::Era;
use toolgate_wire::digest::sha256;
use toolgate_wire::json::{Object, ObjectWriter, as_array};
use toolgate_wire::text::excerpt;

use super::Execution;
use super::frame::{AgentFrame, as_tool};
use super::journal::{NOT_REPLAYED, RawResult, StepRecord};
use crate::context::{self, Conversation, ModelContext, Observation};
use crate::model::{ModelTurn, ScriptPosition, TurnFailure};
use crate::result::{RunStop, StopReason, Usage};

const MAX_SHOWN_BYTES: usize = 2000;
const TRUNCATED: &str =
    "The model's turn was cut off, so none of it was acted on. Raise `max_output_tokens`.";
const TIMED_OUT: &str = "The run used up its `timeout_ms` while the model was at work.";

/// By artifact id, the results that have not been stored as artifacts yet. One is stored only when
/// the context first refers to it.
pub type UnstoredResults = HashMap<String, RawResult>;

pub fn observe(
    StepRecord { text, result, .. }: StepRecord,
    unstored: &mut UnstoredResults,
) -> Observation {
    let artifact = result.as_ref().map(|result| Artifact::id_of(&sha256(result.json.as_bytes())));
    unstored.extend(artifact.clone().zip(result));
    Observation { tokens: cpu_heavy(|| context::cost(&text)), text, artifact }
}

impl Execution<'_> {
    /// Takes the turn from the journal, or else from the model. One that is unusable stops the run.
    pub(super) async fn turn(
        &self,
        frame: &AgentFrame,
        place: &str,
        conversation: &Conversation,
        unstored: &mut UnstoredResults,
    ) -> Result<ModelTurn, RunStop> {
        let turn = match self.journal.take::<ModelTurn>(place) {
            Some(turn) => turn,
            None => self.ask_model(frame, place, conversation, unstored).await?,
        };
        let mut progress = self.progress.lock();
        progress.usage.add(turn.usage.unwrap_or_default());
        progress.requested_calls.extend_from_slice(&turn.calls);
        *progress.turns.entry(frame.speaker()).or_default() += 1;
        if let Some(failure) = &turn.failure {
            let why = failure.to_string();
            return Err(StopReason::ModelRequestFailed.because(format!(
                "The model's turn failed, so none of it was acted on: {}. \
                 Resume the run to ask again.",
                excerpt(why.trim_end_matches('.'), MAX_SHOWN_BYTES)
            )));
        }
        if turn.is_truncated {
            return Err(StopReason::ModelOutputTruncated.because(TRUNCATED));
        }
        Ok(turn)
    }

    async fn ask_model(
        &self,
        frame: &AgentFrame,
        place: &str,
        conversation: &Conversation,
        unstored: &mut UnstoredResults,
    ) -> Result<ModelTurn, RunStop> {
        self.check_may_continue(frame).await?;
        let tools = self.tools(frame).await?;
        let context =
            cpu_heavy(|| context::fit(conversation, tools, &self.request.model.settings))?;
        let spent = self.progress.lock().usage.total_tokens;
        if spent.saturating_add(context.tokens as u64) > frame.limit.tokens {
            return Err(StopReason::BudgetExhausted.because(format!(
                "After {spent} tokens, a further turn of {} would pass `max_tokens`.",
                context.tokens
            )));
        }
        self.store_artifacts(&context, unstored).await?;

        let number = conversation.completed_turns.len() + 1;
        let started_at = SystemTime::now();
        let began = Instant::now();
        let mut turn = self.wait_for_model(frame, &context).await?;
        self.sanitize(&mut turn, number);
        if turn.usage.is_none() {
            let output_tokens = cpu_heavy(|| context::cost_of_turn(&turn));
            turn.usage = Some(Usage::of_turn(context.tokens as u64, output_tokens as u64));
        }
        let report = self.report(frame, &turn, number, started_at, began.elapsed(), &context);
        let place = if turn.is_usable() {
            place.to_owned()
        } else {
            // The turn's own place stays free, so that a resumed run asks again.
            format!("{place}{NOT_REPLAYED}{}", micros(started_at))
        };
        self.journal.write(&place, &turn, Some(report)).await?;
        Ok(turn)
    }

    /// Unlike a call, a request to the model changes nothing, so a pause may cut it short too.
    async fn wait_for_model(
        &self,
        frame: &AgentFrame,
        context: &ModelContext,
    ) -> Result<ModelTurn, RunStop> {
        let Self { request, config, .. } = self;
        let speaker = frame.speaker();
        let turns_taken = self.progress.lock().turns.get(&speaker).copied().unwrap_or_default();
        let position = ScriptPosition { agent: speaker.as_deref(), turns_taken };
        let is_parallel = frame.agent.plan.strategy == Strategy::Parallel;
        let cancelled = |message| Err(StopReason::Cancelled.because(message));
        tokio::select! {
            turn = request.model.take_turn(context, position, is_parallel, &config.secrets) => turn,
            () = sleep(self.time_left(frame)) => Err(StopReason::Timeout.because(TIMED_OUT)),
            () = request.cancel.cancelled() => cancelled("The run was cancelled."),
            () = request.pause.cancelled() => cancelled("The run was interrupted."),
        }
    }

    /// The JSON that `toolgate trace` and the console show of a turn.
    fn report(
        &self,
        frame: &AgentFrame,
        turn: &ModelTurn,
        number: usize,
        started_at: SystemTime,
        duration: Duration,
        context: &ModelContext,
    ) -> String {
        let shows_text = frame.agent.trace_level == TraceLevel::Full
            && self.config.gateway.capture != Capture::None
            && !self.progress.lock().is_private;
        let said = if shows_text { turn.say.as_deref() } else { None };
        let report = json!({
            "turn": number,
            "agent": frame.agent.name,
            "principal": self.request.principal.name,
            "model": self.request.model.name(),
            "started_at": humantime::format_rfc3339_micros(started_at).to_string(),
            "duration_us": u64::try_from(duration.as_micros()).ok(),
            "said": said.map(|text| excerpt(text, MAX_SHOWN_BYTES)),
            "calls": Vec::from_iter(turn.calls.iter().map(|call| excerpt(&call.name, 128))),
            "truncated": turn.is_truncated,
            "failed": turn.failure.is_some(),
            "usage": turn.usage,
            "context": context.report,
        });
        report.to_string()
    }

    /// Gives each call an id of its own, and takes out any of the gateway's secrets.
    fn sanitize(&self, turn: &mut ModelTurn, number: usize) {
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
        let mut seen = HashSet::new();
        for (index, call) in turn.calls.iter_mut().enumerate() {
            if call.id.is_empty() || !seen.insert(call.id.clone()) {
                call.id = format!("call_{number}_{}", index + 1);
            }
            [&mut call.id, &mut call.name, &mut call.arguments].into_iter().for_each(redact);
        }
    }

    /// The functions to offer the model. They are listed anew for each turn, since policy or a pin
    /// can change during a run.
    async fn tools(&self, frame: &AgentFrame) -> Result<Vec<String>, RunStop> {
        let view = self.engine.view(&self.request.principal, &frame.endpoint).await;
        let view = view.map_err(|error| {
            StopReason::LedgerUnavailable.because(format!("The tools cannot be listed: {error}."))
        })?;

        let definitions = as_array(view.list(Era::Modern)).unwrap_or_default();
        let mut functions = Vec::from_iter(definitions.into_iter().filter_map(as_function));
        functions.extend(self.subagents(frame).into_iter().map(|agent| as_tool(agent)));
        Ok(functions)
    }

    async fn store_artifacts(
        &self,
        context: &ModelContext,
        unstored: &mut UnstoredResults,
    ) -> Result<(), RunStop> {
        let settings = self.config.gateway.artifacts;
        for id in &context.artifacts {
            let Some((id, RawResult { tool, json })) = unstored.remove_entry(id) else { continue };
            let artifact =
                Artifact { id, principal: Some(self.request.principal.name.clone()), tool };
            let stored = self
                .store
                .put_artifact(artifact, Arc::new(json), settings.lifetime, settings.quota)
                .await;
            stored.map_err(|error| {
                StopReason::LedgerUnavailable
                    .because(format!("A result cannot be kept as an artifact: {error}."))
            })?;
        }
        Ok(())
    }
}

/// Turns an MCP tool's definition into that of a function in a chat request.
fn as_function(definition: &str) -> Option<String> {
    let definition = Object::parse(definition).ok()?;
    let function = ObjectWriter::default()
        .extend(definition.members().filter(|(key, _)| matches!(*key, "name" | "description")))
        .raw("parameters", definition.get("inputSchema")?)
        .finish();
    Some(ObjectWriter::default().string("type", "function").raw("function", &function).finish())
}
