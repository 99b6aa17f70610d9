//! `add`: tries a namespace, writes its file, and says what came of it. It pins nothing, so the
//! file can still be edited freely.

mod args;
mod login;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub use args::AddArgs;
use login::NewLogin;
use serde_json::{Value, json};
use toolgate_catalog::{Catalog, Listing, LockFile, pin_first};
use toolgate_config::{
    Config, Diagnostic, NAME_RULE, Namespace, RESERVED_PREFIX, UpstreamSource, is_valid_name,
};
use toolgate_output::tokens;
use toolgate_policy::Trust;
use toolgate_wire::Era;

use super::{CommandResult, Verdict};
use crate::clients::ReplacedEntries;
use crate::drafting::write;
use crate::error::Error;
use crate::logging::Logs;
use crate::output::{counted, section};
use crate::survey::survey;

/// Past this, a list crowds a model's context.
const MANY_TOKENS: usize = 20_000;
const MAX_LINES: usize = 20;
const CONNECT_AGAIN: &str =
    "toolgate connect CLIENT --write    adds it to a client that has an entry for each server";
const HOLDS_CREDENTIAL: &str =
    "the file holds a credential; put `${VARIABLE}` in its place before you commit it";

#[derive(Default)]
struct AddReport {
    tools: usize,
    tokens: usize,
    /// The name of each tool that is withheld, and why.
    skipped: Vec<(String, String)>,
    warnings: Vec<String>,
}

/// An empty `gateway.toml` is a deployment. If it cannot be made, loading it says why.
pub fn begin_deployment(path: &Path) {
    let _ = File::create_new(toolgate_config::main_file(path));
}

pub fn add(config: &Config, args: &AddArgs, logs: &Logs) -> CommandResult {
    let name = &args.name;
    let not_added = |cause: String| Error::NotAdded { name: name.clone(), cause };
    if !is_valid_name(name) || name.eq_ignore_ascii_case(RESERVED_PREFIX) {
        return Err(Error::Usage(format!("`{name}` cannot name a namespace; {NAME_RULE}")));
    }
    if let Some(existing) =
        config.namespaces.iter().find(|known| known.name.eq_ignore_ascii_case(name))
    {
        return Err(not_added(format!(
            "namespaces/{}.toml exists; edit it, or choose another name",
            existing.name
        )));
    }
    // Paths in the file lead through this folder.
    fs::create_dir_all(config.gateway.folder.join("namespaces"))
        .map_err(|error| not_added(format!("namespaces/ cannot be made: {error}")))?;
    let text = args.to_toml(&config.gateway.folder)?;
    let loaded = toolgate_config::load_with_namespace(&config.gateway.file, name, &text);
    config.secrets.absorb(&loaded.config.secrets);
    let shown = format!("namespaces/{name}.toml");
    let is_sound = !loaded.has_errors();
    let mut problems = loaded.diagnostics;
    if is_sound {
        let is_own =
            |problem: &Diagnostic| problem.file.as_ref().is_some_and(|file| file.ends_with(&shown));
        problems.retain(is_own);
    }
    logs.report(&problems);
    let config = &loaded.config;
    let namespace = match config.namespace(name) {
        Some(namespace) if is_sound => namespace,
        _ => return Err(not_added("its options are not right".into())),
    };

    let list = || {
        let mut survey = survey(config, |other| other.name == *name)?;
        Ok::<_, Error>(survey.pop().map(|(_, listing)| listing))
    };
    let mut listing = list()?;
    let login = match &listing {
        Some(Err(cause)) if !args.force => NewLogin::if_wanted(config, namespace, args, cause)?,
        _ => None,
    };
    if login.is_some() {
        listing = list()?;
    }
    let mut report = match listing {
        Some(Ok(listing)) => AddReport::new(config, namespace, listing)?,
        Some(Err(cause)) if !args.force => {
            return Err(not_added(format!("{cause}. `--force` writes it all the same")));
        }
        unlisted => AddReport {
            warnings: Vec::from_iter(unlisted.and_then(Result::err)),
            ..AddReport::default()
        },
    };
    if report.tools == 0 && !args.force {
        let reasons = report.skipped.iter().map(|(_, why)| why).chain(&report.warnings);
        let why =
            reasons.take(3).fold("it has no tools".to_owned(), |all, why| format!("{all}; {why}"));
        return Err(not_added(why));
    }
    report.warnings.extend(crate::packages::unpinned_warning(&args.command));
    let holds_secret = namespace.secrets.redact(&text) != text;
    if holds_secret {
        report.warnings.push(HOLDS_CREDENTIAL.into());
    }
    write(&config.gateway.folder.join(&shown), &text, holds_secret)
        .map_err(|error| not_added(format!("{shown} cannot be written: {error}")))?;
    if let Some(login) = login {
        login.keep();
    }

    let out = &mut io::stdout().lock();
    if args.format.json {
        writeln!(out, "{}", report.to_json(&shown))?;
    } else {
        report.print(out, namespace, &shown)?;
        if !ReplacedEntries::read(config)?.files(config).is_empty() {
            section(out, "Next", [CONNECT_AGAIN.to_owned()].into_iter())?;
        }
    }
    Ok(Verdict::Good)
}

impl AddReport {
    /// What serving would make of `listing`.
    fn new(config: &Config, namespace: &Namespace, listing: Listing) -> Result<Self, Error> {
        let mut lock = LockFile::new(&config.gateway.lock).read()?;
        let is_new = !pin_first(config, &mut lock, &[(namespace, &listing)], &[]).is_empty();
        let mut warnings = listing.warnings.clone();
        if !is_new {
            warnings.push(format!(
                "gateway.lock has earlier pins under this name; see `toolgate lock diff {}`",
                namespace.name
            ));
        }
        let listings = HashMap::from([(namespace.name.clone(), Arc::new(listing))]);
        let catalog = Catalog::build(config, &lock, &listings, &Catalog::default());
        let index = config.index_of(&namespace.name);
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

    fn to_json(&self, file: &str) -> Value {
        let Self { tools, tokens, skipped, warnings } = self;
        let skipped =
            skipped.iter().map(|(name, reason)| json!({ "name": name, "reason": reason }));
        json!({
            "file": file,
            "tools": tools,
            "tokens": tokens,
            "skipped": Vec::from_iter(skipped),
            "warnings": warnings,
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
            Trust::Guarded => "calls pass until the guard has a reason to ask",
            Trust::Reviewed => "reads pass and other calls need approval",
            Trust::Untrusted | Trust::Blocked => "every call needs approval",
        };
        writeln!(
            out,
            "Its `trust` is {}: unless a rule says otherwise, {meaning}.",
            namespace.trust.as_str()
        )?;
        if *tokens > MANY_TOKENS {
            let filter = if matches!(namespace.source, UpstreamSource::OpenApi(_)) {
                "`include = [\"tag:…\"]`"
            } else {
                "`include`"
            };
            writeln!(
                out,
                "That is a long list. Narrow it with {filter}, or set `search = true` in \
                 gateway.toml."
            )?;
        }
        let abridged = |lines: Vec<String>| {
            let more = (lines.len() > MAX_LINES).then(|| {
                format!("and {} more, which `toolgate tools` lists", lines.len() - MAX_LINES)
            });
            lines.into_iter().take(MAX_LINES).chain(more)
        };
        section(
            out,
            "Skipped",
            abridged(skipped.iter().map(|(name, why)| format!("{name}: {why}")).collect()),
        )?;
        section(out, "Warnings", abridged(warnings.clone()))
    }
}
