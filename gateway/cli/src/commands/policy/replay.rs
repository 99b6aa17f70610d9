//! `policy replay`: past calls against a draft. The ledger is streamed, and only counts are kept.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use futures_util::TryStreamExt;
use serde_json::json;
use toolgate_catalog::{Lock, facts_offline};
use toolgate_config::Config;
use toolgate_core::{CallRecord, MASK};
use toolgate_policy::{CallFacts, Decision, Labels, Principal, ToolPolicy};
use toolgate_store::{Filter, LedgerReader, Store, StoreError};
use toolgate_wire::json::parse_strict;
use toolgate_wire::stand_in::REDACTED;

use crate::args::Format;
use crate::commands::{Outcome, Verdict, conclude};
use crate::output::{counted, table};

const EXAMPLES: usize = 3;
const MAX_CACHED_TOOLS: usize = 20_000;

#[derive(Default)]
struct Tally {
    unchanged: usize,
    /// Their arguments were not kept whole, or their tool is no longer pinned.
    undecidable: usize,
    /// They were refused before policy had a say.
    skipped: usize,
    changes: BTreeMap<Change, (usize, Vec<String>)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    /// `None` for the trust table.
    rule: Option<String>,
    was_rule: Option<String>,
    from: String,
    to: &'static str,
}

struct Judge<'a> {
    config: &'a Config,
    lock: &'a Lock,
    store: Store,
    tools: HashMap<String, Option<ToolPolicy>>,
}

pub fn run(config: &Config, lock: &Lock, strict: bool, format: Format) -> Outcome {
    let mut tally = Tally::default();
    crate::process::block_on(async {
        let Some(ledger) = LedgerReader::open(&config.gateway).await? else { return Ok(()) };
        let store = Store::open(&config.gateway).await?;
        let mut judge = Judge { config, lock, store, tools: HashMap::new() };
        let mut calls = ledger.calls(Filter::default(), None);
        while let Some(call) = calls.try_next().await? {
            tally.add(call, &mut judge).await?;
        }
        Ok(judge.store.close().await?)
    })?;
    let out = &mut io::stdout().lock();
    let written = if format.json { writeln!(out, "{}", tally.to_json()) } else { tally.print(out) };
    conclude(Verdict::good_if(!strict || tally.changes.is_empty()), written)
}

impl Judge<'_> {
    async fn decide(&mut self, call: &CallRecord) -> Result<Option<Decision>, StoreError> {
        let json = call.arguments.as_deref().or((call.detail.arguments_bytes == 0).then_some("{}"));
        // Stored entries have either mark.
        let is_whole = |json: &&str| !json.contains(REDACTED) && !json.contains(MASK);
        let arguments = json.filter(is_whole).and_then(|json| {
            parse_strict(if json == "null" { "{}" } else { json })
                .ok()
                .filter(serde_json::Value::is_object)
        });
        if self.tools.len() >= MAX_CACHED_TOOLS {
            self.tools.clear();
        }
        let policy = self.tools.entry(call.tool.clone()).or_insert_with(|| {
            let facts = facts_offline(self.config, self.lock, &call.tool).ok()?;
            Some(ToolPolicy::new(&self.config.policies.policy, facts))
        });
        let (Some(policy), Some(arguments)) = (policy, &arguments) else { return Ok(None) };
        let as_it_was = Principal {
            name: call.principal.clone(),
            groups: call.detail.groups.clone(),
            missing_groups_claim: None,
        };
        let principal =
            self.config.gateway.principals.named(&call.principal).map_or(&as_it_was, |now| now);
        let mut labels = Labels::default();
        if policy.reads_labels(principal) {
            labels = self.store.labels_at(&call.principal, &call.run, call.started_at).await?;
        }
        let (client, run, now) = (call.client.as_deref(), &call.run, call.started_at);
        Ok(Some(policy.decide(&CallFacts {
            principal,
            client,
            run,
            labels: &labels,
            arguments,
            now,
        })))
    }
}

impl Tally {
    async fn add(&mut self, call: CallRecord, judge: &mut Judge<'_>) -> Result<(), StoreError> {
        let Some(from) = call.detail.decision else {
            self.skipped += 1;
            return Ok(());
        };
        match judge.decide(&call).await? {
            None => self.undecidable += 1,
            Some(decision) if decision.action == from => self.unchanged += 1,
            Some(decision) => {
                let rule = decision.rule().map(|rule| rule.id.clone());
                let change = Change {
                    rule,
                    from: from.as_str().to_owned(),
                    to: decision.action.as_str(),
                    was_rule: call.detail.rule,
                };
                let (count, examples) = self.changes.entry(change).or_default();
                *count += 1;
                examples.extend((*count <= EXAMPLES).then_some(call.id));
            }
        }
        Ok(())
    }

    fn changed(&self) -> usize {
        self.changes.values().map(|(count, _)| count).sum()
    }

    fn calls(&self) -> usize {
        self.changed() + self.unchanged + self.undecidable + self.skipped
    }

    fn to_json(&self) -> serde_json::Value {
        let changes = self.changes.iter().map(|(Change { rule, was_rule, from, to }, (calls, examples))| {
            json!({ "rule": rule, "was_rule": was_rule, "from": from, "to": to, "calls": calls, "examples": examples })
        });
        json!({
            "calls": self.calls(), "changed": self.changed(), "unchanged": self.unchanged,
            "undecidable": self.undecidable, "skipped": self.skipped, "changes": Vec::from_iter(changes),
        })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let by = |action: &str, rule: &Option<String>| {
            format!("{action} ({})", rule.as_deref().unwrap_or("trust table"))
        };
        let rows = self.changes.iter().map(|(change, (count, examples))| {
            [
                count.to_string(),
                by(&change.from, &change.was_rule),
                by(change.to, &change.rule),
                examples.join(" "),
            ]
        });
        if !self.changes.is_empty() {
            table(out, ["CALLS", "WAS", "WOULD BE", "FOR EXAMPLE"], &rows.collect::<Vec<_>>())?;
            writeln!(out)?;
        }
        let Self { unchanged, undecidable, skipped, .. } = self;
        let (calls, changed) = (counted(self.calls(), "call"), self.changed());
        writeln!(
            out,
            "Replayed {calls}: {changed} would change, {unchanged} would not, {undecidable} undecidable, {skipped} never reached policy."
        )
    }
}
