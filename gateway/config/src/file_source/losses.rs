//! Notices files that the configuration had, and has lost by accident.
//!
//! A folder that is gone and a file that is empty both read as "no rules", which is a valid policy.
//! Only the [`Inventory`] of what was there tells that from an unmounted volume or a save that was
//! cut short. Deleting one file and commenting rules out are plainly meant, and are no loss.

use std::path::Path;
use std::sync::Arc;

use super::inventory::{FORMAT_VERSION, FolderId, MAIN_ENTRY, RESTORE_OR_ACCEPT};
use super::memory;
use crate::document::{DOCUMENT_FOLDERS, DocumentText, POLICIES_FOLDER};
use crate::{Diagnostic, Gateway, Inventory};

const EMPTIED: &str = "the file is empty, and had settings";

/// The files as they have just been read.
pub struct CurrentFiles<'a> {
    /// The path of the main file, as the user would type it.
    pub main: &'a Path,
    pub gateway: &'a Gateway,
    pub texts: &'a [Arc<DocumentText>],
}

impl CurrentFiles<'_> {
    /// `state_owner` names the state folder that is in use, which a reload does not change.
    pub fn inventory(&self, state_owner: &Gateway) -> Inventory {
        let gateway = self.gateway;
        let has_other_state = state_owner.state != memory::default_state_folder(gateway);
        let with_settings = self.texts.iter().filter(|file| has_settings(file));
        Inventory {
            version: FORMAT_VERSION,
            files: with_settings.filter_map(|file| self.entry_of(file)).collect(),
            is_guarded: !gateway.principals.is_open()
                || has_other_state
                || gateway.stores.postgres.is_some()
                || gateway.stores.redis.is_some(),
            policies_id: FolderId::of(&gateway.folder.join(POLICIES_FOLDER)),
            state: has_other_state.then(|| state_owner.state.clone()),
        }
    }

    /// A main file that has lost its settings no longer says where the state is, nor who may call.
    pub fn lost_settings(&self, before: &Inventory) -> Option<Diagnostic> {
        let main = self.texts.iter().find(|file| file.path == self.main)?;
        let is_lost = before.files.contains(MAIN_ENTRY)
            && (is_blank(main) || (before.is_guarded && !has_settings(main)));
        let help = "restore it; if you meant it, give it any setting, such as `lazy = false`";
        is_lost.then(|| Diagnostic::error(EMPTIED).in_file(self.main).help(help))
    }

    pub fn lost_state(&self, before: &Inventory) -> Option<Diagnostic> {
        let state = &self.gateway.state;
        let is_lost = before.state.as_ref() == Some(state)
            && self.gateway.stores.postgres.is_none()
            && !state.join("seal.key").exists()
            && !state.join("ledger.db").exists();
        is_lost.then(|| loss("the state folder is gone or empty, and held a ledger", state))
    }

    /// The lost namespaces, policies and agents. Draft policies are not the deployment's own, so
    /// with those its folder of policies is not judged.
    pub fn lost_documents(&self, before: &Inventory, has_draft_policies: bool) -> Vec<Diagnostic> {
        let mut losses = Vec::new();
        for name in DOCUMENT_FOLDERS {
            if !(has_draft_policies && name == POLICIES_FOLDER) {
                losses.extend(self.lost_folder(name, before));
            }
        }
        // A container's runtime makes a folder for a mounted file that it cannot find.
        for entry in before.files.iter().filter(|entry| *entry != MAIN_ENTRY) {
            let path = self.main.with_file_name(entry);
            if path.is_dir() {
                losses.push(loss("a folder stands in the place of this file", &path));
            }
        }
        for file in self.texts.iter().filter(|file| file.path != self.main && is_blank(file)) {
            if self.entry_of(file).is_some_and(|entry| before.files.contains(&entry)) {
                let help =
                    "restore it; if you meant it, delete the file, or run `toolgate accept files`";
                losses.push(Diagnostic::error(EMPTIED).in_file(&file.path).help(help));
            }
        }
        losses
    }

    fn lost_folder(&self, name: &str, before: &Inventory) -> Option<Diagnostic> {
        let folder = self.main.with_file_name(name);
        let prefix = format!("{name}/");
        let earlier_files = before.files.iter().filter(|file| file.starts_with(&prefix)).count();
        let mut files = self.texts.iter().filter(|file| file.path.parent() == Some(&folder));
        if earlier_files == 0 || !files.all(|file| is_blank(file)) {
            return None;
        }
        if !folder.is_dir() {
            return Some(loss("the folder is gone, and had files", &folder));
        }
        // The only policy file, gone from the same folder, was deleted on purpose.
        let is_lost = name == POLICIES_FOLDER
            && (earlier_files > 1 || FolderId::of(&folder) != before.policies_id);
        is_lost.then(|| loss("all of the folder's files are gone", &folder))
    }

    /// How an inventory names `file`. `None` for a draft from outside the deployment.
    fn entry_of(&self, file: &DocumentText) -> Option<String> {
        if file.path == self.main {
            return Some(MAIN_ENTRY.to_owned());
        }
        let folder = DOCUMENT_FOLDERS
            .into_iter()
            .find(|name| file.path.parent() == Some(&self.main.with_file_name(name)))?;
        Some(format!("{folder}/{}", file.path.file_name()?.to_string_lossy()))
    }
}

fn loss(message: &str, path: &Path) -> Diagnostic {
    Diagnostic::error(message).in_file(path).help(RESTORE_OR_ACCEPT)
}

fn is_blank(file: &DocumentText) -> bool {
    file.text.chars().all(is_filler)
}

/// Whether the file has more than comments.
fn has_settings(file: &DocumentText) -> bool {
    let mut lines = file.text.lines().map(|line| line.trim_matches(is_filler));
    lines.any(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A crash can leave a file of the right length, filled with zeros.
fn is_filler(c: char) -> bool {
    c.is_whitespace() || c == '\0'
}
