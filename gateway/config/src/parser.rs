//! Turns documents into a [`Config`], wherever they come from.
//!
//! The gateway's document is parsed first, as namespaces refer to it. Then come namespaces, agents
//! and policies, and the diagnostics are in that order. A document that cannot be parsed is
//! reported and left out, and the others are still checked.

use std::sync::Arc;

use toolgate_core::Secrets;

use crate::document::{DocumentList, DocumentSet, SourceDocument};
use crate::namespace::check_prefixes;
use crate::policies::PoliciesBuilder;
use crate::reader::{BatchReader, Findings, Variables};
use crate::{
    Agent, Config, Diagnostic, Document, Environment, Gateway, Inventory, Loaded, NAME_RULE,
    Namespace, Policies, Purpose, RESERVED_PREFIX, Severity, is_valid_name,
};

/// Parses and checks a configuration that is held in memory.
///
/// Exactly one document must be of the kind [`Gateway`](crate::DocumentKind::Gateway). Messages and
/// relative paths treat each document as the file that it would be in a deployment's folder.
pub fn parse(documents: &[Document], environment: &dyn Environment, purpose: Purpose) -> Loaded {
    parse_set(DocumentSet::of(documents), &mut BatchReader::new(environment), purpose)
}

pub(crate) fn parse_set(
    documents: DocumentSet,
    batch: &mut BatchReader<'_>,
    purpose: Purpose,
) -> Loaded {
    let mut config = Config {
        gateway: parse_gateway(documents.gateway, batch, purpose),
        namespaces: Vec::new(),
        policies: Policies::default(),
        agents: Vec::new(),
        secrets: Secrets::default(),
        inventory: Inventory::default(),
    };
    if purpose != Purpose::ReadState {
        config.namespaces = parse_namespaces(documents.namespaces, batch, &config.gateway);
        config.agents = parse_agents(documents.agents, batch);
        config.policies = parse_policies(documents.policies, batch);
    }
    let Findings { diagnostics, secrets, secret_files } = std::mem::take(&mut batch.findings);
    config.gateway.close_to_sandboxes(secret_files);
    config.secrets = Secrets::new(secrets);
    Loaded { config, diagnostics, losses: Vec::new() }
}

fn parse_gateway(
    document: SourceDocument,
    batch: &mut BatchReader<'_>,
    purpose: Purpose,
) -> Gateway {
    let unset = match purpose {
        Purpose::Run | Purpose::Reload => Severity::Error,
        Purpose::Check | Purpose::ReadState => Severity::Warning,
    };
    let absolute_path = batch.environment.absolute(&document.path);
    let gateway = batch
        .read_toml(document, Variables::Expanded { unset }, |table| Gateway::read(table.keys()))
        .unwrap_or_else(|| Gateway::placeholder(&absolute_path));

    let diagnostics = &mut batch.findings.diagnostics;
    if purpose == Purpose::ReadState {
        // An operator's shell need not have the principals' keys; it must only find the state. If
        // it cannot, the warnings are the reason, and so are errors.
        if gateway.is_state_known {
            diagnostics.retain(|problem| problem.severity == Severity::Error);
        }
        for problem in diagnostics {
            problem.severity = Severity::Error;
        }
    } else {
        let severity = if purpose == Purpose::Reload { Severity::Warning } else { Severity::Error };
        diagnostics.extend(gateway.network.check_authentication(&gateway.principals, severity));
    }
    gateway
}

fn parse_namespaces(
    list: DocumentList,
    batch: &mut BatchReader<'_>,
    gateway: &Gateway,
) -> Vec<Arc<Namespace>> {
    batch.report_all(list.problems);
    let mut well_named = Vec::new();
    let mut name_problems = Vec::new();
    for document in list.documents {
        match check_namespace_name(&document.name, &well_named) {
            Some(problem) => name_problems.push(problem.in_file(&document.path)),
            None => well_named.push(document),
        }
    }
    name_problems.sort_by(|a, b| a.file.cmp(&b.file));
    batch.report_all(name_problems);

    // An unset variable takes down only its own namespace.
    let variables = Variables::Expanded { unset: Severity::Warning };
    let mut namespaces = Vec::new();
    for document in well_named {
        let name = document.name.clone();
        let namespace = batch
            .read_toml(document, variables, |table| Namespace::read(name, table.keys(), gateway));
        namespaces.extend(namespace.flatten().map(Arc::new));
    }
    namespaces.sort_by(|a, b| a.name.cmp(&b.name));
    batch.report_all(check_prefixes(&namespaces));
    namespaces
}

fn check_namespace_name(name: &str, earlier: &[SourceDocument]) -> Option<Diagnostic> {
    if name.eq_ignore_ascii_case(RESERVED_PREFIX) {
        let problem = Diagnostic::error(format!("the name `{name}` is reserved"));
        return Some(problem.help("rename the file"));
    }
    if !is_valid_name(name) {
        return Some(ignored_for_its_name(name, "a namespace"));
    }
    let other = earlier.iter().find(|other| other.name.eq_ignore_ascii_case(name))?;
    let message = format!("the name differs only in case from {}", other.path.display());
    Some(Diagnostic::error(message).help("rename or delete one of the two"))
}

/// Only a warning, as the file is most likely a copy such as `files copy.toml` or `files.old.toml`.
fn ignored_for_its_name(name: &str, what: &str) -> Diagnostic {
    Diagnostic::warning(format!("the file is ignored: `{name}` cannot name {what}"))
        .help(format!("delete it, or rename it: {NAME_RULE}"))
}

fn parse_agents(list: DocumentList, batch: &mut BatchReader<'_>) -> Vec<Arc<Agent>> {
    batch.report_all(list.problems);
    let mut agents: Vec<Arc<Agent>> = Vec::new();
    for document in list.documents {
        let name = document.name.clone();
        if !is_valid_name(&name) {
            batch.report(ignored_for_its_name(&name, "an agent").in_file(&document.path));
        } else if agents.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            let problem = Diagnostic::error(format!("another file is also the agent `{name}`"));
            batch.report(problem.help("rename or delete one of the two").in_file(&document.path));
        } else {
            let agent = batch.read_yaml(document, |table| Agent::read(name, table.keys()));
            agents.extend(agent.map(Arc::new));
        }
    }
    agents.sort_by(|a, b| a.name.cmp(&b.name));
    agents
}

fn parse_policies(list: DocumentList, batch: &mut BatchReader<'_>) -> Policies {
    batch.report_all(list.problems);
    let mut policies = PoliciesBuilder::default();
    for document in list.documents {
        batch.read_toml(document, Variables::Literal, |table| policies.read_document(table.keys()));
    }
    policies.build()
}
