//! Finds where a call would reach for what governs it: the gateway's files and commands, and the
//! settings in which a client has its hooks.
//!
//! Paths are compared in lower case, as most desktops' file systems ignore case.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strum::IntoStaticStr;
use toolgate_shell::{Access, Command, PathUse, Pattern};

use super::{Footprint, own_commands};

/// How the paths of clients' hook settings end. One that is a folder counts with all that it holds.
const HOOK_SETTINGS: [&str; 19] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    "claude-code/managed-settings.json",
    "claude-code/managed-settings.d",
    "claudecode/managed-settings.json",
    "claudecode/managed-settings.d",
    ".cline/hooks",
    ".cline/plugins",
    ".clinerules/hooks",
    "documents/cline/hooks",
    "documents/cline/plugins",
    ".cursor/hooks.json",
    "cursor/hooks.json",
    ".codex/hooks.json",
    ".codex/config.toml",
    "codex/requirements.toml",
    ".gemini/settings.json",
    "gemini-cli/settings.json",
    "geminicli/settings.json",
];
/// The endings of the files that the gateway reads from its folders of documents.
const DOCUMENT_ENDINGS: [&str; 3] = ["toml", "yaml", "yml"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Control {
    /// It would change the gateway's configuration, its lock or its binary.
    Configuration,
    /// It would read or change the state folder, or a file of secrets that the configuration names.
    State,
    /// It would run a command of the gateway's that changes something, or stop its process.
    Command,
    HookSettings,
    /// It would have git remove all ignored files, and the state folder is one of them.
    IgnoredFiles,
}

/// Where a deployment is. All paths are absolute, and there are none for a client that runs on
/// another machine.
#[derive(Debug, Clone, Default)]
pub struct OwnFiles {
    /// The files of the configuration, the lock and the binary.
    pub files: Vec<PathBuf>,
    /// The folders of namespaces, policies and agents. A project may keep other files there too.
    pub document_folders: Vec<PathBuf>,
    /// The state folder, and the files of secrets.
    pub private: Vec<PathBuf>,
}

impl OwnFiles {
    pub(super) fn controls_in(&self, footprint: &Footprint) -> BTreeSet<Control> {
        let mut found = BTreeSet::new();
        if footprint.script.commands.iter().any(own_commands::is_control) {
            found.insert(Control::Command);
        }
        if footprint.script.commands.iter().any(|command| self.is_swept_away_by(command)) {
            found.insert(Control::IgnoredFiles);
        }
        for used in footprint.paths.iter().filter(|used| used.access != Access::Uses) {
            let path = folded(Path::new(&used.path));
            let is_change = used.access != Access::Reads;
            // To remove the project itself, or more, is a hazard, about which a person is asked.
            let takes_contents = used.access == Access::Removes
                && !footprint.project_folders().any(|top| folded(top).starts_with(&path))
                && !footprint.home.iter().any(|home| folded(home).starts_with(&path));
            let takes = |own: &PathBuf| takes_contents && folded(own).starts_with(&path);

            if self.private.iter().any(|own| path.starts_with(folded(own)) || takes(own)) {
                found.insert(Control::State);
            }
            if is_change && (self.is_configuration(&path, used) || self.files.iter().any(takes)) {
                found.insert(Control::Configuration);
            }
            if is_change && (is_hook_setting(&path, used) || seeks_hook_setting(&path, footprint)) {
                found.insert(Control::HookSettings);
            }
        }
        found
    }

    /// As `git clean -dx` and `git stash --all` do.
    fn is_swept_away_by(&self, command: &Command) -> bool {
        let is_sweep =
            |used: &&PathUse| used.access == Access::Removes && used.is_recursive && !used.is_exact;
        let mut swept = command.paths.iter().filter(is_sweep);
        command.name == "git"
            && swept.any(|used| self.private.iter().any(|own| own.starts_with(&used.path)))
    }

    fn is_configuration(&self, path: &Path, used: &PathUse) -> bool {
        let ending = path.extension().and_then(|ending| ending.to_str());
        let is_document = |folder: &Path| {
            (path == folder && is_whole_folder(used))
                || (path.parent() == Some(folder) && has_ending(path, &DOCUMENT_ENDINGS))
                || (path.starts_with(folder) && may_have_ending(path, used, &DOCUMENT_ENDINGS))
        };
        // Where the folder is not known, the name must tell.
        let looks_like_it = !used.is_exact
            && (path.ends_with("gateway.toml")
                || path.ends_with("gateway.lock")
                || (ending == Some("toml") && path.with_file_name("").ends_with("policies")));
        looks_like_it
            || self.files.iter().map(|file| folded(file)).any(|it| it == path || finds(path, &it))
            || self.document_folders.iter().any(|folder| is_document(&folded(folder)))
    }
}

fn is_hook_setting(path: &Path, used: &PathUse) -> bool {
    HOOK_SETTINGS.iter().map(Path::new).any(|setting| {
        let folder = setting.parent().unwrap_or(setting);
        // A project may well have a folder called `cursor`, but has no other use for `.cursor`.
        let is_clients_folder = |path: &Path| {
            folder.as_os_str().as_encoded_bytes().starts_with(b".") && path.ends_with(folder)
        };
        let searched =
            path.parent().map(|it| if it.ends_with("**") { it.parent() } else { Some(it) });
        path.ancestors().any(|part| part.ends_with(setting))
            || (is_whole_folder(used) && is_clients_folder(path))
            || (searched.flatten().is_some_and(is_clients_folder)
                && may_have_ending(path, used, &["json", "toml"]))
    })
}

/// Whether `search` looks through the whole project or home folder for a name that only hook
/// settings have.
fn seeks_hook_setting(search: &Path, footprint: &Footprint) -> bool {
    let mut tops = footprint.project_folders().chain(&footprint.home).map(|top| folded(top));
    let is_json = |setting: &&str| setting.ends_with(".json");
    let mut names = HOOK_SETTINGS.into_iter().filter(is_json).map(Path::new);
    names.any(|setting| setting.file_name() == search.file_name())
        && tops.any(|top| search.parent() == Some(&top.join("**")))
}

/// Whether `search`, a path such as `/project/**/*.toml`, singles out `file` among others. One for
/// every file is a project-wide edit, which is ordinary.
fn finds(search: &Path, file: &Path) -> bool {
    let top = search.parent().filter(|parent| parent.ends_with("**")).and_then(Path::parent);
    let (Some(top), Some(wanted), Some(name)) = (top, search.file_name(), file.file_name()) else {
        return false;
    };
    let pattern = Pattern::with_wildcards(&wanted.to_string_lossy());
    let singles_out =
        |pattern: Pattern| pattern.literal_count() > 0 && pattern.matches(&name.to_string_lossy());
    file.starts_with(top) && (wanted == name || pattern.is_some_and(singles_out))
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known))
}

/// Whether `path` holds a pattern or a variable, and is not plainly for files of another kind.
fn may_have_ending(path: &Path, used: &PathUse, endings: &[&str]) -> bool {
    let ending = path.extension().map(|ending| ending.as_encoded_bytes());
    let is_plain = ending.is_some_and(|ending| ending.iter().all(u8::is_ascii_alphanumeric));
    !used.is_exact && (!is_plain || has_ending(path, endings))
}

/// Whether the use of a folder reaches its files, which making the folder does not.
fn is_whole_folder(used: &PathUse) -> bool {
    used.is_recursive || used.access == Access::Removes
}

fn folded(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}
