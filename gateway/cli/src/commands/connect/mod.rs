//! `connect`: the entry that points a client at this deployment.
//!
//! [`scan`] reads what the client has, [`plan`] decides what goes where, [`entry`] spells it, and
//! [`edit`] puts it there. [`hooks`] does the same for the hooks on the client's own tools.

mod edit;
mod entry;
mod forward;
mod hooks;
mod plan;
mod scan;

use std::io::{self, Write};
use std::path::PathBuf;

use edit::{Edit, edit};
use entry::EntryWriter;
use hooks::HookPlan;
use plan::{ConnectPlan, EntryAction};
use scan::ClientScan;
use serde_json::{Value, json};
use toolgate_config::Config;

use super::import::leave_to_client;
use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, PrincipalArgs};
use crate::clients::{ClientApp, ClientFile, Coverage, EntryScope, ReplacedEntries, replace_file};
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
    /// Do not install the hooks that govern the client's own shell, file and web tools
    #[arg(long)]
    no_hooks: bool,
    /// Point the client's own entries at their namespaces. Their tools keep their names
    #[arg(long, requires = "write")]
    replace: bool,
    /// With --replace, put one entry for all namespaces in their place. That renames their tools
    #[arg(long, requires = "replace")]
    single: bool,
    /// The client's file [default: the one that has the imported servers]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Where the client loads the single entry [default: where it loads the imported servers]
    #[arg(long, ignore_case = true)]
    scope: Option<EntryScope>,
    /// The single entry's name [default: toolgate]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    caller: PrincipalArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn connect(config: &Config, args: &ConnectArgs) -> CommandResult {
    let writer = EntryWriter::new(config, args)?;
    let scan = ClientScan::take(config, args, &writer)?;
    let plan = ConnectPlan::make(config, args, &scan, &writer)?;
    let path = &plan.file.path;
    if !args.write {
        let mut sample = ClientFile::empty(path)?;
        if let Some((scope, name)) = &plan.gateway_entry {
            let launch = writer.new_entry(&sample, name, None)?;
            sample.set_launch(&sample.table(args.client, *scope), name, &launch)?;
        }
        write!(io::stdout(), "{}", sample.text())?;
        writer.advise(plan.file);
        let _ =
            writeln!(io::stderr(), "That belongs in {}; `--write` puts it there.", path.display());
        return Ok(Verdict::Good);
    }

    let Edit { mut file, replaced } = edit(&plan, &writer, args.client)?;
    let hooks = HookPlan::make(config, args, &mut file)?;
    let is_changed = file.text() != plan.file.text();
    let mut backup = None;
    if is_changed {
        if !replaced.is_empty() {
            let mut record = ReplacedEntries::read(config)?;
            replaced.into_iter().for_each(|entry| record.add(config, plan.file, entry));
            record.write(config)?;
        }
        backup = replace_file(config, plan.file, &file)?;
    }
    let hook_files = hooks.apply(config)?;
    let has_single_entry = plan.gateway_entry.is_some()
        || scan.own.iter().any(|own| own.coverage == Coverage::AllNamespaces);
    for (server, action) in &plan.imported {
        if is_replaced(action) && !has_single_entry {
            leave_to_client(config, &server.namespace, &server.asked, &server.denied_by_project)?;
        }
    }
    writer.advise(plan.file);

    let out = &mut io::stdout().lock();
    if args.format.json {
        print_json(out, &plan, backup, hooks.to_json(&hook_files))?;
        return Ok(Verdict::Good);
    }
    let path = path.display();
    match backup {
        _ if !is_changed && hook_files.is_empty() => writeln!(out, "{path} needs no change.")?,
        _ if !is_changed => writeln!(out, "{path} needs no change. Restart the client.")?,
        Some(backup) => writeln!(
            out,
            "Wrote {path}; the earlier one is {}. Restart the client.",
            backup.display()
        )?,
        None => writeln!(out, "Wrote {path}. Restart the client.")?,
    }
    print_servers(out, &plan)?;
    hooks.print(out, &hook_files)?;
    Ok(Verdict::Good)
}

/// The names of the imported servers whose entries get a `wanted` action.
fn names(plan: &ConnectPlan<'_>, wanted: impl Fn(&EntryAction) -> bool) -> Vec<String> {
    let servers = plan.imported.iter().filter(|(_, action)| wanted(action));
    servers.map(|(server, _)| server.entry.name.clone()).collect()
}

fn is_replaced(action: &EntryAction) -> bool {
    matches!(
        action,
        EntryAction::Removed | EntryAction::Redirected | EntryAction::OverriddenLocally
    )
}

fn print_json(
    out: &mut impl Write,
    plan: &ConnectPlan<'_>,
    backup: Option<PathBuf>,
    hooks: Value,
) -> io::Result<()> {
    let mut bypassing = names(plan, |action| !is_replaced(action));
    bypassing.extend(plan.not_imported.iter().cloned());
    let report = json!({
        "file": plan.file.path.to_string_lossy(),
        "backup": backup.as_ref().map(|file| file.to_string_lossy()),
        "removed": names(plan, is_replaced),
        "bypassing": bypassing,
        "hooks": hooks,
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
    section(out, "Added", plan.added.iter().map(|(_, name)| name.clone()))?;
    let unserved = "Imported for another client or project, and not served to this one";
    section(out, unserved, plan.unserved.iter().cloned())?;
    section(
        out,
        "The client still reaches these past the gateway; `--replace` changes that",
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
