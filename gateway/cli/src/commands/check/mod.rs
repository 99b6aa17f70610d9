//! `check`: every file. Without `--live`, nothing is started and nothing is written.

mod live;
mod notifications;
mod sources;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_catalog::{
    Catalog, Drift, Lock, LockError, LockFile, PinMemory, WithheldReason, lint_handoffs,
    lint_namespace, lint_policy, pinned_tools,
};
use toolgate_config::{Config, Diagnostic, Namespace, Severity};
use toolgate_policy::Trust;

use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::FormatArgs;
use crate::output::{counted, wants_colour};

pub struct CheckOptions {
    pub strict: bool,
    pub live: bool,
}

pub fn check(
    config: &Arc<Config>,
    mut diagnostics: Vec<Diagnostic>,
    CheckOptions { strict, live }: CheckOptions,
    format: FormatArgs,
) -> CommandResult {
    let mut tool_count = 0;
    match LockFile::new(&config.gateway.lock).read() {
        Ok(lock) => {
            tool_count = lock.namespaces.values().map(|pins| pinned_tools(pins).count()).sum();
            diagnostics.extend(lost_pins(config, &lock));
            diagnostics.extend(against_pins(config, &lock));
            // A namespace that failed to load would only cause echoes here.
            if !diagnostics.iter().any(is_error_in_namespace) {
                diagnostics.extend(lint_policy(config, &lock));
            }
            diagnostics.extend(sources::check(config, &lock));
            diagnostics.extend(toolgate_agent::lint(config, &lock));
        }
        Err(error) => diagnostics.push(Diagnostic::error(error.to_string())),
    }
    // A contract that failed to load would only cause echoes here.
    if !diagnostics.iter().any(is_error) {
        // Other tools keep files in `evals/` too, so those that are not read get no warning.
        let (_, problems) = super::eval::read_cases(config, &[]);
        diagnostics.extend(problems.into_iter().filter(is_error));
        diagnostics.extend(notifications::check(config));
    }
    diagnostics.extend(crate::auditing::key_problem(config));
    let mut probes = None;
    if live && diagnostics.iter().any(is_error) {
        diagnostics.push(Diagnostic::warning("`--live` calls nothing until the errors are mended"));
    } else if live {
        probes = Some(live::probe(config, &mut diagnostics)?);
    }
    let errors = diagnostics.iter().filter(|problem| is_error(problem)).count();
    let is_good = if strict { diagnostics.is_empty() } else { errors == 0 };
    let report = if format.json {
        let mut members = vec![("ok", json!(is_good)), ("problems", json!(diagnostics))];
        members.extend(probes.map(|probes| ("live", json!(probes))));
        config.secrets.redact_json(Value::from_iter(members).to_string())
    } else {
        let colour = wants_colour(&io::stdout());
        let mut details: String =
            diagnostics.iter().map(|problem| problem.render(colour) + "\n\n").collect();
        details.extend(probes.as_deref().map(live::summary));
        // The counts are left out after an error, as a file with one may not have been counted.
        let verdict = if errors == 0 {
            let namespaces = counted(config.namespaces.len(), "namespace");
            let tools = counted(tool_count, "pinned tool");
            let rules = counted(config.policies.policy.rules().len(), "rule");
            format!("Checked {namespaces}, {tools} and {rules}")
        } else {
            "Failed".into()
        };
        format!(
            "{}{verdict}: {}, {}.",
            config.secrets.redact(&details),
            counted(errors, "error"),
            counted(diagnostics.len() - errors, "warning"),
        )
    };
    verdict_after_output(Verdict::good_if(is_good), writeln!(io::stdout(), "{report}"))
}

fn is_error(problem: &Diagnostic) -> bool {
    problem.severity == Severity::Error
}

fn is_error_in_namespace(problem: &Diagnostic) -> bool {
    let folder = problem.file.as_ref().and_then(|file| file.parent());
    is_error(problem) && folder.is_some_and(|folder| folder.ends_with("namespaces"))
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
    let mut problems: Vec<_> = namespaces
        .flat_map(|namespace| of_namespace(namespace, lock, config.gateway.frozen))
        .collect();
    let here = std::env::current_dir().unwrap_or_default();
    let lock_file: &Path = config.gateway.lock.strip_prefix(here).unwrap_or(&config.gateway.lock);
    let catalog = Catalog::build(config, lock, &HashMap::new(), &Catalog::default());
    problems.extend(lint_handoffs(config, &catalog));
    for tool in catalog.withheld() {
        let message = format!("{} is withheld: {}", tool.name, tool.reason);
        let problem = match tool.reason {
            WithheldReason::Drift(Drift::Damaged, _) => Diagnostic::error(message)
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
        if !frozen {
            return Vec::new();
        }
        let message =
            format!("`{}` has no pins, so `frozen` withholds all its tools", namespace.name);
        return vec![Diagnostic::warning(message).help("run `toolgate lock`")];
    };
    lint_namespace(namespace, &Vec::from_iter(pinned_tools(pins).map(|(name, _)| name)), false)
}
