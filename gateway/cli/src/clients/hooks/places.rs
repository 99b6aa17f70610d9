//! Where each client reads its hooks.

use std::path::{Path, PathBuf};

use toolgate_config::Config;
use toolgate_hooks::HookClient;

use super::{cline, ignore};
use crate::checkout::{self, real_path};
use crate::clients::locations::{
    at_home, claude_code_settings, codex_settings, current_folder, gemini_settings,
};
use crate::clients::{ClientApp, ClientFile, EntryScope};
use crate::error::Error;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HookSite {
    User,
    Project(PathBuf),
}

impl HookSite {
    /// The site that goes with the entries of `scope` in `file`. `None` unless `app` reads that
    /// file by itself, as nothing then tells which client's settings are meant.
    pub fn beside(
        app: ClientApp,
        file: &ClientFile,
        scope: EntryScope,
    ) -> Result<Option<Self>, Error> {
        let location = &file.location;
        let is_users = app.user_files().iter().any(|own| real_path(own) == real_path(&file.path));
        Ok(if location.is_shared && location.app == Some(app) {
            Some(Self::Project(location.project.clone()))
        } else if !is_users {
            None
        } else if scope == EntryScope::Local {
            // Claude Code reads the main checkout's local settings in its worktrees too.
            Some(Self::Project(checkout::main_root(&location.project)?))
        } else {
            Some(Self::User)
        })
    }

    /// The settings that take the hooks. Cline has files of its own for them instead.
    pub(super) fn settings(&self, client: HookClient) -> Option<PathBuf> {
        match (self, client) {
            (_, HookClient::Cline) => None,
            (Self::User, HookClient::ClaudeCode) => claude_code_settings("settings.json"),
            (Self::User, HookClient::Cursor) => at_home(".cursor/hooks.json"),
            (Self::User, HookClient::Codex) => Some(codex_settings()?.with_file_name("hooks.json")),
            (Self::User, HookClient::Gemini) => gemini_settings("settings.json"),
            (Self::Project(at), HookClient::ClaudeCode) => {
                Some(at.join(".claude/settings.local.json"))
            }
            (Self::Project(at), HookClient::Cursor) => Some(at.join(".cursor/hooks.json")),
            (Self::Project(at), HookClient::Codex) => Some(at.join(".codex/hooks.json")),
            (Self::Project(at), HookClient::Gemini) => Some(at.join(".gemini/settings.json")),
        }
    }

    /// Every file here that may have toolgate's hooks.
    pub(super) fn files(&self, client: HookClient) -> Vec<PathBuf> {
        match (self, client) {
            (Self::User, HookClient::Cline) => cline::candidates(),
            _ => Vec::from_iter(self.settings(client)),
        }
    }
}

/// The user's files, and those of the projects that this command or the deployment is in.
pub fn candidates(config: &Config, client: HookClient) -> Result<Vec<PathBuf>, Error> {
    let mut files = HookSite::User.files(client);
    for start in [current_folder()?, real_path(&config.gateway.folder)] {
        let main = checkout::main_root(&start)?;
        for folder in checkout::up_to_root(&start).chain([main.as_path()]) {
            files.extend(HookSite::Project(folder.into()).files(client));
        }
    }
    Ok(files)
}

/// The project of one of its files of hooks.
pub fn project_of(file: &Path) -> &Path {
    file.ancestors().nth(2).unwrap_or(file)
}

/// Whether a project's `file` stays on this machine, or will once it is made. Only Claude Code has
/// such a file by design. Gemini CLI's has the project's servers as well.
pub fn is_private(client: HookClient, file: &Path) -> bool {
    match client {
        HookClient::ClaudeCode | HookClient::Cline => true,
        HookClient::Gemini => false,
        HookClient::Cursor | HookClient::Codex => {
            !file.exists() || ignore::has(file) || checkout::root(file).is_none()
        }
    }
}
