//! The counters of a replay, which are in memory and run on the ledger's times.
//!
//! Quotas, rates and budgets are charged anew, with the arithmetic of a live call. Caps on calls at
//! once and loops are not: the ledger does not say enough about either.
//!
//! The ledger does not have the very moment at which a call was charged, nor which process counted
//! it, so counting anew can put another of two racing calls first. Where a limit is the same as it
//! was and its counter has been charged for the same calls, the ledger's word is therefore taken.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::json;
use toolgate_config::AGENT_PREFIX;
use toolgate_core::{CallRecord, CallState, Code, Stage, micros};
use toolgate_policy::{
    Action, BUDGET_RETENTION, Counter, Limit, LimitMatch, Meter, Policy, QuotaCharge, Spender,
    Spending,
};

use super::replay::Judgement;

/// Allows for calls that waited before they were charged, and for a quota's rounding.
const MEMORY_MARGIN: Duration = Duration::from_secs(3600);
/// Expired counters are dropped once there are twice as many as after the last time, or this many.
const MIN_SWEEP: usize = 1000;

pub enum LimitVerdict {
    Passes,
    /// With the limit's id.
    Refuses(String),
    Unknown,
}

pub struct ReplayMeters<'a> {
    policy: &'a Policy,
    in_force: Option<&'a Policy>,
    /// The ids of the limits that `in_force` does not have as they are in `policy`.
    changed: HashSet<&'a str>,
    counters: HashMap<String, Counter>,
    /// Each with the time at which it expires.
    quotas: HashMap<String, (Spending, i64)>,
    /// The keys of the counters that have been charged for other calls than they really were.
    diverged: HashSet<String>,
    /// By the id of a fallback, what the call that it stood in for has paid for it.
    prepaid: HashMap<String, Vec<QuotaCharge>>,
    /// The run and the client's id of the last call that came through a hook.
    last_tool_use: Option<(String, String)>,
    sweep_at: usize,
}

/// One call's charges to one limit.
struct Charges<'a> {
    matched: &'a LimitMatch,
    meters: Vec<(Meter, String)>,
    quotas: Vec<QuotaCharge>,
}

impl Charges<'_> {
    fn keys(&self) -> impl Iterator<Item = &String> {
        self.meters.iter().map(|(_, key)| key).chain(self.quotas.iter().map(|charge| &charge.key))
    }
}

impl<'a> ReplayMeters<'a> {
    pub fn new(policy: &'a Policy, in_force: Option<&'a Policy>) -> Self {
        let old_limits = in_force.map(Policy::limits).unwrap_or_default();
        let is_kept = |limit: &Limit| {
            old_limits.iter().any(|old| old.id == limit.id && json!(**old) == json!(limit))
        };
        let changed = policy.limits().iter().filter(|limit| !is_kept(limit));
        Self {
            policy,
            in_force,
            changed: changed.map(|limit| limit.id.as_str()).collect(),
            counters: HashMap::new(),
            quotas: HashMap::new(),
            diverged: HashSet::new(),
            prepaid: HashMap::new(),
            last_tool_use: None,
            sweep_at: MIN_SWEEP,
        }
    }

    /// Charges a call if it was charged at the time, without judging it.
    pub fn spend_as_recorded(&mut self, call: &CallRecord, judgement: &Judgement) {
        let charges = self.charges(call, judgement);
        if was_charged(call) {
            self.spend(call, &charges);
        }
    }

    /// Judges a call, and charges it if it would have gone ahead. Calls must come in the order of
    /// their [`time_at_limits`].
    pub fn replay(&mut self, call: &CallRecord, judgement: &Judgement) -> LimitVerdict {
        let detail = &call.detail;
        let action = judgement.decision.as_ref().map(|(action, _)| *action).or(detail.decision);
        if !judgement.are_limits_known {
            self.spend_as_recorded(call, judgement);
            return LimitVerdict::Unknown;
        }
        let charges = self.charges(call, judgement);
        let is_repeat = detail.replay_of.is_some() || detail.stage == Some(Stage::Repeats);
        let was_approved = detail.approval.as_ref().is_some_and(|used| used.decided_by.is_some());
        let was_stopped = detail.limit.is_some()
            || (detail.decision != Some(Action::Allow) && !has_reached_limits(call));
        // Whether a call that policy or a limit stopped would now get as far as its limits.
        let is_let_on = was_stopped
            && !is_repeat
            && (action == Some(Action::Allow) || (was_approved && detail.limit.is_some()));

        let verdict = if action == Some(Action::Deny) || is_repeat {
            LimitVerdict::Passes
        } else if is_let_on || (has_reached_limits(call) && detail.limit.is_none()) {
            self.verdict(call, judgement, &charges, is_let_on, Reach::AllLimits)
        } else if action == Some(Action::Ask) {
            self.verdict(call, judgement, &charges, false, Reach::Quotas)
        } else {
            LimitVerdict::Passes
        };
        let goes_ahead = matches!(verdict, LimitVerdict::Passes)
            && action != Some(Action::Deny)
            && (is_let_on || was_charged(call));
        if goes_ahead != was_charged(call) || judgement.has_changed_groups {
            self.diverged.extend(charges.iter().flat_map(Charges::keys).cloned());
        }
        if goes_ahead {
            self.spend(call, &charges);
        }
        verdict
    }

