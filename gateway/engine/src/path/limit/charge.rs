//! One call against one meter of one limit.

use std::sync::Arc;

use toolgate_policy::{Exceeded, Limit, Meter};
use toolgate_wire::Method;

use crate::failure::{Code, Ends, Failure, Stage, rounded_up};
use crate::path::Call;
use crate::path::validate::Valid;

#[derive(Clone)]
pub struct Charge {
    pub limit: Arc<Limit>,
    pub meter: Meter,
    /// Names the counter. It is stored, so its form must stay as it is.
    pub key: String,
}

impl Charge {
    pub(in crate::path) fn all(call: &Call<'_>, valid: &Valid) -> Vec<Self> {
        let (resolved, entry) = (valid.resolved(), &call.entry);
        let limits = resolved.tool().policy.limits_for(resolved.principal());
        let charge = |(limit, meter): (&Arc<Limit>, &Meter)| {
            // A changed rate starts afresh. A changed budget keeps what the run has spent.
            let (kind, is_of_a_run) = match meter {
                Meter::Rate { rate, .. } => (rate.to_string(), false),
                Meter::Concurrency(_) => ("running".to_owned(), false),
                Meter::Calls(_) => ("calls".to_owned(), true),
                Meter::Duration(_) => ("duration".to_owned(), true),
                Meter::Repeats { .. } => (format!("{} {}", valid.call_hash(), entry.tool), true),
            };
            let per = limit.per;
            let parts = [
                (per.principal, &entry.principal),
                (per.run || is_of_a_run, &entry.run),
                (per.tool, &entry.tool),
            ];
            let [principal, run, tool] =
                parts.map(|(counts, name)| if counts { name.as_str() } else { "" });
            Self {
                key: [&limit.id, principal, run, tool, &kind].join("\n"),
                limit: Arc::clone(limit),
                meter: *meter,
            }
        };
        let of_contract = call
            .agent
            .iter()
            .filter(|_| !call.endpoint.is_driven && call.params.method == Method::CallTool)
            .map(|agent| &agent.limit);
        limits
            .chain(of_contract)
            .flat_map(|limit| limit.meters.iter().map(move |meter| (limit, meter)))
            .map(charge)
            .collect()
    }

    pub fn counter(&self) -> (Meter, &str) {
        (self.meter, &self.key)
    }

    pub fn refusal(&self, Exceeded { wait }: Exceeded) -> Failure {
        const FINAL: &str = "Waiting will not help: stop, and tell the user.";
        let (id, again) =
            (&self.limit.id, format!("again in {}.", rounded_up(wait.unwrap_or_default())));
        let (code, message) = match self.meter {
            Meter::Rate { rate, .. } => {
                (Code::RateLimited, format!("Limit {id} ({rate}) is used up. Try {again}"))
            }
            Meter::Concurrency(max) => (
                Code::RateLimited,
                format!("Limit {id} ({max} at once) is reached. Try again when a call has ended."),
            ),
            Meter::Calls(max) => (
                Code::BudgetExhausted,
                format!("Limit {id} ({max} calls in a run) is used up. {FINAL}"),
            ),
            Meter::Duration(max) => {
                let max = humantime::format_duration(max);
                (Code::BudgetExhausted, format!("Limit {id} ({max} for a run) is used up. {FINAL}"))
            }
            Meter::Repeats { max, .. } => (
                Code::LoopDetected,
                format!(
                    "Limit {id}: this same call has ended the same way {max} times. Do something else, or try {again}"
                ),
            ),
        };
        Stage::Limit.refuses(code, message)
    }
}
