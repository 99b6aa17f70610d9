//! Counts of calls, for the overview.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_core::{CallState, micros};

use super::{postgres, sqlite};
use crate::error::Outcome;
use crate::sql::Db;

const MINUTE: i64 = 60_000_000;
const ENDS: [CallState; 5] = [
    CallState::Succeeded,
    CallState::Refused,
    CallState::Failed,
    CallState::Cancelled,
    CallState::Uncertain,
];
/// Durations are counted in this many classes for each doubling, so a percentile is within 5%.
pub const CLASSES: f64 = 8.0;
const BUCKETS: i64 = 60;
const TOP: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// The calls of each of the [`ENDS`], and then their microseconds.
    minutes: BTreeMap<i64, [u64; 6]>,
    /// Calls, those that did not succeed, and microseconds.
    tools: BTreeMap<String, [u64; 3]>,
    codes: BTreeMap<String, [u64; 1]>,
    durations: BTreeMap<u16, [u64; 1]>,
}

fn add<K: Ord, const N: usize>(all: &mut BTreeMap<K, [u64; N]>, key: K, more: [u64; N]) {
    let sums = all.entry(key).or_insert([0; N]);
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
}

impl Tally {
    /// Calls that ended alike, and the microseconds that they took together.
    pub fn count(&mut self, at: i64, [tool, state, code]: [Option<&str>; 3], calls: u64, us: u64) {
        let calls_if = |counts: bool| if counts { calls } else { 0 };
        let counts = std::array::from_fn(|index| {
            ENDS.get(index).map_or(us, |end| calls_if(Some(end.as_str()) == state))
        });
        add(&mut self.minutes, at / MINUTE, counts);
        // Callers choose those names.
        let tool = tool.filter(|_| code != Some("unknown_tool")).unwrap_or("(unknown)");
        add(&mut self.tools, tool.into(), [calls, calls_if(state != Some("succeeded")), us]);
        code.into_iter().for_each(|code| add(&mut self.codes, code.into(), [calls]));
    }

    pub fn class_of(us: u64) -> u16 {
        ((us as f64).log2() * CLASSES).round() as u16
    }

    pub fn time(&mut self, class: u16, calls: u64) {
        add(&mut self.durations, class, [calls]);
    }

    pub fn absorb(&mut self, other: Self) {
        other.minutes.into_iter().for_each(|(key, more)| add(&mut self.minutes, key, more));
        other.tools.into_iter().for_each(|(key, more)| add(&mut self.tools, key, more));
        other.codes.into_iter().for_each(|(key, more)| add(&mut self.codes, key, more));
        other.durations.into_iter().for_each(|(key, more)| add(&mut self.durations, key, more));
    }

    fn percentile(&self, share: f64) -> Option<u64> {
        let (all, mut seen) = (self.durations.values().map(|[count]| count).sum::<u64>(), 0);
        let (class, _) = self.durations.iter().find(|(_, [count])| {
            seen += count;
            seen as f64 >= all as f64 * share
        })?;
        Some((f64::from(*class) / CLASSES).exp2() as u64)
    }
}

/// The calls that ended within about `window`, which is rounded up to whole hours.
pub fn overview(db: Db<'_>, window: Duration) -> Outcome<Value> {
    let step = i64::try_from(window.as_secs().div_ceil(60 * BUCKETS as u64))
        .unwrap_or_default()
        .clamp(1, 1440 * 365);
    let first = (micros(SystemTime::now()) / MINUTE / step + 1 - BUCKETS) * step;
    let all = match db {
        Db::Sqlite(db) => sqlite::blocks::tally(db, first * MINUTE)?,
        Db::Postgres(_) => postgres::search::tally(db, first * MINUTE, step * MINUTE)?,
    };

    let mut buckets = BTreeMap::from_iter((0..BUCKETS).map(|index| (index, [0; 6])));
    all.minutes.iter().for_each(|(minute, counts)| {
        add(&mut buckets, ((minute - first) / step).min(BUCKETS - 1), *counts)
    });
    let buckets = buckets.into_iter().map(|(index, [succeeded, refused, failed, cancelled, uncertain, us])| {
        let at = humantime::format_rfc3339_seconds(toolgate_core::from_micros((first + index * step) * MINUTE)).to_string();
        let mean = us.checked_div(succeeded + refused + failed + cancelled + uncertain);
        json!({ "at": at, "succeeded": succeeded, "refused": refused, "failed": failed, "cancelled": cancelled, "uncertain": uncertain, "mean_us": mean })
    });
    let tools = top(&all.tools).map(|(tool, [calls, problems, us])| json!({ "tool": tool, "calls": calls, "problems": problems, "mean_us": us.checked_div(*calls) }));
    let codes = top(&all.codes).map(|(code, [calls])| json!({ "code": code, "calls": calls }));
    Ok(json!({
        "buckets": Vec::from_iter(buckets), "tools": Vec::from_iter(tools), "codes": Vec::from_iter(codes),
        "p50_us": all.percentile(0.5), "p95_us": all.percentile(0.95),
    }))
}

fn top<const N: usize>(
    all: &BTreeMap<String, [u64; N]>,
) -> impl Iterator<Item = (&String, &[u64; N])> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.first()));
    all.into_iter().take(TOP)
}
