//! `tools`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::json;
use toolgate_catalog::{Catalog, Reason, Tool, View};
use toolgate_config::Config;
use toolgate_engine::{Health, Status};
use toolgate_policy::{Action, Principal};
use toolgate_wire::Era;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::text::printable;

use super::{Outcome, Verdict};
use crate::args::{Caller, Format};
use crate::output::table;
use crate::process::with_engine;

pub fn tools(config: &Arc<Config>, caller: &Caller, format: Format) -> Outcome {
    let principal = caller.principal(config)?;
    let (snapshot, view, statuses) = with_engine(
        config,
        |_| true,
        async |engine, mut signals| {
            signals.or_interrupted(engine.first_attempts()).await?;
            Ok((engine.snapshot(), engine.view(&principal.name).await?, engine.statuses()))
        },
    )?;
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", as_json(&snapshot.catalog, &view, &statuses))?;
    } else {
        print(out, &snapshot.catalog, &view, principal, &statuses)?;
    }
    Ok(Verdict::Good)
}

fn as_json(catalog: &Catalog, view: &View, statuses: &[Status]) -> String {
    let withheld = catalog.withheld().iter();
    let withheld =
        withheld.map(|tool| json!({ "name": tool.name, "reason": tool.reason.to_string() }));
    let warnings =
        warnings(catalog).map(|(name, warning)| json!({ "name": name, "warning": warning }));
    let array = |items: Vec<_>| serde_json::Value::Array(items).to_string();
    ObjectWriter::default()
        .raw("tools", view.list(Era::Modern))
        .raw("withheld", &array(withheld.collect()))
        .raw("hidden", &array(hidden(catalog, view).map(Into::into).collect()))
        .raw("warnings", &array(warnings.collect()))
        .raw("namespaces", &array(statuses.iter().map(Status::to_json).collect()))
        .finish()
}

/// The tools that policy or a suspension keeps from this principal.
fn hidden<'a>(catalog: &'a Catalog, view: &'a View) -> impl Iterator<Item = String> {
    let names = catalog.listed().iter().map(|tool| &tool.name);
    names.filter(|name| view.tools.binary_search_by_key(name, |tool| &tool.name).is_err()).cloned()
}

fn warnings(catalog: &Catalog) -> impl Iterator<Item = (&String, &String)> {
    catalog
        .listed()
        .iter()
        .flat_map(|tool| tool.warnings.iter().map(|warning| (&tool.name, warning)))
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
    match standing.action.as_str() {
        always if others.is_empty() => always.to_owned(),
        usually => format!("{usually}, or {} by rule", others.join(" or ")),
    }
}

fn print(
    out: &mut impl Write,
    catalog: &Catalog,
    view: &View,
    principal: &Principal,
    statuses: &[Status],
) -> io::Result<()> {
    let rows = view.tools.iter().map(|tool| {
        [tool.name.clone(), tool.behaviour.effect.as_str().into(), decisions(tool, principal)]
    });
    match (&view.tools[..], statuses) {
        (_, []) => {
            writeln!(out, "No tools: each file in namespaces/ adds a server, and there is none.")?
        }
        ([], _) => writeln!(out, "No tools.")?,
        _ => drop(table(out, ["TOOL", "EFFECT", "DECISION"], &rows.collect::<Vec<_>>())?),
    }
    let withheld = catalog.withheld().iter().map(|tool| format!("{}: {}", tool.name, tool.reason));
    section(out, &format!("Hidden from {}", principal.name), hidden(catalog, view))?;
    section(out, "Withheld", withheld)?;
    if catalog.withheld().iter().any(|tool| matches!(tool.reason, Reason::Drift(_))) {
        writeln!(out, "  See what differs with `toolgate lock --check`.")?;
    }
    section(
        out,
        "Warnings",
        warnings(catalog).map(|(name, warning)| format!("{name}: {warning}")),
    )?;
    let absent = statuses.iter().filter(|status| status.health != Health::Up).map(|status| {
        let cause = status.detail.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("{} is {}{cause}", status.namespace, status.health.as_str())
    });
    section(out, "Namespaces that are not up", absent)
}

fn section(
    out: &mut impl Write,
    title: &str,
    lines: impl Iterator<Item = String>,
) -> io::Result<()> {
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writeln!(out, "\n{title}:")?;
        }
        writeln!(out, "  {}", printable(&line))?;
    }
    Ok(())
}
