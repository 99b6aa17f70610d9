//! Reads eval cases and model scripts, which lie beside a configuration and are no part of it.

use std::path::{Path, PathBuf};

use super::folder::read_yaml_files;
use super::text::read_yaml_document;
use crate::document::DocumentList;
use crate::reader::BatchReader;
use crate::{Diagnostic, EvalCase, HostEnvironment, ScriptedTurn};

/// Reads the files among `paths`, and each `NAME.eval.yaml` in the folders among them. A case with
/// a problem is left out. Blocks.
pub fn read_evals(paths: &[PathBuf]) -> (Vec<EvalCase>, Vec<Diagnostic>) {
    let mut batch = BatchReader::new(&HostEnvironment);
    let mut cases = Vec::new();
    for listing in paths.iter().map(|path| list_evals(path)) {
        batch.report_all(listing.problems);
        for document in listing.documents {
            let earlier_problems = batch.findings.diagnostics.len();
            let name = document.name.clone();
            let case = batch.read_yaml(document, |table| EvalCase::read(name, table.keys()));
            if batch.findings.diagnostics.len() == earlier_problems {
                cases.extend(case.flatten());
            }
        }
    }
    (cases, batch.findings.diagnostics)
}

fn list_evals(path: &Path) -> DocumentList {
    if path.is_dir() {
        return read_yaml_files(path, "eval");
    }
    let document = read_yaml_document(name_before_endings(path), path.to_owned());
    DocumentList { documents: vec![document], problems: Vec::new() }
}

/// Reads the turns of a scripted model. Blocks.
pub fn read_script(path: &Path) -> Result<Vec<ScriptedTurn>, Vec<Diagnostic>> {
    let mut batch = BatchReader::new(&HostEnvironment);
    let document = read_yaml_document(name_before_endings(path), path.to_owned());
    match batch.read_yaml(document, |table| ScriptedTurn::read_script(table.keys())).flatten() {
        Some(turns) if batch.findings.diagnostics.is_empty() => Ok(turns),
        _ => Err(batch.findings.diagnostics),
    }
}

fn name_before_endings(path: &Path) -> String {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    file_name.split('.').next().unwrap_or_default().to_owned()
}
