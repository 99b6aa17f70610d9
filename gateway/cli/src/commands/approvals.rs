//! `approvals list`, `answer`, `approve` and `reject`.

use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use futures_util::TryStreamExt;
use toolgate_config::Config;
use toolgate_engine::Preview;
use toolgate_ops::approvals::{
    self, ApprovalAnswer, ApprovalScope, DiffSource, RulingError, ShownRequest,
};
use toolgate_store::{Approval, GrantScope, Ruling, Store};
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict};
use crate::args::{ApprovalsCommand, OperatorArgs, RulingArgs};
use crate::error::Error;
use crate::output::wants_colour;
use crate::process::{with_store, with_store_interruptible};

const HOW_TO_ANSWER: &str =
    "Answer with `toolgate approvals approve ID` or `toolgate approvals reject ID`.";
const NONE_OPEN: &str = "No requests are open.";

pub fn approvals(config: &Config, command: ApprovalsCommand) -> CommandResult {
    match command {
        ApprovalsCommand::List { all, format } => {
            with_store_interruptible(config, async |store| list(store, all, format.json).await)
        }
        ApprovalsCommand::Answer(operator) => answer_each(config, &operator),
        ApprovalsCommand::Approve { args, scope } => {
            rule(config, args, ApprovalAnswer::Approve(scope.unwrap_or_default()))
        }
        ApprovalsCommand::Reject(args) => rule(config, args, ApprovalAnswer::Reject),
    }
}

fn rule(config: &Config, args: RulingArgs, answer: ApprovalAnswer) -> Result<Verdict, Error> {
    let RulingArgs { id, operator, format } = args;
    let approval = with_store(config, async |store| {
        Ok(approvals::rule(config, store, &id, answer, &operator.identity()).await?)
    })?;
    let line = if format.json {
        approval.to_json().to_string()
    } else {
        format!("{}: {}", approval.ask.tool, status(&approval))
    };
    writeln!(io::stdout(), "{}", printable(&line))?;
    Ok(Verdict::Good)
}

fn answer_each(config: &Config, operator: &OperatorArgs) -> CommandResult {
    if !io::stdin().is_terminal() {
        return Err(Error::Usage(format!("`approvals answer` needs a terminal. {HOW_TO_ANSWER}")));
    }
    let out = &mut io::stdout();
    let open: Vec<_> = with_store(config, async |store| {
        Ok(approvals::list_with_diffs(store, false, DiffSource::Files).try_collect().await?)
    })?;
    if open.is_empty() {
        writeln!(out, "{NONE_OPEN}")?;
    }
    // The newest is the one whose call is still waiting.
    for request @ ShownRequest { approval, .. } in open.iter().rev() {
        print(out, request)?;
        while let Some(answer) = read_answer(out)? {
            let operator = operator.identity();
            let ruled = with_store(config, async |store| {
                Ok(approvals::rule(config, store, &approval.id, answer, &operator).await)
            })?;
            match ruled {
                Ok(ruled) => writeln!(out, "{}\n", printable(&status(&ruled)))?,
                Err(RulingError::Store(cause)) => return Err(cause.into()),
                Err(refusal) => {
                    writeln!(out, "Not done: {refusal}.")?;
                    if matches!(refusal, RulingError::TooWide(_)) {
                        continue;
                    }
                }
            }
            break;
        }
    }
    Ok(Verdict::Good)
}

/// `None` leaves the request open.
fn read_answer(out: &mut impl Write) -> io::Result<Option<ApprovalAnswer>> {
    loop {
        write!(out, "Allow [o]nce, for this [r]un, [a]lways, or [n]ot? Enter skips it: ")?;
        out.flush()?;
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        return Ok(Some(match line.trim().to_lowercase().as_str() {
            "" => return Ok(None),
            "o" | "once" | "y" | "yes" => ApprovalAnswer::Approve(ApprovalScope::Once),
            "r" | "run" => ApprovalAnswer::Approve(ApprovalScope::Run),
            "a" | "always" => ApprovalAnswer::Approve(ApprovalScope::Always),
            "n" | "no" | "not" => ApprovalAnswer::Reject,
            _ => continue,
        }));
    }
}

async fn list(store: &Store, all: bool, as_json: bool) -> CommandResult {
    let out = &mut io::stdout().lock();
    let mut requests = approvals::list_with_diffs(store, all, DiffSource::Files);
    let mut is_empty = true;
    while let Some(request) = requests.try_next().await? {
        is_empty = false;
        if as_json {
            writeln!(out, "{}", request.to_json())?;
        } else {
            print(out, &request)?;
        }
    }
    if !as_json {
        writeln!(out, "{}", if is_empty { NONE_OPEN } else { HOW_TO_ANSWER })?;
    }
    Ok(Verdict::Good)
}

/// The arguments are shown whole, since a part that is cut off could be the part that matters.
fn print(out: &mut impl Write, request: &ShownRequest) -> io::Result<()> {
    let ShownRequest { approval, arguments, preview } = request;
    let Approval { id, ask, .. } = approval;
    writeln!(out, "{id}  {}", printable(&ask.tool))?;
    let caller = format!("{}, in run {}", ask.principal, ask.run);
    for (label, text) in [
        ("arguments", arguments),
        ("caller", &caller),
        ("reason", &ask.reason),
        ("state", &status(approval)),
    ] {
        writeln!(out, "  {label:9}  {}", printable(text))?;
    }
    if let Some(preview) = preview {
        print_diff(out, preview)?;
    }
    writeln!(out)
}

/// A diff's hidden characters are escapes already. Its lines are indented, so that none can pass
/// for the start of another request.
fn print_diff(out: &mut impl Write, preview: &Preview) -> io::Result<()> {
    for note in &preview.notes {
        writeln!(out, "  {:9}  {note}", "diff")?;
    }
    writeln!(out)?;
    let has_colour = wants_colour(&io::stdout());
    for line in preview.diff.lines() {
        match line.chars().next() {
            Some('+') if has_colour => writeln!(out, "    \x1b[32m{line}\x1b[0m")?,
            Some('-') if has_colour => writeln!(out, "    \x1b[31m{line}\x1b[0m")?,
            _ => writeln!(out, "    {line}")?,
        }
    }
    Ok(())
}

fn status(approval: &Approval) -> String {
    let by = approval.decided_by.as_deref().unwrap_or_default();
    let until = time(approval.expires_at);
    let calls = if approval.is_for_destinations() { "this target" } else { "any arguments" };
    match approval.ruling {
        None => format!("open until {until}"),
        Some(Ruling::Rejected) => format!("rejected by {by}"),
        Some(Ruling::Approved(GrantScope::Once)) => {
            format!("approved by {by} for one call, until {until}")
        }
        Some(Ruling::Approved(GrantScope::Run)) => {
            format!("approved by {by} for {calls} in this run, until {until}")
        }
        Some(Ruling::Approved(GrantScope::Time)) => {
            format!("approved by {by} for {calls}, until {until}")
        }
        Some(Ruling::Approved(GrantScope::Always)) => {
            format!("approved by {by} for {calls}, always; `approvals reject` takes it back")
        }
    }
}

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
