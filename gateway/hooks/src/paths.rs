//! Paths on the client's machine, which need not be this one.

use std::path::PathBuf;

use toolgate_wire::path::without_dots;

use crate::Folders;

impl Folders {
    /// Keeps only what is absolute.
    pub(crate) fn new(cwd: Option<String>, project: Option<String>, home: Option<String>) -> Self {
        let absolute = |path: Option<String>| path.map(PathBuf::from).filter(|at| at.is_absolute());
        Self { cwd: absolute(cwd), project: absolute(project), home: absolute(home) }
    }

    /// `path` as clients resolve it: against the working folder, and with `..` taken as text. It
    /// stays as it is if the folder that it starts from is not known.
    pub(crate) fn resolve(&self, path: &str) -> String {
        let in_home = if path == "~" { Some("") } else { path.strip_prefix("~/") };
        let whole = match in_home {
            _ if path.starts_with('/') => Some(PathBuf::from(path)),
            _ if has_drive(path) => None,
            Some(rest) => self.home.as_ref().map(|home| home.join(rest.trim_start_matches('/'))),
            None => self.cwd.as_ref().map(|cwd| cwd.join(path)),
        };
        whole.map_or_else(|| path.to_owned(), |whole| without_dots(&whole).display().to_string())
    }

    /// The same folders, with `folder` as the working one.
    pub(crate) fn within(&self, folder: &str) -> Self {
        let cwd = Some(PathBuf::from(self.resolve(folder))).filter(|cwd| cwd.is_absolute());
        Self { cwd, ..self.clone() }
    }
}

/// For a client that takes `~` as a folder's name. A path that stays in that folder is meant as
/// one in the home, and is judged so. One that climbs out of it reaches the project's files.
pub fn with_literal_tilde(path: &str) -> String {
    let climbs_out = path.starts_with("~/") && path.split('/').any(|name| name == "..");
    if climbs_out { format!("./{path}") } else { path.to_owned() }
}

/// The home, from the path of a transcript in the client's own `folder` there.
pub fn home_of(transcript: Option<String>, folder: &str) -> Option<String> {
    Some(transcript?.rsplit_once(folder)?.0.to_owned())
}

/// Whether `path` begins like `C:\`, as it does for a client on Windows that posts its events.
fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'\\', ..] if letter.is_ascii_alphabetic())
}
