//! `approvals list`, `answer`, `approve` and `reject`.

use std::io::{self, IsTerminal, Write};
use std::time::SystemTime;

use futures_util::TryStreamExt;
use toolgate_config::Config;
use toolgate_engine::Preview;
use toolgate_ops::Operator;
use toolgate_ops::approvals::{
    self, ApprovalAnswer, ApprovalScope, Coverage, RulingError, Selection, ShownRequest,
};
use toolgate_server::http::operator_of_command;
use toolgate_store::{Approval, Decided, GrantScope, Ruling, RulingTarget, Store};
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict};
use crate::args::{ApprovalsCommand, OperatorArgs, RulingArgs};
use crate::error::Error;
use crate::output::{counted, wants_colour};
use crate::process::{with_store, with_store_interruptible};

const HOW_TO_ANSWER: &str =
    "Answer with `toolgate approvals approve ID` or `toolgate approvals reject ID`.";
const OPERATOR_KEY: &str = "TOOLGATE_OPERATOR_KEY";
const NONE_OPEN: &str = "No requests are open.";

pub fn approvals(config: &Config, command: ApprovalsCommand) -> CommandResult {
    match command {
        ApprovalsCommand::List { all, format } => with_store_interruptible(config, async |store| {
            list(config, store, all, format.json).await
        }),
        ApprovalsCommand::Answer(operator) => answer_each(config, &operator),
        ApprovalsCommand::Approve { args, scope } => rule(
            config,
            args,
            ApprovalAnswer::Approve { scope: scope.unwrap_or_default(), covers: None },
        ),
        ApprovalsCommand::Reject { args, reason } => {
            rule(config, args, ApprovalAnswer::Reject { reason, target: RulingTarget::Either })
        }
    }
}

/// The person whose credential is in the environment. Without one, it is whoever has the state
/// folder, under the name that they give.
async fn operator_of(
    config: &Config,
    store: &Store,
    args: Option<&OperatorArgs>,
) -> Result<Operator, Error> {
    let credential = std::env::var_os(OPERATOR_KEY).unwrap_or_default();
    let credential = credential.to_string_lossy();
    if credential.trim().is_empty() {
        return Ok(args.map_or_else(|| Operator::local(None), OperatorArgs::identity));
    }
    if args.is_some_and(|args| args.by.is_some()) {
        return Err(Error::Usage(format!("{OPERATOR_KEY} says who you are, so leave out --by")));
    }
    Ok(operator_of_command(&config.gateway, store, credential.trim()).await?)
}

fn rule(config: &Config, args: RulingArgs, answer: ApprovalAnswer) -> Result<Verdict, Error> {
    let RulingArgs { id, operator, format } = args;
    let decided = with_store(config, async |store| {
        let operator = operator_of(config, store, Some(&operator)).await?;
        Ok(approvals::rule(config, store, &id, answer, &operator).await?)
    })?;
    let line = if format.json {
        decided.to_json().to_string()
    } else {
        format!("{}: {}", decided.approval.ask.tool, describe(&decided))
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
        let operator = operator_of(config, store, Some(operator)).await?;
        let open = approvals::list_shown(config, store, Selection::Open, &operator).await?;
        Ok(open.try_collect().await?)
    })?;
    if open.is_empty() {
        writeln!(out, "{NONE_OPEN}")?;
    }
    let mut answered = Vec::new();
    // The newest is the one whose call is still waiting.
    for request in open.iter().rev() {
        if !answered.contains(&request.approval.id) {
            print(out, request)?;
            answered.extend(answer_one(out, config, operator, &request.approval.id)?);
        }
    }
    Ok(Verdict::Good)
}

/// Asks until the request is decided or skipped. Returns the ids of the others that this closed.
fn answer_one(
    out: &mut impl Write,
    config: &Config,
    operator: &OperatorArgs,
    id: &str,
) -> Result<Vec<String>, Error> {
    while let Some(mut answer) = read_answer(out)? {
        if let ApprovalAnswer::Approve { scope, covers } = &mut answer
            && !matches!(scope, ApprovalScope::Once)
        {
            let covered = with_store(config, async |store| {
                let operator = operator_of(config, store, Some(operator)).await?;
                Ok(approvals::covered_by(config, store, id, *scope, &operator).await)
            })?;
            // If it cannot be told, the ruling is refused too, and says why.
            let covered = covered.unwrap_or_default();
            if !confirm(out, &covered)? {
                continue;
            }
            *covers = Some(covered.covers.into_iter().map(|request| request.id).collect());
        }
        let ruled = with_store(config, async |store| {
            let operator = operator_of(config, store, Some(operator)).await?;
            Ok(approvals::rule(config, store, id, answer, &operator).await)
        })?;
        match ruled {
            Ok(decided) => {
                writeln!(out, "{}\n", printable(&describe(&decided)))?;
                return Ok(decided.answered.into_iter().map(|request| request.id).collect());
            }
            Err(RulingError::Store(cause)) => return Err(cause.into()),
            Err(refusal) => {
                let may_try_again =
                    matches!(refusal, RulingError::TooWide(_) | RulingError::CoversMore(_));
                writeln!(out, "Not done: {}.", printable(&Error::from(refusal).to_string()))?;
                if !may_try_again {
                    break;
                }
            }
        }
    }
    Ok(Vec::new())
}

