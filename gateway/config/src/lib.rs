//! Reads `gateway.toml` and the files beside it into checked settings.
//!
//! The files are treated as a compiler's input: reading goes on after a problem, so that one pass
//! reports them all, each with its place and a way out.

mod admin;
mod agents;
mod approvals;
mod auth;
mod command;
mod delegation;
mod diagnostic;
mod document;
mod endpoint;
mod exposure;
mod folder;
mod gateway;
mod handoff;
mod inventory;
mod lifecycle;
mod limits;
mod local_paths;
mod mcp;
pub mod memory;
mod names;
mod namespace;
mod network;
mod oauth;
mod openapi;
mod pattern;
mod policies;
mod principals;
mod program;
mod reader;
mod records;
mod resilience;
mod sandbox;
mod schema;
mod source;
mod stores;
mod telemetry;
mod tools;
mod upstream;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolgate_core::Secrets;

pub use admin::{Admin, Role};
pub use agents::{
    AGENT_PREFIX, Agent, CallPattern, EvalCase, Expectations, ModelSettings, Plan, RecordedResult,
    ScriptedTurn, Strategy, TraceLevel, read_evals, read_script,
};
pub use approvals::Approvals;
pub use auth::ALGORITHMS;
pub use command::{CommandTool, Commands, Piece, Words};
pub use delegation::{OwnCredentials, PerPrincipal};
pub use diagnostic::{Diagnostic, Place, Severity};
pub use document::DocumentKind;
pub use endpoint::HttpEndpoint;
pub use folder::files;
pub use gateway::Gateway;
pub use handoff::{Handoff, Pick};
pub use inventory::Inventory;
pub use lifecycle::Lifecycle;
pub use limits::Limits;
pub use local_paths::LocalPaths;
pub use mcp::{Endpoint, Isolation, Mcp};
pub use names::{NAME_RULE, RESERVED_PREFIX, SEPARATOR, is_valid_name};
pub use namespace::{Namespace, OnDrift};
pub use network::{Network, Tls};
pub use oauth::{Grant, OAuth};
pub use openapi::{Credential, Marking, OpenApi, Operation, OperationFilter, Spec};
pub use pattern::NamePattern;
pub use policies::{Case, Origin, Policies};
pub use principals::{Account, LOCAL_PRINCIPAL, Principals};
pub use program::Program;
pub use reader::nearest;
use reader::{Reader, Variables};
pub use records::{ArtifactSettings, Capture};
pub use resilience::{BreakerSettings, Canary};
pub use sandbox::Sandbox;
pub use schema::json_schema;
use source::SourceFile;
pub use source::{read_text, read_text_up_to};
pub use stores::Stores;
pub use upstream::Source;

use crate::inventory::{Reading, Sighting};
pub use telemetry::{Collector, OtlpProtocol, Telemetry};
pub use tools::{ToolRule, ToolSettings};
pub use watch::{FileWatcher, Fingerprint};

#[derive(Debug)]
pub struct Config {
    pub gateway: Gateway,
    /// In order of name.
    pub namespaces: Vec<Arc<Namespace>>,
    pub policies: Policies,
    /// In order of name.
    pub agents: Vec<Arc<Agent>>,
    pub secrets: Secrets,
    /// Of the files that this was read from.
    pub inventory: Inventory,
}

impl Config {
    pub fn agent(&self, name: &str) -> Option<&Arc<Agent>> {
        self.agents.iter().find(|agent| agent.name == name)
    }

    pub fn index_of(&self, namespace: &str) -> Option<usize> {
        self.namespaces.binary_search_by(|known| known.name.as_str().cmp(namespace)).ok()
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<Namespace>> {
        self.namespaces.get(self.index_of(name)?)
    }
}

/// What the configuration is read for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Unset variables are only warnings, so that CI needs no secrets.
    Check,
    Run,
    /// The same, for a running gateway. Removing its last key must take effect, whatever it listens on.
    Reload,
    /// Only `gateway.toml` is read, so that a broken namespace does not hide the ledger.
    ReadState,
}

#[derive(Debug)]
pub struct Loaded {
    /// Where `diagnostics` holds an error, defaults stand in for what was wrong: such a
    /// configuration is good for finding more problems, and for nothing else.
    pub config: Config,
    pub diagnostics: Vec<Diagnostic>,
    /// Those of `diagnostics` that say what was there and is gone, in words. An operator can accept them.
    pub losses: Vec<String>,
}

