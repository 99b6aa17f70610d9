//! A sandbox profile: `[sandboxes.NAME]` in `gateway.toml`, or a namespace's own `[sandbox]`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::Gateway;
use crate::reader::types::{Count, List, Size, Word, table_or_string_schema};
use crate::reader::{Field, Key, Keys, ValueType, keys};

keys! {
    /// What a program may touch.
    pub struct SandboxKeys<'a> {
        /// Paths that the program may read and run.
        read: List<PathBuf>,
        /// Paths that the program may also change.
        write: List<PathBuf>,
        /// Whether the program may use the network.
        network: bool = false,
        /// Start the program even where the profile cannot be enforced.
        best_effort: bool = false,
        /// The gateway's variables that the program gets, in place of the usual ones.
        inherit_env: List<Word>,
        /// The most that each process may allocate, such as "1GiB".
        memory: Size<1024>,
        /// How many processes and threads the program may add.
        processes: Count<1, 65_536>,
    }
}

/// The paths that no sandboxed program may open. Any document can name a secret file, so all the
/// sandboxes of a configuration share this, and it is set once the last document has been read.
pub type ClosedPaths = Arc<OnceLock<Vec<PathBuf>>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sandbox {
    pub name: String,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// The gateway's variables that are passed on, in place of the usual ones.
    pub inherit_env: Option<Vec<String>>,
    pub memory: Option<usize>,
    pub processes: Option<usize>,
    /// The program starts even where the profile cannot be enforced.
    pub best_effort: bool,
    closed: ClosedPaths,
}

impl Sandbox {
    /// The gateway's own files, which stay closed whatever the profile opens.
    pub fn closed(&self) -> &[PathBuf] {
        self.closed.get().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn read(name: &str, keys: SandboxKeys<'_>) -> Self {
        let sandbox = Self {
            name: name.to_owned(),
            read: keys.read.read().unwrap_or_default(),
            write: keys.write.read().unwrap_or_default(),
            network: keys.network.read(),
            best_effort: keys.best_effort.read(),
            inherit_env: keys.inherit_env.read(),
            memory: keys.memory.read(),
            processes: keys.processes.read(),
            closed: ClosedPaths::default(),
        };
        keys.check_keys();
        sandbox
    }

    pub(crate) fn of_namespace<'a>(
        namespace: &str,
        key: &Key<'a, SandboxProfile<'a>>,
        gateway: &Gateway,
    ) -> Option<Arc<Self>> {
        let profile = key.read_then(|profile, field| match profile {
            SandboxProfile::Named(name) => find_profile(&name, field, gateway),
            SandboxProfile::Inline(keys) => Some(Self::read(namespace, *keys)),
        })?;
        Some(Arc::new(Self { closed: Arc::clone(&gateway.closed_paths), ..profile }))
    }
}

fn find_profile(name: &str, field: Field<'_>, gateway: &Gateway) -> Option<Sandbox> {
    if gateway.sandboxes.is_empty() {
        let help = format!("add `[sandboxes.{name}]` to gateway.toml");
        return field.reject("names no profile", help);
    }
    gateway.sandboxes.get(name).cloned().or_else(|| {
        field.reject_word(name, &Vec::from_iter(gateway.sandboxes.keys().map(String::as_str)))
    })
}

/// The value of a namespace's `sandbox`.
pub enum SandboxProfile<'a> {
    /// One of `gateway.toml`'s `[sandboxes]`.
    Named(String),
    Inline(Box<SandboxKeys<'a>>),
}

impl<'a> ValueType<'a> for SandboxProfile<'a> {
    type Value = Self;

    fn read(field: Field<'a>) -> Option<Self> {
        if field.value().is_str() {
            field.word().map(Self::Named)
        } else {
            field.read::<SandboxKeys>().map(Box::new).map(Self::Inline)
        }
    }

    fn schema() -> Value {
        table_or_string_schema(SandboxKeys::table_schema())
    }
}
