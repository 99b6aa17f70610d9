//! Checks the arguments against the tool's pinned schema, and repairs slips that have one reading.
//!
//! This is the last stage that may change what a call says. Its [`Outbound`] is what policy
//! judges, a person approves, the ledger hashes and the upstream gets.

mod decode;
mod explain;
mod fixed;
mod redact;
mod schema;
mod stand_ins;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub use redact::redact_answer;
pub use schema::checking_weight;
use schema::{Conforming, Leeway};
use serde_json::Value;
use toolgate_adapter::schema::UnlistedSchema;
use toolgate_catalog::Tool;
use toolgate_config::ArgumentMode;
use toolgate_core::memory::tree_bytes;
use toolgate_core::{Code, MASK, Share, Stage, cpu_bound, cpu_heavy};
use toolgate_wire::Method;

use crate::call::{Call, Draft, Failure, exact_hash, meaning_hash};
use crate::path::resolve::Resolved;

/// A call as it will be sent, if it is. Only this module can make one, and none is ever changed.
pub struct Outbound {
    resolved: Resolved,
    arguments: Option<Arc<str>>,
    /// The arguments before any check rewrote them, if one has.
    original: Option<Arc<str>>,
    input_responses: Option<String>,
    hashes: Hashes,
}

/// Each is worked out when it is first wanted.
#[derive(Default)]
struct Hashes {
    exact: OnceLock<String>,
    of_meaning: OnceLock<String>,
}

/// The arguments that a check has put in place of a call's own.
pub struct Rewrite {
    check: String,
    arguments: Arc<str>,
    original: Arc<str>,
}

/// An [`Outbound`], with its arguments as a tree for policy to read. The tree also has the pinned
/// default of each required argument that is left to the server.
pub struct Valid {
    outbound: Arc<Outbound>,
    tree: Value,
}

impl Valid {
    pub fn outbound(&self) -> &Arc<Outbound> {
        &self.outbound
    }

    pub fn tree(&self) -> &Value {
        &self.tree
    }
}

impl Outbound {
    pub fn resolved(&self) -> &Resolved {
        &self.resolved
    }

    pub fn tool(&self) -> &Arc<Tool> {
        self.resolved.tool()
    }

    /// The tool's name as policies and the ledger have it.
    pub fn tool_name(&self) -> &str {
        &self.tool().policy.tool.name
    }

    /// JSON text. `None` if the caller sent none, and none are needed.
    pub fn arguments(&self) -> Option<&str> {
        self.arguments.as_deref()
    }

    /// The arguments that repeats of this call are known by. A check may rewrite the same call
    /// differently each time, so they are those from before it.
    pub fn original_arguments(&self) -> &str {
        self.original.as_ref().or(self.arguments.as_ref()).map_or("{}", |json| json)
    }

    pub fn rewritten(&self, check: &str, arguments: &str) -> Rewrite {
        let original = self.original_arguments().into();
        Rewrite { check: check.to_owned(), arguments: arguments.into(), original }
    }

    /// The answers that the caller brought for the upstream, as JSON text.
    pub fn input_responses(&self) -> Option<&str> {
        self.input_responses.as_deref()
    }

    /// See [`exact_hash`].
    pub fn exact_hash(&self) -> &str {
        self.hashes.exact.get_or_init(|| exact_hash(self.arguments().unwrap_or("{}")))
    }

    /// The [`meaning_hash`] of the original arguments.
    pub fn meaning_hash(&self) -> &str {
        self.hashes.of_meaning.get_or_init(|| meaning_hash(self.original_arguments()))
    }

    /// Hashing takes a tree, so for large arguments it is done while there is room for one.
    pub fn hash_ahead(&self) {
        self.exact_hash();
        self.meaning_hash();
    }

    fn new(
        resolved: Resolved,
        arguments: Option<Arc<str>>,
        original: Option<Arc<str>>,
        input_responses: Option<String>,
    ) -> Arc<Self> {
        let hashes = Hashes::default();
        Arc::new(Self { resolved, arguments, original, input_responses, hashes })
    }
}

/// Waits for the memory that the arguments take as a tree. `None` if that is too little to count.
pub async fn room_for_trees(
    call: &Call<'_>,
    rewrite: Option<&Rewrite>,
) -> Result<Option<Share>, Failure> {
    let json = rewrite.map(|rewrite| &rewrite.arguments).or(call.arguments.as_ref());
    let bytes = json.map_or(0, |json| tree_bytes(json));
    let room = call.unless_interrupted(call.memory.hold_briefly(bytes)).await;
    room.map_err(|interrupt| interrupt.at(Stage::Validate))
}

/// The call that a client has run, as it says itself. It is too late to check anything, and the
/// `Outbound` is only for shaping the result.
pub fn as_reported(resolved: Resolved) -> Arc<Outbound> {
    let arguments = resolved.arguments().cloned();
    Outbound::new(resolved, arguments, None, None)
}

