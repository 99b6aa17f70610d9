//! Whether this caller may make this call, with exactly these arguments.
//!
//! Every call that is sent or replayed is judged here, on each of its passes: tools, prompts,
//! resources, tasks, canaries, compensations and each fallback. So this is the one place for a
//! check on calls. It can refuse, or ask for approval, and it spends nothing.

mod checks;
mod credentials;

use std::sync::Arc;
use std::time::SystemTime;

pub use checks::Rewrites;
use toolgate_adapter::Delegation;
use toolgate_core::{Code, Stage, cpu_bound, cpu_heavy};
use toolgate_policy::guard::{Assessment, Trait, Traits};
use toolgate_policy::{
    Action, CallFacts, CallerPolicy, Decision, Footprint, History, Labels, LimitMatch,
};
use toolgate_store::StoreError;
use toolgate_wire::Method;

use crate::call::{Call, Draft, Failure, Origin, Stop};
use crate::files::ServerFiles;
use crate::footprint::{footprint, of_server};
use crate::guard::{GuardFindings, GuardedCall};
use crate::history::RunSoFar;
use crate::path::validate::{Outbound, Valid};

/// The most that a run remembers for the guard, which is held twice over as it is decoded.
const RUN_MEMORY_BYTES: usize = 8 << 20;

/// A call that policy allows, or will allow once a person has approved it.
pub struct Authorized {
    outbound: Arc<Outbound>,
    /// `None` unless the tool is a client's own, or a local server's that names a file.
    footprint: Option<Box<Footprint>>,
    server_files: Option<Box<ServerFiles>>,
    decision: Decision,
    limits: Vec<LimitMatch>,
    assessment: Box<Assessment>,
    /// The labels and traits that the run had, unless nothing reads them.
    labels: Option<Box<Labels>>,
    depends_on_labels: bool,
    delegation: Option<Arc<Delegation>>,
}

impl Authorized {
    pub fn outbound(&self) -> &Arc<Outbound> {
        &self.outbound
    }

    pub fn footprint(&self) -> Option<&Footprint> {
        self.footprint.as_deref()
    }

