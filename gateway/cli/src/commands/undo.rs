//! `undo`: shows what it would put back and what it cannot, asks, and does it.

use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use serde_json::{Value, json};
use toolgate_config::Config;
use toolgate_ops::reports::HistorySubject;
use toolgate_ops::undo::{self, Irreversible, LeftFile, Restoration, UndoPlan, Undone};
use toolgate_wire::text::{printable, visible_json};

use super::ledger::compensation_command;
use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::{FormatArgs, OperatorArgs};
use crate::error::Error;
use crate::output::{counted, section};
use crate::process::{with_store, with_store_interruptible};

/// A session has hundreds of commands, which would push its files off the screen.
const MAX_LISTED_CALLS: usize = 10;
const MAX_LISTED_IN_FOLDER: usize = 20;
const NEEDS_YES: &str =
    "nothing was changed, as there is no terminal to ask at; add --yes to do this";

#[derive(Debug, clap::Args)]
pub struct UndoArgs {
    /// A run, a call's id, or an error's text that holds one
    #[arg(value_name = "RUN|CALL")]
    id: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// For a run whose name several principals have used
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    #[command(flatten)]
    operator: OperatorArgs,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn undo(config: &Config, args: UndoArgs) -> CommandResult {
    let UndoArgs { id, yes, principal, operator, format } = args;
    let plan = with_store_interruptible(config, async |store| {
        Ok(undo::plan(config, store, &id, principal).await?)
    })?;
    let out = &mut io::stdout();
    // Output that nobody reads must not pass for an undo that was done.
    let unshown =
        |error| Error::Usage(format!("nothing was changed, as the plan cannot be shown: {error}"));
    let has_work = !plan.restorations.is_empty();
    let can_ask = !format.json && io::stdin().is_terminal();
    if !format.json {
        print_plan(out, config, &plan).map_err(unshown)?;
    }
    let mut undone = None;
    if has_work && (yes || (can_ask && confirm(&plan)?)) {
        let apply =
            async |store: &_| Ok(undo::apply(config, store, &plan, &operator.identity()).await?);
        undone = Some(with_store(config, apply)?);
    }

    let written = if format.json {
        writeln!(out, "{}", visible_json(&to_json(config, &plan, undone.as_ref()).to_string()))
    } else {
        print_outcome(out, &plan, undone.as_ref())
    };
    let is_done = match &undone {
        Some(undone) => undone.left.is_empty(),
        None if has_work && !can_ask => return Err(Error::Usage(NEEDS_YES.into())),
        None => !has_work && (plan.has_changed_files || plan.irreversible.is_empty()),
    };
    verdict_after_output(Verdict::good_if(is_done && plan.left.is_empty()), written)
}

/// Asks on stderr, so that the question is seen even if the plan is piped.
fn confirm(plan: &UndoPlan) -> io::Result<bool> {
    write!(io::stderr(), "\nPut {} back? [y/N] ", counted(plan.restorations.len(), "path"))?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
}

fn print_plan(out: &mut impl Write, config: &Config, plan: &UndoPlan) -> io::Result<()> {
    let kind = if plan.subject == HistorySubject::Run { "run" } else { "call" };
    writeln!(out, "Undo of the {kind} {}", printable(&plan.name))?;
    section(out, "To put back", restoration_lines(&plan.restorations).into_iter())?;
    print_left(out, &plan.left)?;

    let mut reasons = Vec::new();
    for Irreversible { reason, .. } in &plan.irreversible {
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    for reason in reasons {
        let calls = Vec::from_iter(plan.irreversible.iter().filter(|one| one.reason == *reason));
        let listed = calls.iter().take(MAX_LISTED_CALLS).map(|Irreversible { call, .. }| {
            let arguments = visible_json(call.arguments.as_deref().unwrap_or_default());
            format!("{}  {}  {arguments}", call.id, call.tool).trim_end().to_owned()
        });
        let more = calls.len().saturating_sub(MAX_LISTED_CALLS);
        let rest = (more > 0).then(|| format!("and {more} more, which --json lists"));
        section(out, &printable(&format!("Cannot undo {reason}")), listed.chain(rest))?;
    }

    let offers = plan.compensable.iter().filter_map(|call| {
        let compensation = call.detail.compensation.as_ref()?;
        let mut line = compensation_command(config, call, compensation);
        if !compensation.missing.is_empty() {
            line +=
                &format!("  # add `{}`, which no result gave", compensation.missing.join("`, `"));
        }
        Some(line)
    });
    section(out, "To compensate, run these yourself", offers)
}

/// A large folder that comes back or goes as a whole gets one line.
fn restoration_lines(restorations: &[Restoration]) -> Vec<String> {
    let is_whole_folder =
        |one: &&Restoration| one.from.is_folder() != one.to.is_folder() && one.verb() != "restore";
    let folders = restorations.iter().filter(is_whole_folder).map(|one| Path::new(&one.path));
    let folders = HashSet::<&Path>::from_iter(folders);
    let top_of = |path: &str| {
        Path::new(path).ancestors().skip(1).filter_map(|above| folders.get(above).copied()).last()
    };
    let mut sizes = HashMap::<&Path, usize>::new();
    for top in restorations.iter().filter_map(|one| top_of(&one.path)) {
        *sizes.entry(top).or_default() += 1;
    }
    sizes.retain(|_, size| *size > MAX_LISTED_IN_FOLDER);
    let line = |one: &Restoration| {
        let slash = if one.from.is_folder() || one.to.is_folder() { "/" } else { "" };
        let size = sizes.get(Path::new(&one.path));
        let within = size.map(|size| format!(", with {size} paths in it")).unwrap_or_default();
        format!("{:8}  {}{slash}{within}", one.verb(), one.path)
    };
    let is_listed =
        |one: &&Restoration| top_of(&one.path).is_none_or(|top| !sizes.contains_key(top));
    restorations.iter().filter(is_listed).map(line).collect()
}

fn print_left(out: &mut impl Write, left: &[LeftFile]) -> io::Result<()> {
    let lines = left.iter().flat_map(|LeftFile { path, call, obstacle, earlier_content }| {
        let kept = earlier_content.as_ref();
        let kept =
            kept.map(|file| format!("  what it held before {call} is in {}", file.display()));
        [format!("{path}: {obstacle}")].into_iter().chain(kept)
    });
    section(out, "Not put back", lines)
}

fn print_outcome(out: &mut impl Write, plan: &UndoPlan, undone: Option<&Undone>) -> io::Result<()> {
    if let Some(Undone { id, restored, left }) = undone {
        print_left(out, left)?;
        let restored = counted(restored.len(), "path");
        let left = match plan.left.len() + left.len() {
            0 => String::new(),
            count => format!(", and left {count}"),
        };
        return writeln!(out, "\nPut {restored} back{left}. To undo this: toolgate undo {id}");
    }
    if !plan.restorations.is_empty() || !plan.left.is_empty() {
        writeln!(out, "\nNothing was changed.")
    } else if !plan.undone_by.is_empty() {
        let undos = Vec::from_iter(plan.undone_by.iter().map(String::as_str)).join(" and ");
        writeln!(out, "\nIt is already undone, by {undos}.")
    } else if plan.has_changed_files {
        writeln!(out, "\nIt is already undone: the files are as they were before.")
    } else {
        writeln!(out, "\nThere is no file to put back.")
    }
}

/// `files` are those that were put back if `id` is set, and else those that would be.
fn to_json(config: &Config, plan: &UndoPlan, undone: Option<&Undone>) -> Value {
    let file = |one: &Restoration| {
        let Restoration { path, from, to, reverts } = one;
        json!({ "path": path, "action": one.verb(), "from": from, "to": to, "reverts": reverts })
    };
    let left = |LeftFile { path, call, obstacle, earlier_content }: &LeftFile| {
        let kept = earlier_content.as_ref().map(|file| file.to_string_lossy());
        let reason = obstacle.to_string();
        json!({ "path": path, "call": call, "reason": reason, "earlier_content": kept })
    };
    let irreversible = |Irreversible { call, reason }: &Irreversible| {
        let reason = reason.to_string();
        json!({ "call": call.id, "tool": call.tool, "reason": reason })
    };
    let compensations = plan.compensable.iter().filter_map(|call| {
        let compensation = call.detail.compensation.as_ref()?;
        let command = compensation_command(config, call, compensation);
        Some(json!({ "call": call.id, "compensation": compensation, "command": command }))
    });
    let files = undone.map_or(&plan.restorations, |undone| &undone.restored);
    let all_left = plan.left.iter().chain(undone.into_iter().flat_map(|undone| &undone.left));
    json!({
        "id": undone.map(|undone| &undone.id),
        "undoes": plan.name,
        "files": Value::from_iter(files.iter().map(file)),
        "left": Value::from_iter(all_left.map(left)),
        "cannot_undo": Value::from_iter(plan.irreversible.iter().map(irreversible)),
        "compensations": Value::from_iter(compensations),
        "already_undone_by": plan.undone_by,
    })
}
