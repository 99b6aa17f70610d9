//! Which counters a call is charged to, and what it is told when one is used up.

use std::sync::Arc;

use toolgate_core::{Code, Stage};
use toolgate_policy::{Exceeded, Limit, Meter};
use toolgate_store::Charge;
use toolgate_wire::Method;

use crate::call::{Call, Failure, rounded_up};
use crate::path::validate::Outbound;

const FINAL: &str = "Waiting will not help: stop, and tell the user.";

/// One call against one meter of one limit.
pub struct LimitCharge {
    pub limit: Arc<Limit>,
    pub charge: Charge,
}

impl LimitCharge {
    /// The charges of the policy's limits, and of the budget in the caller's contract.
    pub(super) fn all_of(call: &Call<'_>, outbound: &Outbound) -> Vec<Self> {
        let pass = outbound.resolved().pass();
        let mut of_contract = None;
        // A run that the gateway drives counts its own steps.
        if call.method == Method::CallTool && !call.endpoint.is_driven {
            of_contract = pass.contract.agent.as_ref().map(|agent| &agent.limit);
        }
        let mut charges = Vec::new();
        for limit in outbound.tool().policy.limits_for(&pass.principal).chain(of_contract) {
            for &meter in &limit.meters {
                let key = counter_key(call, outbound, limit, meter);
                let progress_key =
                    matches!(meter, Meter::Repeats(_)).then(|| progress_key(call, limit));
                let charge = Charge { meter, key, progress_key };
                charges.push(Self { limit: Arc::clone(limit), charge });
            }
        }
        charges
    }

    pub(super) fn refusal(&self, Exceeded { wait }: Exceeded) -> Failure {
        let id = &self.limit.id;
        let wait = rounded_up(wait.unwrap_or_default());
        let message = match self.charge.meter {
            Meter::Rate { rate, .. } => {
                format!("Limit {id} ({rate}) is used up. Try again in {wait}.")
            }
            Meter::Concurrency(max) => {
                format!("Limit {id} ({max} at once) is reached. Try again when a call has ended.")
            }
            Meter::Calls(max) => format!("Limit {id} ({max} calls in a run) is used up. {FINAL}"),
            Meter::Duration(max) => {
                let max = humantime::format_duration(max);
                format!("Limit {id} ({max} for a run) is used up. {FINAL}")
            }
            Meter::Repeats(_) => format!(
                "Limit {id}: this same call keeps ending the same way, with nothing new between. \
                 Do something else, or try again in {wait}."
            ),
        };
        let code = match self.charge.meter {
            Meter::Rate { .. } | Meter::Concurrency(_) => Code::RateLimited,
            Meter::Calls(_) | Meter::Duration(_) => Code::BudgetExhausted,
            Meter::Repeats(_) => Code::LoopDetected,
        };
        Failure::refused(Stage::Limit, code, message)
    }
}

/// Keys are stored, so their form must stay as it is.
fn counter_key(call: &Call<'_>, outbound: &Outbound, limit: &Limit, meter: Meter) -> String {
    // A changed rate starts afresh. A changed budget keeps what the run has spent.
    let kind = match meter {
        Meter::Rate { rate, .. } => rate.to_string(),
        Meter::Concurrency(_) => "running".to_owned(),
        Meter::Calls(_) => "calls".to_owned(),
        Meter::Duration(_) => "duration".to_owned(),
        Meter::Repeats(_) => format!("{} {}", outbound.exact_hash(), outbound.tool_name()),
    };
    let is_of_a_run = !matches!(meter, Meter::Rate { .. } | Meter::Concurrency(_));
    let principal = if limit.per.principal { call.principal() } else { "" };
    let run = if limit.per.run || is_of_a_run { &call.run.name } else { "" };
    let tool = if limit.per.tool { outbound.tool_name() } else { "" };
    [&limit.id, principal, run, tool, &kind].join("\n")
}

/// A run's progress is that of all the tools that the limit matches, whatever its `per`.
fn progress_key(call: &Call<'_>, limit: &Limit) -> String {
    [&limit.id, call.principal(), &call.run.name, "", "progress"].join("\n")
}
