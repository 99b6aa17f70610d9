//! Limits, and the arithmetic of charging a call to one.
//!
//! Charging is a pure step from one [`Counter`] to the next. So counters can live in memory or in a
//! database, and a call can be tried against all its limits before it spends from any. A
//! [`Quota`] needs more state than that, and has a module of its own.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

use crate::{Condition, Cost, Quota, RuleScope};

/// How long a run's budget is remembered after its last call: as long as a session can last.
pub const BUDGET_RETENTION: Duration = Duration::from_secs(90 * 24 * 3600);

/// What is not set is left out of the policy's hash, which is therefore the same in every release.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Limit {
    pub id: String,
    pub scope: RuleScope,
    pub per: Per,
    pub meters: Vec<Meter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
    /// What a call takes from the quota. Without it, that is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

impl Limit {
    /// Its `when` and its `cost`, as far as it has them.
    pub fn expressions(&self) -> impl Iterator<Item = &Condition> {
        self.when.iter().chain(self.cost.as_ref().map(Cost::expression))
    }

    pub fn reads_guard(&self) -> bool {
        self.expressions().any(Condition::reads_guard)
    }
}

/// What a limit keeps separate counters for. With none of these set, all calls share one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Per {
    pub principal: bool,
    pub run: bool,
    pub tool: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub group: bool,
}

/// One thing that a limit measures, with its maximum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Meter {
    /// Calls over time, of which `burst` may come at once.
    Rate { rate: Rate, burst: u32 },
    /// Calls in flight.
    Concurrency(u32),
    /// Calls in one run.
    Calls(u32),
    /// The time since a run's first call.
    Duration(Duration),
    /// Repeats of one call with one outcome, in one run that makes no progress meanwhile.
    Repeats(Repeats),
}

/// How often a call may end the same way before that counts as a loop.
///
/// A run makes *progress* when one of its calls is new, or ends otherwise than it did the last
/// time. That begins every count afresh, so a check between two edits is no loop, while a cycle of
/// several calls still is one.
///
/// Each call has a counter, and the run has one more for its progress. Both kinds expire `window`
/// after they were last set, so their expiries also tell which was set later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Repeats {
    pub max: u32,
    /// In place of `max`, for a write that succeeds. It may change something every time.
    pub max_of_writes: u32,
    pub window: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Rate {
    pub calls: u32,
    pub period: Duration,
}

/// The state of one [`Meter`]. Times are microseconds since 1970. A counter that has expired is the
/// same as none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counter {
    pub count: i64,
    /// For [`Meter::Duration`], when the run began. For [`Meter::Repeats`], the call's last
    /// outcome, as [`Repeats::outcome`] gives it.
    pub mark: i64,
    pub expires_at: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exceeded {
    /// How long until the call would pass. `None` if that is unknown, or waiting will not help.
    pub wait: Option<Duration>,
}

