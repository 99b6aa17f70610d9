//! A sandbox profile: `[sandboxes.NAME]` in `gateway.toml`, or a namespace's own `[sandbox]`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::Gateway;
use crate::field::Field;
use crate::table::Table;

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
    pub best_effort: bool,
    closed: Arc<OnceLock<Vec<PathBuf>>>,
}

impl Sandbox {
    pub(crate) fn read(name: &str, mut table: Table<'_>) -> Self {
        let [read, write] = ["read", "write"]
            .map(|key| table.take(key).map(|field| field.each(Field::path)).unwrap_or_default());
        let [network, best_effort] = ["network", "best_effort"]
            .map(|key| table.take(key).and_then(Field::boolean).unwrap_or_default());
        let sandbox = Self {
            name: name.to_owned(),
            inherit_env: table.take("inherit_env").map(|field| field.each(Field::word)),
            memory: table.take("memory").and_then(|field| field.size_up_to(1024)),
            processes: table.take("processes").and_then(|field| field.count(65_536)),
            closed: Arc::default(),
            read,
            write,
            network,
            best_effort,
        };
        table.finish(&[]);
        sandbox
    }

    /// A namespace's `sandbox`: a profile's name, or a table.
    pub(crate) fn of_namespace(
        namespace: &str,
        field: Field<'_>,
        gateway: &Gateway,
    ) -> Option<Arc<Self>> {
        let profile = if field.value().is_str() {
            let (name, known) =
                (field.word()?, Vec::from_iter(gateway.sandboxes.keys().map(String::as_str)));
            gateway.sandboxes.get(&name).cloned().or_else(|| match known[..] {
                [] => field.reject(
                    "names no profile",
                    format!("add `[sandboxes.{name}]` to gateway.toml"),
                ),
                _ => field.reject_word(&name, &known),
            })?
        } else {
            Self::read(namespace, field.table()?)
        };
        Some(Arc::new(Self { closed: Arc::clone(&gateway.closed), ..profile }))
    }

    /// The gateway's own files, which stay closed whatever the profile opens.
    pub fn closed(&self) -> &[PathBuf] {
        self.closed.get().map_or(&[], Vec::as_slice)
    }
}
