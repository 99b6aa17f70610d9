//! What a call would touch on its machine: files, hosts and the gateway's own controls.
//!
//! A shell command, a read, an edit and a local server's write all come to the same terms here, so
//! that one rule about a file holds however the agent reaches for it.

mod controls;
mod looking;
mod own_commands;
mod targets;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use controls::{Control, OwnFiles};
pub use looking::only_looks;
use serde_json::Value;
pub use targets::is_target_grant;
use toolgate_shell::{Access, PathUse, Script, Surroundings, analyse};
use toolgate_wire::path::without_dots;
use url::Url;

use crate::{ClientTool, ToolFacts};

/// Under these keys a tool that is known only by name is taken to have a path.
const PATH_KEYS: [&str; 6] = ["path", "file_path", "filePath", "dir_path", "directory", "file"];

#[derive(Debug, Clone, Default)]
pub struct Footprint {
    pub cwd: Option<PathBuf>,
    pub project: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// The project's folder with its links resolved.
    real_project: Option<PathBuf>,
    /// Empty unless the call is a shell command.
    pub script: Script,
    pub paths: Vec<PathUse>,
    pub hosts: BTreeSet<String>,
    pub controls: BTreeSet<Control>,
}

impl Footprint {
    /// That of a call which changes nothing on this machine, as far as is known.
    pub fn none() -> &'static Self {
        static NONE: LazyLock<Footprint> = LazyLock::new(Footprint::default);
        &NONE
    }

    /// That of a client's own tool. It reads folders through `surroundings`, so it blocks if that
    /// does.
    pub fn of(
        tool: &ToolFacts,
        arguments: &Value,
        surroundings: &Surroundings<'_>,
        own_files: &OwnFiles,
    ) -> Self {
        let Some(kind) = tool.profile.client_tool() else { return Self::default() };
        let text = |key: &str| arguments.get(key).and_then(Value::as_str);
        let mut footprint = Self::empty_in(surroundings);
        match kind {
            ClientTool::Shell => {
                let cwd = text("cwd").map(|cwd| absolute(cwd, surroundings));
                let cwd = cwd.as_deref().filter(|cwd| cwd.is_absolute()).or(surroundings.cwd);
                let command = text("command").unwrap_or_default();
                footprint.add_script(analyse(command, &Surroundings { cwd, ..*surroundings }));
            }
            ClientTool::Read => footprint.add_path(text("path"), Access::Reads, surroundings),
            ClientTool::Write => {
                let is_deletion = arguments.get("delete") == Some(&Value::Bool(true));
                let access = if is_deletion { Access::Removes } else { Access::Writes };
                footprint.add_path(text("path"), access, surroundings);
                if arguments.get("searched") == Some(&Value::Bool(true)) {
                    footprint.add_search(text("path").unwrap_or_default(), surroundings);
                }
            }
            ClientTool::Fetch => footprint.hosts.extend(text("url").and_then(host_of)),
            ClientTool::OtherServer | ClientTool::Other => {
                let access = match kind {
                    _ if !tool.profile.only_reads() => Access::Writes,
                    ClientTool::OtherServer => Access::Reads,
                    _ => Access::Uses,
                };
                for key in PATH_KEYS {
                    footprint.add_path(text(key), access, surroundings);
                }
            }
        }
        footprint.controls = own_files.controls_in(&footprint);
        footprint
    }

    /// That of a local server's tool, which `changes` these absolute paths and may run a `command`.
    /// Each path comes with whether it may be removed with all that is in it.
    pub fn of_server(
        changes: impl Iterator<Item = (PathBuf, bool)>,
        command: Option<&str>,
        surroundings: &Surroundings<'_>,
        own_files: &OwnFiles,
    ) -> Self {
        let mut footprint = Self::empty_in(surroundings);
        for (path, may_be_removed) in changes {
            let access = if may_be_removed { Access::Removes } else { Access::Writes };
            footprint.add_path(path.to_str(), access, surroundings);
        }
        if let Some(command) = command {
            footprint.add_script(analyse(command, surroundings));
        }
        footprint.controls = own_files.controls_in(&footprint);
        footprint
    }

    fn empty_in(surroundings: &Surroundings<'_>) -> Self {
        Self {
            cwd: surroundings.cwd.map(Into::into),
            project: surroundings.project.map(Into::into),
            home: surroundings.home.map(Into::into),
            real_project: surroundings.project.map(|top| surroundings.files.real_path(top)),
            ..Self::default()
        }
    }

    pub fn paths_with(&self, access: Access) -> impl Iterator<Item = &str> {
        paths_with(&self.paths, access)
    }

    /// The paths that would be written or removed.
    pub fn changed(&self) -> impl Iterator<Item = &PathUse> {
        self.paths.iter().filter(|used| matches!(used.access, Access::Writes | Access::Removes))
    }

    /// Whether it reads files that it does not name, as a search through a folder does.
    pub fn reads_unnamed_files(&self) -> bool {
        let mut reads = self.paths.iter().filter(|used| used.access == Access::Reads);
        reads.any(|used| used.is_recursive || !used.is_exact)
    }

    /// A path that could not be made absolute is in the project unless it plainly leaves it.
    pub fn is_in_project(&self, path: &str) -> bool {
        if !Path::new(path).is_absolute() {
            return !path.starts_with(['~', '$']) && !path.starts_with("..");
        }
        self.project_folders().any(|top| Path::new(path).starts_with(top))
    }

    fn project_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.project.iter().chain(&self.real_project)
    }

    fn add_script(&mut self, script: Script) {
        for command in &script.commands {
            self.paths.extend(command.paths.iter().cloned());
            self.hosts.extend(command.connections.iter().map(|to| to.host.clone()));
        }
        self.script = script;
    }

    /// For an edit that goes to any file of that name in the project, if `path` is not there.
    fn add_search(&mut self, path: &str, surroundings: &Surroundings<'_>) {
        let path = Path::new(path);
        let (Some(folder), Some(name), Some(top)) =
            (path.parent(), path.file_name(), &self.project)
        else {
            return;
        };
        let names = surroundings.files.names_in(folder).unwrap_or_default();
        if !names.iter().any(|known| name == known.as_str()) {
            let path = top.join("**").join(name).to_string_lossy().into_owned();
            let access = Access::Writes;
            self.paths.push(PathUse { path, access, is_recursive: false, is_exact: false });
        }
    }

    /// Adds the path as it is written, and as it really is if it leads through a link.
    fn add_path(&mut self, text: Option<&str>, access: Access, surroundings: &Surroundings<'_>) {
        let Some(path) = text.map(|text| absolute(text, surroundings)) else { return };
        let is_exact = path.is_absolute();
        let mut forms = vec![without_dots(&path)];
        if is_exact {
            forms.push(without_dots(&surroundings.files.real_path(&path)));
            forms.dedup();
        }
        self.paths.extend(forms.into_iter().map(|form| PathUse {
            path: form.to_string_lossy().into_owned(),
            access,
            is_recursive: false,
            is_exact,
        }));
    }
}

pub(crate) fn paths_with(paths: &[PathUse], access: Access) -> impl Iterator<Item = &str> {
    paths.iter().filter(move |used| used.access == access).map(|used| used.path.as_str())
}

/// `text` as it is, if the folder that it starts from is not known.
fn absolute(text: &str, surroundings: &Surroundings<'_>) -> PathBuf {
    let (base, rest) = match Path::new(text).strip_prefix("~") {
        Ok(rest) => (surroundings.home, rest),
        Err(_) => (surroundings.cwd, Path::new(text)),
    };
    base.map_or_else(|| text.into(), |base| base.join(rest))
}

/// Clients add the scheme where a model leaves it out.
fn host_of(url: &str) -> Option<String> {
    let url = if url.contains("://") { url.to_owned() } else { format!("https://{url}") };
    Some(Url::parse(&url).ok()?.host_str()?.trim_end_matches('.').to_lowercase())
}
