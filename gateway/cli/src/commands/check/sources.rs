//! The namespaces whose tools are made from files: descriptions and commands.

use std::path::PathBuf;

use toolgate_catalog::{Item, Listing, Lock, Tool};
use toolgate_config::{Config, Diagnostic, Namespace, Severity};
use toolgate_engine::{may_start, read_offer};

use crate::adapters::inspect_offline;

/// How many are shown for one namespace. `toolgate tools` lists them all.
const MAX_WARNINGS: usize = 20;

pub fn check(config: &Config, lock: &Lock) -> Vec<Diagnostic> {
    let namespaces = config.namespaces.iter().filter(|namespace| may_start(namespace));
    namespaces
        .flat_map(|namespace| {
            let problems = of_namespace(config, lock, namespace).into_iter();
            problems.map(|problem| problem.in_file(&file_of(config, &namespace.name)))
        })
        .collect()
}

/// The path of a namespace's file, as the user would type it.
pub fn file_of(config: &Config, namespace: &str) -> PathBuf {
    let file = config.gateway.namespace_file(namespace);
    file.strip_prefix(std::env::current_dir().unwrap_or_default()).map_or(file.clone(), Into::into)
}

fn of_namespace(config: &Config, lock: &Lock, namespace: &Namespace) -> Vec<Diagnostic> {
    let inspection = match inspect_offline(namespace) {
        None => return Vec::new(),
        Some(Err(why)) => return vec![Diagnostic::error(format!("{}: {why}", namespace.name))],
        Some(Ok(inspection)) => inspection,
    };
    let listing = read_offer(inspection.offer, namespace);
    let mut problems = Vec::from_iter(
        listing
            .warnings
            .iter()
            .map(|warning| Diagnostic::warning(format!("{}: {warning}", namespace.name))),
    );
    for (item, why) in listing.unreadable.iter().filter(|(item, _)| item.is_included(namespace)) {
        let is_ours =
            inspection.lacking_credentials.iter().any(|name| item.as_tool() == Some(name));
        let severity = if is_ours { Severity::Error } else { Severity::Warning };
        problems.push(Diagnostic::new(severity, format!("{}: {why}", item.name(namespace))));
    }
    // A description's tools are many, and others' work. Commands are the operator's own.
    if !namespace.has_bindings {
        problems.extend(of_commands(config, lock, namespace, &listing));
    }
    problems.sort_by_key(|problem| problem.severity != Severity::Error);
    if problems.len() > MAX_WARNINGS {
        let more = problems.len() - MAX_WARNINGS;
        problems.truncate(MAX_WARNINGS);
        let problem =
            Diagnostic::warning(format!("{} has {more} more such problems", namespace.name));
        problems.push(problem.help("`toolgate tools` lists them all"));
    }
    problems
}

fn of_commands(
    config: &Config,
    lock: &Lock,
    namespace: &Namespace,
    listing: &Listing,
) -> Vec<Diagnostic> {
    let pins = lock.namespaces.get(&namespace.name);
    let mut problems = Vec::new();
    for (item, definition) in listing.items.iter() {
        let Item::Tool(name) = item else { continue };
        let compiled =
            Tool::compile(0, namespace, &config.policies.policy, name, definition, false);
        let differs_from_pin =
            pins.is_some_and(|pins| pins.get(item).is_none_or(|pin| *pin.hash != *definition.hash));
        if let Err(why) = compiled {
            problems.push(Diagnostic::error(format!("{}: {why}", item.name(namespace))));
        } else if differs_from_pin && item.is_included(namespace) {
            let problem =
                Diagnostic::warning(format!("{} is not as it is pinned", item.name(namespace)));
            problems.push(problem.help(format!("run `toolgate lock approve {}`", namespace.name)));
        }
    }
    problems
}
