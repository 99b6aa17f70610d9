//! Whoever can write the gateway's files is its administrator, an agent with a file tool included.

use std::path::Path;

use crate::{Diagnostic, Gateway};

/// A warning if a child's `argument` names a folder that holds the gateway's own files.
pub fn check(argument: &str, cwd: &Path, gateway: &Gateway) -> Option<Diagnostic> {
    let path = argument.strip_prefix('-').and_then(|option| option.split_once('='));
    let path = Some(path.map_or(argument, |(_, value)| value)).filter(|path| !path.is_empty())?;
    let folder = match path.strip_prefix('~').zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest.trim_start_matches('/')),
        None => cwd.join(path),
    };
    let folder = folder.canonicalize().ok().filter(|folder| folder.is_dir())?;
    let own = [
        (gateway.file.clone(), "the gateway's configuration"),
        (gateway.folder.join("namespaces"), "the gateway's namespaces"),
        (gateway.folder.join("policies"), "the gateway's policies"),
        (gateway.state.clone(), "the gateway's ledger and keys"),
    ];
    let is_inside = |path: &Path| path.canonicalize().is_ok_and(|path| path.starts_with(&folder));
    let (_, what) = own.iter().find(|(path, _)| is_inside(path))?;
    let warning = Diagnostic::warning(format!("this folder holds {what}"));
    Some(
        warning.help("an agent that can write there can change its own rules; name a narrower one"),
    )
}
