//! `[[limit]]`: bounds the calls that it matches.

use std::time::Duration;

use serde_json::{Value, json};
use toolgate_policy::{Condition, ConditionError, Cost, Limit, Meter, Per, Quota, Rate, Repeats};

use super::PolicyOrigin;
use super::scope::{ScopeKeys, Scoped};
use crate::Diagnostic;
use crate::reader::types::{Choice, Count, Deferred, NonEmptyList, OneOf, Time, string_schema};
use crate::reader::{Field, Flatten, Key, Keys, ValueType, keys, nearest, one_of_list};

/// A number of calls. It fits a `u32`.
type Calls = Count<1, 1_000_000_000>;

const COST_HELP: &str =
    "write CEL that gives a number from 0 up, like 'args.price * args.quantity'";

keys! {
    /// Bounds the calls that it matches.
    pub struct CallLimitKeys<'a> {
        scope: Flatten<ScopeKeys<'a>>,
        /// A CEL condition, as in a rule. A call on which it cannot be evaluated is counted.
        when: Condition,
        /// The most in any window of this length, such as "10/min" or "2000.50/day".
        quota: Quota,
        /// What a call takes from the quota: a number, or CEL such as "args.amount". By default 1.
        cost: Cost,
        /// How much of the rate can be spent at once. By default, all of it.
        burst: Calls,
        /// How long a repeat is remembered.
        window: Time = Duration::from_secs(300),
        /// Such as "5/s", "100/min", "100/h" or "1000/day".
        rate: Rate,
        /// Calls running at once.
        concurrency: Calls,
        /// Calls in a run.
        max_calls: Calls,
        /// Counted from a run's first matching call.
        max_duration: Time,
        /// How often a run may make the same call with the same outcome, and nothing new between.
        max_repeats: Calls,
        /// In place of max_repeats, for a write that succeeds.
        max_write_repeats: Calls,
        /// What has an allowance of its own. By default each principal.
        per: NonEmptyList<Deferred<'a, OneOf<Dimension>>>,
    }
}

pub fn read(keys: CallLimitKeys<'_>) -> Option<(Limit, PolicyOrigin)> {
    const HELP: &str = "add that, or remove this";
    const NEEDS_REPEATS: &str = "goes only with `max_repeats`";
    let Scoped { id, scope, mut origin } = Scoped::read(&keys.scope);
    origin.when = keys.when.field().map(|field| field.place());
    origin.cost = keys.cost.field().map(|field| field.place());
    let when = keys.when.read();
    let quota = keys.quota.read();
    let cost = read_cost(&keys);
    origin.note_history(when.as_ref(), origin.when.clone());
    origin.note_history(cost.as_ref().map(Cost::expression), origin.cost.clone());
    let burst =
        read_calls(&keys.burst.only_if(keys.rate.is_given(), "goes only with `rate`", HELP));
    let has_repeats = keys.max_repeats.is_given();
    let window = keys.window.only_if(has_repeats, NEEDS_REPEATS, HELP).read();
    let of_writes = read_calls(&keys.max_write_repeats.only_if(has_repeats, NEEDS_REPEATS, HELP));
    let repeats = |max| Repeats { max, max_of_writes: of_writes.unwrap_or(max), window };
    let general_meters = [
        keys.rate.read().map(|rate| Meter::Rate { rate, burst: burst.unwrap_or(rate.calls) }),
        read_calls(&keys.concurrency).map(Meter::Concurrency),
    ];
    let run_meters = [
        read_calls(&keys.max_calls).map(Meter::Calls),
        keys.max_duration.read().map(Meter::Duration),
        read_calls(&keys.max_repeats).map(repeats).map(Meter::Repeats),
    ];
    let needs_run = run_meters.iter().any(Option::is_some);
    let per = read_per(&keys, needs_run).unwrap_or(Per { principal: true, ..Per::default() });
    check_keys_and_meters(&keys, &origin);
    let meters = general_meters.into_iter().chain(run_meters).flatten().collect();
    Some((Limit { id: id?, scope, per, meters, when, quota, cost }, origin))
}

