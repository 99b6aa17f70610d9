//! The MCP clients whose configurations `import` reads and `connect` writes.

mod document;
mod file;
mod gateway_entry;
pub mod hooks;
mod locations;
mod replaced;
mod restrictions;
mod save;
mod settings;

use clap::ValueEnum;
pub use file::{ClientFile, Launch, ServerEntry, launch_of, namespace_for};
pub use gateway_entry::{
    Coverage, PROJECT_ENTRY, coverage, has_absolute_path, is_toolgate, project_with_entry,
    served_url,
};
pub use locations::{FileLocation, claude_code_state};
pub use replaced::{ReplacedEntries, ReplacedEntry};
pub use restrictions::{Exclusion, Restrictions, ToolPattern};
pub use save::{backups, delete_file, replace_file};
pub use settings::ClientSettings;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ClientApp {
    ClaudeCode,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Cline,
    ClaudeDesktop,
    #[value(alias = "gemini-cli")]
    Gemini,
    Codex,
}

/// Where a client loads an entry. Of two entries with one name, the lesser scope wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum EntryScope {
    /// For you, in this project and its worktrees (Claude Code only)
    Local,
    /// For everyone who has this project, in a file that is committed
    Project,
    /// For you, in all projects
    User,
}

impl ClientApp {
    /// The clients that run their servers in the folder where they were started themselves.
    pub const IN_TERMINAL: [Self; 4] = [Self::ClaudeCode, Self::Cline, Self::Gemini, Self::Codex];

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn has_scope(self, scope: EntryScope) -> bool {
        match scope {
            EntryScope::Local => self == Self::ClaudeCode,
            EntryScope::Project => self.project_file().is_some(),
            EntryScope::User => true,
        }
    }
}

impl EntryScope {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Project => "project",
            Self::User => "user",
        }
    }
}
