//! Agent contracts, the model that runs them, and the cases that test them.

mod contract;
mod eval;
mod model;
mod script;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use contract::{AGENT_PREFIX, Agent, ContractKeys, Plan, Strategy, TraceLevel};
pub use eval::{CallPattern, EvalCase, Expectations, RecordedResult};
pub use model::{ModelKeys, ModelSettings};
pub use script::ScriptedTurn;

use crate::reader::{Reader, Table, Variables};
use crate::source::SourceFile;
use crate::{Diagnostic, Findings, NAME_RULE, is_valid_name};

/// The files in `folder` that end in `.KIND.yaml`, each with what comes before that.
fn files_of_kind(folder: &Path, kind: &str, findings: &mut Findings) -> Vec<(String, PathBuf)> {
    let mut files = Vec::new();
    for path in crate::folder::files_ending(folder, &["yaml", "yml"], findings) {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        match stem.rsplit_once('.').filter(|(_, own)| own.eq_ignore_ascii_case(kind)) {
            Some((name, _)) => files.push((name.to_owned(), path)),
            None => findings.diagnostics.push(
                Diagnostic::warning("this is not read")
                    .in_file(&path)
                    .help(format!("name it NAME.{kind}.yaml")),
            ),
        }
    }
    files
}

fn read_yaml<T>(
    path: &Path,
    findings: &mut Findings,
    settings: impl FnOnce(Table<'_>) -> Option<T>,
) -> Option<T> {
    let unreadable = |problem: Box<Diagnostic>| {
        if path.exists() { *problem } else { problem.help("check the path") }
    };
    let file = SourceFile::read(path)
        .map_err(|problem| findings.diagnostics.push(unreadable(problem)))
        .ok()?;
    findings.sightings.push(crate::inventory::Sighting::of(&file));
    let reader = Reader::new(file, Variables::Literal);
    let settings = reader.read_yaml(settings).flatten();
    reader.finish(findings);
    settings
}

/// In order of name.
pub(crate) fn read_contracts(folder: &Path, findings: &mut Findings) -> Vec<Arc<Agent>> {
    let mut agents = Vec::<Arc<Agent>>::new();
    for (name, path) in files_of_kind(folder, "agent", findings) {
        let problem = if !is_valid_name(&name) {
            Diagnostic::warning(format!("the file is ignored: `{name}` cannot name an agent"))
                .help(format!("delete it, or rename it: {NAME_RULE}"))
        } else if agents.iter().any(|other| other.name.eq_ignore_ascii_case(&name)) {
            Diagnostic::error(format!("another file is also the agent `{name}`"))
                .help("rename or delete one of the two")
        } else {
            agents.extend(
                read_yaml(&path, findings, |table| Some(Agent::read(name, table.keys())))
                    .map(Arc::new),
            );
            continue;
        };
        findings.diagnostics.push(problem.in_file(&path));
    }
    agents.sort_by(|a, b| a.name.cmp(&b.name));
    agents
}

/// From files, and from the `NAME.eval.yaml` in folders. A case with an error is left out.
pub fn read_evals(paths: &[PathBuf]) -> (Vec<EvalCase>, Vec<Diagnostic>) {
    let (mut cases, mut findings) = (Vec::new(), Findings::default());
    for path in paths {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .split('.')
            .next()
            .unwrap_or_default()
            .to_owned();
        for (name, path) in if path.is_dir() {
            files_of_kind(path, "eval", &mut findings)
        } else {
            vec![(name, path.clone())]
        } {
            let problems = findings.diagnostics.len();
            let case = read_yaml(&path, &mut findings, |table| EvalCase::read(name, table.keys()));
            cases.extend(case.filter(|_| findings.diagnostics.len() == problems));
        }
    }
    (cases, findings.diagnostics)
}

/// Blocks.
pub fn read_script(path: &Path) -> Result<Vec<ScriptedTurn>, Vec<Diagnostic>> {
    let mut findings = Findings::default();
    let turns = read_yaml(path, &mut findings, |table| ScriptedTurn::read_script(table.keys()));
    turns.filter(|_| findings.diagnostics.is_empty()).ok_or(findings.diagnostics)
}
