//! The documents that a configuration is made of.
//!
//! Every source hands the parser a [`DocumentSet`]. Each document in it has a path, which messages
//! show and relative paths start from. A document from memory gets the path that its file would
//! have.

use std::path::PathBuf;

use toolgate_wire::text::strip_bom;

use crate::Diagnostic;

pub const MAIN_FILE: &str = "gateway.toml";
pub const NAMESPACES_FOLDER: &str = "namespaces";
pub const POLICIES_FOLDER: &str = "policies";
pub const AGENTS_FOLDER: &str = "agents";
pub const DOCUMENT_FOLDERS: [&str; 3] = [POLICIES_FOLDER, NAMESPACES_FOLDER, AGENTS_FOLDER];

/// One part of a configuration, held in memory.
#[derive(Clone, PartialEq, Eq)]
pub struct Document {
    pub kind: DocumentKind,
    /// The name of the namespace or agent. A policy's name shows only in messages, and the
    /// gateway's is not used.
    pub name: String,
    pub text: String,
}

impl Document {
    pub fn new(kind: DocumentKind, name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { kind, name: name.into(), text: text.into() }
    }

    fn to_source_document(&self) -> SourceDocument {
        let name = &self.name;
        let path = match self.kind {
            DocumentKind::Gateway => MAIN_FILE.to_owned(),
            DocumentKind::Namespace => format!("{NAMESPACES_FOLDER}/{name}.toml"),
            DocumentKind::Policy => format!("{POLICIES_FOLDER}/{name}.toml"),
            DocumentKind::Agent => format!("{AGENTS_FOLDER}/{name}.agent.yaml"),
        };
        let text = Ok(strip_bom(&self.text).to_owned());
        SourceDocument { name: name.clone(), path: path.into(), text }
    }
}

// The text can hold credentials.
impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Document({} {})", self.kind.as_str(), self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DocumentKind {
    /// The gateway's own settings, in TOML. A configuration has one.
    Gateway,
    /// One upstream, in TOML.
    Namespace,
    /// Rules, limits, budgets, redactions and tests, in TOML.
    Policy,
    /// One agent contract, in YAML.
    Agent,
}

impl DocumentKind {
    pub const ALL: [Self; 4] = [Self::Gateway, Self::Namespace, Self::Policy, Self::Agent];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Namespace => "namespace",
            Self::Policy => "policy",
            Self::Agent => "agent",
        }
    }
}

/// A configuration's documents, as a source hands them to the parser.
pub struct DocumentSet {
    pub gateway: SourceDocument,
    pub namespaces: DocumentList,
    pub agents: DocumentList,
    pub policies: DocumentList,
}

/// The documents of one kind, and the problems that the source had in finding them.
#[derive(Default)]
pub struct DocumentList {
    pub documents: Vec<SourceDocument>,
    pub problems: Vec<Diagnostic>,
}

/// A document that a source has found.
pub struct SourceDocument {
    pub name: String,
    /// As the user would type it.
    pub path: PathBuf,
    /// The text, or why the source could not get it.
    pub text: Result<String, Box<Diagnostic>>,
}

/// The text that a [`Place`](crate::Place) points into.
#[derive(Debug)]
pub struct DocumentText {
    pub path: PathBuf,
    pub text: String,
}

impl DocumentSet {
    pub fn new(gateway: SourceDocument) -> Self {
        Self {
            gateway,
            namespaces: DocumentList::default(),
            agents: DocumentList::default(),
            policies: DocumentList::default(),
        }
    }

    pub fn of(documents: &[Document]) -> Self {
        let of_kind = |kind| documents.iter().filter(move |document| document.kind == kind);
        let listing = |kind| DocumentList {
            documents: of_kind(kind).map(Document::to_source_document).collect(),
            problems: Vec::new(),
        };
        Self {
            gateway: only_gateway(&Vec::from_iter(of_kind(DocumentKind::Gateway))),
            namespaces: listing(DocumentKind::Namespace),
            agents: listing(DocumentKind::Agent),
            policies: listing(DocumentKind::Policy),
        }
    }
}

/// A missing gateway document is an error, because an empty one lets every caller in.
fn only_gateway(documents: &[&Document]) -> SourceDocument {
    if let [only] = documents {
        return only.to_source_document();
    }
    let message = format!("there are {} gateway documents", documents.len());
    let problem = Diagnostic::error(message).help("give exactly one, which may be empty");
    SourceDocument { name: String::new(), path: MAIN_FILE.into(), text: Err(Box::new(problem)) }
}
