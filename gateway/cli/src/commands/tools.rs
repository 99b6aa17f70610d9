//! `tools`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::json;
use toolgate_catalog::{Tool, View, Withheld, WithheldReason};
use toolgate_config::Config;
use toolgate_engine::{Health, Snapshot, Status};
use toolgate_ops::policy::{GroupSource, Subject};
use toolgate_output::tokens;
use toolgate_policy::guard::Trait;
use toolgate_policy::{Action, Principal};
use toolgate_wire::Era;
use toolgate_wire::json::ObjectWriter;

use super::policy::{describe_groups, find_subject};
use super::{CommandResult, Verdict};
use crate::args::{ClientArgs, FormatArgs, GroupArgs};
use crate::output::{section, table};
use crate::process::with_engine;

struct ToolsReport {
    subject: Subject,
    snapshot: Arc<Snapshot>,
    view: Arc<View>,
    /// The index of the one namespace that the endpoint serves, if it serves only one.
    only: Option<usize>,
    statuses: Vec<Status>,
    scan_warnings: Vec<(String, String)>,
}

/// What one namespace adds to the list.
struct NamespaceSize<'a> {
    status: &'a Status,
    tools: usize,
    /// The tokens of those tools' definitions.
    tokens: usize,
}

pub fn tools(
    config: &Arc<Config>,
    client: &ClientArgs,
    groups: GroupArgs,
    format: FormatArgs,
) -> CommandResult {
    let endpoint = client.endpoint(config)?;
    let subject = find_subject(config, &client.caller, groups)?;
    let report = with_engine(config, client.reaches(config), async |engine, _, mut signals| {
        signals.or_interrupted(engine.first_attempts()).await?;
        let view = engine.view(&subject.identity, &endpoint).await?;
        let snapshot = engine.snapshot();
        let only = snapshot.namespace_at(&endpoint).flatten();
        Ok(ToolsReport {
            subject,
            snapshot,
            view,
            only,
            statuses: engine.statuses(),
            scan_warnings: engine.scan_warnings(),
        })
    })?;
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", report.to_json())?;
    } else {
        report.print(out)?;
    }
    Ok(Verdict::Good)
}

impl ToolsReport {
    fn covers(&self, namespace: usize) -> bool {
        self.only.is_none_or(|only| only == namespace)
    }

    fn listed(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.snapshot.catalog.listed().iter().filter(|tool| self.covers(tool.namespace))
    }

    fn withheld(&self) -> impl Iterator<Item = &Withheld> {
        self.snapshot.catalog.withheld().iter().filter(|item| self.covers(item.namespace))
    }

    /// The tools that policy or a suspension keeps from this principal.
    fn hidden(&self) -> impl Iterator<Item = String> {
        self.listed()
            .map(|tool| self.view.name_of(tool))
            .filter(|name| self.view.find(name).is_none())
            .map(Into::into)
    }

    fn warnings(&self) -> impl Iterator<Item = (String, String)> {
        let repairs = self.listed().flat_map(|tool| {
            tool.warnings.iter().map(|warning| (tool.name.clone(), warning.clone()))
        });
        let catalog = &self.snapshot.catalog;
        let tolerated =
            catalog.changes().iter().filter(|change| catalog.withheld_as(&change.name).is_none());
        let tolerated = tolerated.map(|change| {
            let outcome = if change.is_served_as_pinned {
                "it is only reworded, and served as it was pinned"
            } else {
                "it is served, as `on_drift` is `warn`"
            };
            (change.name.clone(), format!("{}; {outcome}", change.drift))
        });
        tolerated.chain(repairs).chain(self.scan_warnings.iter().cloned())
    }

