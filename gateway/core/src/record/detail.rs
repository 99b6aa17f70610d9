//! The part of a call's record that is stored as JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolgate_policy::{Action, Amount, Effect, Overflow};
use toolgate_wire::Method;

use super::{AttemptOutcome, CheckRecord, FileChange, QuestionOutcome, Stage};

/// What is recorded but not searched by. It is stored as JSON, so it can grow without a migration.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// The name that the client used, where it is not the tool's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema_hash: Option<String>,
    /// `schema_hash` was not the pinned one, and the namespace only warns of drift.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drifted: bool,
    /// The agent contract that the call was made under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_version: Option<String>,
    /// The gateway's own tool that carried the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Cow<'static, str>>,
    /// Set where the client ran the tool itself, and the gateway saw the call through a hook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_call: Option<ClientCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_hash: Option<String>,
    /// The kinds of concern that the guard had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub concerns: Vec<Cow<'static, str>>,
    /// A client's own call follows a link that the model has made up. The guard counts those once
    /// the client has reported the result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_guess: bool,
    /// The principal's groups at the time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub audit: Vec<AuditMatch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalUse>,
    /// The limit that refused the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// The limits with a `when` that count the call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditional_limits: Vec<String>,
    /// What the call costs under each limit that has a `cost`, whether or not it was charged.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub costs: BTreeMap<String, Amount>,
    /// Redis was away, so the call's limits were counted without it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limits_failed_open: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<String>,
    pub attempts: Vec<Attempt>,
    /// The sandbox profile that held the tool's program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// The parts of that profile that could not be enforced, or `redaction` or `check` where a
    /// client lets no hook replace a result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unenforced: Vec<Cow<'static, str>>,
    /// What the upstream put to the caller.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub asked: Vec<RelayedQuestion>,
    /// The status of the task that the call began or asked after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The call that began that task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_of: Option<String>,
    /// The same for calls of one principal and tool whose arguments differ only in key order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_hash: Option<String>,
    /// Sending the call again does no harm. Set only where there is a `call_hash`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub safe_to_repeat: bool,
    /// The caller's key, as [`recorded_key`](crate::recorded_key) hashes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// The earlier call with the same key, whose result this one got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    /// The call that this one was made in place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_for: Option<String>,
    /// The fallback that answered, or that may have acted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compensation: Option<Compensation>,
    /// The call that this one was made to undo.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compensates: Option<String>,
    /// The local files that the call names, while it is `started`, and then those that it changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileChange>,
    /// The id of the state folder that has the earlier contents of `files`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_kept_in: Option<String>,
    /// Why `files` lacks some or all of the files that the call names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_omitted: Option<String>,
    /// The call or the run whose changes to files this call took back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    /// The entry repeats that of an uncertain call, whose earlier entries have been pruned.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub carried_over: bool,
    /// Where a call that did not succeed came to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
    pub arguments_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_hash: Option<String>,
    /// What was done about a result over its budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overflow: Option<Overflow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<String>,
    /// How the result strays from the tool's output schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_problem: Option<String>,
    /// How many matches each redaction rule had.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub redacted: BTreeMap<String, usize>,
    /// What the caller got of a result that was over its budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown_bytes: Option<usize>,
    /// The request's method, unless it is `tools/call`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// When each stage began, in microseconds from the call's start. It lasts until the next.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<(Stage, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
}

/// A call of a client's own tool, as its hook reported it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClientCall {
    /// The client's name for the tool, such as `Bash`.
    pub tool: String,
    /// The client's id for this use of the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The subagent that made the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The folder that the client was working in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The folder of the project that the client had open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The user's home folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// The event came over HTTP, so its paths need not be those of this machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_remote: bool,
}

/// The trace that a call continues. Contexts are written as W3C `traceparent`s.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trace {
    pub parent: String,
    /// The transport's context, where the message had its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// A rule in audit mode that matched.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AuditMatch {
    pub rule: String,
    pub action: Action,
}

/// The request for approval that a call opened or used.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApprovalUse {
    pub id: String,
    /// Whoever rejected it, or gave the last approval that it needed.
    pub decided_by: Option<String>,
    /// Whether `decided_by` came with a credential of their own. Earlier versions did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authenticated: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<ApprovedBy>,
}

/// One of the people who have approved a request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApprovedBy {
    pub name: String,
    /// False for a name that was typed, the state folder's token, and an answer in a client.
    pub authenticated: bool,
}

/// One try at sending a call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub outcome: AttemptOutcome,
    /// When the attempt began, counted from the call's own start.
    pub start_us: u64,
    pub duration_us: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The fallback's name, for an attempt on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The id of the fallback's own call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
}

/// A question that an upstream put to the caller during a call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RelayedQuestion {
    pub method: String,
    pub outcome: QuestionOutcome,
}

/// The call that would undo another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compensation {
    pub tool: String,
    /// JSON text, so that every digit is kept. None if it is too large to keep.
    pub arguments: Option<String>,
    /// The arguments that would have come from a result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

/// Who said how an uncertain call had ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resolution {
    pub by: String,
    pub at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Resolution {
    pub fn now(by: String, note: Option<String>) -> Self {
        Self { by, note, at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string() }
    }
}

impl Detail {
    pub fn to_json(&self) -> String {
        let mut json = Vec::with_capacity(1024);
        // Strings, integers and lists of them always serialise.
        let _ = serde_json::to_writer(&mut json, self);
        String::from_utf8(json).unwrap_or_default()
    }

    /// Whether an attempt of this call, or of its fallbacks, got as far as an upstream.
    pub fn was_sent(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.outcome != AttemptOutcome::NotSent)
    }

    /// Whether an attempt of this call, or of its fallbacks, may have run a tool.
    pub fn may_have_acted(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.outcome.may_have_acted())
    }

    pub fn has_attempt(&self, outcome: AttemptOutcome) -> bool {
        self.attempts.iter().any(|attempt| attempt.outcome == outcome)
    }
}
