//! Keeps a file of hooks that `connect` has made out of git, as it has this machine's paths.
//!
//! The rule goes into a `.gitignore` beside the file. One that is made for it ignores itself too,
//! so that the project has nothing new to commit.

use std::fs;
use std::path::Path;

use super::change::FileChange;
use crate::error::Error;

const LIST: &str = ".gitignore";
const COMMENT: &str = "# toolgate's hooks have this machine's paths.\n";
const ITSELF: &str = "/.gitignore\n";

pub fn is_list(path: &Path) -> bool {
    path.ends_with(LIST)
}

fn rule(file: &Path) -> String {
    format!("{COMMENT}/{}\n", file.file_name().unwrap_or_default().display())
}

pub fn has(file: &Path) -> bool {
    fs::read_to_string(file.with_file_name(LIST)).is_ok_and(|list| list.contains(&rule(file)))
}

pub fn add(file: &Path) -> Result<FileChange, Error> {
    let change = FileChange::read(&file.with_file_name(LIST))?;
    let after = match &change.before {
        None => rule(file) + ITSELF,
        Some(list) if list.contains(&rule(file)) => list.clone(),
        Some(list) => rule(file) + list,
    };
    Ok(FileChange { after: Some(after), is_generated: true, ..change })
}

pub fn remove(file: &Path) -> Result<FileChange, Error> {
    let change = FileChange::read(&file.with_file_name(LIST))?;
    let rest = change.before.as_ref().map(|list| list.replacen(&rule(file), "", 1));
    Ok(FileChange { after: rest.filter(|rest| rest != ITSELF), is_generated: true, ..change })
}