/// `None` leaves the request open.
fn read_answer(out: &mut impl Write) -> io::Result<Option<ApprovalAnswer>> {
    let approve = |scope| ApprovalAnswer::Approve { scope, covers: None };
    loop {
        let line = prompt(out, "Allow [o]nce, for this [r]un, [a]lways, or [n]ot? Enter skips it")?;
        return Ok(Some(match line.to_lowercase().as_str() {
            "" => return Ok(None),
            "o" | "once" | "y" | "yes" => approve(ApprovalScope::Once),
            "r" | "run" => approve(ApprovalScope::Run),
            "a" | "always" => approve(ApprovalScope::Always),
            "n" | "no" | "not" => {
                let reason = prompt(out, "Why not? The model is told. Enter gives no reason")?;
                ApprovalAnswer::Reject { reason: Some(reason), target: RulingTarget::Request }
            }
            _ => continue,
        }));
    }
}

/// Asks first if an approval would let more pass at once than the call that was shown.
fn confirm(
    out: &mut impl Write,
    Coverage { waiting_calls, covers }: &Coverage,
) -> io::Result<bool> {
    if *waiting_calls <= 1 && covers.is_empty() {
        return Ok(true);
    }
    if *waiting_calls > 1 {
        writeln!(out, "{waiting_calls} such calls are waiting, and all would run.")?;
    }
    if !covers.is_empty() {
        writeln!(out, "That also answers {}:", counted(covers.len(), "other request"))?;
    }
    for request in covers {
        writeln!(out, "  {}  {} waiting  {}", request.id, request.waiting_calls, request.gist)?;
    }
    Ok(matches!(prompt(out, "Go on? [y/N]")?.to_lowercase().as_str(), "y" | "yes"))
}

fn prompt(out: &mut impl Write, question: &str) -> io::Result<String> {
    write!(out, "{question}: ")?;
    out.flush()?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(line.trim().to_owned())
}

async fn list(config: &Config, store: &Store, all: bool, as_json: bool) -> CommandResult {
    let operator = operator_of(config, store, None).await?;
    let out = &mut io::stdout().lock();
    let selection = if all { Selection::All } else { Selection::Open };
    let mut requests = approvals::list_shown(config, store, selection, &operator).await?;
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
    let ShownRequest { approval, arguments, preview, waiting_calls, is_suspended } = request;
    let Approval { id, ask, .. } = approval;
    writeln!(out, "{id}  {}", printable(&ask.tool))?;
    let waits = match waiting_calls {
        _ if *is_suspended => "; it or its tool is suspended".to_owned(),
        0 => String::new(),
        calls => format!("; {} waiting", counted(*calls, "call")),
    };
    let caller = format!("{}, in run {}{waits}", ask.principal, ask.run);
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

/// The request's state, and what else the ruling has done.
fn describe(decided: &Decided) -> String {
    let mut words = status(&decided.approval);
    if let Some(name) = &decided.taken_back_from {
        words += &format!("; this takes back the approval of {name}");
    }
    if !decided.answered.is_empty() {
        let ids = Vec::from_iter(decided.answered.iter().map(|request| request.id.as_str()));
        let requests = counted(ids.len(), "other request");
        words += &format!("; this also answers {requests}: {}", ids.join(", "));
    }
    words
}

fn status(approval: &Approval) -> String {
    let until = time(approval.expires_at);
    let by = approvers_of(approval);
    let calls = match (approval.ask.is_for_arguments(), approval.is_for_destinations()) {
        (true, _) => "these arguments",
        (false, true) => "this target",
        (false, false) => "any arguments",
    };
    match approval.ruling {
        None => {
            let mut status = format!("open until {until}");
            if !by.is_empty() {
                status += &format!("; approved by {by}");
            }
            if let Some(people) = approval.waiting_for() {
                status += &format!("; needs {people}");
            }
            status
        }
        Some(Ruling::Rejected) => {
            let name = approval.decided_by.as_deref().unwrap_or_default();
            let by = marked(name, approval.is_authenticated == Some(true));
            match &approval.rejection_reason {
                Some(reason) => format!("rejected by {by}: {reason}"),
                None => format!("rejected by {by}"),
            }
        }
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

fn approvers_of(approval: &Approval) -> String {
    let people = approval.approved_by();
    if people.is_empty() {
        // Earlier versions kept only the one name.
        return approval.decided_by.clone().unwrap_or_default();
    }
    Vec::from_iter(people.iter().map(|one| marked(&one.name, one.authenticated))).join(" and ")
}

/// The mark comes first, where a name that was typed cannot put it.
fn marked(name: &str, is_authenticated: bool) -> String {
    if is_authenticated { format!("authenticated {name}") } else { name.to_owned() }
}

fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