pub(crate) fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Meter {
    /// Whether its counter must survive a restart and be shared between processes.
    pub fn is_durable(&self) -> bool {
        match self {
            Self::Rate { rate, .. } => rate.period >= Duration::from_secs(60),
            Self::Concurrency(_) => false,
            Self::Calls(_) | Self::Duration(_) | Self::Repeats(_) => true,
        }
    }

    /// Whether each run has its own counter, whatever the limit's `per`.
    pub fn is_of_a_run(&self) -> bool {
        !matches!(self, Self::Rate { .. } | Self::Concurrency(_))
    }

    /// What tells its counters from those of the limit's other meters. It is stored. A changed rate
    /// starts afresh, and a changed budget keeps what the run has spent.
    ///
    /// `None` for repeats, which have a counter for each distinct call.
    pub fn kind(&self) -> Option<Cow<'static, str>> {
        match self {
            Self::Rate { rate, .. } => Some(rate.to_string().into()),
            Self::Concurrency(_) => Some("running".into()),
            Self::Calls(_) => Some("calls".into()),
            Self::Duration(_) => Some("duration".into()),
            Self::Repeats(_) => None,
        }
    }

    /// Whether it is a bound that an operator counts on: its counter must never be reset, and a
    /// call that is never sent must not use it up.
    pub fn is_allowance(&self) -> bool {
        self.is_durable() && !matches!(self, Self::Repeats(_))
    }

    /// The counter after one more call. Only [`Meter::Repeats`] looks at the run's `progress`.
    pub fn charge(
        &self,
        counter: Option<Counter>,
        progress: Option<Counter>,
        now: i64,
    ) -> Result<Counter, Exceeded> {
        let fresh = Counter { count: 0, mark: now, expires_at: now };
        let old = counter.filter(|counter| counter.expires_at > now).unwrap_or(fresh);
        let wait_until =
            |time: i64| Exceeded { wait: Some(Duration::from_micros((time - now).unsigned_abs())) };
        let counted = |expires_at| Counter { count: old.count + 1, expires_at, ..old };
        match *self {
            // The generic cell rate algorithm (GCRA). `expires_at` is its theoretical arrival time:
            // the moment when the whole burst is available again.
            Self::Rate { rate, burst } => {
                let refilled_at = old.expires_at.saturating_add(rate.interval());
                let allowed_at = refilled_at - rate.interval().saturating_mul(burst.into());
                if allowed_at > now {
                    Err(wait_until(allowed_at))
                } else {
                    Ok(counted(refilled_at))
                }
            }
            Self::Concurrency(max) if old.count < max.into() => Ok(counted(i64::MAX)),
            Self::Calls(max) if old.count < max.into() => {
                Ok(counted(now + micros(BUDGET_RETENTION)))
            }
            Self::Duration(max) if now - old.mark < micros(max) => {
                Ok(counted(now + micros(BUDGET_RETENTION)))
            }
            Self::Concurrency(_) | Self::Calls(_) | Self::Duration(_) => {
                Err(Exceeded { wait: None })
            }
            Self::Repeats(repeats) if repeats.is_loop(old, progress) => {
                Err(wait_until(old.expires_at))
            }
            // Repeats are counted by `observe`, once the outcome is known.
            Self::Repeats(_) => Ok(old),
        }
    }

    /// The counter with a charge taken back: the call was refused after all, or has ended.
    pub fn refund(&self, counter: Counter) -> Counter {
        let count = (counter.count - 1).max(0);
        match self {
            Self::Rate { rate, .. } => {
                Counter { count, expires_at: counter.expires_at - rate.interval(), ..counter }
            }
            Self::Repeats(_) => counter,
            _ if count == 0 => Counter::default(),
            _ => Counter { count, ..counter },
        }
    }
}

impl Repeats {
    /// A counter's mark for an outcome with this digest. It is negative for a write that succeeded.
    pub fn outcome(digest: u64, is_successful_write: bool) -> i64 {
        let magnitude = (digest >> 1).cast_signed();
        if is_successful_write { !magnitude } else { magnitude }
    }

    fn is_loop(&self, counter: Counter, progress: Option<Counter>) -> bool {
        let max = if counter.mark < 0 { self.max_of_writes } else { self.max };
        count_since(counter, progress) >= max.into()
    }

    /// The call's counter after it has ended with `outcome`, and the run's if that is progress.
    pub fn observe(
        &self,
        counter: Option<Counter>,
        progress: Option<Counter>,
        outcome: i64,
        now: i64,
    ) -> (Counter, Option<Counter>) {
        let first = Counter { count: 1, mark: outcome, expires_at: now + micros(self.window) };
        match counter.filter(|counter| counter.expires_at > now && counter.mark == outcome) {
            Some(same) => (Counter { count: count_since(same, progress) + 1, ..first }, None),
            None => (first, Some(first)),
        }
    }
}

/// How often a call has ended the same way since its run last made progress.
fn count_since(counter: Counter, progress: Option<Counter>) -> i64 {
    let is_outdated = progress.is_some_and(|progress| progress.expires_at > counter.expires_at);
    if is_outdated { 0 } else { counter.count }
}

/// Each unit of time in seconds, and its names. The first name is the one that is displayed.
const UNITS: [(u64, &[&str]); 4] = [
    (1, &["s", "sec", "second"]),
    (60, &["min", "m", "minute"]),
    (3600, &["h", "hr", "hour"]),
    (86_400, &["day", "d"]),
];

impl Rate {
    /// Microseconds between calls.
    pub fn interval(self) -> i64 {
        (micros(self.period) / i64::from(self.calls.max(1))).max(1)
    }
}

