//! Decides whether a recursive removal reaches beyond the project's own files.

use crate::paths::below;
use crate::pattern::Pattern;
use crate::value::Value;

/// Folders for temporary files, with the real paths that they have on macOS.
const SCRATCH: [&str; 7] = [
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/var/folders",
    "/private/tmp",
    "/private/var/tmp",
    "/private/var/folders",
];
/// Without any of these, the project's history is gone.
const REPOSITORY: [&str; 3] = [".git", ".git/objects", ".git/refs"];

/// The real paths of the places that matter.
pub struct Bounds {
    pub project: Option<String>,
    pub home: Option<String>,
}

pub struct Removal<'a> {
    /// The real path, as far as it is known.
    pub path: &'a str,
    pub is_pattern: bool,
    /// All that is beside it is removed too.
    pub is_whole_folder: bool,
    /// The folder that the operand is relative to.
    pub from: Option<&'a str>,
}

impl Bounds {
    pub fn is_overstepped_by(&self, removal: &Removal<'_>) -> bool {
        let path = removal.path;
        if path.starts_with('~') || below(path, "..").is_some() {
            return true;
        }
        if !path.starts_with('/') {
            // The working folder is unknown, and is taken for the project's top.
            return path == "." || path == "*" || removal.takes_repository("");
        }
        let places = || [&self.project, &self.home].into_iter().flatten();
        if places().any(|place| removal.takes(place)) {
            return true;
        }
        if let Some(project) = &self.project
            && let Some(in_project) = below(path, project)
        {
            // An agent started in the home folder does not make all of that its project.
            let holds_home = self.home.as_ref().filter(|home| below(home, project).is_some());
            let in_home = holds_home.and_then(|home| below(path, home));
            return project == "/"
                || (removal.is_whole_folder && !in_project.contains('/'))
                || in_home.is_some_and(|rest| !rest.contains('/'))
                || removal.takes_repository(&format!("{project}/"));
        }
        !SCRATCH.iter().any(|root| self.is_scratch(removal, root))
    }

    /// The project and the home folder may lie in `root` too. What is around them is no scratch.
    fn is_scratch(&self, removal: &Removal<'_>, root: &str) -> bool {
        let top_of = |path| below(path, root).and_then(|rest| rest.split('/').next());
        let Some(top) = top_of(removal.path).filter(|top| !top.is_empty()) else { return false };
        let mut places = [&self.project, &self.home].into_iter().flatten();
        if places.any(|place| top_of(place) == Some(top)) {
            return false;
        }
        // Beside `/tmp/project`, `/tmp/x` is scratch, but `../x` is meant as a neighbour.
        let is_neighbour =
            self.project.as_ref().zip(removal.from).is_some_and(|(project, from)| {
                let is_in_root = below(project, root).is_some_and(|rest| !rest.contains('/'));
                below(project, root).is_some()
                    && (below(from, project).is_some() || (is_in_root && from == root))
            });
        !is_neighbour
    }
}

impl Removal<'_> {
    /// Whether it removes `target`, or a folder above it.
    fn takes(&self, target: &str) -> bool {
        let mut names = target.split('/');
        self.path.trim_end_matches('/').split('/').all(|part| {
            names.next().is_some_and(|name| {
                let may_match = self.is_pattern && part != "**";
                part == name
                    || (may_match
                        && Pattern::with_wildcards(part).is_some_and(|it| it.matches_file(name)))
            })
        })
    }

    fn takes_repository(&self, project: &str) -> bool {
        self.path == format!("{project}**/.git")
            || REPOSITORY.iter().any(|part| self.takes(&format!("{project}{part}")))
    }
}

/// Whether `operand` is the whole disk if its variable is empty, as `"$DIR"/*` is.
pub fn is_root_when_empty(operand: &Value) -> bool {
    let rest = operand.gap.as_ref().and_then(|gap| operand.text.get(gap.end..)).unwrap_or_default();
    operand.begins_unknown()
        && !operand.marks.is_never_empty
        && !operand.marks.is_found
        && rest.starts_with('/')
        && rest.chars().all(|c| "/*.".contains(c))
}
