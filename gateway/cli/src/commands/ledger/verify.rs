//! `ledger verify`, of the ledger itself or of a signed export.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use serde_json::json;
use toolgate_config::{Config, read_text_up_to};
use toolgate_ops::audit::heads::{self, HeadStanding, KeptHead, KeptHeadError};
use toolgate_ops::audit::signing::PublicKeys;
use toolgate_ops::audit::verify::{self, ExportReport, Problem};
use toolgate_store::{Cursor, Flaw, Head, LedgerReader, Verification};
use toolgate_wire::text::printable;

use super::args::VerifyArgs;
use super::chain::{ledger_location, open_existing};
use super::counted_entries;
use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict, verdict_after_output};
use crate::error::Error;
use crate::output::counted;
use crate::progress::ProgressLine;

/// A head for every minute of a year, from several replicas.
const MAX_HEADS_MIB: u64 = 512;

/// What has become of the given heads.
#[derive(Default)]
struct HeadReport {
    given: usize,
    /// Those before the last that have been pruned.
    pruned: usize,
    /// The lines of those before the last that the ledger does not hold.
    lost: Vec<usize>,
    has_unchecked_signatures: bool,
}

fn read_heads(given: Option<&str>, keys: &PublicKeys) -> Result<Vec<KeptHead>, Error> {
    let Some(given) = given else { return Ok(Vec::new()) };
    let unusable = |why: String| {
        Error::Usage(format!(
            "--head takes what `toolgate ledger head` prints, or a file that holds it: {why}"
        ))
    };
    let (name, text) = match Head::parse(given) {
        Some(_) => ("--head", given.to_owned()),
        None => {
            let text = read_text_up_to(Path::new(given), MAX_HEADS_MIB);
            (given, text.map_err(|error| unusable(format!("{given} cannot be read: {error}")))?)
        }
    };
    heads::read_kept(&text, keys).map_err(|error| match error {
        KeptHeadError::NoHead => unusable(format!("{name} holds something else")),
        KeptHeadError::NotAHead(line) => {
            unusable(format!("{name} holds something else on line {line}"))
        }
        _ => Error::Unreadable { file: name.into(), cause: error.to_string() },
    })
}

pub async fn ledger(out: &mut impl Write, config: &Config, args: VerifyArgs) -> CommandResult {
    let keys = PublicKeys::read(&args.keys)?;
    let mut kept = read_heads(args.head.as_deref(), &keys)?;
    let is_signed = kept.iter().any(|kept| kept.signed_at.is_some());
    if !keys.is_empty() && !is_signed {
        return Err(Error::Usage("--key goes with --export, or a --head that is signed".into()));
    }
    let mut heads = HeadReport {
        given: kept.len(),
        has_unchecked_signatures: is_signed && keys.is_empty(),
        ..HeadReport::default()
    };
    let last = kept.pop().map(|kept| kept.head);
    let ledger = if last.is_some() {
        Some(open_existing(config).await?)
    } else {
        LedgerReader::open(&config.gateway).await?
    };
    let report = match &ledger {
        Some(ledger) => {
            let report = ledger.verify(last, ProgressLine::new("Verifying").into_percentage());
            let report = report.await?;
            for earlier in kept {
                match heads::standing(ledger, &Cursor::from(&earlier.head)).await? {
                    HeadStanding::Held => {}
                    HeadStanding::Pruned => heads.pruned += 1,
                    HeadStanding::Lost => heads.lost.push(earlier.line),
                }
            }
            report
        }
        None if args.format.json => Verification::default(),
        None => {
            writeln!(out, "There is no ledger in {} yet.", ledger_location(config))?;
            return Ok(Verdict::Good);
        }
    };
    let written = print(out, &report, &heads, args.format).and_then(|()| out.flush());
    let is_good = report.flaws.is_empty() && heads.lost.is_empty();
    verdict_after_output(Verdict::good_if(is_good), written)
}

