//! Quotas: a total that no window of a given length may exceed.
//!
//! A [`Spending`] is the log of what has been charged in the last window. To bound its size, the
//! window is cut into [`SLOTS`] slots, and the charges of one slot share an entry, which leaves the
//! window with the latest of them. So a charge may count a slot too long, but never too briefly.
//!
//! A charge has two times. Its slot is chosen by when it was drawn up, which its owner knows, so
//! that a refund finds the entry again. Its expiry runs from when it was made, which is later.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Amount;
use crate::limit::{micros, split_period, write_period};

const SLOTS: i64 = 100;
/// How much longer than its window a charge counts, in microseconds. A call is sent a moment after
/// it is charged, and that moment varies, which would let an upstream see two windows overlap.
const SENDING_MARGIN: i64 = 25_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Quota {
    pub amount: Amount,
    pub window: Duration,
}

/// One call's cost against one counter of a quota. Times are microseconds since 1970.
#[derive(Debug, Clone)]
pub struct QuotaCharge {
    pub quota: Quota,
    /// Names the counter.
    pub key: String,
    pub cost: Amount,
    pub drawn_at: i64,
}

/// The state of one counter of a quota. It is stored as JSON, so its form must stay as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Spending {
    /// In order of `charged_at`.
    entries: Vec<Entry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    /// When the slot begins.
    slot: i64,
    /// When the latest of its charges was made.
    #[serde(rename = "at")]
    charged_at: i64,
    #[serde(rename = "sum")]
    amount: Amount,
}

/// Why a charge does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shortfall {
    pub left: Amount,
    /// How long until it fits. `None` if it is more than the whole quota.
    pub wait: Option<Duration>,
}

impl Quota {
    /// When a charge that was made at this time stops counting.
    pub fn expiry_of(&self, charged_at: i64) -> i64 {
        charged_at.saturating_add(micros(self.window) + SENDING_MARGIN)
    }
}

impl QuotaCharge {
    /// Lowers a fallback's cost by what the call that it stands in for has `paid` to this counter.
    pub fn deduct(&mut self, paid: &[Self]) {
        if let Some(same) = paid.iter().find(|charge| charge.key == self.key) {
            self.cost = self.cost.saturating_sub(same.cost);
        }
    }

    fn slot(&self) -> i64 {
        let length = (micros(self.quota.window) / SLOTS).max(1);
        self.drawn_at - self.drawn_at.rem_euclid(length)
    }
}

impl Spending {
    /// `None` if the charge fits now.
    pub fn shortfall(&self, charge: &QuotaCharge, now: i64) -> Option<Shortfall> {
        let QuotaCharge { quota, cost, .. } = charge;
        let live = self.entries.iter().filter(|entry| quota.expiry_of(entry.charged_at) > now);
        let mut spent =
            live.clone().fold(Amount::ZERO, |sum, entry| sum.saturating_add(entry.amount));
        let left = quota.amount.saturating_sub(spent);
        if *cost <= left {
            return None;
        }
        for entry in live {
            spent = spent.saturating_sub(entry.amount);
            if *cost <= quota.amount.saturating_sub(spent) {
                let wait = quota.expiry_of(entry.charged_at).abs_diff(now);
                return Some(Shortfall { left, wait: Some(Duration::from_micros(wait)) });
            }
        }
        Some(Shortfall { left, wait: None })
    }

    /// Makes the charge, whether or not it fits.
    pub fn add(&mut self, charge: &QuotaCharge, now: i64) {
        self.entries.retain(|entry| charge.quota.expiry_of(entry.charged_at) > now);
        let mut entry = Entry { slot: charge.slot(), charged_at: now, amount: charge.cost };
        if let Some(index) = self.entries.iter().position(|other| other.slot == entry.slot) {
            let earlier = self.entries.remove(index);
            // Another process's clock may be ahead of this one's.
            entry.charged_at = now.max(earlier.charged_at);
            entry.amount = entry.amount.saturating_add(earlier.amount);
        }
        let index = self.entries.partition_point(|other| other.charged_at <= entry.charged_at);
        self.entries.insert(index, entry);
    }

