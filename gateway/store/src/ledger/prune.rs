//! Removing the oldest entries, so that the rest verifies as before and nothing goes untraced.
//!
//! A backend prunes in four steps:
//!
//! 1. It makes a [`Plan`], which stops short of the oldest call that is running.
//! 2. It verifies what is to go, as pruning would otherwise remove the evidence of an edit.
//! 3. It appends a `pruned` event with the *anchors*: the last entry to go of each chain. Each old
//!    call that is uncertain gets a new entry, so that it can still be looked at and resolved.
//! 4. It deletes the entries, a slice at a time, so that calls need not wait for all of them.

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use toolgate_core::Event;

use super::verify::{Stretch, WalkedChain};
use crate::error::{Result, StoreError};
use crate::{Head, Mark};

/// The most rows of `runs` that one statement removes.
pub const RUNS_PER_DELETE: i64 = 10_000;

/// What pruning has removed, or would.
#[derive(Debug, Default)]
pub struct Pruned {
    pub entries: i64,
    /// A call that is old enough, and is kept with all that follows it because it is running.
    pub running: Option<String>,
    /// The calls that are old enough, and are carried over because they are uncertain.
    pub uncertain: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub cuts: Vec<Cut>,
    pub pruned: Pruned,
}

/// The entries of one chain that go.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    pub chain: i64,
    first: i64,
    last: i64,
}

impl Plan {
    pub fn keeping(running: Option<String>, uncertain: Vec<String>) -> Self {
        Self { cuts: Vec::new(), pruned: Pruned { entries: 0, running, uncertain } }
    }

    /// Adds a chain that runs from entry `first` to its `end`. `first_kept` is the first of its
    /// entries that must stay, if any must.
    pub fn add_chain(&mut self, first: i64, end: Mark, first_kept: Option<i64>) {
        let last = first_kept.map_or(end.seq.unwrap_or(0), |kept| kept.saturating_sub(1));
        if first <= last {
            self.cuts.push(Cut { chain: end.chain, first, last });
            let entries = last.saturating_sub(first).saturating_add(1);
            self.pruned.entries = self.pruned.entries.saturating_add(entries);
        }
    }

    /// The total to report progress against. Each entry is verified, and then deleted.
    pub fn work(&self) -> i64 {
        self.pruned.entries.saturating_mul(2)
    }

    /// Whether idle runs go too. That of a running call must keep its count of steps.
    pub fn removes_runs(&self) -> bool {
        self.pruned.running.is_none()
    }
}

impl Cut {
    /// What to verify before the cut is made.
    pub fn stretch(&self, anchors: &Head) -> Stretch {
        Stretch { through: self.last, ..Stretch::whole(self.chain, anchors, None) }
    }

    /// Its entries, in slices that each lie within one multiple of `size`.
    pub fn slices(self, size: i64) -> impl Iterator<Item = RangeInclusive<i64>> {
        (self.first / size..=self.last / size)
            .map(move |slice| slice * size..=self.last.min((slice + 1) * size - 1))
    }
}

/// The new anchor of a chain whose cut has been verified.
pub fn anchor_after(walked: WalkedChain) -> Result<Mark> {
    match walked.flaws.first() {
        Some(flaw) => Err(StoreError::Altered(flaw.to_string())),
        None => Ok(walked.end),
    }
}

/// The anchors that the `detail` of a `pruned` event names. An event that has been edited beyond
/// reading names none, and `verify` then reports both it and the entries that are missing.
pub fn anchors_in(detail: Option<String>) -> Head {
    let read = || {
        let detail: Value = serde_json::from_str(&detail?).ok()?;
        Head::from_brief(detail.get("hash")?, detail.get("through"))
    };
    read().unwrap_or_default()
}

/// The event that moves the `anchors` on to the `new` ones, and names those of all other chains
/// again. `None` if another process has been quicker.
pub fn event(mut anchors: Head, mut new: Vec<Mark>, by: &str) -> Option<Event> {
    new.retain(|mark| mark.seq > Some(anchors.last_in(mark.chain)));
    if new.is_empty() {
        return None;
    }
    anchors.marks.retain(|anchor| new.iter().all(|mark| mark.chain != anchor.chain));
    anchors.marks.extend(new);
    let detail = json!({ "through": anchors.entries(), "hash": anchors.brief(), "by": by });
    Some(Event::now("pruned", detail))
}
