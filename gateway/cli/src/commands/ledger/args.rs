//! The options of the `ledger` commands.

use std::path::PathBuf;
use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Subcommand, ValueEnum};
use toolgate_core::CallState;
use toolgate_store::{Filter, parse_time};

use crate::args::{FormatArgs, OperatorArgs};

#[derive(Debug, Subcommand)]
pub enum LedgerCommand {
    /// List the latest calls, oldest first
    List(ListArgs),
    /// Write calls as JSON Lines or CSV
    Export(ExportArgs),
    /// List the latest reloads, changes of definitions, suspensions and rulings
    Events {
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: u32,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Print a result that was kept as an artifact
    Artifact {
        /// The artifact's id, or its call's
        id: String,
    },
    /// Show what a run changed or may have changed, and what would undo it
    Changes {
        run: String,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Record how an uncertain call ended, once you have checked
    Resolve(ResolveArgs),
    /// Check that no entry has been edited, removed or reordered
    Verify {
        /// Also that the chain still holds this head from `ledger head`, given as text or as a
        /// file
        #[arg(long)]
        head: Option<String>,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Print the end of the chain, to be kept somewhere else
    Head(FormatArgs),
    /// Remove the oldest entries, and leave the rest verifiable
    Prune(PruneArgs),
    /// Move the ledger and all other state from SQLite to the PostgreSQL of `[store]`
    Migrate(FormatArgs),
}

#[derive(Debug, clap::Args)]
pub struct FilterArgs {
    /// From this time: a span such as 2h or 7d, a date (UTC), or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Only this run's
    #[arg(long)]
    run: Option<String>,
    /// Only this principal's
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// As NAMESPACE__name, or a glob
    #[arg(long)]
    tool: Option<String>,
    /// One or more, with commas
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = state_parser())]
    state: Vec<CallState>,
    /// One or more error codes, with commas
    #[arg(long, value_delimiter = ',')]
    code: Vec<String>,
}

fn state_parser() -> impl TypedValueParser<Value = CallState> {
    PossibleValuesParser::new(CallState::ALL.map(CallState::as_str))
        .try_map(|word| CallState::parse(&word).ok_or("unknown"))
}

impl From<FilterArgs> for Filter {
    fn from(FilterArgs { since, until, run, principal, tool, state, code }: FilterArgs) -> Self {
        let codes = code.iter().map(|code| code.trim().to_ascii_lowercase()).collect();
        Self {
            since,
            until,
            before: None,
            run,
            principal,
            tool,
            states: state,
            codes,
            groups: None,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct ListArgs {
    /// How many; 0 for all
    #[arg(long, default_value_t = 50)]
    pub limit: u32,
    /// Then go on printing calls as they are recorded
    #[arg(short, long)]
    pub follow: bool,
    #[command(flatten)]
    pub filter: FilterArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// [default: csv for a FILE that ends in .csv, else jsonl]
    #[arg(long = "format", value_name = "FORMAT", ignore_case = true, conflicts_with = "json")]
    pub kind: Option<ExportKind>,
    /// In place of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub filter: FilterArgs,
    #[command(flatten)]
    pub json: FormatArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExportKind {
    #[value(alias = "json")]
    Jsonl,
    Csv,
}

#[derive(Debug, clap::Args)]
pub struct PruneArgs {
    /// A span such as 90d, a date (UTC), or an RFC 3339 time [default: the `retention` of
    /// gateway.toml]
    #[arg(long, visible_alias = "older-than", value_name = "TIME", value_parser = parse_time)]
    pub before: Option<SystemTime>,
    /// Only say how many entries would go
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub operator: OperatorArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct ResolveArgs {
    pub id: String,
    /// Whether it took effect
    #[arg(long = "as", value_name = "OUTCOME", ignore_case = true)]
    pub outcome: OutcomeName,
    /// How you know
    #[arg(long)]
    pub note: Option<String>,
    #[command(flatten)]
    pub operator: OperatorArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum OutcomeName {
    Succeeded,
    Failed,
}
