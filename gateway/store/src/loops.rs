//! Keeps the counting of loops out of the way of calls that are none.
//!
//! Nearly every call is new: this process has not seen it in its run. Such a call cannot be a loop,
//! so the database is not asked, and its count of one stays in memory until it comes again. All that
//! other processes need to know of it is that its run has made progress. That is stored in the
//! background, once for all the calls of a few milliseconds.
//!
//! That holds only in the process that has begun the run's counting, as a call that is new to a later
//! one may be old to the run. Later processes count every call in the database. Where processes
//! share a run, each call of a loop can therefore pass for progress once more than it should.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use toolgate_policy::{Counter, Meter};

use crate::counters::Counters;
use crate::error::Result;
use crate::faults::StoreOperation;
use crate::{Charge, Store, clock};

/// The latest this many calls are remembered, and up to as many before them.
const GENERATION: usize = 14_000;
/// The least time between two writes of progress.
const PAUSE: Duration = Duration::from_millis(10);

/// A change to the counters that look for loops.
#[derive(Debug, Default)]
pub struct LoopUpdate {
    /// Counters that this process has set by itself, by key. They are stored first.
    unsaved: Vec<(String, Counter)>,
    /// The counters that are to hear of `outcome`.
    loops: Vec<Charge>,
    outcome: i64,
}

/// The keys of the progress of those runs whose counting an update has begun.
pub type BegunRuns = Vec<String>;

#[derive(Default)]
pub struct SeenCalls(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    hasher: RandomState,
    /// By the hash of a call's key, or that of a run which this process has begun.
    /// With the call's counter, until that is stored.
    latest: HashMap<u64, Option<Counter>>,
    earlier: HashMap<u64, Option<Counter>>,
    /// The progress of runs, by key, until it is stored. A task is storing it while there is any.
    progress: HashMap<String, Counter>,
}

impl Store {
    /// Whether `charge` looks for a loop, and its call is known to be none.
    pub fn is_new_call(&self, charge: &Charge) -> bool {
        self.inner.seen_calls.0.lock().is_new(charge)
    }

    /// Tells the counters that look for loops how a call has ended. `outcome` is a digest.
    pub async fn observe_outcome(&self, mut loops: Vec<Charge>, outcome: i64) -> Result<()> {
        let unsaved = {
            let mut seen = self.inner.seen_calls.0.lock();
            let was_idle = seen.progress.is_empty();
            let now = clock::now();
            loops.retain(|charge| !seen.note_if_new(charge, outcome, now));
            if was_idle && !seen.progress.is_empty() {
                tokio::spawn(self.clone().keep_saving_progress());
            }
            seen.take_unsaved(&loops)
        };
        if loops.is_empty() {
            return Ok(());
        }
        let update =
            self.inner.batchers.loops.run(LoopUpdate { unsaved, loops: loops.clone(), outcome });
        let begun = self.perform(StoreOperation::ObserveOutcome, update).await?;
        let mut seen = self.inner.seen_calls.0.lock();
        loops.iter().map(|charge| &charge.key).chain(&begun).for_each(|key| seen.note(key, None));
        Ok(())
    }

    /// Stores what only this process knows of these counters, which are about to be read.
    pub(crate) async fn save_loop_counts(&self, charges: &[Charge]) -> Result<()> {
        let unsaved = self.inner.seen_calls.0.lock().take_unsaved(charges);
        self.save_counters(unsaved).await
    }

    /// Returns what it has stored.
    pub(crate) async fn save_progress(&self) -> HashMap<String, Counter> {
        let progress = self.inner.seen_calls.0.lock().progress.clone();
        if let Err(cause) = self.save_counters(progress.clone().into_iter().collect()).await {
            tracing::warn!("other processes do not learn of some runs' progress: {cause}");
        }
        progress
    }

    async fn keep_saving_progress(self) {
        loop {
            let saved = self.save_progress().await;
            tokio::time::sleep(PAUSE).await;
            let mut seen = self.inner.seen_calls.0.lock();
            seen.progress.retain(|key, latest| saved.get(key) != Some(latest));
            if seen.progress.is_empty() {
                return;
            }
        }
    }

    async fn save_counters(&self, unsaved: Vec<(String, Counter)>) -> Result<()> {
        if unsaved.is_empty() {
            return Ok(());
        }
        let update = LoopUpdate { unsaved, ..LoopUpdate::default() };
        self.inner.batchers.loops.run(update).await.map(drop)
    }
}

impl Seen {
    fn is_new(&self, charge: &Charge) -> bool {
        charge.progress_key.as_ref().is_some_and(|run| self.has(run) && !self.has(&charge.key))
    }

    fn has(&self, key: &str) -> bool {
        let hash = self.hasher.hash_one(key);
        self.latest.contains_key(&hash) || self.earlier.contains_key(&hash)
    }

    fn note(&mut self, key: &str, unsaved: Option<Counter>) {
        if self.latest.len() >= GENERATION {
            std::mem::swap(&mut self.latest, &mut self.earlier);
            self.latest.clear();
        }
        self.latest.insert(self.hasher.hash_one(key), unsaved);
    }

    /// Says whether the call was new.
    fn note_if_new(&mut self, charge: &Charge, outcome: i64, now: i64) -> bool {
        let (Meter::Repeats(repeats), Some(run)) = (charge.meter, &charge.progress_key) else {
            return false;
        };
        if !self.is_new(charge) {
            return false;
        }
        let (first, _) = repeats.observe(None, None, outcome, now);
        self.note(&charge.key, Some(first));
        self.note(run, None);
        match self.progress.get_mut(run) {
            Some(progress) => *progress = first,
            None => drop(self.progress.insert(run.clone(), first)),
        }
        true
    }

    fn take_unsaved(&mut self, charges: &[Charge]) -> Vec<(String, Counter)> {
        let mut unsaved = Vec::new();
        for Charge { key, progress_key, .. } in charges {
            let Some(run) = progress_key else { continue };
            let hash = self.hasher.hash_one(key.as_str());
            let known = self.latest.get_mut(&hash).or_else(|| self.earlier.get_mut(&hash));
            unsaved.extend(known.and_then(Option::take).map(|first| (key.clone(), first)));
            unsaved.extend(self.progress.get(run).map(|progress| (run.clone(), *progress)));
        }
        unsaved
    }
}

impl LoopUpdate {
    /// The names of all counters that it reads or changes.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let unsaved = self.unsaved.iter().map(|(key, _)| key.as_str());
        unsaved.chain(self.loops.iter().flat_map(Charge::keys))
    }

    pub fn apply(&self, counters: &mut Counters, now: i64) -> BegunRuns {
        for (key, counter) in &self.unsaved {
            counters.set_if_later(key, *counter);
        }
        let unknown = self.loops.iter().filter(|it| !it.keys().any(|key| counters.has(key)));
        let begun = unknown.filter_map(|charge| charge.progress_key.clone()).collect();
        counters.observe(&self.loops, self.outcome, now);
        begun
    }
}
