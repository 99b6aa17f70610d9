//! Gives the guard what the store holds: a run's memory, and the grants that are in force.

use std::time::{Duration, SystemTime};

use serde_json::Value;
use tokio::time::sleep;
use toolgate_config::Config;
use toolgate_core::{cpu_bound, cpu_heavy};
use toolgate_policy::guard::{
    Assessment, Circumstances, Concern, Intake, Memory, Trait, Traits, assess, needs_memory,
};
use toolgate_policy::{Footprint, ToolFacts};
use toolgate_store::{Approval, Store, StoreError};
use ulid::Ulid;

use crate::engine::Engine;

/// A read's entry, and so its step, follows its result by a few milliseconds.
const STEP_PATIENCE: Duration = Duration::from_millis(20);
const STEP_TRIES: usize = 100;
/// The entry of an older call is not on its way. It may have been pruned.
const RECENT: Duration = Duration::from_secs(60);

/// A call for the guard to assess.
pub struct GuardedCall<'a> {
    pub tool: &'a ToolFacts,
    pub arguments: &'a Value,
    pub footprint: &'a Footprint,
    /// The size of the arguments as text.
    pub bytes: usize,
    pub principal: &'a str,
    pub run: &'a str,
    /// The traits of the run.
    pub traits: &'a Traits,
    /// For a past call, when it started. No grant is then looked for, as none is kept that long.
    pub started_at: Option<SystemTime>,
}

#[derive(Default)]
pub struct GuardFindings {
    pub assessment: Assessment,
    /// An earlier approval that has answered some concern.
    pub grant: Option<Approval>,
    /// Whether the assessment could differ in a run with other traits.
    pub depends_on_run: bool,
}

impl GuardedCall<'_> {
    /// Whether the assessment could differ in a run with other traits.
    pub fn needs_memory(&self) -> bool {
        cpu_bound(self.bytes, || needs_memory(self.tool, self.arguments, self.footprint))
    }

    pub async fn assess(
        &self,
        config: &Config,
        store: &Store,
    ) -> Result<GuardFindings, StoreError> {
        let Self { tool, arguments, footprint, bytes, principal, run, traits, started_at } = *self;
        let settings = &config.gateway.guard;
        let depends_on_run = self.needs_memory();
        let in_memory = |memory: &Memory| {
            let allowed = &settings.allowed;
            assess(tool, arguments, Circumstances { traits, memory, allowed, footprint })
        };
        let mut assessment = if depends_on_run && traits.contains(&Trait::UntrustedContent) {
            let memory = store.memory(principal, run, started_at).await?;
            cpu_heavy(|| in_memory(&memory))
        } else {
            cpu_bound(bytes, || in_memory(&Memory::new(store.fingerprinter(), Vec::new(), false)))
        };

        let mut grant = None;
        if started_at.is_none() && assessment.concerns.iter().any(Concern::is_portable) {
            let max_grant = config.gateway.approvals.max_grant;
            let mut grants = store.grants(principal, run, settings.approver, max_grant).await?;
            grants.retain(|grant| may_hide_concerns(grant, tool, config));
            let granting =
                |id: &str| grants.iter().find(|one| one.ask.rules.iter().any(|r| r == id));
            let mut portable = assessment.concerns.iter().filter(|concern| concern.is_portable());
            grant = portable.find_map(|concern| granting(&concern.grant)).cloned();
            assessment.apply_grants(|id| granting(id).is_some());
        }
        if started_at.is_none() {
            name_steps(store, &mut assessment).await?;
        }
        Ok(GuardFindings { assessment, grant, depends_on_run })
    }
}

/// A rule does not see a concern that a grant has answered. So where such a rule names its
/// approvers, only a grant of theirs counts.
fn may_hide_concerns(grant: &Approval, tool: &ToolFacts, config: &Config) -> bool {
    let rules = config.policies.policy.rules().iter();
    rules
        .filter(|rule| !rule.is_audit && rule.reads_guard() && rule.tool_mismatch(tool).is_none())
        .all(|rule| grant.satisfies(&rule.id, &rule.terms))
}

/// Looks up the steps of the earlier calls that the reason names.
async fn name_steps(store: &Store, assessment: &mut Assessment) -> Result<(), StoreError> {
    for source in assessment.sources_in_reason() {
        let age = Ulid::from_string(&source.call).ok().and_then(|id| id.datetime().elapsed().ok());
        let tries = if age.is_some_and(|age| age < RECENT) { STEP_TRIES } else { 1 };
        for _ in 0..tries {
            if let Some(earlier) = store.reader().call(&source.call).await? {
                source.step = earlier.step;
                break;
            }
            sleep(STEP_PATIENCE).await;
        }
    }
    Ok(())
}

impl Engine {
    /// Lets `words`, which must be the user's own, vouch for what they name in this run.
    pub async fn note_user_words(
        &self,
        principal: &str,
        run: &str,
        words: &str,
    ) -> Result<(), StoreError> {
        let fingerprinter = self.store.fingerprinter();
        let intake = cpu_bound(words.len(), || Intake::of_user_words(words, fingerprinter));
        self.store.remember(principal, run, intake, SystemTime::now()).await
    }
}
