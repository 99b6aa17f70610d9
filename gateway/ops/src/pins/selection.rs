//! The names that an operator gives, and the changes that they stand for.

use std::collections::BTreeSet;

use toolgate_catalog::{Change, Item, Lock, canonical_name};
use toolgate_config::{Config, Namespace, nearest};

use super::{Listed, PinError, stale};

/// Enough of a hash that nobody can make a second definition to fit it.
pub const SHORT_HASH_CHARS: usize = "sha256:".len() + 32;

/// Each name, with the version that it insists on. No names select everything.
#[derive(Default)]
pub struct Selection(Vec<(String, Option<String>)>);

impl Selection {
    /// Each of `names` is `NAME` or `NAME@VERSION`.
    pub fn new(names: &[String]) -> Result<Self, PinError> {
        let read = |text: &String| match text.trim().rsplit_once('@') {
            Some((name, version))
                if version == "removed"
                    || (version.starts_with("sha256:") && version.len() >= SHORT_HASH_CHARS) =>
            {
                Ok((name.to_owned(), Some(version.to_lowercase())))
            }
            Some((name, version)) if version.starts_with("sha256:") => {
                Err(PinError::ShortHash(name.into()))
            }
            _ => Ok((text.trim().to_owned(), None)),
        };
        names.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|(given, _)| given == name)
    }

    pub(super) fn covers(&self, change: &Change) -> bool {
        [&change.namespace, &change.name, &change.canonical_name].iter().any(|name| self.has(name))
    }

    /// The version that is insisted on for an item that has these names.
    pub(super) fn version_for(&self, names: &[impl AsRef<str>]) -> Option<&str> {
        let mut own =
            self.0.iter().filter(|(given, _)| names.iter().any(|name| name.as_ref() == given));
        own.find_map(|(_, version)| version.as_deref())
    }

    /// Whether a name could be one of `namespace`'s, which then has to be asked.
    pub fn may_concern(&self, config: &Config, namespace: &Namespace) -> bool {
        let is_under = |name: &str, namespace: &Namespace| {
            name.split(':').next() == Some(&namespace.name)
                || name.starts_with(&canonical_name(&namespace.name, ""))
                || namespace.is_prefix_of(name)
        };
        let concerns = |name| {
            is_under(name, namespace)
                || (namespace.prefix.is_empty()
                    && !config.namespaces.iter().any(|other| is_under(name, other)))
        };
        self.0.is_empty() || self.0.iter().any(|(name, _)| concerns(name))
    }

    /// Fails if a name is that of no namespace and no item, pinned or live.
    pub(super) fn check_known(
        &self,
        config: &Config,
        lock: &Lock,
        listings: &[Listed<'_>],
    ) -> Result<(), PinError> {
        let mut known: BTreeSet<_> = stale(config, lock).cloned().collect();
        for (namespace, listing) in listings {
            let pinned =
                lock.namespaces.get(&namespace.name).into_iter().flat_map(|pins| pins.keys());
            known.extend(
                pinned
                    .chain(listing.items.keys())
                    .flat_map(|item: &Item| [item.name(namespace), item.canonical_name(namespace)]),
            );
            known.insert(namespace.name.clone());
        }
        let Some((name, _)) = self.0.iter().find(|(name, _)| !known.contains(name)) else {
            return Ok(());
        };
        let nearest = nearest(name, known.iter().map(String::as_str)).map(Into::into);
        Err(PinError::UnknownName { name: name.clone(), nearest })
    }
}
