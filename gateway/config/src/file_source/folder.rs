//! Finds the documents in folders that editors and file managers also write to.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::text::{read_document, read_yaml_document};
use crate::document::{AGENTS_FOLDER, DocumentList, NAMESPACES_FOLDER, POLICIES_FOLDER};
use crate::{Diagnostic, main_file};

const TOML: &[&str] = &["toml"];
const YAML: &[&str] = &["yaml", "yml"];

/// The files that [`load`](crate::load) would read for `path`, for watching them. Blocks.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let main = main_file(path);
    let mut files = vec![main.clone()];
    for (folder, endings) in
        [(NAMESPACES_FOLDER, TOML), (POLICIES_FOLDER, TOML), (AGENTS_FOLDER, YAML)]
    {
        // A folder that cannot be listed is for `load` to report.
        files.extend(list(&main.with_file_name(folder), endings, &mut Vec::new()));
    }
    files
}

/// The TOML files in `folder`, in order of name.
pub fn read_namespaces(folder: &Path) -> DocumentList {
    let mut listing = read_toml_files(folder);
    listing.documents.sort_by(|a, b| a.name.cmp(&b.name));
    listing
}

/// A rule that its author believes to be in force, and is not, is worse than no gateway. So
/// whatever looks like policy and is not read gets a warning.
pub fn read_policies(folder: &Path) -> DocumentList {
    let mut listing = read_toml_files(folder);
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_misnamed =
            [".yaml", ".yml", ".toml.txt"].iter().any(|ending| name.ends_with(ending));
        let is_nested = path.is_dir() && !list(&path, TOML, &mut Vec::new()).is_empty();
        if !name.starts_with('.') && (is_misnamed || is_nested) {
            let help = "policy is the `.toml` files directly in the folder";
            listing.problems.push(not_read(&path, help));
        }
    }
    listing
}

/// The files `NAME.KIND.yaml` in `folder`. Other YAML files get a warning.
pub fn read_yaml_files(folder: &Path, kind: &str) -> DocumentList {
    let mut listing = DocumentList::default();
    for path in list(folder, YAML, &mut listing.problems) {
        match stem(&path).rsplit_once('.') {
            Some((name, written_kind)) if written_kind.eq_ignore_ascii_case(kind) => {
                listing.documents.push(read_yaml_document(name.to_owned(), path));
            }
            _ => listing.problems.push(not_read(&path, &format!("name it NAME.{kind}.yaml"))),
        }
    }
    listing
}

fn read_toml_files(folder: &Path) -> DocumentList {
    let mut problems = Vec::new();
    let paths = list(folder, TOML, &mut problems);
    let documents = paths.into_iter().map(|path| read_document(stem(&path), path)).collect();
    DocumentList { documents, problems }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn not_read(path: &Path, help: &str) -> Diagnostic {
    Diagnostic::warning("this is not read").in_file(path).help(help)
}

/// The files in `folder` with one of `endings`, sorted. A folder that does not exist has none.
///
/// Backups and swap files have other endings; lock and resource-fork files begin with `.` or `~`.
fn list(folder: &Path, endings: &[&str], problems: &mut Vec<Diagnostic>) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound {
            let problem = Diagnostic::error(format!("cannot read the folder: {error}"));
            problems.push(problem.in_file(folder).help("check its type and permissions"));
        } else if folder.is_symlink() {
            let problem = Diagnostic::error("the folder is a link that leads nowhere");
            let help = "restore what it leads to, or delete the link";
            problems.push(problem.in_file(folder).help(help));
        }
        Vec::new()
    });
    let has_ending = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        endings.iter().any(|ending| extension.eq_ignore_ascii_case(ending))
    };
    let mut paths: Vec<_> = entries
        .into_iter()
        .filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '~']))
        .map(|entry| entry.path())
        .filter(|path| has_ending(path) && !path.is_dir())
        .collect();
    paths.sort();
    paths
}
