//! Chooses the file to import, and reads the client's settings that go with it.

use std::path::{Path, PathBuf};

use crate::clients::{ClientApp, ClientFile, ClientSettings, is_toolgate};
use crate::commands::init;
use crate::error::Error;

const MAX_SERVERS: usize = 200;
const NONE_FOUND: &str =
    "no client's configuration with servers was found here or in your home folder; name the file";

/// A file that has servers, and the deployment's files that were made for it.
pub struct ImportSource {
    pub(super) file: ClientFile,
    pub(super) settings: ClientSettings,
    /// Further files with servers.
    pub(super) others: Vec<PathBuf>,
    pub(super) created: Vec<String>,
}

impl ImportSource {
    /// Begins the deployment `config` only once there is something to put in it.
    pub(super) fn open(named: Option<&Path>, config: &Path) -> Result<Self, Error> {
        let (file, others) = match named {
            Some(path) => (read_named(path)?, Vec::new()),
            None => find()?,
        };
        if file.servers().len() > MAX_SERVERS {
            let cause = format!("it has over {MAX_SERVERS} servers");
            return Err(Error::Unreadable { file: file.path, cause });
        }
        // Of these clients, only Claude Code can be given a file of any name, with `--mcp-config`.
        let app = file.location.app.unwrap_or(ClientApp::ClaudeCode);
        let settings = ClientSettings::read(app, &file.location.project)?;
        Ok(Self { file, settings, others, created: init::create(config)? })
    }
}

fn has_servers(file: &ClientFile) -> bool {
    file.servers().iter().any(|entry| !is_toolgate(entry))
}

fn read_named(path: &Path) -> Result<ClientFile, Error> {
    let file = ClientFile::read(path)?;
    if !has_servers(&file) {
        let cause =
            "it has no servers to import, under `mcpServers`, `servers` or `mcp_servers`".into();
        return Err(Error::Unreadable { file: file.path, cause });
    }
    Ok(file)
}

/// The first file with servers, and the paths of the later ones.
fn find() -> Result<(ClientFile, Vec<PathBuf>), Error> {
    let mut paths = ClientApp::all_files()?.into_iter();
    while let Some(path) = paths.next() {
        let file = ClientFile::read(&path)?;
        if has_servers(&file) {
            let others =
                paths.filter(|path| ClientFile::read(path).is_ok_and(|other| has_servers(&other)));
            return Ok((file, others.collect()));
        }
    }
    Err(Error::NotFound(NONE_FOUND.into()))
}
