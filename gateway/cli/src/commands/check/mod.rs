//! `check`: every file. Without `--live`, nothing is started and nothing is written.

mod live;
mod sources;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_catalog::{
    Catalog, Drift, Lock, LockError, LockFile, PinMemory, Reason, lint_handoffs, lint_namespace,
    lint_policy, pinned_tools,
};
use toolgate_config::{Config, Diagnostic, Namespace, Severity};
use toolgate_policy::Trust;

use super::{Outcome, Verdict, conclude};
use crate::args::Format;
use crate::output::{counted, wants_colour};

pub struct Depth {
    pub strict: bool,
    pub live: bool,
}

pub fn check(
    config: &Arc<Config>,
    mut diagnostics: Vec<Diagnostic>,
    Depth { strict, live }: Depth,
    format: Format,
) -> Outcome {
    let mut tool_count = 0;
    match LockFile::new(&config.gateway.lock).read() {
        Ok(lock) => {
            tool_count = lock.namespaces.values().map(|pins| pinned_tools(pins).count()).sum();
            diagnostics.extend(lost_pins(config, &lock));
            diagnostics.extend(against_pins(config, &lock));
            // A namespace that failed to load would only cause echoes here.
            if !diagnostics.iter().any(|problem| {
                problem.severity == Severity::Error
                    && problem.file.as_ref().is_some_and(|file| {
                        file.parent().is_some_and(|folder| folder.ends_with("namespaces"))
                    })
            }) {
                diagnostics.extend(lint_policy(config, &lock));
            }
            diagnostics.extend(sources::check(config, &lock));
            diagnostics.extend(toolgate_agent::lint(config, &lock));
        }
        Err(error) => diagnostics.push(Diagnostic::error(error.to_string())),
    }
    // A contract that failed to load would only cause echoes here.
    if !diagnostics.iter().any(|problem| problem.severity == Severity::Error) {
        // Other tools keep files in `evals/` too, so those that are not read get no warning.
        let (_, problems) = super::eval::read_cases(config, &[]);
        diagnostics
            .extend(problems.into_iter().filter(|problem| problem.severity == Severity::Error));
    }
    let count_errors = |all: &[Diagnostic]| {
        all.iter().filter(|problem| problem.severity == Severity::Error).count()
    };
    let probes = (live && count_errors(&diagnostics) == 0)
        .then(|| live::probe(config, &mut diagnostics))
        .transpose()?;
    if live && probes.is_none() {
        diagnostics.push(Diagnostic::warning("`--live` calls nothing until the errors are mended"));
    }
    let errors = count_errors(&diagnostics);
    let is_good = if strict { diagnostics.is_empty() } else { errors == 0 };
    let report = if format.json {
        let (ok, problems) = (("ok", is_good.into()), ("problems", json!(diagnostics)));
        let report = Value::from_iter(
            [ok, problems].into_iter().chain(probes.map(|all| ("live", json!(all)))),
        );
        config.secrets.redact_json(report.to_string())
    } else {
        let colour = wants_colour(&io::stdout());
        let problems: String =
            diagnostics.iter().map(|problem| problem.render(colour) + "\n\n").collect();
        // A file with errors may not have been counted.
        let (namespaces, tools) =
            (counted(config.namespaces.len(), "namespace"), counted(tool_count, "pinned tool"));
        let rules = counted(config.policies.policy.rules().len(), "rule");
        let verdict = if errors == 0 {
            format!("Checked {namespaces}, {tools} and {rules}")
        } else {
            "Failed".into()
        };
        format!(
            "{}{verdict}: {}, {}.",
            config
                .secrets
                .redact(&(problems + &probes.as_deref().map(live::summary).unwrap_or_default())),
            counted(errors, "error"),
            counted(diagnostics.len() - errors, "warning"),
        )
    };
    conclude(Verdict::good_if(is_good), writeln!(io::stdout(), "{report}"))
}

fn lost_pins(config: &Config, lock: &Lock) -> Vec<Diagnostic> {
    match PinMemory::of(config).lost(lock) {
        Ok(lost) => lost
            .iter()
            .map(|name| Diagnostic::error(format!("`{name}` is withheld: {}", LockError::PinsLost)))
            .collect(),
        Err(error) => vec![Diagnostic::error(error.to_string())],
    }
}

fn against_pins(config: &Config, lock: &Lock) -> Vec<Diagnostic> {
    let namespaces = config.namespaces.iter().filter(|namespace| namespace.trust != Trust::Blocked);
    let mut problems: Vec<_> =
        namespaces.flat_map(|n| of_namespace(n, lock, config.gateway.frozen)).collect();
    let here = std::env::current_dir().unwrap_or_default();
    let lock_file: &Path = config.gateway.lock.strip_prefix(here).unwrap_or(&config.gateway.lock);
    let catalog = Catalog::build(config, lock, &HashMap::new(), &Catalog::default());
    problems.extend(lint_handoffs(config, &catalog));
    for tool in catalog.withheld() {
        let message = format!("{} is withheld: {}", tool.name, tool.reason);
        let problem = match tool.reason {
            Reason::Drift(Drift::Damaged, _) => Diagnostic::error(message)
                .help(format!("undo the edit, or run `toolgate lock approve {}`", tool.name)),
            _ => Diagnostic::warning(message),
        };
        problems.push(problem.in_file(lock_file));
    }
    for tool in catalog.listed() {
        let warn =
            |warning| Diagnostic::warning(format!("{}: {warning}", tool.name)).in_file(lock_file);
        problems.extend(tool.warnings.iter().map(warn));
    }
    problems
}

fn of_namespace(namespace: &Namespace, lock: &Lock, frozen: bool) -> Vec<Diagnostic> {
    let Some(pins) = lock.namespaces.get(&namespace.name) else {
        let message =
            format!("`{}` has no pins, so `frozen` withholds all its tools", namespace.name);
        return frozen
            .then(|| Diagnostic::warning(message).help("run `toolgate lock`"))
            .into_iter()
            .collect();
    };
    lint_namespace(namespace, &Vec::from_iter(pinned_tools(pins).map(|(name, _)| name)), false)
}
