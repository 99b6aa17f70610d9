//! `doctor`: for each upstream, the first step that fails and what to do about it. It calls no tool and pins nothing.

mod examine;

use std::io::{self, Write};
use std::sync::Arc;

use examine::{Chart, Step, examine};
use serde_json::json;
use toolgate_catalog::{Lock, LockFile, Scanner, changes};
use toolgate_config::{Config, Namespace};
use toolgate_engine::may_start;
use toolgate_wire::text::printable;

use super::{Outcome, Verdict, conclude};
use crate::args::Format;
use crate::error::Error;
use crate::output::counted;
use crate::process;

/// A store of `[store]`, and why it cannot be used.
type Probed = (&'static str, Option<String>);

pub fn doctor(config: &Config, names: &[String], format: Format) -> Outcome {
    if let Some(name) = names.iter().find(|name| config.namespace(name).is_none()) {
        return Err(Error::Usage(format!("there is no namespaces/{name}.toml")));
    }
    let lock = LockFile::new(&config.gateway.lock).read()?;
    let wanted = config.namespaces.iter().filter(|namespace| {
        may_start(namespace) && (names.is_empty() || names.contains(&namespace.name))
    });
    let charts = process::run(async |mut signals| {
        let running = Vec::from_iter(wanted.map(|namespace| {
            (namespace, tokio::spawn(examine(Arc::clone(namespace), config.secrets.clone())))
        }));
        let mut charts = Vec::new();
        for (namespace, task) in running {
            let mut chart = signals.or_interrupted(task).await?.map_err(|_| Error::Interrupted)?;
            check_pins(config, &lock, namespace, &mut chart);
            charts.push((&*namespace.name, chart));
        }
        Ok(charts)
    })?;
    let stores = process::run(async |_| Ok(toolgate_store::probe(&config.gateway.stores).await))?;
    let stores = Vec::from_iter(
        stores
            .into_iter()
            .map(|(name, outcome)| (name, outcome.err().map(|error| error.to_string()))),
    );
    let broken = charts.iter().filter(|(_, chart)| chart.fault.is_some()).count();
    let is_sound = broken == 0 && stores.iter().all(|(_, fault)| fault.is_none());
    let report = if format.json {
        config.secrets.redact_json(to_json(&charts, &stores, is_sound))
    } else {
        let line = |(name, fault): &Probed| {
            fault
                .as_ref()
                .map_or(format!("✓ {name}\n\n"), |fault| format!("✗ {}\n\n", printable(fault)))
        };
        let away = stores.iter().filter(|(_, fault)| fault.is_some());
        let last =
            String::from_iter(away.map(|(name, _)| format!(" The store {name} cannot be used.")));
        config
            .secrets
            .redact(
                &(String::from_iter(stores.iter().map(line)) + &to_text(&charts, broken) + &last),
            )
            .into_owned()
    };
    conclude(Verdict::good_if(is_sound), writeln!(io::stdout(), "{report}"))
}

fn check_pins(config: &Config, lock: &Lock, namespace: &Namespace, chart: &mut Chart) {
    let (name, Some(listing)) =
        (&namespace.name, chart.listing.take().filter(|_| chart.fault.is_none()))
    else {
        return;
    };
    let drifted = changes(namespace, Some(&listing), &Scanner::new(config, lock));
    let tools = counted(listing.tool_names().count(), "tool");
    chart.fault = match (lock.namespaces.contains_key(name), drifted.first()) {
        (false, _) if config.gateway.frozen => Some(
            Step::Pins.fails("it has no pins, and the gateway is `frozen`", "run `toolgate lock`"),
        ),
        (true, Some(first)) => {
            let more = if drifted.len() > 1 {
                format!(", and {} more", drifted.len() - 1)
            } else {
                String::new()
            };
            Some(Step::Pins.fails(
                format!("{}: {}{more}", first.name, first.drift),
                format!("review it with `toolgate lock diff {name}`"),
            ))
        }
        (is_pinned, _) => {
            chart.passed.extend(is_pinned.then_some(Step::Pins));
            chart.summary = format!(
                "{tools}, {}; {}",
                if is_pinned { "as pinned" } else { "to be pinned when first served" },
                chart.summary
            );
            None
        }
    };
}

fn to_json(charts: &[(&str, Chart)], stores: &[Probed], is_sound: bool) -> String {
    let upstream = |(name, Chart { passed, fault, summary, .. }): &(&str, Chart)| {
        let (fault, passed) =
            (fault.as_ref(), Vec::from_iter(passed.iter().map(|step| step.as_str())));
        json!({
            "name": name, "ok": fault.is_none(), "passed": passed, "step": fault.map(|fault| fault.step.as_str()),
            "detail": fault.map_or(summary, |fault| &fault.what), "fix": fault.map(|fault| &fault.fix),
        })
    };
    let stores = Vec::from_iter(
        stores
            .iter()
            .map(|(name, fault)| json!({ "name": name, "ok": fault.is_none(), "detail": fault })),
    );
    json!({ "ok": is_sound, "stores": stores, "upstreams": Vec::from_iter(charts.iter().map(upstream)) })
        .to_string()
}

fn to_text(charts: &[(&str, Chart)], broken: usize) -> String {
    let upstream = |(name, chart): &(&str, Chart)| {
        let steps = chart
            .passed
            .iter()
            .map(|step| format!("✓ {}", step.as_str()))
            .chain(chart.fault.iter().map(|fault| format!("✗ {}", fault.step.as_str())));
        let words = match &chart.fault {
            Some(fault) => format!("{}\n  Fix: {}", printable(&fault.what), fault.fix),
            None => printable(&chart.summary).into_owned(),
        };
        format!("{name}: {}\n  {words}\n\n", Vec::from_iter(steps).join("  "))
    };
    let verdict = match (charts.len(), broken) {
        (0, _) => "There is no upstream; `toolgate import` and `toolgate add` make some.".into(),
        (all, 0) => format!("No problem in {}.", counted(all, "upstream")),
        (all, _) => format!("Problems in {broken} of {}.", counted(all, "upstream")),
    };
    charts.iter().map(upstream).chain([verdict]).collect()
}
