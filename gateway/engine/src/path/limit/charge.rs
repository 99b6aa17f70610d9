//! Which counters a call is charged to, and what it is told when one is used up.

use std::sync::Arc;

use toolgate_core::{Code, Stage};
use toolgate_policy::{Exceeded, Limit, LimitMatch, Meter, Spender};
use toolgate_store::Charge;
use toolgate_wire::Method;
use toolgate_wire::text::printable;

use crate::call::{Call, Failure, rounded_up};
use crate::path::validate::Outbound;

pub(super) const FINAL: &str = "Waiting will not help: stop, and tell the user.";

/// One call against one meter of one limit.
pub struct LimitCharge {
    pub limit: Arc<Limit>,
    /// The group whose counter it is, with `per = "group"`.
    group: Option<String>,
    pub charge: Charge,
}

impl LimitCharge {
    /// The charges of `limits`, and of the budget in the caller's contract.
    pub(super) fn all_of(call: &Call<'_>, outbound: &Outbound, limits: &[LimitMatch]) -> Vec<Self> {
        let mut of_contract = None;
        // A run that the gateway drives counts its own steps.
        if call.method == Method::CallTool && !call.endpoint.is_driven {
            let agent = outbound.resolved().pass().contract.agent.as_ref();
            of_contract = agent.map(|agent| LimitMatch::plain(&agent.limit));
        }
        let same_call = || format!("{} {}", outbound.exact_hash(), outbound.tool_name()).into();
        let mut charges = Vec::new();
        for matched in limits.iter().chain(&of_contract) {
            let limit = &matched.limit;
            for &meter in &limit.meters {
                let kind = meter.kind().unwrap_or_else(same_call);
                for (group, key) in matched.counters(spender(call, outbound), meter, &kind) {
                    let progress_key =
                        matches!(meter, Meter::Repeats(_)).then(|| progress_key(call, limit));
                    let charge = Charge { meter, key, progress_key };
                    let group = group.map(String::from);
                    charges.push(Self { limit: Arc::clone(limit), group, charge });
                }
            }
        }
        charges
    }

    pub(super) fn refusal(&self, Exceeded { wait }: Exceeded) -> Failure {
        let id = &self.limit.id;
        let wait = rounded_up(wait.unwrap_or_default());
        let whose = for_group(self.group.as_deref());
        let message = match self.charge.meter {
            Meter::Rate { rate, .. } => {
                format!("Limit {id} ({rate}{whose}) is used up. Try again in {wait}.")
            }
            Meter::Concurrency(max) => format!(
                "Limit {id} ({max} at once{whose}) is reached. Try again when a call has ended."
            ),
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

pub(super) fn spender<'a>(call: &'a Call<'_>, outbound: &'a Outbound) -> Spender<'a> {
    Spender { principal: call.principal(), run: &call.run.name, tool: outbound.tool_name() }
}

/// What follows a bound in a message, if it is one group's.
pub(super) fn for_group(group: Option<&str>) -> String {
    group.map(|name| format!(" for the group {}", printable(name))).unwrap_or_default()
}

/// A run's progress is that of all the tools that the limit matches, whatever its `per`.
fn progress_key(call: &Call<'_>, limit: &Limit) -> String {
    [&limit.id, call.principal(), &call.run.name, "", "progress"].join("\n")
}