    pub fn server_files(&self) -> Option<&ServerFiles> {
        self.server_files.as_deref()
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// The policy's limits that count the call.
    pub fn limits(&self) -> &[LimitMatch] {
        &self.limits
    }

    pub fn needs_approval(&self) -> bool {
        self.decision.action == Action::Ask
    }

    /// The labels that the decision read. A parallel call could add to them, so the store checks
    /// them again as it admits this one.
    pub fn labels_judged(&self) -> Option<&Labels> {
        if self.depends_on_labels { self.labels.as_deref() } else { None }
    }

    pub fn assessment(&self) -> &Assessment {
        &self.assessment
    }

    /// The traits that the run gains by this call, before its result is known.
    pub fn new_traits(&self) -> Traits {
        match &self.labels {
            Some(labels) if self.outbound.resolved().pass().needs_guard => {
                &self.outbound.tool().policy.tool.profile.traits - &labels.traits
            }
            _ => Traits::new(),
        }
    }

    /// Whether the run is known to have taken in nobody else's text before this call.
    pub fn is_unsteered(&self) -> bool {
        self.labels.as_ref().is_some_and(|run| !run.traits.contains(&Trait::UntrustedContent))
    }

    /// The caller's own credentials, where the upstream takes such.
    pub fn delegation(&self) -> Option<&Arc<Delegation>> {
        self.delegation.as_ref()
    }
}

pub async fn authorize(
    call: &Call<'_>,
    draft: &mut Draft,
    valid: Valid,
    rewrites: &mut Rewrites,
) -> Result<Authorized, Stop> {
    let outbound = Arc::clone(valid.outbound());
    let resolved = outbound.resolved();
    let pass = resolved.pass();
    let policy = resolved.tool().policy.for_caller(&pass.principal);
    let reads_labels = policy.reads_labels;
    let (config, tool, arguments) = (&pass.config, &resolved.tool().policy.tool, valid.tree());
    let mut server_files = ServerFiles::of(config, tool, arguments).map(Box::new);
    let footprint = match (&call.hook, &mut server_files) {
        (Some(hook), _) => {
            Some(Box::new(cpu_heavy(|| footprint(config, tool, arguments, &hook.record))))
        }
        (None, Some(files)) => {
            Box::pin(files.add_roots(call, &outbound)).await;
            of_server(config, files, arguments).map(Box::new)
        }
        (None, None) => None,
    };
    let touched = footprint.as_deref().unwrap_or(Footprint::none());
    let mut labels = None;
    let mut findings = GuardFindings::default();
    if reads_labels || pass.needs_guard {
        let stored = Box::pin(call.store().labels(call.principal(), &call.run.name)).await;
        let stored = labels.insert(Box::new(stored.map_err(store_failure)?));
        if policy.reads_guard {
            findings = Box::pin(consult_guard(call, &valid, touched, &stored.traits)).await?;
        }
    }
    let GuardFindings { assessment, grant, depends_on_run } = findings;
    let history = read_history(call, &policy).await?;
    let (mut decision, limits) =
        decide(call, &valid, &policy, touched, labels.as_deref(), &history, &assessment);
    draft.entry.detail.concerns = assessment.kinds().into_iter().map(Into::into).collect();
    draft.entry.detail.follows_guess = assessment.is_guess && call.hook.is_some();
    if !config.gateway.checks.is_empty() && !call.is_rehearsal {
        Box::pin(checks::consult(call, draft, &outbound, &mut decision, rewrites)).await?;
    }
    pass.enforce(draft, &decision)?;
    draft.note_decision(&pass.config, &decision);
    draft.note_limits(&limits);
    if let Some(grant) = &grant {
        draft.note_approval(grant);
    }

    let delegation =
        if call.is_rehearsal { None } else { credentials::find(call, resolved).await? };
    if decision.action == Action::Ask {
        check_someone_can_approve(call)?;
    }
    let assessment = Box::new(assessment);
    let depends_on_labels = reads_labels || depends_on_run;
    Ok(Authorized {
        outbound,
        footprint,
        server_files,
        decision,
        limits,
        assessment,
        labels,
        depends_on_labels,
        delegation,
    })
}

async fn consult_guard(
    call: &Call<'_>,
    valid: &Valid,
    footprint: &Footprint,
    traits: &Traits,
) -> Result<GuardFindings, Failure> {
    let outbound = valid.outbound();
    let guarded = GuardedCall {
        tool: &outbound.tool().policy.tool,
        arguments: valid.tree(),
        footprint,
        bytes: outbound.arguments().map_or(0, str::len),
        principal: call.principal(),
        run: &call.run.name,
        traits,
        started_at: None,
    };
    let _room = if traits.contains(&Trait::UntrustedContent) && guarded.needs_memory() {
        call.memory.hold_briefly(RUN_MEMORY_BYTES).await
    } else {
        None
    };
    guarded.assess(&outbound.resolved().pass().config, call.store()).await.map_err(store_failure)
}

async fn read_history(call: &Call<'_>, policy: &CallerPolicy) -> Result<History, Failure> {
    let patterns = Vec::from_iter(&policy.history_patterns);
    if patterns.is_empty() {
        return Ok(History::default());
    }
    let run = RunSoFar { principal: call.principal(), run: &call.run.name, until: None };
    Box::pin(run.history(call.store(), &patterns)).await.map_err(store_failure)
}

pub fn store_failure(cause: StoreError) -> Failure {
    Failure::store_unavailable(Stage::Authorize, cause)
}

fn decide(
    call: &Call<'_>,
    valid: &Valid,
    policy: &CallerPolicy,
    footprint: &Footprint,
    labels: Option<&Labels>,
    history: &History,
    guard: &Assessment,
) -> (Decision, Vec<LimitMatch>) {
    let outbound = valid.outbound();
    let no_labels = Labels::default();
    let facts = CallFacts {
        principal: &outbound.resolved().pass().principal,
        client: call.client.as_deref(),
        run: &call.run.name,
        labels: labels.unwrap_or(&no_labels),
        history,
        arguments: valid.tree(),
        footprint,
        guard,
        now: SystemTime::now(),
    };
    let bytes = outbound.arguments().map_or(0, str::len);
    cpu_bound(bytes, || outbound.tool().policy.judge(policy, &facts))
}

fn check_someone_can_approve(call: &Call<'_>) -> Result<(), Failure> {
    let message = if call.origin == Origin::Canary {
        "A canary asks for no approval, so a rule must allow it."
    } else if call.method == Method::Complete {
        "Nobody is asked to approve a completion, so a rule must allow it."
    } else {
        return Ok(());
    };
    Err(Failure::refused(Stage::Authorize, Code::ApprovalRequired, message))
}
