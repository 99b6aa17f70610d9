//! The MCP clients whose configurations `import` reads and `connect` writes.

mod file;
mod gateway_entry;
mod locations;
mod restrictions;
mod settings;

use clap::ValueEnum;
pub use file::{ClientFile, ServerEntry, namespace_for};
pub use gateway_entry::{
    Coverage, PROJECT_ENTRY, coverage, is_toolgate, project_with_entry, served_url,
};
pub use locations::{FileLocation, claude_code_state};
pub use restrictions::{Exclusion, Restrictions, ToolPattern};
pub use settings::ClientSettings;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ClientApp {
    ClaudeCode,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Cline,
    ClaudeDesktop,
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
