//! `policy suggest`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;
use toolgate_catalog::Lock;
use toolgate_config::{Config, SUGGESTION_FILE, is_suggestion, read_text};
use toolgate_ops::policy::suggest::{SuggestError, Suggestion, suggest};
use toolgate_store::{LedgerReader, parse_time};
use toolgate_wire::text::printable;

use crate::args::FormatArgs;
use crate::commands::{CommandResult, Verdict};
use crate::drafting;
use crate::error::Error;
use crate::output::counted;
use crate::process::{block_on, with_store_interruptible};

#[derive(Debug, clap::Args)]
pub struct SuggestArgs {
    /// Only the calls since this time or date, or this long ago, such as 30d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Write the draft to this .toml file or folder. A folder other than policies/ also gets
    /// copies of the other policy files
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Replace the files that are there
    #[arg(long, requires = "out")]
    force: bool,
}

/// A file that `--out` is to write.
struct Planned {
    path: PathBuf,
    text: String,
}

pub fn run(config: &Config, lock: &Lock, args: &SuggestArgs, format: FormatArgs) -> CommandResult {
    // Opening the store would create one.
    if block_on(async { Ok(LedgerReader::open(&config.gateway).await?.is_none()) })? {
        return Err(SuggestError::NoCalls { is_since: false }.into());
    }
    let suggestion = with_store_interruptible(config, async |store| {
        Ok(suggest(config, lock, store, args.since).await?)
    })?;
    let Suggestion { text, calls, needs, idle_groups, notes } = &suggestion;
    let files = match &args.out {
        Some(out) => plan(config, out, text)?,
        None => Vec::new(),
    };
    write(&files, args.force)?;

    let out = &mut io::stdout().lock();
    let paths = Vec::from_iter(files.iter().map(|file| file.path.display().to_string()));
    if format.json {
        let report = json!({
            "calls": calls,
            "kept": needs,
            "idle_groups": idle_groups,
            "notes": notes,
            "written": paths,
            "policy": text,
        });
        writeln!(out, "{report}")?;
        return Ok(Verdict::Good);
    }
    if files.is_empty() {
        write!(out, "{text}")?;
    }
    for path in paths {
        writeln!(out, "Wrote {}.", printable(&path))?;
    }
    let summary = format!("Drafted from {}. It changes no past decision.", counted(*calls, "call"));
    for line in [&summary].into_iter().chain(notes) {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
    Ok(Verdict::Good)
}

fn plan(config: &Config, out: &Path, draft: &str) -> Result<Vec<Planned>, Error> {
    let is_file = out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
    if is_file {
        return Ok(vec![Planned { path: out.to_owned(), text: draft.to_owned() }]);
    }
    let [policies, ..] = config.gateway.document_folders();
    let is_in_force = is_same_folder(out, &policies);
    let mut files = Vec::new();
    let mut draft_path = out.join(SUGGESTION_FILE);
    for file in toolgate_config::files(&config.gateway.file) {
        let Ok(name) = file.strip_prefix(&policies) else { continue };
        let unreadable = |cause: String| Error::Unreadable { file: file.clone(), cause };
        let text = read_text(&file).map_err(|error| unreadable(error.to_string()))?;
        let path = out.join(name);
        if is_suggestion(&text) {
            draft_path = path;
        } else if !is_in_force {
            files.push(Planned { path, text });
        }
    }
    if files.iter().any(|file| file.path == draft_path) {
        let cause = "policies/ has a file of that name that is no draft; rename that".into();
        return Err(Error::NotEdited { file: draft_path, cause });
    }
    files.push(Planned { path: draft_path, text: draft.to_owned() });
    Ok(files)
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

/// Writes none of them if any would replace another text, unless `force`.
fn write(files: &[Planned], force: bool) -> Result<(), Error> {
    let is_new = |file: &&Planned| !read_text(&file.path).is_ok_and(|text| text == file.text);
    let new = Vec::from_iter(files.iter().filter(is_new));
    if !force && let Some(taken) = new.iter().find(|file| file.path.symlink_metadata().is_ok()) {
        let cause = "it exists; choose another --out, or replace it with --force".into();
        return Err(Error::NotEdited { file: taken.path.clone(), cause });
    }
    for Planned { path, text } in new {
        let failed =
            |error: io::Error| Error::NotEdited { file: path.clone(), cause: error.to_string() };
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(failed)?;
        }
        drafting::write(path, text, false).map_err(failed)?;
    }
    Ok(())
}
