//! The shell command that runs `toolgate hook`, and how to know one again.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use toolgate_config::{Config, LOCAL_PRINCIPAL, main_file};
use toolgate_hooks::HookClient;

use crate::checkout::{self, real_path, relative_path};
use crate::error::Error;

const PROGRAM: &str = "toolgate";

/// Codex runs a hook in the folder where it was started, which may be below the project's.
const TO_TOP_OF_CHECKOUT: &str = r#"cd "$(git rev-parse --show-toplevel)"; "#;
const UNLESS_INSTALLED: &str = "command -v toolgate >/dev/null || ";
const PASS: &str = " || { echo '{}'; exit 0; }; ";

#[derive(Clone)]
pub struct HookCommand {
    pub client: HookClient,
    program: String,
    pub deployment: String,
    principal: Option<String>,
    /// What the shell does first.
    preamble: String,
}

impl HookCommand {
    /// With absolute paths, because a client that starts from a desktop lacks the shell's `PATH`.
    pub fn new(config: &Config, client: HookClient, principal: &str) -> Result<Self, Error> {
        let program = std::env::current_exe().map_err(Error::Process)?;
        Ok(Self {
            client,
            program: program.to_string_lossy().into_owned(),
            deployment: config.gateway.file.to_string_lossy().into_owned(),
            principal: (principal != LOCAL_PRINCIPAL).then(|| principal.to_owned()),
            preamble: String::new(),
        })
    }

    /// For a file that every clone of `project` gets. Where toolgate is neither installed nor has
    /// ever made its state folder, the command does nothing. Where it has, a missing program fails.
    pub fn portable(&self, config: &Config, project: &Path) -> Self {
        let gateway = &config.gateway;
        let from = start_folder(self.client, project);
        let relative = |path: &Path| relative_path(from, path).to_string_lossy().into_owned();
        let file = real_path(&gateway.folder).join(gateway.file.file_name().unwrap_or_default());
        let state = quote(&relative(&real_path(&gateway.state))).into_owned();
        let is_in_checkout = self.client == HookClient::Codex && checkout::root(project).is_some();
        let to_top = if is_in_checkout { TO_TOP_OF_CHECKOUT } else { "" };
        Self {
            program: PROGRAM.into(),
            deployment: relative(&file),
            preamble: format!("{to_top}{UNLESS_INSTALLED}test -e {state}{PASS}"),
            ..self.clone()
        }
    }

    pub fn words(&self) -> Vec<&str> {
        // Cline takes `--config` for an option of its own.
        let mut words = vec![&*self.program, "hook", self.client.into(), "-c", &self.deployment];
        words.extend(self.principal.iter().flat_map(|name| ["--principal", name]));
        words
    }

    pub fn line(&self) -> String {
        let words = Vec::from_iter(self.words().into_iter().map(quote));
        format!("{}{}", self.preamble, words.join(" "))
    }

    /// The way out, for when the program is gone and cannot say so.
    pub fn advice(&self, remedy: &str) -> String {
        let client: &str = self.client.into();
        format!(
            "The hook for toolgate failed. If toolgate was moved, run toolgate connect {client} \
             --write again. If it was uninstalled, {remedy}."
        )
    }
}

/// The folder that a portable command's paths start from.
fn start_folder(client: HookClient, project: &Path) -> &Path {
    match client {
        HookClient::Codex => checkout::root(project).unwrap_or(project),
        _ => project,
    }
}

pub fn quote(word: &str) -> Cow<'_, str> {
    // Only a NUL cannot be quoted, and neither a path nor an argument holds one.
    shlex::try_quote(word).unwrap_or_default()
}

/// The `gateway.toml` of a command line that is toolgate's hook for `client`. A line that does
/// something else first is the user's own.
pub fn deployment_of(client: HookClient, line: &str, project: &Path) -> Option<PathBuf> {
    let line = line.strip_prefix(TO_TOP_OF_CHECKOUT).unwrap_or(line);
    let line = match line.strip_prefix(UNLESS_INSTALLED) {
        Some(rest) => rest.split_once(PASS)?.1,
        None => line,
    };
    let words = shlex::split(line)?;
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let [_, "hook", name, "-c", path, ..] = words[..] else { return None };
    // A path that the shell expands is the user's own spelling, and cannot be checked here.
    let is_expanded = path.contains(['$', '~']) && !path.starts_with('/');
    (name.parse() == Ok(client) && !is_expanded)
        .then(|| main_file(&start_folder(client, project).join(path)))
}