/// The number and the period of a rate or a quota, such as `100` and an hour for `100req/h`.
pub(crate) fn split_period(text: &str) -> Option<(String, Duration)> {
    let text: String = text.to_lowercase().split_whitespace().collect();
    let (number, period) = text.split_once('/')?;
    let number = ["requests", "reqs", "req", "calls", "r"]
        .iter()
        .find_map(|noun| number.strip_suffix(noun))
        .unwrap_or(number);
    let (times, unit) = period.split_at(period.find(char::is_alphabetic)?);
    let is_unit =
        |name: &&str| unit == *name || (name.len() > 1 && unit.strip_suffix('s') == Some(name));
    let (unit_seconds, _) = UNITS.iter().find(|(_, names)| names.iter().any(is_unit))?;
    let times: u16 = if times.is_empty() { 1 } else { times.parse().ok()? };
    let seconds = unit_seconds * u64::from(times);
    (1..=366 * 86_400).contains(&seconds).then(|| (number.into(), Duration::from_secs(seconds)))
}

pub(crate) fn write_period(f: &mut fmt::Formatter<'_>, period: Duration) -> fmt::Result {
    let seconds = period.as_secs();
    let (unit, names) =
        UNITS.iter().rfind(|(unit, _)| seconds.is_multiple_of(*unit)).unwrap_or(&UNITS[0]);
    let name = names.first().unwrap_or(&"");
    match seconds / unit {
        0 | 1 => write!(f, "{name}"),
        times => write!(f, "{times}{name}"),
    }
}

/// `100/h`, `100req/h`, `5 / s`, `1000/day`, `20/10min`.
impl FromStr for Rate {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (calls, period) = split_period(text).ok_or(())?;
        let calls = calls.parse().map_err(drop)?;
        if calls > 0 { Ok(Self { calls, period }) } else { Err(()) }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.calls)?;
        write_period(f, self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    /// For a call at each of `seconds`, the wait that it is told, or 0 if it passes.
    fn waits(meter: Meter, seconds: &[i64]) -> Vec<Option<u64>> {
        let mut counter = None;
        let call = |at: &i64| match meter.charge(counter, None, (1000 + at) * SECOND) {
            Ok(next) => {
                counter = Some(next);
                Some(0)
            }
            Err(exceeded) => exceeded.wait.map(|wait| wait.as_secs()),
        };
        seconds.iter().map(call).collect()
    }

    #[test]
    fn rates_read_as_people_write_them() {
        let cases = [
            ("100req/h", "100/h"),
            ("100req/m", "100/min"),
            (" 5 / S ", "5/s"),
            ("1000/day", "1000/day"),
            ("20/10mins", "20/10min"),
            ("1/60s", "1/min"),
        ];
        for (text, shown) in cases {
            assert_eq!(text.parse::<Rate>().unwrap().to_string(), shown);
        }
        for text in ["100", "0/s", "5/ms", "5/0s", "-1/h", "1.5/h", "5/month", "/"] {
            assert_eq!(text.parse::<Rate>(), Err(()), "{text}");
        }
    }

    #[test]
    fn a_rate_gives_its_burst_and_then_refills_evenly() {
        let rate = "3/min".parse().unwrap();
        let told =
            waits(Meter::Rate { rate, burst: 3 }, &[0, 0, 0, 0, 15, 20, 20, 500, 500, 500, 500]);
        assert_eq!(told, [0, 0, 0, 20, 5, 0, 20, 0, 0, 0, 20].map(Some));
        assert_eq!(waits(Meter::Rate { rate, burst: 1 }, &[0, 0, 20]), [0, 20, 0].map(Some));
    }

    #[test]
    fn a_budget_never_refills() {
        assert_eq!(waits(Meter::Calls(2), &[0, 1, 2, 86_400]), [Some(0), Some(0), None, None]);
        let minute = Meter::Duration(Duration::from_secs(60));
        assert_eq!(waits(minute, &[0, 59, 60, 86_400]), [Some(0), Some(0), None, None]);
    }

    #[test]
    fn repeats_count_only_while_the_outcome_stays_and_the_window_lasts() {
        let repeats = Repeats { max: 2, max_of_writes: 2, window: Duration::from_secs(60) };
        let meter = Meter::Repeats(repeats);
        let after = |outcomes: &[i64]| {
            outcomes.iter().fold(None, |c, outcome| Some(repeats.observe(c, None, *outcome, 0).0))
        };
        assert!(meter.charge(after(&[1, 2, 1, 2]), None, 0).is_ok());
        let wait = Some(Duration::from_secs(50));
        assert_eq!(meter.charge(after(&[1, 2, 2]), None, 10 * SECOND), Err(Exceeded { wait }));
        assert!(meter.charge(after(&[2, 2]), None, 60 * SECOND).is_ok());
    }
}
