//! How a limit applies to one call: whether it counts it, at what cost, and for which groups.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use toolgate_wire::digest::sha256_hex;

use crate::condition::Evaluator;
use crate::{Amount, CostError, Limit, Meter, Principal, QuotaCharge, Unevaluable};

/// A longer name of a group is hashed, as a database can index only so long a key.
const MAX_GROUP_BYTES: usize = 256;

/// A limit that counts a call.
#[derive(Debug, Clone)]
pub struct LimitMatch {
    pub limit: Arc<Limit>,
    pub cost: Result<Amount, CostError>,
    /// With `per = "group"`, the groups that are charged. There are none for a caller in no group.
    pub groups: Result<BTreeSet<String>, Unevaluable>,
}

/// Why a limit cannot count a call, which it therefore refuses.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Uncountable<'a> {
    #[error("{0}")]
    Cost(&'a CostError),
    #[error("{0}")]
    Groups(&'a Unevaluable),
}

/// Whose call it is, as far as counters are kept apart by that.
#[derive(Debug, Clone, Copy)]
pub struct Spender<'a> {
    pub principal: &'a str,
    pub run: &'a str,
    pub tool: &'a str,
}

impl LimitMatch {
    /// For a limit that has no cost, and is not counted by group.
    pub fn plain(limit: &Arc<Limit>) -> Self {
        Self { limit: Arc::clone(limit), cost: Ok(Amount::ONE), groups: Ok(BTreeSet::new()) }
    }

    /// `None` if the limit's condition is false. One that cannot be evaluated counts the call.
    pub(crate) fn of(
        limit: &Arc<Limit>,
        caller: &Principal,
        evaluator: &mut Evaluator<'_>,
    ) -> Option<Self> {
        if limit.when.as_ref().is_some_and(|when| evaluator.holds(when) == Ok(false)) {
            return None;
        }
        let mut matched = Self::plain(limit);
        if let Some(cost) = &limit.cost {
            matched.cost = evaluator.cost(cost);
        }
        if limit.per.group {
            matched.groups = charged_groups(limit, caller);
        }
        Some(matched)
    }

    pub fn fault(&self) -> Option<Uncountable<'_>> {
        let of_groups = self.groups.as_ref().err().map(Uncountable::Groups);
        of_groups.or(self.cost.as_ref().err().map(Uncountable::Cost))
    }

    /// The call's cost, if the limit states one and it could be worked out.
    pub fn stated_cost(&self) -> Option<Amount> {
        self.limit.cost.as_ref().and(self.cost.as_ref().ok().copied())
    }

    /// The counters of `meter` that the call is charged to, each as its group and its key. `kind`
    /// is the meter's [own](Meter::kind), or for repeats what tells the same call from others.
    pub fn counters<'a>(
        &'a self,
        spender: Spender<'a>,
        meter: Meter,
        kind: &'a str,
    ) -> impl Iterator<Item = (Option<&'a str>, String)> {
        let is_of_a_run = meter.is_of_a_run();
        // A run has one principal, so a counter for each of its groups would only say the same.
        let groups = self.groups.iter().flatten().filter(move |_| !is_of_a_run);
        or_none(groups).map(move |group| (group, self.key(spender, group, is_of_a_run, kind)))
    }

    /// The charges to the limit's quota, each with its group. A call that is free has none.
    pub fn quota_charges(
        &self,
        spender: Spender<'_>,
        now: i64,
    ) -> Vec<(Option<&str>, QuotaCharge)> {
        let (Some(quota), Ok(cost), Ok(groups)) = (self.limit.quota, &self.cost, &self.groups)
        else {
            return Vec::new();
        };
        if *cost == Amount::ZERO {
            return Vec::new();
        }
        // Neither the amount nor the window is in the key, so changing them resets nothing.
        let charges = or_none(groups.iter()).map(|group| {
            let key = self.key(spender, group, false, "quota");
            (group, QuotaCharge { quota, key, cost: *cost, drawn_at: now })
        });
        charges.collect()
    }

    /// Keys are stored, so their form must stay as it is.
    fn key(&self, by: Spender<'_>, group: Option<&str>, is_of_a_run: bool, kind: &str) -> String {
        let Limit { id, per, .. } = &*self.limit;
        let principal = if per.principal { by.principal } else { "" };
        let run = if per.run || is_of_a_run { by.run } else { "" };
        let tool = if per.tool { by.tool } else { "" };
        let key = [id, principal, run, tool, kind].join("\n");
        match group {
            None => key,
            Some(name) if name.len() <= MAX_GROUP_BYTES => format!("{key}\ngroup {name}"),
            Some(name) => format!("{key}\nhashed {}", sha256_hex(name.as_bytes())),
        }
    }
}

/// Each of `groups`, or else one `None`: all callers who are in no group share a counter.
fn or_none<'a>(groups: impl Iterator<Item = &'a String>) -> impl Iterator<Item = Option<&'a str>> {
    let mut groups = groups.map(String::as_str);
    std::iter::once(groups.next()).chain(groups.map(Some))
}

/// All of the caller's groups that the limit names. A caller whose groups are unknown could be in
/// one that has nothing left.
fn charged_groups(limit: &Limit, caller: &Principal) -> Result<BTreeSet<String>, Unevaluable> {
    if let Some(claim) = &caller.missing_groups_claim {
        return Err(Unevaluable::without_claim(claim));
    }
    Ok(caller.groups.iter().filter(|group| limit.scope.groups.matches(group)).cloned().collect())
}

/// The limit's id, with what the call would be charged and to whom, where that is not plain.
impl fmt::Display for LimitMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = &self.limit.id;
        if let Some(fault) = self.fault() {
            return write!(f, "{id} (refuses the call: {fault})");
        }
        let cost = self.stated_cost().map(|cost| format!("cost {cost}"));
        let groups = self.limit.per.group.then(|| {
            let names = or_none(self.groups.iter().flatten());
            let names = Vec::from_iter(names.map(|name| name.unwrap_or("callers in no group")));
            format!("charged to {}", names.join(" and "))
        });
        match Vec::from_iter(cost.into_iter().chain(groups)).as_slice() {
            [] => write!(f, "{id}"),
            notes => write!(f, "{id} ({})", notes.join("; ")),
        }
    }
}
