//! Reads `gateway.toml` and the files beside it into checked settings.
//!
//! The files are treated as a compiler's input: reading goes on after a problem, so that one pass
//! reports them all, each with its place and a way out.

mod diagnostic;
mod expand;
mod exposure;
mod field;
mod folder;
mod gateway;
mod mcp;
mod namespace;
mod secrets;
mod source;
mod table;
mod tools;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use diagnostic::{Diagnostic, Place, Severity};
pub use field::nearest;
pub use gateway::Gateway;
pub use mcp::{Endpoint, HttpEndpoint, Mcp, Program};
pub use namespace::{Namespace, RESERVED_PREFIX, SEPARATOR, Source};
pub use secrets::Secrets;
use source::SourceFile;
use table::Reader;
pub use tools::{ToolRule, ToolSettings};

#[derive(Debug)]
pub struct Config {
    pub gateway: Gateway,
    /// In order of name.
    pub namespaces: Vec<Arc<Namespace>>,
    pub secrets: Secrets,
}

/// What the configuration is read for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Unset variables are only warnings, so that CI needs no secrets.
    Check,
    Run,
    /// Only `gateway.toml` is read, so that a broken namespace does not hide the ledger.
    ReadState,
}

#[derive(Debug)]
pub struct Loaded {
    /// Where `diagnostics` holds an error, defaults stand in for what was wrong: such a
    /// configuration is good for finding more problems, and for nothing else.
    pub config: Config,
    pub diagnostics: Vec<Diagnostic>,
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
}

/// Reads the configuration whose main file is `path`, or lies in the folder `path`.
pub fn load(path: &Path, purpose: Purpose) -> Loaded {
    let path = if path.is_dir() { path.join("gateway.toml") } else { path.to_owned() };
    let mut findings = Findings::default();
    let unset = if purpose == Purpose::Check { Severity::Warning } else { Severity::Error };
    let gateway = read(&path, unset, &mut findings, Gateway::read);
    let gateway = gateway.unwrap_or_else(|| Gateway::new(&path));

    let mut namespaces = Vec::new();
    if purpose != Purpose::ReadState {
        let beside = |name| path.with_file_name(name);
        for (name, file) in folder::namespace_files(&beside("namespaces"), &mut findings) {
            let namespace = read(&file, Severity::Warning, &mut findings, |table| {
                Namespace::read(name, table, &gateway)
            });
            namespaces.extend(namespace.flatten().map(Arc::new));
        }
        findings.diagnostics.extend(namespace::shared_prefixes(&namespaces));
        folder::refuse_policies(&beside("policies"), &mut findings);
    }

    let config = Config { gateway, namespaces, secrets: Secrets::new(findings.secrets) };
    Loaded { config, diagnostics: findings.diagnostics }
}

fn read<T>(
    path: &Path,
    unset: Severity,
    findings: &mut Findings,
    settings: impl FnOnce(table::Table<'_>) -> T,
) -> Option<T> {
    let file =
        SourceFile::read(path).map_err(|problem| findings.diagnostics.push(*problem)).ok()?;
    let reader = Reader::new(file, unset);
    let settings = reader.read(settings);
    reader.finish(findings);
    settings
}

/// The absolute folder that holds `file`, with links left as they are.
fn folder_of(file: &Path) -> PathBuf {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    file.parent().map(Path::to_owned).unwrap_or_default()
}
