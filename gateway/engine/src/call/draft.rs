//! A call's ledger entry while the call runs.

use std::sync::Arc;

use tokio::time::Instant;
use toolgate_catalog::Tool;
use toolgate_config::{Capture, Config, TraceLevel};
use toolgate_core::{AuditMatch, CallRecord, CallState, CheckRecord, Detail, Stage, cpu_bound};
use toolgate_policy::{CHECK_PREFIX, Decision, LimitMatch, QuotaCharge, Shaping};
use toolgate_store::Approval;
use toolgate_telemetry::Payload;
use toolgate_wire::Method;

use super::{Call, Contract, Origin};

/// A call that starts over many times keeps its first stages and its last.
const MAX_STAGES: usize = 40;
/// It keeps its latest questions to checks.
const MAX_CHECKS: usize = 64;

/// The entry, with what decides how much of it may be kept. A call can end at any stage, so all
/// that `settle` needs is noted here as soon as it is known.
pub struct Draft {
    pub entry: CallRecord,
    pub began: Instant,
    /// The tool whose settings govern the call's data, once it is resolved.
    pub tool: Option<Arc<Tool>>,
    /// The redaction rules and the budget for what the call stores and says.
    pub shaping: Shaping,
    /// The lowest level of the contracts that the call has been judged under.
    pub trace_level: TraceLevel,
    /// The arguments as the `started` entry has them, for the trace.
    pub started_arguments: Option<Payload>,
    /// What the call has been charged to quotas.
    pub quota_charges: Vec<QuotaCharge>,
    /// For a fallback, the charges of the call that it stands in for, if no tool has used them.
    pub prepaid: Vec<QuotaCharge>,
    /// The configuration that was in force when the call began.
    pub(super) first_config: Arc<Config>,
    /// A fallback keeps nothing where the call that it stands in for keeps nothing.
    pub(super) max_capture: Capture,
    /// The entry no longer has the arguments as the caller sent them.
    has_rewritten_arguments: bool,
}

impl Draft {
    /// `arguments` is the caller's text, even where that is `null`.
    pub fn new(
        call: &Call<'_>,
        began: Instant,
        config: Arc<Config>,
        arguments: Option<String>,
    ) -> Self {
        let secrets = call.secrets();
        let Contract { agent, trace_level } = Contract::at(&call.endpoint, &config);
        let version = agent.as_ref().map(|agent| agent.version.clone());
        let mut detail = Detail {
            arguments_bytes: arguments.as_ref().map_or(0, String::len),
            agent: agent.map(|agent| agent.name.clone()),
            agent_version: version.filter(|version| !version.is_empty()),
            method: (call.method != Method::CallTool).then_some(call.method),
            client_call: call.hook.as_ref().map(|hook| hook.record.clone()),
            stages: Vec::with_capacity(8),
            ..Detail::default()
        };
        match &call.origin {
            Origin::Client | Origin::Canary => {}
            Origin::Fallback(id) => detail.fallback_for = Some(id.clone()),
            Origin::Compensation(id) => detail.compensates = Some(id.clone()),
        }
        // A URI or a task's id is among the arguments, and is recorded only as they are.
        let name = if call.method.members().is_some() { call.method.as_str() } else { &call.name };
        let entry = CallRecord {
            id: call.id.clone(),
            started_at: call.started_at,
            run: call.run.name.clone(),
            run_is_implicit: call.run.is_implicit,
            step: None,
            principal: call.principal().to_owned(),
            client: call.client.clone(),
            tool: secrets.redact(name).into_owned(),
            state: CallState::Started,
            code: None,
            arguments: arguments.map(|json| without_secrets(call, json)),
            detail: Box::new(detail),
            result: None,
        };
        Self {
            entry,
            began,
            tool: None,
            shaping: config.policies.policy.shaping_without_tool(),
            trace_level,
            started_arguments: None,
            quota_charges: Vec::new(),
            prepaid: Vec::new(),
            first_config: config,
            max_capture: Capture::Full,
            has_rewritten_arguments: false,
        }
    }

