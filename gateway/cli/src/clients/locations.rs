//! Where each client keeps its files.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::ClientApp;
use crate::checkout::{self, real_path, relative_path};
use crate::error::Error;

const CLINE_FILE: &str = "cline_mcp_settings.json";
const CLINE_EXTENSION: &str = "saoudrizwan.claude-dev";
/// The editors that Cline's extension runs in, by their folders among the user's settings.
const CLINE_EDITORS: [&str; 5] = ["Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"];
const DESKTOP_FILE: &str = "claude_desktop_config.json";

/// What a file's path says about the file.
#[derive(Debug, Clone)]
pub struct FileLocation {
    /// `None` for a file that no client looks for by itself.
    pub app: Option<ClientApp>,
    /// The project that the file is part of. Otherwise the folder that this command runs in.
    pub project: PathBuf,
    /// The file is part of a project, so every clone has it.
    pub is_shared: bool,
}

impl FileLocation {
    pub fn of(file: &Path) -> Result<Self, Error> {
        let here = current_folder()?;
        let real = real_path(file);
        let personal = |app| Self { app, project: here.clone(), is_shared: false };
        let mut apps = ClientApp::value_variants().iter().copied();
        if let Some(app) =
            apps.find(|app| app.user_files().iter().any(|own| real_path(own) == real))
        {
            return Ok(personal(Some(app)));
        }

        // A project's file may be a link, so the name that it is reached by counts.
        let file = here.join(file);
        let in_projects = ClientApp::value_variants()
            .iter()
            .filter_map(|app| Some((*app, app.project_file()?)))
            .chain([(ClientApp::VsCode, ".vscode/settings.json")]);
        for (app, name) in in_projects.filter(|(_, name)| file.ends_with(name)) {
            if let Some(project) = file.ancestors().nth(Path::new(name).components().count()) {
                return Ok(Self { app: Some(app), project: real_path(project), is_shared: true });
            }
        }
        let by_name = [
            (ClientApp::ClaudeCode, ".claude.json"),
            (ClientApp::VsCode, "User/mcp.json"),
            (ClientApp::VsCode, "User/settings.json"),
            (ClientApp::VsCode, "devcontainer.json"),
            (ClientApp::Cline, CLINE_FILE),
            (ClientApp::Codex, "config.toml"),
            (ClientApp::ClaudeDesktop, DESKTOP_FILE),
        ];
        let named = by_name.into_iter().find(|(_, name)| file.ends_with(name)).map(|(app, _)| app);
        // A workspace's file and a profile's are named or placed by their user.
        let is_vs_codes = file.extension().is_some_and(|ending| ending == "code-workspace")
            || file.ancestors().nth(2).is_some_and(|folder| folder.ends_with("User/profiles"));
        Ok(personal(named.or(is_vs_codes.then_some(ClientApp::VsCode))))
    }

    /// Whether the file is that of Cline's older extension for an editor. It reads only the flat
    /// shape of an entry, and unlike Cline's CLI it expands variables.
    pub fn is_cline_extension(file: &Path) -> bool {
        file.ancestors().nth(2).is_some_and(|folder| folder.ends_with(CLINE_EXTENSION))
    }
}

impl ClientApp {
    /// The file that this client reads in a project's folder.
    pub fn project_file(self) -> Option<&'static str> {
        match self {
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::VsCode => Some(".vscode/mcp.json"),
            Self::Gemini => Some(".gemini/settings.json"),
            Self::Codex => Some(".codex/config.toml"),
            Self::Cline | Self::ClaudeDesktop => None,
        }
    }

    /// This client's files outside any project, the usual one first.
    pub fn user_files(self) -> Vec<PathBuf> {
        let files = match self {
            Self::ClaudeCode => vec![claude_code_state()],
            Self::Cursor => vec![at_home(".cursor/mcp.json")],
            Self::VsCode => vec![
                among_settings("Code/User/mcp.json"),
                among_settings("Code - Insiders/User/mcp.json"),
            ],
            Self::Cline => {
                let own = variable("CLINE_MCP_SETTINGS_PATH").or(cline_settings(CLINE_FILE));
                let storage = format!("User/globalStorage/{CLINE_EXTENSION}/settings/{CLINE_FILE}");
                let in_editor = |editor| among_settings(&format!("{editor}/{storage}"));
                [own].into_iter().chain(CLINE_EDITORS.map(in_editor)).collect()
            }
            Self::Gemini => vec![gemini_settings("settings.json")],
            Self::Codex => vec![codex_settings()],
            Self::ClaudeDesktop => {
                vec![among_settings("Claude").map(|folder| folder.join(DESKTOP_FILE))]
            }
        };
        files.into_iter().flatten().collect()
    }

    /// This client's files that exist, from the nearest to the furthest. A project's files are
    /// given as relative paths.
    pub fn existing_files(self) -> Result<Vec<PathBuf>, Error> {
        let here = current_folder()?;
        let user_files = self.user_files();
        let mut files = Vec::new();
        if let Some(name) = self.project_file() {
            for file in checkout::up_to_root(&here).map(|folder| folder.join(name)) {
                if !user_files.iter().any(|own| real_path(own) == real_path(&file)) {
                    files.push(relative_path(&here, &file));
                }
            }
        }
        files.extend(user_files);
        files.retain(|file| file.symlink_metadata().is_ok());
        Ok(files)
    }

    /// Every client's files that exist, those of this project first.
    pub fn all_files() -> Result<Vec<PathBuf>, Error> {
        let mut found = Vec::new();
        for app in Self::value_variants() {
            found.extend(app.existing_files()?);
        }
        found.sort_by_key(|file| (file.is_absolute(), file.starts_with("..")));
        Ok(found)
    }
}

pub fn current_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(Error::Process)
}

/// The file with Claude Code's local and user servers.
pub fn claude_code_state() -> Option<PathBuf> {
    let folder = variable("CLAUDE_CONFIG_DIR").or_else(std::env::home_dir)?;
    Some(folder.join(".claude.json"))
}

pub(super) fn claude_code_settings(name: &str) -> Option<PathBuf> {
    Some(variable("CLAUDE_CONFIG_DIR").or(at_home(".claude"))?.join(name))
}

pub(super) fn cline_folder(name: &str) -> Option<PathBuf> {
    Some(variable("CLINE_DIR").or(at_home(".cline"))?.join(name))
}

pub(super) fn cline_settings(name: &str) -> Option<PathBuf> {
    let data = variable("CLINE_DATA_DIR").or(cline_folder("data"))?;
    Some(data.join("settings").join(name))
}

pub(super) fn gemini_settings(name: &str) -> Option<PathBuf> {
    Some(variable("GEMINI_CLI_HOME").or_else(std::env::home_dir)?.join(".gemini").join(name))
}

pub(super) fn codex_settings() -> Option<PathBuf> {
    Some(variable("CODEX_HOME").or(at_home(".codex"))?.join("config.toml"))
}

pub(super) fn at_home(path: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(path))
}

/// A path in the folder where desktop programs keep their settings.
pub(super) fn among_settings(path: &str) -> Option<PathBuf> {
    let folder = if cfg!(target_os = "macos") {
        at_home("Library/Application Support")
    } else {
        variable("XDG_CONFIG_HOME").or(at_home(".config"))
    };
    Some(folder?.join(path))
}

pub(super) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
