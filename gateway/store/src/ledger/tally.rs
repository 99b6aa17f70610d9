//! Counts of calls, for the console's overview.
//!
//! A [`Tally`] is also stored, as JSON, in the summaries of blocks, and `verify` compares that
//! text. So its fields and their arrays are a stored format.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_core::{CallState, Code, from_micros};

const MINUTE_MICROS: i64 = 60_000_000;
const END_STATES: [CallState; 5] = [
    CallState::Succeeded,
    CallState::Refused,
    CallState::Failed,
    CallState::Cancelled,
    CallState::Uncertain,
];
/// Durations are counted in this many classes for each doubling, so a percentile is within 5%.
pub const CLASSES_PER_DOUBLING: f64 = 8.0;
const BUCKETS: i64 = 60;
const MAX_BUCKET_MINUTES: u64 = 365 * 24 * 60;
/// How many tools and how many codes the overview names.
const TOP: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// By minute since 1970: the calls of each of the [`END_STATES`], then their microseconds.
    minutes: BTreeMap<i64, [u64; 6]>,
    /// By tool: its calls, those that did not succeed, and their microseconds.
    tools: BTreeMap<String, [u64; 3]>,
    /// Calls by code.
    codes: BTreeMap<String, [u64; 1]>,
    /// Calls by class of duration.
    durations: BTreeMap<u16, [u64; 1]>,
}

/// Calls that ended alike.
pub struct Group<'a> {
    pub ended_at: i64,
    pub tool: Option<&'a str>,
    pub state: Option<CallState>,
    /// The code as it is stored, which may be one of a later release.
    pub code: Option<&'a str>,
    pub calls: u64,
    /// The time that they took together.
    pub micros: u64,
}

/// The time that an overview covers: [`BUCKETS`] equal buckets, of which the last holds the
/// present.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    first_minute: i64,
    bucket_minutes: i64,
}

impl Window {
    /// The window of about this `length`, which is rounded up to whole hours.
    pub fn ending_at(now: i64, length: Duration) -> Self {
        let minutes = length.as_secs().div_ceil(60 * BUCKETS as u64);
        let bucket_minutes = minutes.clamp(1, MAX_BUCKET_MINUTES) as i64;
        let last_bucket = now / MINUTE_MICROS / bucket_minutes;
        Self { first_minute: (last_bucket + 1 - BUCKETS) * bucket_minutes, bucket_minutes }
    }

    pub fn start(self) -> i64 {
        self.first_minute * MINUTE_MICROS
    }

    pub fn bucket_micros(self) -> i64 {
        self.bucket_minutes * MINUTE_MICROS
    }
}

impl Tally {
    pub fn count(&mut self, group: Group<'_>) {
        let Group { ended_at, tool, state, code, calls, micros } = group;
        let by_state = std::array::from_fn(|index| match END_STATES.get(index) {
            Some(end) if state == Some(*end) => calls,
            Some(_) => 0,
            None => micros,
        });
        add(&mut self.minutes, ended_at / MINUTE_MICROS, by_state);

        // Callers choose the names of tools that do not exist, so there is no bound on those.
        let is_unknown = code.map(Code::from_stored) == Some(Code::UnknownTool);
        let tool = match tool {
            Some(tool) if !is_unknown => tool,
            _ => "(unknown)",
        };
        let problems = if state == Some(CallState::Succeeded) { 0 } else { calls };
        add(&mut self.tools, tool.into(), [calls, problems, micros]);
        if let Some(code) = code {
            add(&mut self.codes, code.into(), [calls]);
        }
    }

    pub fn class_of(micros: u64) -> u16 {
        ((micros as f64).log2() * CLASSES_PER_DOUBLING).round() as u16
    }

    pub fn count_durations(&mut self, class: u16, calls: u64) {
        add(&mut self.durations, class, [calls]);
    }

    pub fn merge(&mut self, other: Self) {
        add_all(&mut self.minutes, other.minutes);
        add_all(&mut self.tools, other.tools);
        add_all(&mut self.codes, other.codes);
        add_all(&mut self.durations, other.durations);
    }

    /// The overview as the admin API serves it.
    pub fn overview(&self, window: Window) -> Value {
        let tools = top(&self.tools).map(|(tool, [calls, problems, micros])| {
            let mean = micros.checked_div(*calls);
            json!({ "tool": tool, "calls": calls, "problems": problems, "mean_us": mean })
        });
        let codes = top(&self.codes).map(|(code, [calls])| json!({ "code": code, "calls": calls }));
        json!({
            "buckets": self.buckets(window),
            "tools": Vec::from_iter(tools),
            "codes": Vec::from_iter(codes),
            "p50_us": self.percentile(0.5),
            "p95_us": self.percentile(0.95),
        })
    }

    fn buckets(&self, window: Window) -> Vec<Value> {
        let mut buckets = BTreeMap::from_iter((0..BUCKETS).map(|index| (index, [0; 6])));
        for (minute, counts) in &self.minutes {
            let index = (minute - window.first_minute) / window.bucket_minutes;
            add(&mut buckets, index.min(BUCKETS - 1), *counts);
        }
        let to_json = |(index, counts): (i64, [u64; 6])| {
            let [succeeded, refused, failed, cancelled, uncertain, micros] = counts;
            let start = from_micros(window.start() + index * window.bucket_micros());
            json!({
                "at": humantime::format_rfc3339_seconds(start).to_string(),
                "succeeded": succeeded,
                "refused": refused,
                "failed": failed,
                "cancelled": cancelled,
                "uncertain": uncertain,
                "mean_us": micros.checked_div(succeeded + refused + failed + cancelled + uncertain),
            })
        };
        buckets.into_iter().map(to_json).collect()
    }

    fn percentile(&self, share: f64) -> Option<u64> {
        let all: u64 = self.durations.values().map(|[count]| count).sum();
        let mut seen = 0;
        for (class, [count]) in &self.durations {
            seen += count;
            if seen as f64 >= all as f64 * share {
                return Some((f64::from(*class) / CLASSES_PER_DOUBLING).exp2() as u64);
            }
        }
        None
    }
}

fn add<K: Ord, const N: usize>(all: &mut BTreeMap<K, [u64; N]>, key: K, more: [u64; N]) {
    let sums = all.entry(key).or_insert([0; N]);
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum = sum.saturating_add(more);
    }
}

fn add_all<K: Ord, const N: usize>(all: &mut BTreeMap<K, [u64; N]>, more: BTreeMap<K, [u64; N]>) {
    for (key, counts) in more {
        add(all, key, counts);
    }
}

/// The names with the most calls.
fn top<const N: usize>(
    all: &BTreeMap<String, [u64; N]>,
) -> impl Iterator<Item = (&String, &[u64; N])> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.first()));
    all.into_iter().take(TOP)
}