    /// Takes back a charge that was made.
    pub fn refund(&mut self, charge: &QuotaCharge, now: i64) {
        // Its entry may be gone by now, and one in the same slot would hold other calls' charges.
        if charge.quota.expiry_of(charge.drawn_at) <= now {
            return;
        }
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.slot == charge.slot()) {
            entry.amount = entry.amount.saturating_sub(charge.cost);
        }
        self.entries.retain(|entry| entry.amount > Amount::ZERO);
    }

    /// When all of it has left the window of `quota`.
    pub fn expires_at(&self, quota: &Quota) -> i64 {
        self.entries.last().map_or(0, |entry| quota.expiry_of(entry.charged_at))
    }
}

/// Of the `charges` that do not fit, the one with the longest wait, and its index. That is when the
/// call as a whole would fit.
pub fn worst_shortfall<'a>(
    charges: &[QuotaCharge],
    spending_of: impl Fn(&str) -> Option<&'a Spending>,
    now: i64,
) -> Option<(usize, Shortfall)> {
    let nothing = Spending::default();
    let shortfalls = charges.iter().enumerate().filter_map(|(index, charge)| {
        Some((index, spending_of(&charge.key).unwrap_or(&nothing).shortfall(charge, now)?))
    });
    // Of equals, this takes the last.
    shortfalls.rev().max_by_key(|(_, shortfall)| shortfall.wait.unwrap_or(Duration::MAX))
}

/// `10/min`, `1000 calls/day`, `2000.50/day`, `50000/30days`.
impl FromStr for Quota {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (amount, window) = split_period(text).ok_or(())?;
        let amount = amount.parse().map_err(drop)?;
        if amount > Amount::ZERO { Ok(Self { amount, window }) } else { Err(()) }
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/", self.amount)?;
        write_period(f, self.window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    fn charge(quota: &str, cost: impl ToString, drawn_at: i64) -> QuotaCharge {
        let cost = cost.to_string().parse().unwrap();
        QuotaCharge { quota: quota.parse().unwrap(), key: String::new(), cost, drawn_at }
    }

    /// Against a log of every charge, with refunds and with charges that are made late.
    #[test]
    fn no_window_holds_more_than_the_quota_and_a_refusal_is_at_most_a_slot_early() {
        const DELAY: i64 = 50_000;
        let window = 60 * SECOND;
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut spending = Spending::default();
            let mut log = Vec::<(i64, u32)>::new();
            let mut now = 0;
            for _ in 0..1000 {
                now += if rng.u8(..100) == 0 { rng.i64(0..window) } else { rng.i64(0..SECOND / 2) };
                let cost = rng.u32(1..10);
                let charge = charge("500/min", cost, now - rng.i64(0..DELAY));
                let spent_within = |span: i64| -> u32 {
                    log.iter().filter(|(at, _)| *at >= now - span).map(|(_, cost)| cost).sum()
                };
                if let Some(Shortfall { wait, .. }) = spending.shortfall(&charge, now) {
                    let longest = window + window / SLOTS + SENDING_MARGIN + DELAY;
                    assert!(spent_within(longest) + cost > 500);
                    let fits_at = now + micros(wait.unwrap());
                    assert!(spending.shortfall(&charge, fits_at - 1).is_some());
                    assert_eq!(spending.shortfall(&charge, fits_at), None);
                    continue;
                }
                assert!(spent_within(window) + cost <= 500);
                spending.add(&charge, now);
                if rng.u8(..5) == 0 {
                    spending.refund(&charge, now);
                } else {
                    log.push((now, cost));
                }
            }
        }
    }

    #[test]
    fn a_busy_counter_stays_small() {
        let mut spending = Spending::default();
        for now in (0..2 * 86_400).step_by(10).map(|second| second * SECOND) {
            spending.add(&charge("1000000/day", 1, now), now);
            assert!(spending.entries.len() <= 102);
        }
    }

    #[test]
    fn a_late_refund_takes_nothing_from_another_call() {
        let mut spending = Spending::default();
        let [first, held_up] = [(); 2].map(|()| charge("1/s", 1, 0));
        spending.add(&first, 0);
        spending.add(&held_up, 2 * SECOND);
        spending.refund(&first, 2 * SECOND);
        assert!(spending.shortfall(&charge("1/s", 1, 2 * SECOND), 2 * SECOND).is_some());
    }
}
