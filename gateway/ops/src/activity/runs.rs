//! The latest runs, each with what it did.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;
use toolgate_core::{CallRecord, CallState};
use toolgate_store::{Store, StoreError};
use utoipa::ToSchema;

use super::files::changed_by;
use super::questions::{request_of, requests};
use super::{Scope, Unseen, is_change, is_other_change, is_refusal, rfc3339, scan};

/// Past this many, the runs that have been quiet for longest are forgotten.
const MAX_TRACKED_RUNS: usize = 20_000;
/// The files, the tools and the requests of one run are each told apart up to this many.
const MAX_NAMES: usize = 200;
/// How many files, and how many tools, the words about a run name.
const MAX_NAMED: usize = 3;

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct RunList {
    /// The one that was active last comes first.
    pub runs: Vec<RunSummary>,
    /// Whether there are older ones.
    pub more: bool,
    /// Set if there were too many calls to read them all: the time of the first that was.
    #[schema(required, format = DateTime)]
    pub read_from: Option<String>,
}

/// The calls of one run that were asked about.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct RunSummary {
    pub run: String,
    pub principal: String,
    #[schema(required)]
    pub client: Option<String>,
    #[schema(format = DateTime)]
    pub started_at: String,
    /// When its last call began.
    #[schema(format = DateTime)]
    pub last_call_at: String,
    pub calls: u64,
    /// The calls that changed something, or may have.
    pub changes: u64,
    /// The requests for approval.
    pub asked: usize,
    pub refused: u64,
    pub failed: u64,
    pub uncertain: u64,
    /// The calls that are waiting now, and are not in the ledger yet.
    pub waiting: u64,
    /// Up to 200 of the local files that it changed.
    pub files: BTreeSet<String>,
    /// The number of calls of each tool, for up to 200 tools.
    pub tools: BTreeMap<String, u64>,
    /// What it did, in a few words.
    pub summary: String,
}

#[derive(Default)]
struct RunTally {
    summary: RunSummary,
    last_call: String,
    requests: BTreeSet<String>,
    /// The calls of each tool that changed something other than a local file.
    other_changes: BTreeMap<String, u64>,
}

/// The `limit` runs that were active last, or with `None` as many as can be told apart.
pub async fn runs(
    store: &Store,
    scope: Scope,
    limit: Option<usize>,
) -> Result<RunList, StoreError> {
    let mut tallies = HashMap::<(String, String), RunTally>::new();
    let mut more = false;
    let Unseen { waiting, read_from } = scan(store, &scope, |call| {
        if tallies.len() == MAX_TRACKED_RUNS {
            forget_quieter_half(&mut tallies);
            more = true;
        }
        tallies.entry((call.principal.clone(), call.run.clone())).or_default().add(call);
    })
    .await?;
    for call in waiting {
        let tally = tallies.entry((call.principal, call.run)).or_default();
        tally.count(&call.id, call.started_at, &call.tool);
        tally.summary.waiting += 1;
    }
    for (_, request) in requests(&store.reader(), &scope.filter).await? {
        if let Some(tally) = tallies.get_mut(&(request.principal, request.run)) {
            note_in(&mut tally.requests, &request.approval);
        }
    }
    let mut latest = Vec::from_iter(tallies);
    latest.sort_by(|(_, a), (_, b)| b.last_call.cmp(&a.last_call));
    let limit = limit.unwrap_or(MAX_TRACKED_RUNS);
    more |= latest.len() > limit;
    let runs = latest.into_iter().take(limit).map(|((principal, run), tally)| RunSummary {
        principal,
        run,
        ..tally.finish()
    });
    Ok(RunList { runs: runs.collect(), more, read_from })
}

fn forget_quieter_half(tallies: &mut HashMap<(String, String), RunTally>) {
    let mut last_calls = Vec::from_iter(tallies.values().map(|tally| &tally.last_call));
    let median = last_calls.select_nth_unstable(tallies.len() / 2).1.clone();
    tallies.retain(|_, tally| tally.last_call >= median);
}

fn count_in(counts: &mut BTreeMap<String, u64>, tool: &str) {
    if counts.len() < MAX_NAMES || counts.contains_key(tool) {
        *counts.entry(tool.to_owned()).or_default() += 1;
    }
}

fn note_in(names: &mut BTreeSet<String>, name: &str) {
    if names.len() < MAX_NAMES {
        names.insert(name.to_owned());
    }
}

impl RunTally {
    fn count(&mut self, id: &str, started_at: SystemTime, tool: &str) {
        let summary = &mut self.summary;
        let time = rfc3339(started_at);
        if summary.calls == 0 || time < summary.started_at {
            summary.started_at.clone_from(&time);
        }
        if id > self.last_call.as_str() {
            id.clone_into(&mut self.last_call);
            summary.last_call_at = time;
        }
        summary.calls += 1;
        count_in(&mut summary.tools, tool);
    }

    fn add(&mut self, call: &CallRecord) {
        self.count(&call.id, call.started_at, &call.tool);
        let summary = &mut self.summary;
        summary.client.clone_from(&call.client);
        summary.changes += u64::from(is_change(call));
        summary.refused += u64::from(is_refusal(call));
        summary.failed += u64::from(call.state == CallState::Failed);
        summary.uncertain += u64::from(call.state == CallState::Uncertain);
        if let Some(request) = request_of(call) {
            note_in(&mut self.requests, request);
        }
        for file in changed_by(call) {
            note_in(&mut summary.files, &file.path);
        }
        if is_other_change(call) {
            count_in(&mut self.other_changes, &call.tool);
        }
    }

    fn finish(self) -> RunSummary {
        let file_name = |path: &String| {
            Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        let with_count = |(tool, calls): (&String, &u64)| match calls {
            1 => tool.clone(),
            _ => format!("{tool} ×{calls}"),
        };
        let parts = [
            first_few("changed", self.summary.files.iter().map(file_name)),
            first_few("called", self.other_changes.iter().map(with_count)),
        ];
        let mut words = Vec::from_iter(parts.into_iter().flatten()).join("; ");
        if words.is_empty() {
            words = "changed nothing".to_owned();
        }
        RunSummary { asked: self.requests.len(), summary: words, ..self.summary }
    }
}

/// As in "changed a, b, c and 2 more". `None` if there are no names.
fn first_few(verb: &str, names: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let rest = match names.len() {
        0 => return None,
        1..=MAX_NAMED => String::new(),
        MAX_NAMES => " and many more".to_owned(),
        all => format!(" and {} more", all - MAX_NAMED),
    };
    Some(format!("{verb} {}{rest}", Vec::from_iter(names.take(MAX_NAMED)).join(", ")))
}
