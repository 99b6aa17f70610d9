//! `ledger export`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use futures_util::TryStreamExt;
use toolgate_config::Config;
use toolgate_core::{CallRecord, Code, Stage};
use toolgate_ops::audit;
use toolgate_ops::audit::signing::SigningKey;
use toolgate_policy::{Action, Effect};
use toolgate_store::{EntryFilter, EntryQuery, Filter, LedgerReader};

use super::args::{ExportArgs, ExportKind, Start};
use super::chain::no_ledger;
use super::pages::{Pages, cursor_at};
use super::{counted_entries, open_for_queries};
use crate::error::Error;
use crate::output::counted;
use crate::progress::ProgressLine;
use crate::spreadsheet::Spreadsheet;

const ONLY_CALLS: &str = "--after, --kind and --event go with --signed or --format ocsf, as other \
    exports have only calls; `toolgate ledger stream` writes calls and events as JSON Lines";
const COLUMNS: [&str; 17] = [
    "id",
    "started_at",
    "run",
    "step",
    "principal",
    "client",
    "tool",
    "state",
    "code",
    "effect",
    "decision",
    "rule",
    "stage",
    "attempts",
    "duration_us",
    "message",
    "arguments",
];

/// What is to be written.
enum Export {
    Calls(Filter),
    CallsAsCsv(Filter),
    Ocsf(Option<Start>, EntryFilter),
    Signed(Option<Start>, EntryFilter, SigningKey),
}

impl Export {
    fn of(config: &Config, args: ExportArgs) -> Result<Self, Error> {
        let ExportArgs { kind, output, signed, entries, filter, json } = args;
        let ending = output.as_ref().and_then(|file| file.extension());
        let is_named_csv = ending.is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
        let default = if is_named_csv && !json.json { ExportKind::Csv } else { ExportKind::Jsonl };
        Ok(match kind.unwrap_or(default) {
            ExportKind::Jsonl if signed => {
                let filter = entries.filter(filter)?;
                Self::Signed(entries.after, filter, SigningKey::of(&config.gateway)?)
            }
            _ if signed => return Err(Error::Usage("only JSON Lines can be signed".into())),
            ExportKind::Ocsf => {
                let filter = entries.filter(filter)?;
                Self::Ocsf(entries.after, filter)
            }
            _ if entries.is_given() => return Err(Error::Usage(ONLY_CALLS.into())),
            ExportKind::Jsonl => Self::Calls(filter.into()),
            ExportKind::Csv => Self::CallsAsCsv(filter.into()),
        })
    }
}

pub async fn run(out: &mut impl Write, config: &Config, args: ExportArgs) -> Result<(), Error> {
    let output = args.output.clone();
    let export = Export::of(config, args)?;
    let Some(file) = output else { return write(out, config, export).await.map(drop) };
    let unwritable =
        |error: io::Error| Error::NotEdited { file: file.clone(), cause: error.to_string() };
    // A link, a pipe or a device such as /dev/stdout must not be replaced.
    if file.symlink_metadata().is_ok_and(|about| !about.is_file()) {
        let target = File::options().write(true).truncate(true).open(&file).map_err(unwritable)?;
        return write(&mut BufWriter::new(target), config, export).await.map(drop);
    }
    // An export that fails leaves an earlier one as it was. Like the ledger, the file is for its
    // owner only.
    let draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new("."))).map_err(
        |error| match error.kind() {
            io::ErrorKind::NotFound => unwritable(io::Error::other("its folder does not exist")),
            kind => unwritable(kind.into()),
        },
    )?;
    let written = write(&mut BufWriter::new(draft.as_file()), config, export).await?;
    draft.persist(&file).map_err(|failure| unwritable(failure.error))?;
    Ok(writeln!(out, "Wrote {written} to {}.", file.display())?)
}

/// Returns how much was written, in words.
async fn write(out: &mut impl Write, config: &Config, export: Export) -> Result<String, Error> {
    let ledger = open_for_queries(config).await?;
    let written = match export {
        Export::Calls(filter) => {
            let write_line = |call: &CallRecord| writeln!(out, "{}", call.to_json());
            counted(each_call(ledger, filter, write_line).await?, "call")
        }
        Export::CallsAsCsv(filter) => {
            let mut table = Spreadsheet::new(&mut *out, &COLUMNS)?;
            let count = each_call(ledger, filter, |call| table.write(cells(call))).await?;
            table.finish()?;
            counted(count, "call")
        }
        Export::Ocsf(start, filter) => {
            let pages = Pages::new(config, ledger, start, filter).await?;
            counted_entries(write_ocsf(out, pages).await?)
        }
        Export::Signed(start, filter, key) => {
            let ledger = ledger.ok_or_else(|| no_ledger(config))?;
            let query = EntryQuery::after(cursor_at(Some(&ledger), start).await?, filter);
            let mut line = ProgressLine::new("Exporting");
            let progress = |count| line.show(|| counted_entries(count));
            counted_entries(audit::export::write(out, &ledger, &key, query, progress).await?)
        }
    };
    out.flush()?;
    Ok(written)
}

async fn write_ocsf(out: &mut impl Write, mut pages: Pages<'_>) -> Result<usize, Error> {
    let mut progress = ProgressLine::new("Exporting");
    let mut count = 0;
    while let Some(page) = pages.next().await? {
        for entry in &page.entries {
            writeln!(out, "{}", audit::ocsf::line(entry))?;
        }
        count += page.entries.len();
        progress.show(|| counted_entries(count));
    }
    Ok(count)
}

async fn each_call(
    ledger: Option<LedgerReader>,
    filter: Filter,
    mut write: impl FnMut(&CallRecord) -> io::Result<()>,
) -> Result<usize, Error> {
    let Some(ledger) = ledger else { return Ok(0) };
    let mut progress = ProgressLine::new("Exporting");
    let mut calls = ledger.calls(filter, None);
    let mut count = 0;
    while let Some(call) = calls.try_next().await? {
        count += 1;
        progress.show(|| counted(count, "call"));
        write(&call)?;
    }
    Ok(count)
}

fn cells(call: &CallRecord) -> [Cow<'_, str>; 17] {
    fn text(text: &Option<impl AsRef<str>>) -> Cow<'_, str> {
        text.as_ref().map_or("", AsRef::as_ref).into()
    }
    let detail = &call.detail;
    let number = |number: Option<String>| number.unwrap_or_default().into();
    let word = |word: Option<&'static str>| word.unwrap_or_default().into();
    [
        (&call.id).into(),
        humantime::format_rfc3339_micros(call.started_at).to_string().into(),
        (&call.run).into(),
        number(call.step.map(|step| step.to_string())),
        (&call.principal).into(),
        text(&call.client),
        (&call.tool).into(),
        call.state.as_str().into(),
        word(call.code.map(Code::as_str)),
        word(detail.effect.map(Effect::as_str)),
        word(detail.decision.map(Action::as_str)),
        text(&detail.rule),
        word(detail.stage.map(Stage::as_str)),
        detail.attempts.len().to_string().into(),
        number(detail.duration_us.map(|us| us.to_string())),
        text(&detail.message),
        text(&call.arguments),
    ]
}
