//! Tells whether a namespace is the same server as a client's entry.

use std::path::Path;

use toml_edit::{DocumentMut, Item};
use toolgate_config::{Config, read_text};

use super::carry::DENIED_HEADING;
use super::draft::{Drafter, NamespaceDraft};
use super::variables::{LAUNCH_FOLDER, Variables};
use crate::checkout::real_path;
use crate::clients::{ClientApp, ClientFile, Restrictions, ServerEntry, namespace_for};
use crate::error::Error;
use crate::packages::without_package_version;

/// A namespace with an entry's name, and with its command or URL.
pub struct Counterpart {
    pub namespace: String,
    /// Why the namespace cannot stand in for the entry all the same.
    pub difference: Option<Difference>,
    /// The variables that the client expanded in the entry.
    pub variables: Variables,
    /// The patterns of the tools that `import` excluded, as some client denied them.
    pub denied_at_import: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Difference {
    #[error("the namespace has another `{0}`")]
    Value(String),
    #[error("its `{0}` was not carried over")]
    LostKey(String),
    #[error("the namespace needs the variable {0}, which is not set")]
    UnsetVariable(String),
    #[error(
        "Claude Code ignores its `cwd`, and the namespace does not; take it out of the namespace"
    )]
    IgnoredCwd,
    #[error(
        "it runs in whichever folder is open, and the namespace in this project's; import it into \
         another deployment with `-c FOLDER`"
    )]
    FixedCwd,
    #[error(
        "the namespace has `{0}` in its `exclude`, from settings that do not hold for this entry; \
         take it out there, or import this into another deployment with `-c FOLDER`"
    )]
    Excluded(String),
}

pub fn find_counterpart(
    config: &Config,
    file: &ClientFile,
    entry: &ServerEntry,
) -> Result<Option<Counterpart>, Error> {
    let name = namespace_for(&entry.name);
    if config.namespace(&name).is_none() {
        return Ok(None);
    }
    let folder = config.gateway.folder.join("namespaces");
    let path = config.gateway.namespace_file(&name);
    let text = read_text(&path)
        .map_err(|error| Error::Unreadable { file: path, cause: error.to_string() })?;

    let drafter =
        Drafter { gateway: &config.gateway, name: &name, entry, location: &file.location };
    // An entry that cannot be drafted was not imported.
    let Ok(draft) = drafter.draft("", &Restrictions::default()) else {
        return Ok(None);
    };
    let (Some(wanted), Some(actual)) = (mcp_table(&draft.text), mcp_table(&text)) else {
        return Ok(None);
    };
    if address(&wanted, &folder) != address(&actual, &folder) {
        return Ok(None);
    }
    let stays_put = stays_in_its_project(&wanted, &actual, file.location.app);
    let difference =
        difference(&draft, &wanted, &actual, &folder).or(stays_put.then_some(Difference::FixedCwd));
    let denied_at_import = denied_at_import(&text);
    Ok(Some(Counterpart {
        namespace: name,
        difference,
        variables: draft.variables,
        denied_at_import,
    }))
}

/// Whether the entry's server starts wherever its client does, and the namespace was imported for
/// one project. A relative path would then lead into that project from every other.
fn stays_in_its_project(wanted: &Item, actual: &Item, app: Option<ClientApp>) -> bool {
    let [wanted, actual] = [wanted, actual].map(|table| table.get("cwd")?.as_str());
    let is_left_to_claude_code =
        |cwd: &str| cwd.contains(LAUNCH_FOLDER) && app != Some(ClientApp::ClaudeCode);
    wanted.is_some_and(|cwd| cwd.starts_with("${cwd:")) && actual.is_none_or(is_left_to_claude_code)
}

fn denied_at_import(text: &str) -> Vec<String> {
    let document = text.parse::<DocumentMut>().ok().filter(|_| text.contains(DENIED_HEADING));
    let patterns = document.as_ref().and_then(|document| document.get("exclude")?.as_array());
    patterns
        .into_iter()
        .flatten()
        .filter_map(|pattern| pattern.as_str())
        .map(String::from)
        .collect()
}

fn mcp_table(text: &str) -> Option<Item> {
    text.parse::<DocumentMut>().ok()?.remove("mcp")
}

/// The words of the command, or the URL.
fn address(table: &Item, folder: &Path) -> Vec<String> {
    let words = table.get("command").and_then(Item::as_array).into_iter().flatten();
    let all = words.chain(table.get("url").and_then(Item::as_value));
    let resolved = all.map(|word| resolve_paths(word.as_str().unwrap_or_default(), folder));
    without_package_version(resolved.collect())
}

/// One command often serves two databases, which only a variable or a credential tells apart.
fn difference(
    draft: &NamespaceDraft,
    wanted: &Item,
    actual: &Item,
    folder: &Path,
) -> Option<Difference> {
    for key in ["env", "headers"] {
        let pairs = wanted.get(key).and_then(Item::as_table_like);
        for (name, value) in pairs.into_iter().flat_map(|pairs| pairs.iter()) {
            let own = actual.get(key).and_then(|pairs| pairs.get(name));
            let resolved = |value: &Item| Some(resolve_paths(value.as_str()?, folder));
            if own.and_then(resolved) != resolved(value) {
                return Some(Difference::Value(name.into()));
            }
        }
    }
    let is_stored = |file: &Path, secret: &str| {
        read_text(file).is_ok_and(|stored| stored.trim() == secret.trim())
    };
    if !draft.secrets.iter().all(|(file, secret)| is_stored(file, secret)) {
        return Some(Difference::Value("credential".into()));
    }
    let [wanted_cwd, actual_cwd] = [wanted, actual].map(|table| table.get("cwd")?.as_str());
    (draft.heeds_ignored_cwd && wanted_cwd == actual_cwd).then_some(Difference::IgnoredCwd)
}

/// `text` with each `${path:…}` written out, so that both spellings of a path compare equal.
fn resolve_paths(text: &str, folder: &Path) -> String {
    let mut parts = text.split("${path:");
    let mut resolved = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (path, rest) = part.split_once('}').unwrap_or((part, ""));
        resolved += &real_path(&folder.join(path)).to_string_lossy();
        resolved += rest;
    }
    resolved
}