    fn namespaces(&self) -> impl Iterator<Item = NamespaceSize<'_>> {
        let covered = self.statuses.iter().enumerate().filter(|(index, _)| self.covers(*index));
        covered.map(|(index, status)| {
            let tools = self.view.tools.iter().filter(|tool| tool.namespace == index);
            let cost = |tool: &Arc<Tool>| tokens::count(&self.view.definition(tool, Era::Modern));
            NamespaceSize { status, tools: tools.clone().count(), tokens: tools.map(cost).sum() }
        })
    }

    fn list_tokens(&self) -> usize {
        if self.view.tools.is_empty() { 0 } else { tokens::count(self.view.list(Era::Modern)) }
    }

    fn to_json(&self) -> String {
        let withheld = self
            .withheld()
            .map(|tool| json!({ "name": tool.name, "reason": tool.reason.to_string() }));
        let warnings =
            self.warnings().map(|(name, warning)| json!({ "name": name, "warning": warning }));
        let namespaces = self.namespaces().map(|NamespaceSize { status, tools, tokens }| {
            json!({
                "name": status.namespace,
                "state": status.health.as_str(),
                "detail": status.detail,
                "tools": tools,
                "tokens": tokens,
            })
        });
        let traits = self.view.tools.iter().map(|tool| (self.view.name_of(tool), traits_of(tool)));
        let array = |items: Vec<_>| serde_json::Value::Array(items).to_string();
        ObjectWriter::default()
            .raw("principal", &json!(self.subject.summary()).to_string())
            .raw("tools", self.view.list(Era::Modern))
            .raw("tokens", &self.list_tokens().to_string())
            .raw("traits", &serde_json::Value::from_iter(traits).to_string())
            .raw("withheld", &array(withheld.collect()))
            .raw("hidden", &array(self.hidden().map(Into::into).collect()))
            .raw("warnings", &array(warnings.collect()))
            .raw("namespaces", &array(namespaces.collect()))
            .finish()
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { view, statuses, subject, .. } = self;
        let principal = &*subject.principal;
        if subject.source != GroupSource::Configured {
            writeln!(out, "For {}; groups: {}\n", principal.name, describe_groups(subject))?;
        }
        if statuses.is_empty() {
            writeln!(out, "No tools: each file in namespaces/ adds a server, and there is none.")?;
        } else if view.tools.is_empty() {
            writeln!(out, "No tools.")?;
        } else {
            let rows = view.tools.iter().map(|tool| {
                [
                    view.name_of(tool).into(),
                    tool.behaviour.effect.as_str().into(),
                    decisions(tool, principal),
                    traits_of(tool).join(", "),
                ]
            });
            table(out, ["TOOL", "EFFECT", "DECISION", "TRAITS"], &rows.collect::<Vec<_>>())?;
            writeln!(out)?;
            let costs = self.namespaces().map(|NamespaceSize { status, tools, tokens }| {
                [status.namespace.clone(), tools.to_string(), tokens.to_string()]
            });
            table(out, ["NAMESPACE", "TOOLS", "TOKENS"], &costs.collect::<Vec<_>>())?;
            let what = if view.is_search() {
                "Clients get only the search tools, which take"
            } else {
                "The whole list takes"
            };
            writeln!(out, "{what} about {} tokens.", self.list_tokens())?;
        }
        section(out, &format!("Hidden from {}", principal.name), self.hidden())?;
        section(
            out,
            "Withheld",
            self.withheld().map(|tool| format!("{}: {}", tool.name, tool.reason)),
        )?;
        if self.withheld().any(|tool| matches!(tool.reason, WithheldReason::Drift(..))) {
            writeln!(out, "  Review them with `toolgate lock diff`.")?;
        }
        section(
            out,
            "Warnings",
            self.warnings().map(|(name, warning)| format!("{name}: {warning}")),
        )?;
        let absent = statuses
            .iter()
            .enumerate()
            .filter(|(index, status)| self.covers(*index) && status.health != Health::Up)
            .map(|(_, status)| {
                let cause =
                    status.detail.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                format!("{} is {}{cause}", status.namespace, status.health.as_str())
            });
        section(out, "Namespaces that are not up", absent)
    }
}

/// The decision, and any other that some arguments or circumstances would lead to.
fn decisions(tool: &Tool, principal: &Principal) -> String {
    let standing = tool.policy.standing_decision(principal);
    let rules = tool.policy.rules_for(principal).filter(|rule| !rule.is_audit);
    let varying = rules.filter(|rule| rule.when.as_ref().is_some_and(|when| !when.is_standing()));
    let can_win = |action: &Action| {
        *action > standing.action || (standing.rule().is_none() && *action != standing.action)
    };
    let others: BTreeSet<_> = varying.map(|rule| rule.action).filter(can_win).collect();
    let others: Vec<_> = others.into_iter().map(Action::as_str).collect();
    let usually = tool.policy.usual_action(principal).map_or("guard", Action::as_str);
    if others.is_empty() {
        return usually.to_owned();
    }
    format!("{usually}, or {} by rule", others.join(" or "))
}

fn traits_of(tool: &Tool) -> Vec<&'static str> {
    Trait::words(&tool.policy.tool.profile.traits)
}
