//! The options of the `ledger` commands.

use std::path::PathBuf;
use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Subcommand, ValueEnum};
use toolgate_core::CallState;
use toolgate_ops::audit::{EntryKind, entry_filter};
use toolgate_store::{Cursor, CursorError, EntryFilter, Filter, parse_time};

use crate::args::{FormatArgs, OperatorArgs};
use crate::error::Error;

#[derive(Debug, Subcommand)]
pub enum LedgerCommand {
    /// List the latest calls, oldest first
    List(ListArgs),
    /// List the latest runs with what they did, oldest first
    Runs(RunsArgs),
    /// Write calls as JSON Lines or CSV, or calls and events as OCSF or signed
    Export(ExportArgs),
    /// Write calls and events in the ledger's order, each with a cursor to go on from
    Stream(StreamArgs),
    /// List the latest changes of settings and definitions, logins, suspensions and rulings
    Events(EventsArgs),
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
    Verify(VerifyArgs),
    /// Print the end of the chain, to be kept somewhere else
    Head {
        /// Sign it with the `signing_key` of `[ledger]`
        #[arg(long, visible_alias = "sign")]
        signed: bool,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Print the public key by which signed heads and exports are verified
    Key {
        /// First make the file that `signing_key` of `[ledger]` names
        #[arg(long)]
        new: bool,
    },
    /// Remove the oldest entries, and leave the rest verifiable
    Prune(PruneArgs),
    /// Move the ledger and all other state from SQLite to the PostgreSQL of `[store]`
    Migrate(FormatArgs),
}

/// Whose calls are wanted, and from when.
#[derive(Debug, clap::Args)]
pub struct PeriodArgs {
    /// From this time: today, yesterday, a span such as 2h, a date (UTC), or an RFC 3339 time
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
}

/// The filters that calls and events have in common.
#[derive(Debug, clap::Args)]
pub struct CommonFilterArgs {
    #[command(flatten)]
    period: PeriodArgs,
    /// As NAMESPACE__name, or a glob; `list` also takes a part of a name
    #[arg(long)]
    tool: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct FilterArgs {
    #[command(flatten)]
    common: CommonFilterArgs,
    /// Only the calls of this group's members; may be repeated
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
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

impl From<PeriodArgs> for Filter {
    fn from(PeriodArgs { since, until, run, principal }: PeriodArgs) -> Self {
        Self { since, until, run, principal, ..Self::default() }
    }
}

impl From<CommonFilterArgs> for Filter {
    fn from(CommonFilterArgs { period, tool }: CommonFilterArgs) -> Self {
        Self { tool, ..period.into() }
    }
}

impl From<FilterArgs> for Filter {
    fn from(FilterArgs { common, groups, state, code }: FilterArgs) -> Self {
        let codes = code.iter().map(|code| code.trim().to_ascii_lowercase()).collect();
        let groups = (!groups.is_empty()).then_some(groups);
        Self { states: state, codes, groups, ..common.into() }
    }
}

/// Which entries are wanted, where there are both calls and events.
#[derive(Debug, clap::Args)]
pub struct EntryArgs {
    /// Begin after this cursor or head, or `now`
    #[arg(long, visible_alias = "cursor", value_name = "CURSOR", value_parser = parse_start)]
    pub after: Option<Start>,
    /// Only calls, or only events
    #[arg(long = "kind", value_name = "KIND", ignore_case = true)]
    entry_kind: Option<KindName>,
    /// Only these events, with commas
    #[arg(long = "event", value_name = "NAME", value_delimiter = ',')]
    events: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Start {
    Now,
    After(Cursor),
}

fn parse_start(text: &str) -> Result<Start, CursorError> {
    if text == "now" { Ok(Start::Now) } else { text.parse().map(Start::After) }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum KindName {
    #[value(alias = "calls")]
    Call,
    #[value(alias = "events")]
    Event,
}

impl EntryArgs {
    pub fn is_given(&self) -> bool {
        self.after.is_some() || self.entry_kind.is_some() || !self.events.is_empty()
    }

    pub fn filter(&self, fields: FilterArgs) -> Result<EntryFilter, Error> {
        let kind = self.entry_kind.map(|kind| match kind {
            KindName::Call => EntryKind::Call,
            KindName::Event => EntryKind::Event,
        });
        entry_filter(fields.into(), kind, &self.events).map_err(|why| Error::Usage(why.to_string()))
    }
}

#[derive(Debug, clap::Args)]
pub struct StreamArgs {
    #[arg(long = "format", value_name = "FORMAT", ignore_case = true, conflicts_with = "json")]
    #[arg(default_value = "jsonl")]
    pub kind: StreamKind,
    /// Then go on writing entries as they are recorded
    #[arg(short, long)]
    pub follow: bool,
    /// Keep the cursor in this file, and go on from it. --after counts only until it has one
    #[arg(long, value_name = "FILE")]
    pub cursor_file: Option<PathBuf>,
    /// Append to this file in place of stdout, and go on from its last line
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Stop after this many; 0 for all
    #[arg(long, default_value_t = 0)]
    pub limit: u32,
    #[command(flatten)]
    pub entries: EntryArgs,
    #[command(flatten)]
    pub filter: FilterArgs,
    #[command(flatten)]
    pub json: FormatArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum StreamKind {
    #[value(alias = "json")]
    Jsonl,
    Ocsf,
}

#[derive(Debug, clap::Args)]
pub struct EventsArgs {
    /// How many; 0 for all
    #[arg(long, default_value_t = 50)]
    pub limit: u32,
    /// Then go on printing events as they are recorded
    #[arg(short, long)]
    pub follow: bool,
    /// Only these events, with commas
    #[arg(long = "event", visible_alias = "name", value_name = "NAME", value_delimiter = ',')]
    pub events: Vec<String>,
    #[command(flatten)]
    pub filter: CommonFilterArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct VerifyArgs {
    /// Also that the chain still holds this head from `ledger head`, given as text or as a file
    #[arg(long)]
    pub head: Option<String>,
    /// Check this file from `ledger export --signed`, or - for stdin. It needs no gateway.toml
    #[arg(long, value_name = "FILE", requires = "keys")]
    pub export: Option<PathBuf>,
    /// The public key from `ledger key`, to check signatures with; may be repeated
    #[arg(long = "key", value_name = "FILE")]
    pub keys: Vec<PathBuf>,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct ListArgs {
    /// How many; 0 for all
    #[arg(long, default_value_t = 50)]
    pub limit: u32,
    /// Then go on printing calls as they are recorded
    #[arg(short, long)]
    pub follow: bool,
    /// Only calls whose error has these words, or is quoted in them
    #[arg(long, value_name = "WORDS")]
    pub error: Option<String>,
    #[command(flatten)]
    pub filter: FilterArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Debug, clap::Args)]
pub struct RunsArgs {
    /// How many; 0 for all
    #[arg(long, default_value_t = 20)]
    pub limit: usize,
    #[command(flatten)]
    pub period: PeriodArgs,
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
    /// Calls and events as signed JSON Lines, which `ledger verify --export` checks
    #[arg(long, visible_alias = "sign")]
    pub signed: bool,
    #[command(flatten)]
    pub entries: EntryArgs,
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
    Ocsf,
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