    /// `is_let_on` says that the call was stopped at the time, so its passing is not on record.
    fn verdict(
        &self,
        call: &CallRecord,
        judgement: &Judgement,
        charges: &[Charges<'_>],
        is_let_on: bool,
        reach: Reach,
    ) -> LimitVerdict {
        let refused_by = call.detail.limit.as_deref();
        // A contract's budget is no part of the policy.
        if let Some(id) = refused_by.filter(|id| id.starts_with(AGENT_PREFIX)) {
            return LimitVerdict::Refuses(id.to_owned());
        }
        let mut verdict = LimitVerdict::Passes;
        for of_limit in charges {
            let limit = &of_limit.matched.limit;
            let has_refused = refused_by == Some(&limit.id);
            let is_on_record = (has_refused || (refused_by.is_none() && !is_let_on))
                && !judgement.has_changed_groups
                && self.is_unchanged(limit, call)
                && !of_limit.keys().any(|key| self.diverged.contains(key));
            let refuses =
                if is_on_record { has_refused } else { self.refuses(call, of_limit, reach) };
            if refuses {
                return LimitVerdict::Refuses(limit.id.clone());
            }
            if has_refused && may_refuse_unseen(limit, call.code) {
                verdict = LimitVerdict::Unknown;
            }
        }
        verdict
    }

    /// Whether the limit is known to be the one that the call was judged by.
    fn is_unchanged(&self, limit: &Limit, call: &CallRecord) -> bool {
        let was_judged_by =
            |policy: &Policy| call.detail.policy_hash.as_deref() == Some(policy.hash());
        was_judged_by(self.policy)
            || (self.in_force.is_some_and(was_judged_by) && !self.changed.contains(&*limit.id))
    }

    fn refuses(&self, call: &CallRecord, charges: &Charges<'_>, reach: Reach) -> bool {
        let now = time_at_limits(call);
        let nothing = Spending::default();
        let is_short = |charge: &QuotaCharge| {
            let spending = self.quotas.get(&charge.key).map_or(&nothing, |(spending, _)| spending);
            spending.shortfall(charge, now).is_some()
        };
        let is_exceeded = |(meter, key): &(Meter, String)| {
            meter.charge(self.counters.get(key).copied(), None, now).is_err()
        };
        charges.matched.fault().is_some()
            || charges.quotas.iter().any(is_short)
            || (reach == Reach::AllLimits && charges.meters.iter().any(is_exceeded))
    }

    fn charges<'j>(&mut self, call: &CallRecord, judgement: &'j Judgement) -> Vec<Charges<'j>> {
        let spender = Spender { principal: &call.principal, run: &call.run, tool: &call.tool };
        let prepaid = self.prepaid.remove(&call.id).unwrap_or_default();
        let is_continuation = self.continues_tool_use(call);
        let of_limit = |matched: &'j LimitMatch| {
            let mut meters = Vec::new();
            for &meter in &matched.limit.meters {
                let is_replayed = !matches!(meter, Meter::Concurrency(_))
                    && (meter.is_durable() || !is_continuation);
                if is_replayed && let Some(kind) = meter.kind() {
                    meters.extend(
                        matched.counters(spender, meter, &kind).map(|(_, key)| (meter, key)),
                    );
                }
            }
            let mut quotas = Vec::new();
            for (_, mut charge) in matched.quota_charges(spender, time_at_limits(call)) {
                charge.deduct(&prepaid);
                quotas.push(charge);
            }
            Charges { matched, meters, quotas }
        };
        judgement.limits.iter().map(of_limit).collect()
    }

    /// Whether the call is a further command or file of one use of a client's own tool.
    fn continues_tool_use(&mut self, call: &CallRecord) -> bool {
        let Some(id) = call.detail.client_call.as_ref().and_then(|own| own.id.clone()) else {
            return false;
        };
        let tool_use = (call.run.clone(), id);
        self.last_tool_use.replace(tool_use.clone()) == Some(tool_use)
    }

    fn spend(&mut self, call: &CallRecord, charges: &[Charges<'_>]) {
        let now = time_at_limits(call);
        for (meter, key) in charges.iter().flat_map(|of_limit| &of_limit.meters) {
            // A counter that is over its limit stays as it is, which is used up.
            if let Ok(counter) = meter.charge(self.counters.get(key).copied(), None, now) {
                self.counters.insert(key.clone(), counter);
            }
        }
        let attempts = &call.detail.attempts;
        let first_to_act = attempts.iter().find(|attempt| attempt.outcome.may_have_acted());
        // A call that every upstream turned away got its costs back.
        if first_to_act.is_some() || attempts.is_empty() {
            let quotas = charges.iter().flat_map(|of_limit| &of_limit.quotas);
            for charge in quotas.clone() {
                let (spending, expires_at) = self.quotas.entry(charge.key.clone()).or_default();
                spending.add(charge, now);
                *expires_at = spending.expires_at(&charge.quota);
            }
            if let Some(fallback) = first_to_act.and_then(|attempt| attempt.call.clone()) {
                self.prepaid.insert(fallback, quotas.cloned().collect());
            }
        }
        if self.counters.len() + self.quotas.len() >= self.sweep_at {
            self.counters.retain(|_, counter| counter.expires_at > now);
            self.quotas.retain(|_, (_, expires_at)| *expires_at > now);
            self.sweep_at = MIN_SWEEP.max(2 * (self.counters.len() + self.quotas.len()));
        }
    }
}

