//! `connect`: the entry that points a client at this deployment.
//!
//! [`scan`] reads what the client has, [`plan`] decides what goes where, and [`entry`] spells it.

mod entry;
mod plan;
mod save;
mod scan;

use std::io::{self, Write};
use std::path::PathBuf;

use entry::EntryWriter;
use plan::{ConnectPlan, EntryAction};
use scan::ClientScan;
use serde_json::json;
use toolgate_config::Config;

use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, PrincipalArgs};
use crate::clients::{ClientApp, ClientFile, EntryScope};
use crate::error::Error;
use crate::output::section;

#[derive(Debug, clap::Args)]
pub struct ConnectArgs {
    #[arg(ignore_case = true)]
    client: ClientApp,
    /// Point it at `toolgate serve`. Otherwise it starts a gateway of its own, over stdio
    #[arg(long, conflicts_with = "principal")]
    http: bool,
    /// Put the entry into the client's file, after making a backup
    #[arg(long)]
    write: bool,
    /// Also replace the client's own entries for the servers that are namespaces here
    #[arg(long, requires = "write")]
    replace: bool,
    /// The client's file [default: the one that has the imported servers]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Where the client loads the entry [default: where it loads the imported servers]
    #[arg(long, ignore_case = true)]
    scope: Option<EntryScope>,
    /// The entry's name [default: toolgate]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    caller: PrincipalArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn connect(config: &Config, args: &ConnectArgs) -> CommandResult {
    let writer = EntryWriter::new(config, args)?;
    let scan = ClientScan::take(config, args)?;
    let plan = ConnectPlan::make(config, args, &scan, &writer)?;
    let path = &plan.file.path;
    if !args.write {
        let sample = ClientFile::empty(path)?;
        if let Some((scope, name)) = &plan.gateway_entry {
            sample.table(args.client, *scope)?.append(name, writer.entry(&sample, name, None)?);
        }
        write!(io::stdout(), "{}", sample.text())?;
        writer.advise(plan.file);
        let _ =
            writeln!(io::stderr(), "That belongs in {}; `--write` puts it there.", path.display());
        return Ok(Verdict::Good);
    }

    let before = plan.file.text();
    edit(plan.file, &plan, &writer, args.client)?;
    let after = plan.file.text();
    let mut backup = None;
    if after != before {
        if path.exists() {
            backup = Some(save::back_up(config, plan.file, &before)?);
        }
        save::save(path, &after)
            .map_err(|error| Error::NotEdited { file: path.clone(), cause: error.to_string() })?;
    }
    writer.advise(plan.file);

    let out = &mut io::stdout().lock();
    if args.format.json {
        print_json(out, &plan, backup)?;
        return Ok(Verdict::Good);
    }
    let path = path.display();
    match backup {
        _ if after == before => writeln!(out, "{path} needs no change.")?,
        Some(backup) => writeln!(
            out,
            "Wrote {path}; the earlier one is {}. Restart the client.",
            backup.display()
        )?,
        None => writeln!(out, "Wrote {path}. Restart the client.")?,
    }
    print_servers(out, &plan)?;
    Ok(Verdict::Good)
}

fn edit(
    file: &ClientFile,
    plan: &ConnectPlan<'_>,
    writer: &EntryWriter<'_>,
    app: ClientApp,
) -> Result<(), Error> {
    let put = |scope, name: &str, namespace| -> Result<(), Error> {
        let value = writer.entry(file, name, namespace)?;
        let table = file.table(app, scope)?;
        match table.get(name) {
            Some(old) => old.set_value(value),
            None => drop(table.append(name, value)),
        }
        Ok(())
    };
    if let Some((scope, name)) = &plan.gateway_entry {
        put(*scope, name, None)?;
    }
    for entry in &plan.superseded {
        entry.property.clone().remove();
    }
    for (server, action) in &plan.imported {
        let namespace = Some(server.namespace.as_str());
        match action {
            EntryAction::Removed => server.entry.property.clone().remove(),
            EntryAction::Redirected => {
                let value = writer.entry(file, &server.entry.name, namespace)?;
                server.entry.property.set_value(value);
            }
            EntryAction::OverriddenLocally => {
                put(EntryScope::Local, &server.entry.name, namespace)?
            }
            EntryAction::Untouched | EntryAction::Kept(_) => {}
        }
    }
    Ok(())
}

/// The names of the imported servers whose entries get a `wanted` action.
fn names(plan: &ConnectPlan<'_>, wanted: impl Fn(&EntryAction<'_>) -> bool) -> Vec<String> {
    let servers = plan.imported.iter().filter(|(_, action)| wanted(action));
    servers.map(|(server, _)| server.entry.name.clone()).collect()
}

fn is_replaced(action: &EntryAction<'_>) -> bool {
    matches!(
        action,
        EntryAction::Removed | EntryAction::Redirected | EntryAction::OverriddenLocally
    )
}

fn print_json(
    out: &mut impl Write,
    plan: &ConnectPlan<'_>,
    backup: Option<PathBuf>,
) -> io::Result<()> {
    let mut bypassing = names(plan, |action| !is_replaced(action));
    bypassing.extend(plan.not_imported.iter().cloned());
    let report = json!({
        "file": plan.file.path.to_string_lossy(),
        "backup": backup.as_ref().map(|file| file.to_string_lossy()),
        "removed": names(plan, is_replaced),
        "bypassing": bypassing,
    });
    writeln!(out, "{report}")
}

fn print_servers(out: &mut impl Write, plan: &ConnectPlan<'_>) -> io::Result<()> {
    let removed = names(plan, |action| matches!(action, EntryAction::Removed));
    section(out, "Now reached only through the gateway", removed.into_iter())?;
    let renewed = names(plan, |action| {
        matches!(action, EntryAction::Redirected | EntryAction::OverriddenLocally)
    });
    section(out, "Now reached through the gateway, each under its own name", renewed.into_iter())?;
    section(
        out,
        "The client still reaches these past the gateway; `--replace` removes their entries",
        names(plan, |action| matches!(action, EntryAction::Untouched)).into_iter(),
    )?;
    let kept = plan.imported.iter().filter_map(|(server, action)| match action {
        EntryAction::Kept(why) => Some(format!("{}: {why}", server.entry.name)),
        _ => None,
    });
    section(out, "Left alone", kept)?;
    let not_imported = plan.not_imported.iter().cloned();
    section(out, "Not governed, as no namespace is the same server", not_imported)?;
    let other_files = plan.other_files.iter().map(|file| file.display().to_string());
    section(out, "Imported servers are also in these; give each as `--file`", other_files)
}
