//! `add`: tries a namespace, writes its file, and says what came of it. It pins nothing, so the
//! file can still be edited freely.

mod args;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub use args::AddArgs;
use serde_json::json;
use toolgate_catalog::{Catalog, Listing, LockFile, pin_first};
use toolgate_config::{Config, NAME_RULE, Namespace, RESERVED_PREFIX, Source, is_valid_name};
use toolgate_output::tokens;
use toolgate_policy::Trust;
use toolgate_wire::Era;

use super::{Outcome, Verdict};
use crate::drafting::write;
use crate::error::Error;
use crate::logging::Logs;
use crate::output::{counted, section};
use crate::survey::survey;

/// Past this, a list crowds a model's context.
const MANY_TOKENS: usize = 20_000;
const MAX_LINES: usize = 20;

#[derive(Default)]
struct Report {
    tools: usize,
    tokens: usize,
    skipped: Vec<(String, String)>,
    warnings: Vec<String>,
}

/// An empty `gateway.toml` is a deployment. If it cannot be made, loading it says why.
pub fn begin_deployment(path: &Path) {
    let _ = File::create_new(toolgate_config::main_file(path));
}

pub fn add(config: &Config, args: &AddArgs, logs: &Logs) -> Outcome {
    let name = &args.name;
    let not_added = |cause: String| Error::NotAdded { name: name.clone(), cause };
    if !is_valid_name(name) || name.eq_ignore_ascii_case(RESERVED_PREFIX) {
        return Err(Error::Usage(format!("`{name}` cannot name a namespace; {NAME_RULE}")));
    } else if let Some(twin) =
        config.namespaces.iter().find(|known| known.name.eq_ignore_ascii_case(name))
    {
        return Err(not_added(format!(
            "namespaces/{}.toml exists; edit it, or choose another name",
            twin.name
        )));
    }
    // Paths in the file lead through this folder.
    fs::create_dir_all(config.gateway.folder.join("namespaces"))
        .map_err(|error| not_added(format!("namespaces/ cannot be made: {error}")))?;
    let text = args.text(&config.gateway.folder)?;
    let loaded = toolgate_config::load_with_namespace(&config.gateway.file, name, &text);
    config.secrets.absorb(&loaded.config.secrets);
    let (shown, is_sound) = (format!("namespaces/{name}.toml"), !loaded.has_errors());
    let is_own = |problem: &_| matches!(problem, toolgate_config::Diagnostic { file: Some(file), .. } if file.ends_with(&shown));
    logs.report(&Vec::from_iter(
        loaded.diagnostics.into_iter().filter(|problem| is_own(problem) || !is_sound),
    ));
    let config = &loaded.config;
    let namespace = config
        .namespace(name)
        .filter(|_| is_sound)
        .ok_or_else(|| not_added("its options are not right".into()))?;

    let mut report =
        match survey(config, |other| other.name == *name)?.pop().map(|(_, listing)| listing) {
            Some(Ok(listing)) => Report::new(config, namespace, listing)?,
            Some(Err(cause)) if !args.force => {
                return Err(not_added(format!("{cause}. `--force` writes it all the same")));
            }
            unlisted => Report {
                warnings: Vec::from_iter(unlisted.and_then(Result::err)),
                ..Report::default()
            },
        };
    if report.tools == 0 && !args.force {
        let reasons = report.skipped.iter().map(|(_, why)| why).chain(&report.warnings);
        let why =
            reasons.take(3).fold("it has no tools".to_owned(), |all, why| format!("{all}; {why}"));
        return Err(not_added(why));
    }
    let holds_secret = namespace.secrets.redact(&text) != text;
    report.warnings.extend(holds_secret.then(|| {
        "the file holds a credential; put `${VARIABLE}` in its place before you commit it".into()
    }));
    write(&config.gateway.folder.join(&shown), &text, holds_secret)
        .map_err(|error| not_added(format!("{shown} cannot be written: {error}")))?;

    let out = &mut io::stdout().lock();
    if args.format.json {
        let skipped = Vec::from_iter(
            report.skipped.iter().map(|(name, reason)| json!({ "name": name, "reason": reason })),
        );
        let Report { tools, tokens, warnings, .. } = report;
        writeln!(
            out,
            "{}",
            json!({ "file": shown, "tools": tools, "tokens": tokens, "skipped": skipped, "warnings": warnings })
        )?;
    } else {
        report.print(out, namespace, &shown)?;
    }
    Ok(Verdict::Good)
}

impl Report {
    /// What serving would make of `listing`.
    fn new(config: &Config, namespace: &Namespace, listing: Listing) -> Result<Self, Error> {
        let mut lock = LockFile::new(&config.gateway.lock).read()?;
        let is_new = !pin_first(config, &mut lock, &[(namespace, &listing)], &[]).is_empty();
        let mut warnings = listing.warnings.clone();
        let stale = format!(
            "gateway.lock has earlier pins under this name; see `toolgate lock diff {}`",
            namespace.name
        );
        warnings.extend((!is_new).then_some(stale));
        let listings = HashMap::from([(namespace.name.clone(), Arc::new(listing))]);
        let (catalog, index) = (
            Catalog::build(config, &lock, &listings, &Catalog::default()),
            config.index_of(&namespace.name),
        );
        let tools =
            Vec::from_iter(catalog.listed().iter().filter(|tool| Some(tool.namespace) == index));
        warnings.extend(tools.iter().flat_map(|tool| {
            tool.warnings.iter().map(|warning| format!("{}: {warning}", tool.name))
        }));
        let withheld = catalog.withheld().iter().filter(|item| Some(item.namespace) == index);
        Ok(Self {
            tools: tools.len(),
            tokens: tools.iter().map(|tool| tokens::count(tool.json(Era::Modern))).sum(),
            skipped: withheld.map(|item| (item.name.clone(), item.reason.to_string())).collect(),
            warnings,
        })
    }

    fn print(&self, out: &mut impl Write, namespace: &Namespace, file: &str) -> io::Result<()> {
        let Self { tools, tokens, skipped, warnings } = self;
        writeln!(
            out,
            "Wrote {file}: {}, {} skipped, about {tokens} tokens.",
            counted(*tools, "tool"),
            skipped.len()
        )?;
        let meaning = match namespace.trust {
            Trust::Trusted => "every call passes",
            Trust::Reviewed => "reads pass and other calls need approval",
            Trust::Untrusted | Trust::Blocked => "every call needs approval",
        };
        writeln!(
            out,
            "Its `trust` is {}: unless a rule says otherwise, {meaning}.",
            namespace.trust.as_str()
        )?;
        if *tokens > MANY_TOKENS {
            let filter = if matches!(namespace.source, Source::OpenApi(_)) {
                "`include = [\"tag:…\"]`"
            } else {
                "`include`"
            };
            writeln!(
                out,
                "That is a long list. Narrow it with {filter}, or set `search = true` in gateway.toml."
            )?;
        }
        let first = |lines: Vec<String>| {
            let more = (lines.len() > MAX_LINES).then(|| {
                format!("and {} more, which `toolgate tools` lists", lines.len() - MAX_LINES)
            });
            lines.into_iter().take(MAX_LINES).chain(more)
        };
        section(
            out,
            "Skipped",
            first(skipped.iter().map(|(name, why)| format!("{name}: {why}")).collect()),
        )?;
        section(out, "Warnings", first(warnings.clone()))
    }
}