impl Loaded {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

/// What reading the files has turned up so far.
#[derive(Default)]
struct Findings {
    diagnostics: Vec<Diagnostic>,
    secrets: Vec<String>,
    secret_files: Vec<PathBuf>,
    sightings: Vec<Sighting>,
}

/// Reads the configuration whose main file is `path`, or lies in the folder `path`.
pub fn load(path: &Path, purpose: Purpose) -> Loaded {
    load_with_policies(path, purpose, None)
}

/// The same, with the policies of the folder `draft` in place of its own.
pub fn load_with_policies(path: &Path, purpose: Purpose, draft: Option<&Path>) -> Loaded {
    load_drafts(path, purpose, draft, None, None)
}

/// The configuration as it would be with `text` as the file of a further namespace.
pub fn load_with_namespace(path: &Path, name: &str, text: &str) -> Loaded {
    load_drafts(path, Purpose::Run, None, Some((name, text)), None)
}

/// The configuration for a gateway that was started with `running`, and goes on using its state.
/// `in_force` stands in for the recorded inventory, should that be gone too.
pub fn reload(path: &Path, running: &Gateway, in_force: &Inventory) -> Loaded {
    load_drafts(path, Purpose::Reload, None, None, Some((running, in_force)))
}

fn load_drafts(
    path: &Path,
    purpose: Purpose,
    draft: Option<&Path>,
    added: Option<(&str, &str)>,
    running: Option<(&Gateway, &Inventory)>,
) -> Loaded {
    let (running, in_force) = running.unzip();
    let path = main_file(path);
    let mut findings = Findings::default();
    let unset = if matches!(purpose, Purpose::Run | Purpose::Reload) {
        Severity::Error
    } else {
        Severity::Warning
    };
    let gateway =
        read(SourceFile::read(&path), Variables::Expanded { unset }, &mut findings, |table| {
            Gateway::read(table.keys())
        });
    let mut gateway = gateway.unwrap_or_else(|| Gateway::placeholder(&path));

    let severity = if purpose == Purpose::Reload { Severity::Warning } else { Severity::Error };
    findings.diagnostics.extend(
        gateway
            .network
            .check_authentication(&gateway.principals, severity)
            .filter(|_| purpose != Purpose::ReadState),
    );
    if purpose == Purpose::ReadState {
        // An operator's shell need not have the principals' keys; it must only find the state.
        findings
            .diagnostics
            .retain(|problem| !gateway.is_state_known || problem.severity == Severity::Error);
        findings.diagnostics.iter_mut().for_each(|problem| problem.severity = Severity::Error);
    }

    let (mut namespaces, mut policies, mut agents) = (Vec::new(), Policies::default(), Vec::new());
    if purpose != Purpose::ReadState {
        let beside = |name| path.with_file_name(name);
        let files = folder::namespace_files(&beside("namespaces"), &mut findings).into_iter();
        let added = added.map(|(name, text)| {
            let path = beside("namespaces").join(format!("{name}.toml"));
            (name.to_owned(), Ok(SourceFile { path, text: text.to_owned() }))
        });
        for (name, file) in files.map(|(name, path)| (name, SourceFile::read(&path))).chain(added) {
            let namespace = read(
                file,
                Variables::Expanded { unset: Severity::Warning },
                &mut findings,
                |table| Namespace::read(name, table.keys(), &gateway),
            );
            namespaces.extend(namespace.flatten().map(Arc::new));
        }
        namespaces.sort_by(|a, b| a.name.cmp(&b.name));
        findings.diagnostics.extend(namespace::check_prefixes(&namespaces));
        if let Some(draft) = draft.filter(|draft| !draft.exists()) {
            let problem =
                Diagnostic::error("there is no such folder").help("name a folder of policy files");
            findings.diagnostics.push(problem.in_file(draft));
        }
        agents = agents::read_contracts(&beside("agents"), &mut findings);
        let mut builder = policies::PoliciesBuilder::default();
        for file in folder::policy_files(draft.unwrap_or(&beside("policies")), &mut findings) {
            read(SourceFile::read(&file), Variables::Literal, &mut findings, |table| {
                builder.read_document(table.keys());
            });
        }
        policies = builder.build();
    }

    let reading = Reading { main: &path, gateway: &gateway, sightings: &findings.sightings };
    let inventory = reading.inventory(running.unwrap_or(&gateway));
    let mut losses = Vec::new();
    let before = Inventory::recorded(running.unwrap_or(&gateway)).unwrap_or_else(|problem| {
        losses.push(*problem);
        Inventory::default()
    });
    let before = in_force.filter(|_| before == Inventory::default()).cloned().unwrap_or(before);
    if purpose != Purpose::ReadState {
        losses.extend(reading.losses_beside(&before, draft.is_some()));
    }
    let of_state = reading.loss_of_settings(&before).or_else(|| reading.loss_of_state(&before));
    gateway.is_state_known &= of_state.is_none();
    losses.extend(of_state);
    let in_words = losses
        .iter()
        .flat_map(|loss| Some(format!("{}: {}", loss.file.as_ref()?.display(), loss.message)))
        .collect();
    findings.diagnostics.append(&mut losses);

    gateway.close_to_sandboxes(findings.secret_files);
    let secrets = Secrets::new(findings.secrets);
    let config = Config { gateway, namespaces, policies, agents, secrets, inventory };
    Loaded { config, diagnostics: findings.diagnostics, losses: in_words }
}

fn read<T>(
    file: Result<SourceFile, Box<Diagnostic>>,
    variables: Variables,
    findings: &mut Findings,
    settings: impl FnOnce(reader::Table<'_>) -> T,
) -> Option<T> {
    let file = file.map_err(|problem| findings.diagnostics.push(*problem)).ok()?;
    findings.sightings.push(Sighting::of(&file));
    let reader = Reader::new(file, variables);
    let settings = reader.read_toml(settings);
    reader.finish(findings);
    settings
}

pub fn main_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("gateway.toml") } else { path.to_owned() }
}

/// The absolute folder that holds `file`, with links left as they are.
fn folder_of(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    file.parent().map(Path::to_owned).unwrap_or_default()
}
