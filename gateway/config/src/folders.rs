//! The folders that a program is given in its arguments and variables.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::document::{NAMESPACES_FOLDER, POLICIES_FOLDER};
use crate::program::option_value;
use crate::reader::types::string_schema;
use crate::reader::{Field, ValueType};
use crate::{Diagnostic, Environment, Gateway};

/// A warning if a program's `argument` names a folder that holds the gateway's own files. Whoever
/// can write those is the gateway's administrator, an agent with a file tool included.
///
/// The deployment's own folder draws none. It is the project, which the program is there to work
/// on.
pub fn exposure(
    argument: &str,
    cwd: &Path,
    gateway: &Gateway,
    environment: &dyn Environment,
) -> Option<Diagnostic> {
    let folder = named_folder(argument, cwd, environment)?;
    if environment.canonicalize(&gateway.folder).is_ok_and(|own| own == folder) {
        return None;
    }
    let protected = [
        (gateway.file.clone(), "the gateway's configuration"),
        (gateway.folder.join(NAMESPACES_FOLDER), "the gateway's namespaces"),
        (gateway.folder.join(POLICIES_FOLDER), "the gateway's policies"),
        (gateway.state.clone(), "the gateway's ledger and keys"),
    ];
    let is_inside =
        |path: &Path| environment.canonicalize(path).is_ok_and(|path| path.starts_with(&folder));
    let (_, what) = protected.iter().find(|(path, _)| is_inside(path))?;
    let help = "an agent that can write there can change its own rules; name a narrower one";
    Some(Diagnostic::warning(format!("this folder holds {what}")).help(help))
}

/// Whether a program could take some part of `word` for a folder. It may be a list or a shell's
/// command, and a folder may be made later.
pub fn may_name_folder(word: &str, cwd: &Path, environment: &dyn Environment) -> bool {
    let is_to_be_made = |part: &str| {
        let is_path = part.starts_with('/') || part.starts_with("./") || part.starts_with("../");
        is_path && !part.starts_with("//") && !environment.exists(&cwd.join(part))
    };
    let is_folder = |part: &str| named_folder(part, cwd, environment).is_some();
    let mut parts = word.split([' ', ',', ':', ';', '=', '"', '\'']);
    is_folder(word) || parts.any(|part| is_folder(part) || is_to_be_made(part))
}

/// A word of a program's that is given again. Whatever is wrong with it is reported where it is
/// used.
pub struct Mention;

impl ValueType<'_> for Mention {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        field.text_or_template()
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// The canonical path of the folder that a program would take `word` for, if there is one.
pub fn named_folder(word: &str, cwd: &Path, environment: &dyn Environment) -> Option<PathBuf> {
    let text = option_value(word);
    if text.is_empty() {
        return None;
    }
    let path = match text.strip_prefix('~').zip(environment.home()) {
        Some((rest, home)) => home.join(rest.trim_start_matches('/')),
        None => cwd.join(text),
    };
    environment.canonicalize(&path).ok().filter(|path| environment.is_dir(path))
}