pub fn validate(
    call: &Call<'_>,
    draft: &mut Draft,
    resolved: Resolved,
    rewrite: Option<&Rewrite>,
) -> Result<Valid, Failure> {
    if let Some(defect) = &call.defect {
        return Err(invalid(defect));
    }
    let rules = &resolved.shaping().arguments;
    let responses = call.input_responses.as_deref();
    stand_ins::refuse(call, &resolved, responses)?;
    let input_responses = responses.map(|json| redact::responses(rules, json)).transpose()?;
    if let Some(rewrite) = rewrite {
        let (arguments, tree) = conform_rewritten(call, draft, &resolved, rewrite)?;
        let original = Some(Arc::clone(&rewrite.original));
        let outbound = Outbound::new(resolved, Some(arguments), original, input_responses);
        return Ok(Valid { outbound, tree });
    }
    let mut arguments = resolved.arguments().cloned();
    if call.method == Method::UpdateTask {
        stand_ins::refuse(call, &resolved, arguments.as_deref())?;
    }
    if let Some(redacted) = redact::task_update(call.method, rules, arguments.as_deref())? {
        draft.note_arguments(call, &redacted);
        arguments = Some(redacted.into());
    }

    let given = arguments.as_deref().unwrap_or("{}");
    let Conforming { json, tree, repairs } = conform_and_redact(call, draft, &resolved, given)?;
    if let Cow::Owned(changed) = json {
        draft.note_arguments(call, &changed);
        draft.entry.detail.repairs =
            repairs.iter().map(|repair| draft.redact_words(call, repair)).collect();
        arguments = Some(changed.into());
    }
    Ok(Valid { outbound: Outbound::new(resolved, arguments, None, input_responses), tree })
}

/// A check's arguments are not repaired, as no model has slipped. The caller's own were free of
/// stand-ins, so any here is a redaction rule's, or the check's.
fn conform_rewritten(
    call: &Call<'_>,
    draft: &mut Draft,
    resolved: &Resolved,
    rewrite: &Rewrite,
) -> Result<(Arc<str>, Value), Failure> {
    let in_context = |failure: Failure| {
        let message = format!("As the check {} rewrote them: {}", rewrite.check, failure.message);
        Failure { message, ..failure }
    };
    let conform = |json: String| {
        let work =
            || schema::conform(resolved.tool(), call.principal(), Leeway::Defaults, json.into());
        cpu_heavy(work).map_err(in_context)
    };
    let mut conforming = conform(rewrite.arguments.to_string())?;
    if let Some(redacted) = redact::arguments(draft, resolved, &conforming.json)? {
        conforming = conform(redacted)?;
    }
    draft.note_arguments(call, &conforming.json);
    // The check was shown a mask for each of the gateway's own credentials.
    if conforming.json.matches(MASK).count() > rewrite.original.matches(MASK).count() {
        return Err(in_context(invalid("They hold a mask in place of a credential.")));
    }
    Ok((conforming.json.into(), conforming.tree))
}

/// Redaction can break the schema, so what it has changed is checked once more, and not repaired.
fn conform_and_redact<'a>(
    call: &Call<'_>,
    draft: &mut Draft,
    resolved: &Resolved,
    given: &'a str,
) -> Result<Conforming<'a>, Failure> {
    let tool = resolved.tool();
    let principal = call.principal();
    let overhead = tool.whole_schema.as_ref().map_or(0, UnlistedSchema::overhead);
    let cost = overhead.saturating_add(given.len());
    // These get the real parameters of another tool, of which none may be dropped as a slip.
    let detail = &draft.entry.detail;
    let is_handoff = detail.fallback_for.is_some() || detail.compensates.is_some();
    let is_strict = is_handoff || resolved.namespace().arguments == ArgumentMode::Strict;
    let leeway = if is_strict { Leeway::None } else { Leeway::Repairs };
    let conforming = cpu_bound(cost, || schema::conform(tool, principal, leeway, given.into()))?;
    // After the repairs, which can decode a stand-in, and before redaction, which adds its own.
    // The answers in a task's update have been checked and redacted already.
    if call.method != Method::UpdateTask {
        stand_ins::refuse(call, resolved, Some(&conforming.json))?;
    }
    let Some(redacted) = redact::arguments(draft, resolved, &conforming.json)? else {
        return Ok(conforming);
    };
    let leeway = leeway.min(Leeway::Defaults);
    match cpu_bound(redacted.len(), || schema::conform(tool, principal, leeway, redacted.into())) {
        Ok(again) => Ok(Conforming { repairs: conforming.repairs, ..again }),
        Err(failure) => {
            Err(Failure { message: format!("After redaction: {}", failure.message), ..failure })
        }
    }
}

fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::refused(Stage::Validate, Code::ArgsInvalid, format!("{why} Nothing was sent."))
}
