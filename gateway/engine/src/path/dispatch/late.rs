//! Goes on listening for the answer to a write that was given up on, which settles its entry.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use toolgate_adapter::Outcome;
use toolgate_catalog::Tool;
use toolgate_config::Secrets;
use toolgate_store::{LateAnswer, Resolution, Settlement, State};
use toolgate_wire::Era;
use toolgate_wire::result::{ToolResult, tool_error};
use toolgate_wire::text::excerpt;

use crate::Engine;
use crate::path::{crunch, handoff};
use crate::upstream::Lease;

pub const MAX_LATE_ANSWERS: usize = 1024;
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Late {
    /// The mutex only lets the call that holds it be shared between threads.
    pub answer: Mutex<Pin<Box<dyn Future<Output = Outcome> + Send>>>,
    pub is_withdrawn: bool,
    pub id: String,
    /// Keeps a reload from stopping it meanwhile.
    pub upstream: Lease,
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
                let (call_id, namespace) = (&self.id, &self.upstream.namespace.name);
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

    fn settlement(&self, outcome: Outcome, secrets: &Secrets) -> Option<Settlement> {
        let result = match outcome {
            Outcome::Answered(Ok(result)) => result,
            Outcome::Answered(Err(error)) => tool_error(&error.to_string(), Era::Legacy),
            _ => return None,
        };
        crunch(result.len(), || {
            let result = secrets.redact_json(result);
            let parsed = ToolResult::parse(&result).ok()?;
            let note = parsed.is_error().then(|| excerpt(&parsed.text(), 1000).into_owned());
            // Servers answer a cancellation with an error of their own, whatever the tool had done.
            if note.is_some() && self.is_withdrawn {
                return None;
            }
            let state = if note.is_some() { State::Failed } else { State::Succeeded };
            let compensation = handoff::compensation(
                &self.tool,
                self.arguments.as_deref(),
                Some(&result),
                secrets,
            );
            Some(Settlement {
                id: self.id.clone(),
                state,
                resolution: Resolution::now("late answer".into(), note),
                answer: Some(LateAnswer { result, compensation }),
            })
        })
    }
}