fn print(
    out: &mut impl Write,
    report: &Verification,
    heads: &HeadReport,
    format: FormatArgs,
) -> io::Result<()> {
    let Verification { entries, head, flaws, last, pruned, further_chains } = report;
    let mut problems: Vec<_> = flaws.iter().map(ToString::to_string).collect();
    problems.extend(heads.lost.first().map(|line| {
        format!(
            "the ledger does not hold {} from before the last, the first of them on line {line}: \
             it was shortened, rewritten or restored since",
            counted(heads.lost.len(), "head")
        )
    }));
    if format.json {
        let report = json!({
            "ok": problems.is_empty(),
            "entries": entries,
            "last": last,
            "pruned": pruned,
            "head": (*entries > 0).then_some(head),
            "problems": problems,
        });
        return writeln!(out, "{report}");
    }
    problems.iter().try_for_each(|problem| writeln!(out, "{}", printable(problem)))?;
    if flaws.iter().any(Flaw::is_alteration) || !heads.lost.is_empty() {
        return writeln!(out, "The ledger has been altered.");
    }
    if !flaws.is_empty() {
        return Ok(());
    }
    if *entries == 0 {
        return writeln!(out, "The ledger is empty.");
    }
    if *further_chains > 0 {
        writeln!(out, "The ledger is intact up to the head {head}.")?;
    } else {
        writeln!(out, "The ledger is intact up to entry {last}, whose hash is {head}.")?;
    }
    if *pruned > 0 && *further_chains > 0 {
        writeln!(out, "The oldest were pruned, {pruned} in all.")?;
    } else if *pruned > 0 {
        writeln!(out, "It begins at entry {}; those before were pruned.", pruned + 1)?;
    }
    print_heads(out, heads)
}

fn print_heads(out: &mut impl Write, heads: &HeadReport) -> io::Result<()> {
    let HeadReport { given, pruned, has_unchecked_signatures, .. } = heads;
    match (given, pruned) {
        (0, _) => {}
        (1, _) => writeln!(out, "It holds the given head.")?,
        (_, 0) => writeln!(out, "It holds all {given} given heads.")?,
        _ => writeln!(
            out,
            "It holds {} of the {given} given heads; the rest were pruned.",
            given - pruned
        )?,
    }
    if *has_unchecked_signatures {
        writeln!(out, "No signature was checked; give the public key with --key.")?;
    }
    Ok(())
}

/// It reads no configuration, so it runs on an auditor's own machine.
pub fn export(file: &Path, args: &VerifyArgs) -> CommandResult {
    let keys = PublicKeys::read(&args.keys)?;
    let kept = read_heads(args.head.as_deref(), &keys)?;
    let report = if file == Path::new("-") {
        verify::verify(io::stdin().lock(), &keys, &kept)
    } else {
        File::open(file).and_then(|input| verify::verify(BufReader::new(input), &keys, &kept))
    };
    let report = report
        .map_err(|error| Error::Unreadable { file: file.into(), cause: error.to_string() })?;
    let written = print_export(&mut io::stdout().lock(), &report, args.format);
    verdict_after_output(Verdict::good_if(report.problems.is_empty()), written)
}

fn print_export(out: &mut impl Write, report: &ExportReport, format: FormatArgs) -> io::Result<()> {
    let ExportReport { statement, entries, problems, held } = report;
    if format.json {
        let report = json!({
            "ok": problems.is_empty(),
            "entries": entries,
            "export": statement,
            "heads_held": held.len(),
            "problems": Vec::from_iter(problems.iter().map(ToString::to_string)),
        });
        return writeln!(out, "{report}");
    }
    problems.iter().try_for_each(|problem| writeln!(out, "{}", printable(&problem.to_string())))?;
    if problems.iter().any(Problem::is_alteration) {
        return writeln!(out, "The export has been altered.");
    }
    let Some(statement) = statement.as_ref().filter(|_| problems.is_empty()) else { return Ok(()) };
    let mut lines = vec![
        format!(
            "The export is intact: {}, signed at {} with the key {}.",
            counted_entries(*entries),
            statement.at,
            statement.key
        ),
        match Head::parse(&statement.after).map(|head| head.entries()) {
            Some(0) => "It begins where the ledger does.".to_owned(),
            _ => format!("It begins after the head {}.", statement.after),
        },
        format!("It goes up to the head {}.", statement.through),
    ];
    if !statement.filter.is_null() {
        lines.push(format!("It has only the entries that match {}.", statement.filter));
    }
    if let Some(latest) = held.iter().max_by_key(|kept| kept.head.entries()) {
        lines.push(format!("It holds {} of the given heads, up to {}.", held.len(), latest.head));
    }
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
}