/// Which limits a call meets. One that nobody approves meets only quotas, before anyone is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Quotas,
    AllLimits,
}

/// Whether a refusal with this code may have been for a reason that a replay cannot see. A missing
/// groups claim is one, as the ledger has only the groups that were known.
fn may_refuse_unseen(limit: &Limit, code: Option<Code>) -> bool {
    let could_give_it = |meter: &Meter| match meter {
        Meter::Concurrency(_) => code == Some(Code::RateLimited),
        Meter::Repeats(_) => code == Some(Code::LoopDetected),
        Meter::Rate { .. } | Meter::Calls(_) | Meter::Duration(_) => false,
    };
    limit.meters.iter().any(could_give_it) || (limit.per.group && code == Some(Code::PolicyDenied))
}

fn limit_stage_us(call: &CallRecord) -> Option<u64> {
    let found = call.detail.stages.iter().rfind(|(stage, _)| *stage == Stage::Limit);
    found.map(|(_, began)| *began)
}

fn has_reached_limits(call: &CallRecord) -> bool {
    limit_stage_us(call).is_some() || !call.detail.attempts.is_empty()
}

/// Whether the call was admitted, and did not get its charges back for never being sent.
fn was_charged(call: &CallRecord) -> bool {
    let detail = &call.detail;
    if !detail.attempts.is_empty() {
        return detail.was_sent();
    }
    match call.state {
        CallState::Started | CallState::Uncertain => true,
        // Nothing says whether the client ran a call that it never reported.
        CallState::Cancelled => detail.client_call.is_some() && has_reached_limits(call),
        CallState::Refused | CallState::Failed | CallState::Succeeded => false,
    }
}

/// When the call met its limits, in microseconds since 1970. One that a limit refused is put at its
/// end, and so after those that won a race with it.
pub fn time_at_limits(call: &CallRecord) -> i64 {
    let end = call.detail.limit.as_ref().and(call.detail.duration_us);
    let after_start = end.or(limit_stage_us(call)).unwrap_or_default();
    micros(call.started_at).saturating_add_unsigned(after_start)
}

/// How long ago a call can have been made and still count towards a limit of `policy`.
pub fn longest_memory(policy: &Policy) -> Duration {
    let of_meter = |meter: &Meter| match *meter {
        Meter::Rate { rate, burst } => rate.period.saturating_mul(burst.div_ceil(rate.calls)),
        Meter::Calls(_) | Meter::Duration(_) => BUDGET_RETENTION,
        Meter::Concurrency(_) | Meter::Repeats(_) => Duration::ZERO,
    };
    let spans = policy.limits().iter().flat_map(|limit| {
        limit.meters.iter().map(of_meter).chain(limit.quota.map(|quota| quota.window))
    });
    // A rate that is always nearly used up carries its debt from one period into the next.
    spans.max().unwrap_or_default().saturating_mul(2).saturating_add(MEMORY_MARGIN)
}