    /// Goes on with `stored`, the entry that an earlier hook has left, perhaps in another process.
    pub fn resume(&mut self, stored: CallRecord) {
        let age = stored.started_at.elapsed().unwrap_or_default();
        self.began = self.began.checked_sub(age).unwrap_or(self.began);
        self.entry = CallRecord { code: None, ..stored };
        // The `started` entry has the arguments, so the last one does without.
        self.started_arguments = self.entry.arguments.take().as_deref().map(Payload::of);
        self.entry.detail.stage = None;
        self.entry.detail.message = None;
    }

    /// Holds a fallback's entry to the contract and the capture level of the call that it serves.
    pub fn inherit(&mut self, first: &Self, call: &Call<'_>) {
        self.entry.detail.agent.clone_from(&first.entry.detail.agent);
        self.entry.detail.agent_version.clone_from(&first.entry.detail.agent_version);
        self.trace_level = first.trace_level;
        self.first_config = Arc::clone(&first.first_config);
        if first.capture_level(call) == Capture::None {
            self.max_capture = Capture::None;
        }
        if !first.entry.detail.may_have_acted() {
            self.prepaid.clone_from(&first.quota_charges);
        }
    }

    pub fn elapsed_us(&self) -> u64 {
        self.began.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
    }

    /// Notes that `stage` begins now.
    pub fn enter(&mut self, stage: Stage) -> &mut Self {
        let now = self.elapsed_us();
        let stages = &mut self.entry.detail.stages;
        if stages.len() == MAX_STAGES {
            stages.drain(MAX_STAGES / 2..MAX_STAGES * 3 / 4);
        }
        stages.push((stage, now));
        self
    }

    /// Records the arguments as a stage has changed them.
    pub fn note_arguments(&mut self, call: &Call<'_>, json: &str) {
        self.entry.arguments = Some(without_secrets(call, json.to_owned()));
        self.has_rewritten_arguments = true;
    }

    pub fn note_decision(&mut self, config: &Config, decision: &Decision) {
        let detail = &mut self.entry.detail;
        detail.decision = Some(decision.action);
        detail.reason = Some(decision.reason());
        detail.rule = decision.decider().map(String::from);
        detail.policy_hash = Some(config.policies.policy.hash().to_owned());
        detail.audit = decision
            .audited()
            .map(|rule| AuditMatch { rule: rule.id.clone(), action: rule.action })
            .collect();
    }

    pub fn note_limits(&mut self, limits: &[LimitMatch]) {
        let detail = &mut self.entry.detail;
        for matched in limits {
            let id = &matched.limit.id;
            if matched.limit.when.is_some() {
                detail.conditional_limits.push(id.clone());
            }
            if let Some(cost) = matched.stated_cost() {
                detail.costs.insert(id.clone(), cost);
            }
        }
    }

    pub fn note_check(&mut self, record: CheckRecord) {
        if record.has_withheld_result() {
            self.entry.detail.rule = Some(format!("{CHECK_PREFIX}{}", record.name));
        }
        let checks = &mut self.entry.detail.checks;
        if checks.len() == MAX_CHECKS {
            checks.remove(0);
        }
        checks.push(record);
    }

    pub fn note_approval(&mut self, approval: &Approval) {
        self.entry.detail.approval = Some(approval.summary());
    }

    /// Forgets what the last pass did to the arguments. It went by a configuration that may since
    /// have been replaced, such as by one without a fixed argument.
    pub fn start_over(&mut self, call: &Call<'_>) {
        if std::mem::take(&mut self.has_rewritten_arguments) {
            let given = call.arguments.as_deref().map(str::to_owned);
            self.entry.arguments = given.map(|json| without_secrets(call, json));
        }
        self.entry.detail.repairs.clear();
        self.entry.detail.redacted.clear();
        self.entry.detail.conditional_limits.clear();
        self.entry.detail.costs.clear();
        self.entry.detail.limits_failed_open = false;
    }
}

fn without_secrets(call: &Call<'_>, json: String) -> String {
    cpu_bound(json.len(), || call.secrets().redact_json(json))
}