/// Beside a bound that counts calls, a reader could not tell which of the two a cost is for.
fn read_cost(keys: &CallLimitKeys<'_>) -> Option<Cost> {
    let help = "`rate` and `max_calls` count calls; use `quota`, or give them a limit of their own";
    let counts_calls = keys.rate.is_given() || keys.max_calls.is_given();
    let cost = keys.cost.only_if(!counts_calls, "counts only towards a `quota`", help);
    cost.only_if(keys.quota.is_given(), "goes only with `quota`", "add that, or remove this").read()
}

fn read_calls(key: &Key<'_, Calls>) -> Option<u32> {
    key.read().map(|calls| calls as u32)
}

/// Checks the keys, and reports a limit that shows no attempt at naming what it limits.
fn check_keys_and_meters(keys: &CallLimitKeys<'_>, origin: &PolicyOrigin) {
    let misspelt = keys.key_check().run();
    let meters = [
        keys.quota.name(),
        keys.rate.name(),
        keys.concurrency.name(),
        keys.max_calls.name(),
        keys.max_duration.name(),
        keys.max_repeats.name(),
    ];
    if !meters.iter().any(|key| keys.table.get(key).is_some() || misspelt.contains(key)) {
        let problem = Diagnostic::error("this limit limits nothing").at(&origin.id);
        keys.table.reader.report(problem.help(format!("add {}", one_of_list(&meters))));
    }
}

fn read_per(keys: &CallLimitKeys<'_>, needs_run: bool) -> Option<Per> {
    keys.per.read_then(|elements, field| {
        let dimensions: Vec<_> = elements.iter().map(Deferred::read).collect::<Option<_>>()?;
        let run = dimensions.contains(&Dimension::Run);
        if dimensions.contains(&Dimension::All) && dimensions.len() > 1 {
            field.reject("cannot combine `all` with another", "keep one or the other")
        } else if needs_run && !run {
            let problem = "must hold `run`, as budgets and repeats are counted in a run";
            field.reject(problem, "add it, or use `rate` or `quota`")
        } else {
            // Runs belong to a principal.
            let principal = run || dimensions.contains(&Dimension::Principal);
            let tool = dimensions.contains(&Dimension::Tool);
            Some(Per { principal, run, tool, group: dimensions.contains(&Dimension::Group) })
        }
    })
}

/// What a limit keeps separate counts for.
#[derive(Clone, Copy, PartialEq)]
pub enum Dimension {
    Principal,
    Group,
    Run,
    Tool,
    /// One count for all calls.
    All,
}

impl Choice for Dimension {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![
            ("principal", Self::Principal),
            ("group", Self::Group),
            ("run", Self::Run),
            ("tool", Self::Tool),
            ("all", Self::All),
        ]
    }
}

impl ValueType<'_> for Rate {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let help = r#"write it like "5/s", "100/min", "100/h" or "1000/day""#;
        field.word()?.parse().ok().or_else(|| field.reject("is not a rate", help))
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl ValueType<'_> for Quota {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let help = r#"write a number above 0 and a time, like "10/min" or "2000.50/30days""#;
        field.word()?.parse().ok().or_else(|| field.reject("is not a quota", help))
    }

    fn schema() -> Value {
        string_schema()
    }
}

impl ValueType<'_> for Cost {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let is_number = field.value().is_integer() || field.value().is_float();
        let source = if is_number { field.json()?.to_string() } else { field.word()? };
        let cost = match Self::compile(&source) {
            Ok(cost) => cost,
            Err(error) => {
                return field.reject(&format!("does not compile: {error}"), cost_help(&error));
            }
        };
        match cost.constant() {
            Some(Err(why)) => field.reject(&format!("would refuse every call: {why}"), COST_HELP),
            _ => Some(cost),
        }
    }

    fn schema() -> Value {
        json!({ "type": ["string", "number"] })
    }
}

fn cost_help(error: &ConditionError) -> String {
    let ConditionError::Unknown { name, known, .. } = error else { return COST_HELP.to_owned() };
    let meant = nearest(name, known.iter().copied().chain(["sum"]));
    meant.map_or_else(|| COST_HELP.to_owned(), |meant| format!("did you mean `{meant}`?"))
}
