//! A deployment's folder as the source of documents.
//!
//! This module is the only part of the crate that uses the file system or the process's variables.
//! It finds and reads the files, hands them to the parser, and then checks that no file which the
//! deployment had is [lost](losses). The functions here block.

mod evals;
mod folder;
mod host;
mod inventory;
mod losses;
pub mod memory;
pub mod suggestion;
mod text;
mod watch;

use std::path::{Path, PathBuf};

pub use evals::{read_evals, read_script};
pub use folder::files;
pub use host::HostEnvironment;
pub use inventory::Inventory;
use losses::CurrentFiles;
pub use text::{read_text, read_text_up_to};
pub use watch::{FileWatcher, Fingerprint};

use crate::document::{
    AGENTS_FOLDER, DocumentList, DocumentSet, MAIN_FILE, NAMESPACES_FOLDER, POLICIES_FOLDER,
    SourceDocument,
};
use crate::parser::parse_set;
use crate::reader::BatchReader;
use crate::{Diagnostic, DocumentKind, Gateway, Loaded, Purpose};

/// Reads the configuration whose main file is `path`, or lies in the folder `path`.
pub fn load(path: &Path, purpose: Purpose) -> Loaded {
    FileSource::new(path, purpose).load()
}

/// [`load`], with the policies of the folder `draft` in place of the deployment's own. A folder
/// that holds only a [suggestion] is added to them.
pub fn load_with_policies(path: &Path, purpose: Purpose, draft: Option<&Path>) -> Loaded {
    FileSource { draft_policies: draft, ..FileSource::new(path, purpose) }.load()
}

/// The configuration as it would be with `text` as the [suggestion] among its policies.
pub fn load_with_suggestion(path: &Path, text: &str) -> Loaded {
    let source = FileSource::new(path, Purpose::Check);
    let path = source.main.with_file_name(POLICIES_FOLDER).join(suggestion::SUGGESTION_FILE);
    let draft = SourceDocument { name: String::new(), path, text: Ok(text.to_owned()) };
    FileSource { suggestion: Some(draft), ..source }.load()
}

/// The configuration as it would be with `text` as the file of a further namespace.
pub fn load_with_namespace(path: &Path, name: &str, text: &str) -> Loaded {
    let source = FileSource::new(path, Purpose::Run);
    let path = source.main.with_file_name(NAMESPACES_FOLDER).join(format!("{name}.toml"));
    let draft = SourceDocument { name: name.to_owned(), path, text: Ok(text.to_owned()) };
    FileSource { draft_namespace: Some(draft), ..source }.load()
}

/// The configuration for a gateway that was started with `running`, and goes on using its state.
/// `in_force` stands in for the recorded inventory, should that be gone too.
pub fn reload(path: &Path, running: &Gateway, in_force: &Inventory) -> Loaded {
    let running = RunningGateway { settings: running, inventory: in_force };
    FileSource { running: Some(running), ..FileSource::new(path, Purpose::Reload) }.load()
}

/// The `gateway.toml` in `path` if that is a folder, or else `path` itself.
pub fn main_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(MAIN_FILE) } else { path.to_owned() }
}

struct FileSource<'a> {
    /// The path of the main file, as the user would type it.
    main: PathBuf,
    purpose: Purpose,
    draft_policies: Option<&'a Path>,
    draft_namespace: Option<SourceDocument>,
    suggestion: Option<SourceDocument>,
    running: Option<RunningGateway<'a>>,
}

#[derive(Clone, Copy)]
struct RunningGateway<'a> {
    /// The settings that it was started with, whose state folder a reload does not change.
    settings: &'a Gateway,
    inventory: &'a Inventory,
}

impl FileSource<'_> {
    fn new(path: &Path, purpose: Purpose) -> Self {
        let main = main_file(path);
        Self {
            main,
            purpose,
            draft_policies: None,
            draft_namespace: None,
            suggestion: None,
            running: None,
        }
    }

    fn load(mut self) -> Loaded {
        let mut batch = BatchReader::new(&HostEnvironment);
        let mut loaded = parse_set(self.read_documents(), &mut batch, self.purpose);

        let gateway = &loaded.config.gateway;
        let state_owner = self.running.map_or(gateway, |running| running.settings);
        let current = CurrentFiles { main: &self.main, gateway, texts: &batch.texts };
        let mut losses = Vec::new();
        let before = self.earlier_inventory(state_owner, &mut losses);
        if self.purpose != Purpose::ReadState {
            losses.extend(current.lost_documents(&before, self.draft_policies.is_some()));
        }
        let lost_state = current.lost_settings(&before).or_else(|| current.lost_state(&before));

        loaded.config.inventory = current.inventory(state_owner);
        if let Some(loss) = lost_state {
            loaded.config.gateway.is_state_known = false;
            losses.push(loss);
        }
        loaded.losses = losses.iter().filter_map(summary).collect();
        loaded.diagnostics.append(&mut losses);
        loaded
    }

    fn read_documents(&mut self) -> DocumentSet {
        let name = DocumentKind::Gateway.as_str().to_owned();
        let mut documents = DocumentSet::new(text::read_document(name, self.main.clone()));
        if self.purpose != Purpose::ReadState {
            let beside_main = |name| self.main.with_file_name(name);
            documents.namespaces = folder::read_namespaces(&beside_main(NAMESPACES_FOLDER));
            documents.agents = folder::read_yaml_files(&beside_main(AGENTS_FOLDER), "agent");
            documents.policies = self.read_policies();
            documents.namespaces.documents.extend(self.draft_namespace.take());
        }
        documents
    }

    fn read_policies(&mut self) -> DocumentList {
        let own = self.main.with_file_name(POLICIES_FOLDER);
        let draft = match (self.suggestion.take(), self.draft_policies) {
            (Some(document), _) => DocumentList { documents: vec![document], problems: Vec::new() },
            (None, Some(folder)) => read_draft_policies(folder),
            (None, None) => return folder::read_policies(&own),
        };
        if suggestion::holds_only_suggestions(&draft) {
            return suggestion::add_to(&own, draft);
        }
        draft
    }

    /// The inventory to find losses by. One that cannot be read is itself a loss.
    fn earlier_inventory(&self, state_owner: &Gateway, losses: &mut Vec<Diagnostic>) -> Inventory {
        let recorded = Inventory::recorded(state_owner).unwrap_or_else(|problem| {
            losses.push(*problem);
            Inventory::default()
        });
        match self.running {
            Some(running) if recorded == Inventory::default() => running.inventory.clone(),
            _ => recorded,
        }
    }
}

/// A deployment need not have a folder of policies, but a draft that was asked for must exist.
fn read_draft_policies(draft: &Path) -> DocumentList {
    let mut listing = folder::read_policies(draft);
    if !draft.exists() {
        let problem = Diagnostic::error("there is no such folder").in_file(draft);
        listing.problems.insert(0, problem.help("name a folder of policy files"));
    }
    listing
}

fn summary(loss: &Diagnostic) -> Option<String> {
    Some(format!("{}: {}", loss.file.as_ref()?.display(), loss.message))
}
