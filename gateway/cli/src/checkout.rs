//! Git checkouts, as far as they decide where a client looks and which paths hold in another clone.

use std::io;
use std::path::{Component, Path, PathBuf};

use toolgate_config::read_text;
pub use toolgate_engine::real_path;

use crate::error::Error;

/// The top of the clone or worktree that holds `folder`.
pub fn root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// `folder` and its parents, up to the top of its checkout. Outside one, only `folder`.
pub fn up_to_root(folder: &Path) -> impl Iterator<Item = &Path> {
    let top = root(folder).unwrap_or(folder);
    folder.ancestors().take_while(move |parent| parent.starts_with(top))
}

/// The top of the main checkout, also from a linked worktree. Outside a checkout, `folder` itself.
pub fn main_root(folder: &Path) -> Result<PathBuf, Error> {
    let Some(top) = root(folder) else { return Ok(folder.into()) };
    let link = top.join(".git");
    if link.is_dir() {
        return Ok(top.into());
    }
    let unreadable =
        |error: io::Error| Error::Unreadable { file: link.clone(), cause: error.to_string() };
    let text = read_text(&link).map_err(unreadable)?;
    let git_folder = top.join(text.trim_start_matches("gitdir:").trim());
    let common = match read_text(&git_folder.join("commondir")) {
        Ok(path) => real_path(&git_folder.join(path.trim())),
        // A submodule has such a link too, and is a repository of its own.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(top.into()),
        Err(error) => return Err(unreadable(error)),
    };
    match common.parent() {
        Some(main) if common.ends_with(".git") => Ok(main.into()),
        _ => Ok(common),
    }
}

/// Whether a copy of the project has the deployment too, at the same relative path.
pub fn are_copied_together(project: &Path, deployment: &Path) -> bool {
    let project = real_path(project);
    let deployment = real_path(deployment);
    match root(&project) {
        Some(top) => root(&deployment) == Some(top),
        None => deployment.starts_with(&project) || project.starts_with(&deployment),
    }
}

/// The way from the folder `from` to `to`. Both are real paths.
pub fn relative_path(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let upwards = from.components().skip(shared).map(|_| Component::ParentDir);
    let path = PathBuf::from_iter(upwards.chain(to.components().skip(shared)));
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
