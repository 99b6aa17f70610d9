//! Recognises a client's entries for toolgate, and tells whose deployment each is.

use std::path::{Path, PathBuf};

use serde_json::Value;
use toolgate_config::{Config, RESERVED_PREFIX, main_file};

use super::locations::current_folder;
use super::{ClientApp, ClientFile, ServerEntry};
use crate::checkout::{self, real_path};
use crate::error::Error;

/// The option of `stdio` with which an entry in a project's file finds the clone that it is in.
pub const PROJECT_ENTRY: &str = "--project-entry";

/// How much of a deployment an entry serves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Coverage {
    AllNamespaces,
    Namespace(String),
    /// What one agent's contract allows.
    Contract,
}

/// Whether the entry is for some toolgate, of this deployment or another.
pub fn is_toolgate(entry: &ServerEntry) -> bool {
    let command = entry.settings.get("command").and_then(Value::as_str);
    let program = command.and_then(|path| Path::new(path).file_stem());
    // The binary may have been given another name.
    let this_program = std::env::current_exe().ok();
    entry.name.eq_ignore_ascii_case(RESERVED_PREFIX)
        || command.is_some_and(|path| this_program.is_some_and(|own| own == Path::new(path)))
        || program.is_some_and(|name| name == RESERVED_PREFIX)
}

/// `None` unless the entry is for this deployment.
pub fn coverage(config: &Config, file: &ClientFile, entry: &ServerEntry) -> Option<Coverage> {
    if let Some(url) = entry.url() {
        let address = url.split('?').next()?.replacen("//localhost:", "//127.0.0.1:", 1);
        let base = served_url(config)?.replacen("//localhost:", "//127.0.0.1:", 1);
        let path = address.strip_prefix(&base)?.trim_end_matches('/');
        return match path.strip_prefix("/mcp/") {
            Some(namespace) => Some(Coverage::Namespace(namespace.into())),
            None if path == "/mcp" => Some(Coverage::AllNamespaces),
            None => path.starts_with("/agents/").then_some(Coverage::Contract),
        };
    }

    let args = args_of(entry);
    if !args.contains(&"stdio") {
        return None;
    }
    let from_variable = entry.settings.pointer("/env/TOOLGATE_CONFIG").and_then(Value::as_str);
    let named = config_option(&args).or(from_variable);
    let path = named.or(is_toolgate(entry).then_some("gateway.toml"))?;
    let path = path.strip_prefix("${workspaceFolder}/").unwrap_or(path);
    let target = main_file(&file.location.project.join(path));
    if real_path(&target) != real_path(&config.gateway.file) {
        return None;
    }
    Some(match option(&args, "--namespace") {
        Some(namespace) => Coverage::Namespace(namespace.into()),
        None if option(&args, "--agent").is_some() => Coverage::Contract,
        None => Coverage::AllNamespaces,
    })
}

/// Whether the entry names its deployment in a way that means the same wherever it is read.
pub fn has_absolute_path(entry: &ServerEntry) -> bool {
    config_option(&args_of(entry)).is_some_and(|path| path.starts_with('/'))
}

fn args_of(entry: &ServerEntry) -> Vec<&str> {
    let args = entry.settings.get("args").and_then(Value::as_array).into_iter().flatten();
    args.filter_map(Value::as_str).collect()
}

fn config_option<'a>(args: &[&'a str]) -> Option<&'a str> {
    option(args, "-c").or(option(args, "--config"))
}

/// The value in `NAME VALUE` or `NAME=VALUE`.
fn option<'a>(args: &[&'a str], name: &str) -> Option<&'a str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.strip_prefix(name)? {
        "" => args.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    })
}

/// The base of the URLs at which `serve` answers. `None` if its port differs from start to start.
pub fn served_url(config: &Config) -> Option<String> {
    let network = &config.gateway.network;
    if let Some(public) = network.base() {
        return Some(public.to_owned());
    }
    let scheme = if network.tls.is_some() { "https" } else { "http" };
    let url = crate::commands::on_this_machine(&format!("{scheme}://{}", network.listen));
    (network.listen.port() != 0).then_some(url)
}

/// The project whose file a client took the entry `name` from.
///
/// A client in a terminal starts a server in the folder where it was started itself, which may be
/// far below that file, and has no variable for the project's folder. The search ends at the top of
/// the checkout, so that a worktree inside the main checkout never gets the main one's deployment.
pub fn project_with_entry(name: &str) -> Result<PathBuf, Error> {
    let here = current_folder()?;
    let top = checkout::root(&here).unwrap_or(Path::new("/"));
    for folder in here.ancestors().take_while(|folder| folder.starts_with(top)) {
        let files = ClientApp::IN_TERMINAL.iter().filter_map(|app| app.project_file());
        for path in files.map(|file| folder.join(file)).filter(|path| path.exists()) {
            let is_wanted = |entry: &ServerEntry| entry.name == name && is_toolgate(entry);
            if ClientFile::read(&path)?.servers().iter().any(is_wanted) {
                return Ok(folder.into());
            }
        }
    }
    Err(Error::NotFound(format!(
        "no client's file from {} up to {} has the entry `{name}`; commit that file with the \
         deployment and check them out here, or run `toolgate import` and `toolgate connect` here",
        here.display(),
        top.display()
    )))
}
