//! For the description: the words that some strings can be, and the shapes of JSON that other
//! crates write, the same for the command line and for this API. An end-to-end test holds each
//! route's answer to its schema.

#![expect(dead_code, reason = "these types only describe JSON, and are never made")]

use serde_json::Value;
use toolgate_config::Role;
use toolgate_core::CallState;
use toolgate_engine::Health;
use toolgate_ops::status::NOT_RUNNING;
use toolgate_policy::Effect;
use toolgate_store::Target;
use utoipa::ToSchema;
use utoipa::openapi::{Object, ObjectBuilder, Type};

use super::calls::OngoingView;

fn one_of(words: impl IntoIterator<Item = &'static str>) -> Object {
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(words)).build()
}

pub fn role() -> Object {
    one_of(Role::ALL.map(Role::as_str))
}

pub fn target() -> Object {
    one_of(Target::ALL.map(Target::as_str))
}

pub fn effect() -> Object {
    one_of([Effect::Read, Effect::Write, Effect::Destructive].map(Effect::as_str))
}

pub fn health() -> Object {
    use Health::{Blocked, Down, Idle, Starting, Up};
    one_of([Idle, Starting, Up, Down, Blocked].map(Health::as_str).into_iter().chain([NOT_RUNNING]))
}

pub fn breaker() -> Object {
    one_of(["closed", "open", "half_open"])
}

pub fn drift() -> Object {
    one_of(["changed", "new", "removed", "damaged"])
}

pub fn verified_outcome() -> Object {
    one_of([CallState::Succeeded, CallState::Failed].map(CallState::as_str))
}

fn call_state() -> Object {
    one_of(CallState::ALL.map(CallState::as_str))
}

fn approver() -> Object {
    one_of(["user", "operator"])
}

fn approval_state() -> Object {
    one_of(["open", "approved", "rejected", "answered"])
}

/// It also has the other fields of a ledger entry.
#[derive(ToSchema)]
#[schema(as = Call)]
pub struct CallSchema {
    id: String,
    #[schema(format = DateTime)]
    started_at: String,
    run: String,
    step: i64,
    principal: String,
    #[schema(required)]
    client: Option<String>,
    tool: String,
    #[schema(schema_with = call_state)]
    state: String,
    #[schema(required)]
    code: Option<String>,
    /// Null in a list, and where none were kept.
    arguments: Value,
    /// Only in a list: the arguments in one line.
    gist: Option<String>,
    trace_id: String,
    timeline: Vec<TimelinePart>,
    #[schema(nullable = false)]
    duration_us: Option<u64>,
    #[schema(nullable = false)]
    stage: Option<String>,
    #[schema(nullable = false)]
    message: Option<String>,
    #[schema(nullable = false)]
    rule: Option<String>,
}

#[derive(ToSchema)]
struct TimelinePart {
    /// A stage, `approval` or `attempt`.
    name: String,
    start_us: u64,
    duration_us: u64,
    #[schema(required)]
    note: Option<String>,
    fault: bool,
    /// A fallback's own call.
    #[schema(required)]
    call: Option<String>,
}

#[derive(ToSchema)]
pub struct CallList {
    calls: Vec<CallSchema>,
    more: bool,
    /// The `before` of the next page.
    #[schema(required)]
    next: Option<String>,
    /// With `run`, its calls that are waiting now.
    ongoing: Vec<OngoingView>,
    /// With `run`, the reports of its model's turns.
    #[schema(value_type = Vec<Object>)]
    turns: Vec<Value>,
}

#[derive(ToSchema)]
pub struct Overview {
    buckets: Vec<TimeBucket>,
    tools: Vec<ToolCount>,
    codes: Vec<CodeCount>,
    #[schema(required)]
    p50_us: Option<u64>,
    #[schema(required)]
    p95_us: Option<u64>,
}

#[derive(ToSchema)]
struct TimeBucket {
    #[schema(format = DateTime)]
    at: String,
    refused: u64,
    succeeded: u64,
    failed: u64,
    cancelled: u64,
    uncertain: u64,
    #[schema(required)]
    mean_us: Option<u64>,
}

#[derive(ToSchema)]
struct ToolCount {
    tool: String,
    calls: u64,
    problems: u64,
    #[schema(required)]
    mean_us: Option<u64>,
}

#[derive(ToSchema)]
struct CodeCount {
    code: String,
    calls: u64,
}

#[derive(ToSchema)]
#[schema(as = Approval)]
pub struct ApprovalSchema {
    id: String,
    tool: String,
    principal: String,
    /// The caller's.
    groups: Vec<String>,
    run: String,
    schema_hash: String,
    rules: Vec<String>,
    reason: String,
    #[schema(schema_with = approver)]
    approver: String,
    /// The groups that its rules name.
    approvers: Vec<String>,
    /// The largest among its rules.
    quorum: u32,
    /// The fewest further people who must approve.
    approvals_needed: u32,
    /// Whose approval it lacks, in words. Null if any operator's will do, or it is decided.
    #[schema(required)]
    waiting_for: Option<String>,
    approved_by: Vec<ApprovedBy>,
    #[schema(schema_with = approval_state)]
    state: String,
    #[schema(required)]
    grant: Option<String>,
    /// Whether a longer approval covers only these arguments.
    same_arguments: bool,
    /// Whether a longer approval covers only the destinations or targets that were asked about.
    same_target: bool,
    /// Whether a call has used its ruling up.
    used: bool,
    /// In the state `answered`, the id of the wider approval that has let its call pass.
    #[schema(required)]
    answered_by: Option<String>,
    /// In the answer to a ruling, the ids of the other requests that this has closed.
    #[schema(nullable = false)]
    answered: Option<Vec<String>>,
    /// In the answer to a ruling, who had given the approval that this has taken back.
    taken_back_from: Option<String>,
    /// In a list, how many calls are being held for it.
    #[schema(nullable = false)]
    waiting_calls: Option<u32>,
    /// In a list, whether its tool or its caller is suspended.
    #[schema(nullable = false)]
    suspended: Option<bool>,
    #[schema(required)]
    decided_by: Option<String>,
    /// Whether `decided_by` came with a credential of their own.
    #[schema(required)]
    authenticated: Option<bool>,
    #[schema(required)]
    rejection_reason: Option<String>,
    #[schema(format = DateTime)]
    requested_at: String,
    #[schema(format = DateTime)]
    expires_at: String,
    /// Only in a list.
    arguments: Option<Value>,
    /// In a list, the widest approval that it may get: `once`, `run`, a time, or `always`.
    #[schema(nullable = false)]
    max_grant: Option<String>,
    /// In a list, for a request to change a file: a unified diff.
    #[schema(nullable = false)]
    diff: Option<String>,
    /// What a reader of `diff` must know, such as that it is made of the arguments alone.
    #[schema(nullable = false)]
    diff_notes: Option<Vec<String>>,
}

#[derive(ToSchema)]
struct ApprovedBy {
    name: String,
    authenticated: bool,
}

#[derive(ToSchema)]
pub struct ApprovalList {
    approvals: Vec<ApprovalSchema>,
    more: bool,
}

/// It also has the other fields of a `pin_approved` event.
#[derive(ToSchema)]
pub struct ApprovedDrift {
    namespace: String,
    name: String,
    #[schema(schema_with = drift)]
    drift: String,
    #[schema(required)]
    hash: Option<String>,
}
