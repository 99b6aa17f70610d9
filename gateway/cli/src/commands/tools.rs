//! `tools`.

use std::io::{self, Write};

use serde_json::json;
use toolgate_catalog::{Catalog, Reason};
use toolgate_config::Config;
use toolgate_engine::{Health, Status};
use toolgate_wire::Era;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::text::printable;

use super::{Outcome, Verdict};
use crate::args::Format;
use crate::output::table;
use crate::process::with_engine;

pub fn tools(config: &Config, format: Format) -> Outcome {
    let (catalog, statuses) = with_engine(
        config,
        |_| true,
        async |engine, mut signals| {
            Ok((signals.or_interrupted(engine.checked_catalog()).await?, engine.statuses()))
        },
    )?;
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", as_json(&catalog, &statuses))?;
    } else {
        print(out, &catalog, &statuses)?;
    }
    Ok(Verdict::Good)
}

fn as_json(catalog: &Catalog, statuses: &[Status]) -> String {
    let withheld = catalog.withheld().iter();
    let withheld =
        withheld.map(|tool| json!({ "name": tool.name, "reason": tool.reason.to_string() }));
    let warnings =
        warnings(catalog).map(|(name, warning)| json!({ "name": name, "warning": warning }));
    let array = |items: Vec<_>| serde_json::Value::Array(items).to_string();
    ObjectWriter::default()
        .raw("tools", catalog.list(Era::Modern))
        .raw("withheld", &array(withheld.collect()))
        .raw("warnings", &array(warnings.collect()))
        .raw("namespaces", &array(statuses.iter().map(Status::to_json).collect()))
        .finish()
}

fn warnings(catalog: &Catalog) -> impl Iterator<Item = (&String, &String)> {
    catalog
        .listed()
        .iter()
        .flat_map(|tool| tool.warnings.iter().map(|warning| (&tool.name, warning)))
}

fn print(out: &mut impl Write, catalog: &Catalog, statuses: &[Status]) -> io::Result<()> {
    let rows = catalog.listed().iter().map(|tool| {
        [&*tool.name, tool.behaviour.effect.as_str(), tool.decision.action.as_str()]
            .map(String::from)
    });
    match (catalog.listed(), statuses) {
        (_, []) => {
            writeln!(out, "No tools: each file in namespaces/ adds a server, and there is none.")?
        }
        ([], _) => writeln!(out, "No tools.")?,
        _ => drop(table(out, ["TOOL", "EFFECT", "DECISION"], &rows.collect::<Vec<_>>())?),
    }
    let withheld = catalog.withheld().iter().map(|tool| format!("{}: {}", tool.name, tool.reason));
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
