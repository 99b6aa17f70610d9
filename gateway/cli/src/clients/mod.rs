//! The MCP clients whose configurations `import` reads and `connect` writes.

mod file;

use std::path::PathBuf;

use clap::ValueEnum;
pub use file::{ClientFile, Entry, is_toolgate, namespace_for};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum App {
    ClaudeCode,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Cline,
    ClaudeDesktop,
}

impl App {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Where it keeps its servers, from the nearest place to the furthest.
    pub fn files(self) -> Vec<PathBuf> {
        let (home, variable) = (std::env::home_dir(), |name| {
            std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
        });
        let at_home = |path: &str| home.as_ref().map(|home| home.join(path));
        let settings = if cfg!(target_os = "macos") {
            at_home("Library/Application Support")
        } else {
            variable("XDG_CONFIG_HOME").or(at_home(".config"))
        };
        let among_settings = |path: &str| settings.as_ref().map(|folder| folder.join(path));
        let files = match self {
            Self::ClaudeCode => vec![Some(".mcp.json".into()), at_home(".claude.json")],
            Self::Cursor => vec![Some(".cursor/mcp.json".into()), at_home(".cursor/mcp.json")],
            Self::VsCode => {
                vec![Some(".vscode/mcp.json".into()), among_settings("Code/User/mcp.json")]
            }
            Self::Cline => vec![
                variable("CLINE_MCP_SETTINGS_PATH")
                    .or(at_home(".cline/data/settings/cline_mcp_settings.json")),
                among_settings(
                    "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
                ),
            ],
            Self::ClaudeDesktop => vec![among_settings("Claude/claude_desktop_config.json")],
        };
        files.into_iter().flatten().collect()
    }

    /// Every client's files that exist, those of this folder first.
    pub fn all_files() -> Vec<(Self, PathBuf)> {
        let all = Self::value_variants()
            .iter()
            .flat_map(|app| app.files().into_iter().map(|file| (*app, file)));
        let mut found = Vec::from_iter(all.filter(|(_, file)| file.is_file()));
        found.sort_by_key(|(_, file)| file.is_absolute());
        found
    }
}
