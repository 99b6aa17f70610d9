//! A client's settings outside its list of servers, as far as they restrict those servers.
//!
//! Every layer counts, and any layer's restriction holds. A settings file that exists and cannot be
//! read is an error, since it may hold a denial.

mod claude_code;
mod claude_desktop;
mod cline;
mod codex;
mod cursor;
mod editor_state;
mod gemini;
mod server_lists;
mod vscode;
mod wildcard;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use claude_code::{ClaudeCodeSettings, ClaudeCodeState};
use claude_desktop::ClaudeDesktopSettings;
use cline::ClineSettings;
use codex::CodexSettings;
use cursor::CursorSettings;
use editor_state::EditorState;
use gemini::GeminiSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use vscode::VsCodeSettings;

use super::file::read_value;
use super::{ClientApp, EntryScope, Exclusion, Restrictions, ServerEntry};
use crate::error::Error;

/// One client's rules in one project.
trait ClientRules {
    fn apply(&self, entry: &ServerEntry, restrictions: &mut Restrictions);
}

pub struct ClientSettings {
    app: ClientApp,
    project: PathBuf,
    state: Rc<ClientState>,
    /// The project's own servers, each of which takes the place of a wider one of its name.
    project_servers: Vec<ProjectServer>,
    rules: Box<dyn ClientRules>,
}

/// What a client keeps for all projects together. It can be large, so it is read once.
#[derive(Default)]
struct ClientState {
    claude_code: ClaudeCodeState,
    editor: EditorState,
}

struct ProjectServer {
    name: String,
    scope: EntryScope,
    settings: Value,
    file: PathBuf,
}

impl ClientSettings {
    pub fn read(app: ClientApp, project: &Path) -> Result<Self, Error> {
        let mut state = ClientState::default();
        match app {
            ClientApp::ClaudeCode => state.claude_code = ClaudeCodeState::read()?,
            ClientApp::Cursor => state.editor = EditorState::read("Cursor")?,
            ClientApp::VsCode => state.editor = EditorState::read(vscode::EDITOR)?,
            ClientApp::Cline | ClientApp::ClaudeDesktop | ClientApp::Gemini | ClientApp::Codex => {}
        }
        Self::with_state(app, project, Rc::new(state))
    }

    fn with_state(app: ClientApp, project: &Path, state: Rc<ClientState>) -> Result<Self, Error> {
        let mut project_servers = state.claude_code.local_servers(project)?;
        let project_file = app.project_file().map(|name| project.join(name));
        if let Some(file) = project_file.filter(|file| !app.user_files().contains(file)) {
            let contents: Value = read_settings(&file)?;
            let tables =
                ["mcpServers", "servers", "mcp_servers"].map(|key| contents.get(key)?.as_object());
            for (name, settings) in tables.into_iter().flatten().flatten() {
                project_servers.push(ProjectServer {
                    name: name.clone(),
                    scope: EntryScope::Project,
                    settings: settings.clone(),
                    file: file.clone(),
                });
            }
        }
        let rules: Box<dyn ClientRules> = match app {
            ClientApp::ClaudeCode => {
                Box::new(ClaudeCodeSettings::read(&state.claude_code, project)?)
            }
            ClientApp::Cursor => Box::new(CursorSettings::read(&state.editor, project)?),
            ClientApp::VsCode => Box::new(VsCodeSettings::read(&state.editor, project)?),
            ClientApp::Cline => Box::new(ClineSettings::read()?),
            ClientApp::ClaudeDesktop => Box::new(ClaudeDesktopSettings::read()?),
            ClientApp::Gemini => Box::new(GeminiSettings::read(project)?),
            ClientApp::Codex => Box::new(CodexSettings::read(project)?),
        };
        Ok(Self { app, project: project.into(), state, project_servers, rules })
    }

    pub fn restrictions(&self, entry: &ServerEntry) -> Restrictions {
        let mut restrictions = Restrictions::of_entry(&entry.settings);
        let winner = self.project_servers.iter().find(|own| own.name == entry.name);
        if let Some(winner) = winner
            && winner.scope < entry.scope
            && winner.settings != entry.settings
        {
            restrictions.exclude(Exclusion::Overridden(winner.file.clone()));
        }
        self.rules.apply(entry, &mut restrictions);
        restrictions
    }

    /// Whether the project has a server of this name, which would hide one of the user's.
    pub fn has_project_server(&self, name: &str) -> bool {
        self.project_servers.iter().any(|own| own.name == name)
    }

    /// The settings of each other project that the client has been used in.
    pub fn of_other_projects(&self) -> Vec<Result<Self, Error>> {
        let mut projects = self.state.claude_code.projects();
        projects.extend(self.state.editor.known_folders());
        projects.retain(|project| *project != self.project);
        let read = |project: &PathBuf| Self::with_state(self.app, project, Rc::clone(&self.state));
        projects.iter().map(read).collect()
    }
}

/// A file that does not exist, or is blank, has no settings.
fn read_settings<T: DeserializeOwned + Default>(file: &Path) -> Result<T, Error> {
    if is_absent(file) {
        return Ok(T::default());
    }
    match read_value(file).map_err(|cause| unreadable(file, cause))? {
        Value::Null => Ok(T::default()),
        value => interpret(file, &value),
    }
}

/// The error names the setting and not its value, which may be a credential.
fn interpret<T: DeserializeOwned>(file: &Path, value: &Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        unreadable(file, format!("`{}` is not in the form that the client documents", error.path()))
    })
}

/// A dangling link, or a path that may not be looked at, is not absent.
fn is_absent(path: &Path) -> bool {
    let is_missing = |kind| matches!(kind, io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
    let is_dangling = |path: &Path| path.is_symlink() && !path.exists();
    path.symlink_metadata().is_err_and(|error| is_missing(error.kind()))
        && !path.ancestors().any(is_dangling)
}

/// The paths in a folder, in order. A folder that does not exist has none.
fn list_folder(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    if is_absent(folder) {
        return Ok(Vec::new());
    }
    let paths: io::Result<Vec<_>> =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths = paths.map_err(|error| unreadable(folder, error))?;
    paths.sort();
    Ok(paths)
}

fn unreadable(file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Unreadable {
        file: file.into(),
        cause: format!("{cause}; it may restrict the client's servers, so mend it or remove it"),
    }
}

fn switched_off(setting: &str, file: &Path) -> Exclusion {
    Exclusion::SwitchedOff { setting: setting.into(), file: file.into() }
}

/// A name as model APIs allow it, which is how most clients' rules spell it.
fn sanitize(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-*".contains(c), "_")
}
