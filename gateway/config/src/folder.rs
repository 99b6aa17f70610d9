//! Finds the files that count in a folder that editors and file managers also write to.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::names::{NAME_RULE, RESERVED_PREFIX, is_valid_name};
use crate::{Diagnostic, Findings, main_file};

/// Each namespace's name and file, in order of name.
pub fn namespace_files(folder: &Path, findings: &mut Findings) -> Vec<(String, PathBuf)> {
    let mut files: Vec<(String, PathBuf)> = Vec::new();
    for path in toml_files(folder, findings) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let twin = files.iter().find(|(other, _)| other.eq_ignore_ascii_case(&name));
        let problem = if name.eq_ignore_ascii_case(RESERVED_PREFIX) {
            Diagnostic::error(format!("the name `{name}` is reserved")).help("rename the file")
        } else if !is_valid_name(&name) {
            // Most likely `files copy.toml` or `files.old.toml`.
            Diagnostic::warning(format!("the file is ignored: `{name}` cannot name a namespace"))
                .help(format!("delete it, or rename it: {NAME_RULE}"))
        } else if let Some((_, twin)) = twin {
            Diagnostic::error(format!("the name differs only in case from {}", twin.display()))
                .help("rename or delete one of the two")
        } else {
            files.push((name, path));
            continue;
        };
        findings.diagnostics.push(problem.in_file(&path));
    }
    files.sort();
    files
}

/// A rule that its author believes to be in force, and is not, is worse than no gateway. So what
/// looks like policy and is not read gets a warning.
pub fn policy_files(folder: &Path, findings: &mut Findings) -> Vec<PathBuf> {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        let is_misnamed =
            [".yaml", ".yml", ".toml.txt"].iter().any(|ending| name.ends_with(ending));
        let is_nested = path.is_dir() && !toml_files(&path, &mut Findings::default()).is_empty();
        if !name.starts_with('.') && (is_misnamed || is_nested) {
            let problem = Diagnostic::warning("this is not read").in_file(&path);
            findings
                .diagnostics
                .push(problem.help("policy is the `.toml` files directly in the folder"));
        }
    }
    toml_files(folder, findings)
}

/// The files that [`load`](crate::load) would read for `path`, for watching them. Blocks.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let main = main_file(path);
    let beside = |name| toml_files(&main.with_file_name(name), &mut Findings::default());
    let agents =
        files_ending(&main.with_file_name("agents"), &["yaml", "yml"], &mut Findings::default());
    [vec![main.clone()], beside("namespaces"), beside("policies"), agents].concat()
}

fn toml_files(folder: &Path, findings: &mut Findings) -> Vec<PathBuf> {
    files_ending(folder, &["toml"], findings)
}

/// Backups and swap files have other endings; lock and resource-fork files begin with a dot.
pub fn files_ending(folder: &Path, endings: &[&str], findings: &mut Findings) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            let problem = Diagnostic::error(format!("cannot read the folder: {error}"));
            findings
                .diagnostics
                .push(problem.in_file(folder).help("check its type and permissions"));
        } else if folder.is_symlink() {
            let problem =
                Diagnostic::error("the folder is a link that leads nowhere").in_file(folder);
            findings.diagnostics.push(problem.help("restore what it leads to, or delete the link"));
        }
        Vec::new()
    });
    let mut paths: Vec<_> = entries
        .into_iter()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '~']))
        .map(|entry| entry.path())
        .filter(|path| {
            path.extension()
                .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
        })
        .filter(|path| !path.is_dir())
        .collect();
    paths.sort();
    paths
}
