//! Limits, and the arithmetic of charging a call to one.
//!
//! Charging is a pure step from one [`Counter`] to the next. So counters can live in memory or in a
//! database, and a call can be tried against all its limits before it spends from any.

use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

use crate::Scope;

/// How long a run's budget is remembered after its last call: as long as a session can last.
pub const BUDGET_MEMORY: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Debug, Clone, Serialize)]
pub struct Limit {
    pub id: String,
    pub scope: Scope,
    pub per: Per,
    pub meters: Vec<Meter>,
}

/// What has an allowance of its own. With none of them, all calls share one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Per {
    pub principal: bool,
    pub run: bool,
    pub tool: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Meter {
    Rate {
        rate: Rate,
        burst: u32,
    },
    Concurrency(u32),
    /// In one run.
    Calls(u32),
    /// Since a run's first call.
    Duration(Duration),
    /// Of one call with one outcome, in one run, each within `window` of the last.
    Repeats {
        max: u32,
        window: Duration,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Rate {
    pub calls: u32,
    pub period: Duration,
}

/// Times are microseconds since 1970. A counter that has expired is the same as none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counter {
    pub count: i64,
    /// When a run began, or a digest of a call's last outcome.
    pub mark: i64,
    pub expires_at: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exceeded {
    /// `None` if there is no telling, or waiting will not help.
    pub wait: Option<Duration>,
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Meter {
    /// Whether it must survive a restart and hold across processes.
    pub fn is_durable(&self) -> bool {
        match self {
            Self::Rate { rate, .. } => rate.period >= Duration::from_secs(60),
            Self::Concurrency(_) => false,
            Self::Calls(_) | Self::Duration(_) | Self::Repeats { .. } => true,
        }
    }

    /// Whether it is an allowance that an operator counts on: one that must never start afresh, and
    /// that a call which is never sent must not use up.
    pub fn is_allowance(&self) -> bool {
        self.is_durable() && !matches!(self, Self::Repeats { .. })
    }

    /// The counter after one more call.
    pub fn charge(&self, counter: Option<Counter>, now: i64) -> Result<Counter, Exceeded> {
        let fresh = Counter { count: 0, mark: now, expires_at: now };
        let old = counter.filter(|counter| counter.expires_at > now).unwrap_or(fresh);
        let until = |time: i64| Some(Duration::from_micros((time - now).unsigned_abs()));
        let counted = |expires_at| Counter { count: old.count + 1, expires_at, ..old };
        match *self {
            // The generic cell rate algorithm: the counter expires when the allowance is whole again.
            Self::Rate { rate, burst } => {
                let whole_at = old.expires_at.saturating_add(rate.interval());
                let allowed_at = whole_at - rate.interval().saturating_mul(burst.into());
                if allowed_at > now { Err(until(allowed_at)) } else { Ok(counted(whole_at)) }
            }
            Self::Concurrency(max) if old.count < max.into() => Ok(counted(i64::MAX)),
            Self::Calls(max) if old.count < max.into() => Ok(counted(now + micros(BUDGET_MEMORY))),
            Self::Duration(max) if now - old.mark < micros(max) => {
                Ok(counted(now + micros(BUDGET_MEMORY)))
            }
            Self::Concurrency(_) | Self::Calls(_) | Self::Duration(_) => Err(None),
            Self::Repeats { max, .. } if old.count < max.into() => Ok(old),
            Self::Repeats { .. } => Err(until(old.expires_at)),
        }
        .map_err(|wait| Exceeded { wait })
    }

    /// The counter with a charge taken back: the call was refused after all, or has ended.
    pub fn refund(&self, counter: Counter) -> Counter {
        let count = (counter.count - 1).max(0);
        match self {
            Self::Rate { rate, .. } => {
                Counter { count, expires_at: counter.expires_at - rate.interval(), ..counter }
            }
            Self::Repeats { .. } => counter,
            _ if count == 0 => Counter::default(),
            _ => Counter { count, ..counter },
        }
    }

    /// The counter after a call ended with `outcome`, for the meter that cares.
    pub fn observe(&self, counter: Option<Counter>, outcome: i64, now: i64) -> Option<Counter> {
        let Self::Repeats { window, .. } = self else { return None };
        let same = counter.filter(|counter| counter.expires_at > now && counter.mark == outcome);
        let count = same.map_or(1, |counter| counter.count + 1);
        Some(Counter { count, mark: outcome, expires_at: now + micros(*window) })
    }
}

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

/// `100/h`, `100req/h`, `5 / s`, `1000/day`, `20/10min`.
impl FromStr for Rate {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let text: String = text.to_lowercase().split_whitespace().collect();
        let (calls, period) = text.split_once('/').ok_or(())?;
        let calls = ["requests", "reqs", "req", "calls", "r"]
            .iter()
            .find_map(|w| calls.strip_suffix(w))
            .unwrap_or(calls);
        let (times, unit) = period.split_at(period.find(char::is_alphabetic).ok_or(())?);
        let names_it =
            |name: &&str| unit == *name || (name.len() > 1 && unit.strip_suffix('s') == Some(name));
        let (seconds, _) = UNITS.iter().find(|(_, names)| names.iter().any(names_it)).ok_or(())?;
        let times: u16 = if times.is_empty() { 1 } else { times.parse().map_err(drop)? };
        let rate = Self {
            calls: calls.parse().map_err(drop)?,
            period: Duration::from_secs(seconds * u64::from(times)),
        };
        (rate.calls > 0 && (1..=366 * 86_400).contains(&rate.period.as_secs()))
            .then_some(rate)
            .ok_or(())
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let seconds = self.period.as_secs();
        let (unit, names) =
            UNITS.iter().rfind(|(unit, _)| seconds.is_multiple_of(*unit)).unwrap_or(&UNITS[0]);
        let times = Some(seconds / unit).filter(|times| *times > 1).map(|times| times.to_string());
        write!(f, "{}/{}{}", self.calls, times.unwrap_or_default(), names.first().unwrap_or(&""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    /// For a call at each of `seconds`, the wait that it is told, or 0 if it passes.
    fn waits(meter: Meter, seconds: &[i64]) -> Vec<Option<u64>> {
        let mut counter = None;
        let call = |at: &i64| match meter.charge(counter, (1000 + at) * SECOND) {
            Ok(next) => Some(0).inspect(|_| counter = Some(next)),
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
        let meter = Meter::Repeats { max: 2, window: Duration::from_secs(60) };
        let after = |outcomes: &[i64]| {
            outcomes.iter().fold(None, |c, outcome| meter.observe(c, *outcome, 0))
        };
        assert!(meter.charge(after(&[1, 2, 1, 2]), 0).is_ok());
        let wait = Some(Duration::from_secs(50));
        assert_eq!(meter.charge(after(&[1, 2, 2]), 10 * SECOND), Err(Exceeded { wait }));
        assert!(meter.charge(after(&[2, 2]), 60 * SECOND).is_ok());
    }
}
