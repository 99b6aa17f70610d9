//! Goes on listening for the answer to a write that was given up on, which settles its entry.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use toolgate_adapter::SendOutcome;
use toolgate_catalog::Tool;
use toolgate_core::{CallState, Resolution, Secrets, cpu_bound};
use toolgate_output::{Redactor, scrub_text};
use toolgate_policy::Redaction;
use toolgate_store::{LateAnswer, Settlement};
use toolgate_wire::Era;
use toolgate_wire::result::{ToolResult, tool_error};
use toolgate_wire::text::excerpt;

use crate::Engine;
use crate::path::{capture, handoff};
use crate::upstream::Slot;

pub const MAX_LATE_ANSWERS: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Late {
    /// The mutex only lets the call that holds it be shared between threads.
    pub answer: Mutex<Pin<Box<dyn Future<Output = SendOutcome> + Send>>>,
    /// Whether an error would show that nothing was done. Servers answer a cancellation with one
    /// whatever the tool had done, and one from a repeat says nothing of the attempt before.
    pub is_error_final: bool,
    /// Its capture level lets the ledger hold arguments and errors.
    pub keeps_data: bool,
    pub rules: Vec<Arc<Redaction>>,
    pub id: String,
    /// Keeps a reload or its idle time from stopping it meanwhile.
    pub slot: Slot,
    pub tool: Arc<Tool>,
    pub arguments: Option<Arc<str>>,
}

impl Late {
    /// For a call whose `uncertain` entry is on its way to the ledger.
    pub fn listen(mut self, engine: &Engine) {
        let Ok(place) = Arc::clone(&engine.late_answers).try_acquire_owned() else { return };
        let (ledger, secrets) = (engine.store.ledger.events(), engine.secrets.clone());
        engine.tasks.spawn(engine.stop.clone().run_until_cancelled_owned(async move {
            if let Ok(outcome) = timeout(PATIENCE, self.answer.get_mut()).await
                && let Some(settlement) = self.settlement(outcome, &secrets)
            {
                let (call_id, namespace) = (&self.id, &self.slot.upstream().namespace.name);
                tracing::info!(
                    call_id,
                    namespace,
                    "a late answer shows that the call {}",
                    settlement.state.as_str()
                );
                ledger.settle(settlement);
            }
            drop(place);
        }));
    }

    fn settlement(&self, outcome: SendOutcome, secrets: &Secrets) -> Option<Settlement> {
        let result = match outcome {
            SendOutcome::Answered(Ok(result)) => result,
            SendOutcome::Answered(Err(error)) => tool_error(&error.to_string(), Era::Legacy),
            _ => return None,
        };
        cpu_bound(result.len(), || {
            let result = secrets.redact_json(result);
            let result = Redactor::new(&self.rules).result(&result).unwrap_or(result);
            let parsed = ToolResult::parse(&result).ok()?;
            let note = parsed.is_error().then(|| excerpt(&parsed.text(), 1000).into_owned());
            if note.is_some() && !self.is_error_final {
                return None;
            }
            let state = if note.is_some() { CallState::Failed } else { CallState::Succeeded };
            let mut compensation = handoff::compensation(
                &self.tool,
                self.arguments.as_deref(),
                Some(&result),
                secrets,
            );
            let note =
                note.filter(|_| self.keeps_data).map(|note| scrub_text(&note).unwrap_or(note));
            if let Some(compensation) = &mut compensation {
                let arguments = compensation.arguments.take().filter(|_| self.keeps_data);
                compensation.arguments = arguments.map(capture::scrubbed_json);
            }
            Some(Settlement {
                id: self.id.clone(),
                state,
                resolution: Resolution::now("late answer".into(), note),
                answer: Some(LateAnswer { result, compensation }),
            })
        })
    }
}
