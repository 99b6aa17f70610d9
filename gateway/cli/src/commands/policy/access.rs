//! `policy access`.

use std::io::{self, BufWriter, Write};

use toolgate_catalog::Lock;
use toolgate_config::Config;
use toolgate_ops::policy::ExplainError;
use toolgate_ops::policy::access::{Access, AccessError, AccessQuery, AccessReview, AccessRow};
use toolgate_policy::Trust;
use toolgate_wire::text::printable;

use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict};
use crate::error::Error;
use crate::output::Columns;
use crate::process::with_store_if_any;
use crate::spreadsheet::Spreadsheet;
use crate::survey::survey;

const TABLE_COLUMNS: [&str; 5] = ["PRINCIPAL", "GROUPS", "TOOL", "ACCESS", "DECIDED BY"];
const CSV_COLUMNS: [&str; 10] = [
    "principal",
    "groups",
    "last_seen",
    "tool",
    "effect",
    "access",
    "decision",
    "rule",
    "reason",
    "exceptions",
];
/// The rows that the table's columns are fitted to before any is printed.
const FITTED_ROWS: usize = 2000;

#[derive(Debug, clap::Args)]
pub struct AccessArgs {
    /// Only these tools, by name or glob
    #[arg(value_name = "TOOL")]
    tools: Vec<String>,
    /// Only this principal; may be repeated
    #[arg(long = "principal", value_name = "NAME")]
    principals: Vec<String>,
    /// Answer for a member of this group, or with --principal count that in it; may be repeated,
    /// or be '' for none
    #[arg(long = "group", value_name = "GROUP")]
    groups: Option<Vec<String>>,
    /// Answer for each known group, in place of each principal
    #[arg(long, conflicts_with_all = ["principals", "groups"])]
    by_group: bool,
    /// Answer for calls under this agent's contract
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Leave out what is denied
    #[arg(long)]
    hide_denied: bool,
    /// Start the upstreams, to find the tools that would be withheld now
    #[arg(long)]
    live: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

pub fn run(config: &Config, lock: &Lock, args: AccessArgs, format: FormatArgs) -> CommandResult {
    let AccessArgs { tools, principals, groups, by_group, agent, hide_denied, live, csv } = args;
    if csv && format.json {
        return Err(Error::Usage("give only one of --csv and --json".into()));
    }
    let query = AccessQuery { tools, principals, groups, by_group, agent };
    let is_pinned = |name: &String| lock.namespaces.contains_key(name);
    let listings = if live { survey(config, |own| is_pinned(&own.name))? } else { Vec::new() };
    for (namespace, listing) in &listings {
        if let Err(cause) = listing {
            note(&format!("`{}` could not be asked, so its pins count: {cause}", namespace.name));
        }
    }
    for namespace in &config.namespaces {
        if !is_pinned(&namespace.name) && namespace.trust != Trust::Blocked {
            note(&format!(
                "`{}` is left out, as it has no pins; run `toolgate lock`",
                namespace.name
            ));
        }
    }
    let review = with_store_if_any(config, async |store| {
        AccessReview::prepare(config, lock, store, listings, query).await.map_err(explained)
    })?;

    let rows = || review.rows().filter(|row| !hide_denied || row.verdict.access != Access::Deny);
    let out = &mut BufWriter::new(io::stdout().lock());
    if format.json {
        for row in rows() {
            serde_json::to_writer(&mut *out, &row).map_err(io::Error::from)?;
            writeln!(out)?;
        }
    } else if csv {
        let mut sheet = Spreadsheet::new(&mut *out, &CSV_COLUMNS)?;
        rows().try_for_each(|row| sheet.write(csv_cells(&row)))?;
        sheet.finish()?;
    } else {
        let mut columns = Columns::default();
        rows().take(FITTED_ROWS).for_each(|row| columns.fit(&table_cells(&row)));
        columns.print(out, &TABLE_COLUMNS)?;
        rows().try_for_each(|row| columns.print(out, &table_cells(&row)))?;
    }
    out.flush()?;
    Ok(Verdict::Good)
}

fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}.", printable(text));
}

fn explained(error: AccessError) -> Error {
    match error {
        AccessError::Lock(error) => error.into(),
        AccessError::Store(error) | AccessError::Principal(ExplainError::Store(error)) => {
            error.into()
        }
        AccessError::Principal(ExplainError::NeverSeen(_)) => {
            Error::Usage(format!("{error} with --group"))
        }
        _ => Error::Usage(error.to_string()),
    }
}

fn groups_of(row: &AccessRow<'_>) -> String {
    let unknown = (!row.groups_known).then_some("(not known)");
    Vec::from_iter(row.groups.iter().map(String::as_str).chain(unknown)).join(", ")
}

fn table_cells(row: &AccessRow<'_>) -> [String; 5] {
    let verdict = &row.verdict;
    let mut decided_by = verdict.usual.rule.clone();
    if verdict.access == Access::Depends {
        let grounds = [&verdict.usual].into_iter().chain(&verdict.exceptions);
        let grounds = grounds.map(|one| format!("{} by {}", one.decision.as_str(), one.rule));
        decided_by = Vec::from_iter(grounds).join(", or ");
    }
    let groups = groups_of(row);
    [
        row.principal.unwrap_or("(any)").to_owned(),
        if groups.is_empty() { "-".into() } else { groups },
        row.tool.to_owned(),
        verdict.access.as_str().to_owned(),
        decided_by,
    ]
}

fn csv_cells(row: &AccessRow<'_>) -> [String; 10] {
    let usual = &row.verdict.usual;
    let exceptions = row.verdict.exceptions.iter();
    let exceptions =
        exceptions.map(|one| format!("{} by {}: {}", one.decision.as_str(), one.rule, one.reason));
    [
        row.principal.unwrap_or_default().to_owned(),
        groups_of(row),
        row.last_seen.unwrap_or_default().to_owned(),
        row.tool.to_owned(),
        row.effect.as_str().to_owned(),
        row.verdict.access.as_str().to_owned(),
        usual.decision.as_str().to_owned(),
        usual.rule.clone(),
        usual.reason.clone(),
        Vec::from_iter(exceptions).join("; "),
    ]
}
