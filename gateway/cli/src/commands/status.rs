//! `status`: what is running, down, withheld, waiting or stopped, and what to run about each.

use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};
use toolgate_config::Config;
use toolgate_engine::{DeliveryStatus, delivery_statuses};
use toolgate_ops::status::{self, DeploymentStatus, NOT_RUNNING};
use toolgate_store::{Presence, Suspension};

use super::{CommandResult, Verdict};
use crate::args::FormatArgs;
use crate::clients::{ClientApp, hooks};
use crate::output::{counted, section, table};
use crate::process::with_store_interruptible;

const NONE_RUNNING: &str = "No gateway is running on this machine. A connected client starts its \
    own. `toolgate doctor` tries each server, and says what is down or withheld.";

pub fn status(config: &Config, format: FormatArgs) -> CommandResult {
    let (status, deliveries) = with_store_interruptible(config, async |store| {
        Ok((status::status(config, store).await?, delivery_statuses(config, store).await?))
    })?;
    let hooks = installed_hooks(config);
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", to_json(&status, &hooks, &deliveries))?;
    } else {
        print(out, &status)?;
        let failing = deliveries.iter().filter_map(describe_failure);
        section(
            out,
            "Not getting notifications; `toolgate notifications test` tries them",
            failing,
        )?;
        let lines = hooks.iter().map(|hooks| match &hooks.problem {
            Some(problem) => format!("{}: not known, as {problem}", hooks.client),
            None => format!("{}: {}", hooks.client, hooks.files.join(", ")),
        });
        section(out, "Clients whose own tools are governed, by hooks in", lines)?;
    }
    Ok(Verdict::Good)
}

/// A client's hooks for this deployment.
#[derive(Serialize)]
struct InstalledHooks {
    client: &'static str,
    files: Vec<String>,
    /// Why its files cannot be read.
    problem: Option<String>,
}

fn installed_hooks(config: &Config) -> Vec<InstalledHooks> {
    let mut all = Vec::new();
    for client in ClientApp::value_variants().iter().filter_map(|app| app.hook_client()) {
        let found = hooks::find(config, client, None);
        let own = found.iter().flatten().filter(|hooks| hooks.is_of_this_deployment());
        let files = Vec::from_iter(own.map(|hooks| hooks.file.display().to_string()));
        let problem = found.err().map(|error| error.to_string());
        if !files.is_empty() || problem.is_some() {
            all.push(InstalledHooks { client: client.into(), files, problem });
        }
    }
    all
}

fn to_json(
    status: &DeploymentStatus,
    hooks: &[InstalledHooks],
    deliveries: &[DeliveryStatus],
) -> Value {
    json!({
        "hooks": hooks,
        "gateways": status.gateways,
        "namespaces": status.namespaces,
        "approvals": status.requests,
        "uncertain": status.uncertain,
        "notifications": deliveries,
        "suspensions": Vec::from_iter(status.suspensions.iter().map(Suspension::to_json)),
    })
}

fn print(out: &mut impl Write, status: &DeploymentStatus) -> io::Result<()> {
    let DeploymentStatus { gateways, namespaces, requests, uncertain, suspensions } = status;
    if namespaces.is_empty() {
        writeln!(out, "There is no namespace; `toolgate import` and `toolgate add` make some.")?;
    } else {
        let rows = namespaces.iter().map(|namespace| {
            let tools = if namespace.tools == 0 { "-".into() } else { namespace.tools.to_string() };
            [namespace.name.clone(), namespace.state.clone(), tools]
        });
        table(out, ["NAMESPACE", "STATE", "TOOLS"], &Vec::from_iter(rows))?;
    }
    if gateways.is_empty() {
        writeln!(out, "\n{NONE_RUNNING}")?;
    }
    section(out, "Running", gateways.iter().map(describe))?;

    let stale = gateways.iter().filter_map(|gateway| {
        Some(format!("process {}: {}", gateway.pid, gateway.reload_failure.as_ref()?))
    });
    section(out, "Still on earlier files; `toolgate check` says why", stale)?;
    let causes = |is_running: bool| {
        let all = namespaces.iter().filter(move |it| (it.state != NOT_RUNNING) == is_running);
        all.filter_map(|it| Some(format!("{}: {}", it.name, it.cause.as_ref()?)))
    };
    section(out, "Down; `toolgate doctor NAME` says more", causes(true))?;
    section(out, "Cannot start, unless a client supplies what this shell lacks", causes(false))?;
    let withheld = namespaces.iter().flat_map(|namespace| &namespace.withheld);
    let withheld = withheld.map(|item| format!("{}: {}", item.name, item.reason));
    section(out, "Withheld; review them with `toolgate lock diff`", withheld)?;
    let waiting = requests.iter().map(|request| format!("{}  {}", request.id, request.tool));
    section(out, "Waiting for approval; `toolgate approvals list` shows the arguments", waiting)?;
    let stopped = suspensions.iter().map(|suspension| {
        let Suspension { target, name, by, .. } = suspension;
        format!("the {} {name}, by {by}", target.as_str())
    });
    section(out, "Stopped; `toolgate resume KIND NAME` lifts that", stopped)?;
    if let Ok(count @ 1..) = usize::try_from(*uncertain) {
        let calls = counted(count, "call");
        writeln!(
            out,
            "\n{calls} may or may not have run; see `toolgate ledger list --state uncertain`."
        )?;
    }
    Ok(())
}

fn describe_failure(delivery: &DeliveryStatus) -> Option<String> {
    let DeliveryStatus { name, waiting, problem, given_up } = delivery;
    Some(format!("{name}: {}; {waiting} waiting, {given_up} given up", problem.as_ref()?))
}

fn describe(gateway: &Presence) -> String {
    let front = gateway.url.as_deref().unwrap_or("stdio");
    let served = match &gateway.namespaces[..] {
        [only] => only.name.clone(),
        all => counted(all.len(), "namespace"),
    };
    let run = gateway.run.as_ref().map(|run| format!(", in run {run}")).unwrap_or_default();
    format!("process {} serves {served} on {front}{run}", gateway.pid)
}
