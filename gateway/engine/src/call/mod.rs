//! What the stages of a call share. There are three things, and each has one lifetime:
//!
//! - The [`Call`] is the request. It never changes, so every pass starts from what the caller sent.
//! - A [`Pass`] is the configuration, catalog and suspensions that one pass is judged by.
//! - The [`Draft`] is the call's ledger entry. Stages write to it, and `settle` stores it.
//!
//! All else that a stage learns is in the value that it hands to the next.

mod capture;
mod draft;
mod failure;
pub mod handoff;
mod hashes;
mod pass;
mod request;

use std::sync::Arc;
use std::time::SystemTime;

pub use capture::scrubbed_json;
pub use draft::Draft;
pub use failure::{Failure, Interrupt, Presentation, Stop, rounded_up, sentence};
pub use hashes::{call_hash, exact_hash, meaning_hash};
pub use pass::{Contract, Pass};
pub use request::{CallRequest, Caller, Origin, Prompter, Question, Reply, Settled};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{Progress, Relay};
use toolgate_catalog::{Builtin, Endpoint, Tool};
use toolgate_core::memory::Claim;
use toolgate_core::{ClientCall, Holder, Identity, Secrets, Stage};
use toolgate_store::Store;
use toolgate_wire::call::{CallParamsError, Passthrough};
use toolgate_wire::trace::{Hop, TraceContext};
use toolgate_wire::{Era, Method, elicitation};

use crate::engine::Engine;
use crate::snapshot::Snapshot;

/// One request, as its caller made it. Stages only ever borrow it.
pub struct Call<'a> {
    pub engine: &'a Engine,
    pub id: String,
    pub started_at: SystemTime,

    // Who calls.
    pub identity: Identity,
    /// As the client describes itself.
    pub client: Option<String>,
    pub era: Era,
    pub endpoint: Endpoint,
    pub origin: Origin,
    pub run: Run,
    /// The run of the caller's protocol session or stdio process.
    pub session: Option<String>,

    // What is asked.
    pub method: Method,
    /// The tool or prompt as the caller names it, or a URI, or the id of a task.
    pub name: String,
    /// Set if the name is that of one of the gateway's own tools.
    pub builtin: Option<Builtin>,
    /// JSON text that nothing has checked. What is sent is an `Outbound`, which `validate` makes.
    pub arguments: Option<Arc<str>>,
    /// Answers to an upstream's questions, as JSON text that nothing has checked.
    pub input_responses: Option<String>,
    /// The user's answer to the gateway's own question, if the call repeats one that was asked.
    pub approval_answer: Option<AnsweredQuestion>,
    pub idempotency_key: Option<String>,
    pub passthrough: Passthrough,
    /// What was wrong with the request on sight.
    pub defect: Option<CallParamsError>,
    /// Set if this call is a fallback for another.
    pub fallback: Option<FallbackTerms>,
    /// Set if the tool is the client's own, which a hook reports and the client runs.
    pub hook: Option<Box<HookTerms>>,
    /// The call is only being tried. It waits for nothing, and asks no other service.
    pub is_rehearsal: bool,
    pub memory: Claim,

    // The ways back to the caller.
    pub cancel: CancellationToken,
    pub progress: Option<Progress>,
    pub prompter: Prompter,
    pub relay: Relay,

    /// The call's own trace context. `None` if the caller sent none and nothing is exported.
    pub trace: Option<TraceContext>,
    /// How the request reached the gateway, if a client sent it.
    pub hop: Option<Hop>,
}

/// The run that a call belongs to.
#[derive(Clone)]
pub struct Run {
    pub name: String,
    /// Neither the caller nor a session named it.
    pub is_implicit: bool,
    /// A client's hooks report to it, so the guard watches it whatever the namespaces' trust.
    pub has_hooks: bool,
}

/// What a hook says of a call, beside its tool and its arguments.
#[derive(Clone)]
pub struct HookTerms {
    pub record: ClientCall,
    /// The client can put a question to its user, and then runs the call or does not.
    pub client_asks: bool,
    /// The hook must be answered by then.
    pub hold_until: Instant,
    /// The call is a further command or file of the same use of the client's tool.
    pub is_continuation: bool,
}

pub struct AnsweredQuestion {
    /// Ties the answer to the question that the user was shown.
    pub nonce: String,
    pub answer: elicitation::UserAnswer,
}

/// What a fallback knows of the call that it stands in for.
pub struct FallbackTerms {
    /// The failed tool, if an agent's contract chose this fallback for it.
    pub switched_from: Option<Arc<Tool>>,
    /// The caller's arguments were found free of stand-ins, so any here is a redaction rule's.
    pub is_free_of_stand_ins: bool,
}

impl Call<'_> {
    pub fn principal(&self) -> &str {
        &self.identity.name
    }

    /// Whose share of the gateway's pools the call takes from.
    pub fn holder(&self) -> &Holder {
        self.memory.holder()
    }

    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    pub fn secrets(&self) -> &Secrets {
        &self.engine.secrets
    }

    /// Whether the guard must remember what the call brings.
    pub fn needs_guard(&self, snapshot: &Snapshot) -> bool {
        snapshot.needs_guard || self.run.has_hooks
    }

    /// Waits for `work`, unless the caller cancels or the gateway shuts down first.
    pub async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Interrupt::Cancelled),
            () = self.engine.abort_calls.cancelled() => Err(Interrupt::Shutdown),
            done = work => Ok(done),
        }
    }

    /// Gives the run the labels of `tool`, whose stored result is about to reach it. A call that
    /// is sent gathers them as it is admitted.
    pub async fn gather_labels(&self, tool: &Tool, stage: Stage) -> Result<(), Failure> {
        let labels = &tool.policy.tool.labels;
        if labels.is_empty() {
            return Ok(());
        }
        let store = self.store();
        let gather = store.gather_labels(self.principal(), &self.run.name, labels, self.started_at);
        Box::pin(gather).await.map_err(|cause| Failure::store_unavailable(stage, cause))
    }
}
