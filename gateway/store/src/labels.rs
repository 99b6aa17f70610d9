//! The labels that runs and principals have gathered from the tools that they called.
//!
//! A label is stored twice: for its run, and with an empty run for the principal as a whole. The
//! guard's traits are kept in the same table, for the run alone.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use toolgate_core::{micros, span_micros};
use toolgate_policy::Labels;
use toolgate_policy::guard::{Trait, Traits};

use crate::Store;
use crate::error::Result;
use crate::faults::StoreOperation;

/// The run of the rows that are about a principal as a whole.
pub(crate) const ALL_RUNS: &str = "";
/// Begins the row of a trait. No label has a space.
const TRAIT: &str = "trait ";
/// How long a run keeps a label after it last gathered it: as long as a session can last.
const RUN_MEMORY: Duration = Duration::from_secs(90 * 24 * 3600);
const PRINCIPAL_MEMORY: Duration = Duration::from_secs(24 * 3600);

impl Store {
    /// The labels that a call in this run is judged by now.
    pub async fn labels(&self, principal: &str, run: &str) -> Result<Labels> {
        let query = LabelQuery::current(principal, run);
        self.perform(StoreOperation::Labels, self.inner.batchers.labels.run(query)).await
    }

    /// The labels as a call that started at `time` found them, as far as they are still kept.
    pub async fn labels_at(&self, principal: &str, run: &str, time: SystemTime) -> Result<Labels> {
        let query = LabelQuery {
            principal: principal.to_owned(),
            run: run.to_owned(),
            gathered_before: micros(time),
            alive_at: micros(time),
        };
        self.inner.batchers.labels.run(query).await
    }

    /// Adds the labels of a stored result, which reaches a run with no admission. `since` is when
    /// the call that reads it started.
    pub async fn gather_labels(
        &self,
        principal: &str,
        run: &str,
        labels: &BTreeSet<String>,
        since: SystemTime,
    ) -> Result<()> {
        let gathering = Gathering::new(principal, run, labels.clone(), Traits::new(), since);
        self.perform(StoreOperation::GatherLabels, self.backend().gather_labels(gathering)).await
    }
}

/// Selects the rows of `run` and of [`ALL_RUNS`] that were in force at some time.
#[derive(Debug)]
pub(crate) struct LabelQuery {
    pub principal: String,
    pub run: String,
    pub gathered_before: i64,
    pub alive_at: i64,
}

impl LabelQuery {
    pub fn current(principal: &str, run: &str) -> Self {
        Self {
            principal: principal.to_owned(),
            run: run.to_owned(),
            gathered_before: i64::MAX,
            alive_at: micros(SystemTime::now()),
        }
    }

    /// Adds a row that the query has selected to `labels`.
    pub fn add_row(&self, labels: &mut Labels, run: &str, label: String) {
        if let Some(word) = label.strip_prefix(TRAIT) {
            labels.traits.extend(Trait::parse(word));
            return;
        }
        if run == self.run {
            labels.run.insert(label.clone());
        }
        labels.principal.insert(label);
    }
}

/// Labels that reach a run.
#[derive(Debug)]
pub(crate) struct Gathering {
    pub principal: String,
    pub run: String,
    pub labels: BTreeSet<String>,
    pub traits: Traits,
    /// When the gathering call started. A row that is still in force keeps its earlier time.
    pub since: SystemTime,
}

pub(crate) struct LabelRow<'a> {
    pub run: &'a str,
    pub label: Cow<'a, str>,
    pub expires_at: i64,
}

impl Gathering {
    pub fn new(
        principal: &str,
        run: &str,
        labels: BTreeSet<String>,
        traits: Traits,
        since: SystemTime,
    ) -> Self {
        Self { principal: principal.to_owned(), run: run.to_owned(), labels, traits, since }
    }

    /// Makes `labels`, which are those of `run` of the same principal, what they are after this.
    pub fn add_to(&self, labels: &mut Labels, run: &str) {
        labels.principal.extend(self.labels.iter().cloned());
        if run == self.run {
            labels.run.extend(self.labels.iter().cloned());
            labels.traits.extend(self.traits.iter().copied());
        }
    }

    /// The rows to add or to renew.
    pub fn rows(&self, now: i64) -> Vec<LabelRow<'_>> {
        let mut rows = Vec::new();
        for label in &self.labels {
            for (run, memory) in [(self.run.as_str(), RUN_MEMORY), (ALL_RUNS, PRINCIPAL_MEMORY)] {
                let expires_at = now.saturating_add(span_micros(memory));
                rows.push(LabelRow { run, label: label.into(), expires_at });
            }
        }
        for gathered in &self.traits {
            let label = format!("{TRAIT}{}", gathered.as_str()).into();
            let expires_at = now.saturating_add(span_micros(RUN_MEMORY));
            rows.push(LabelRow { run: &self.run, label, expires_at });
        }
        rows
    }
}
