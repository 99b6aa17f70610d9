//! From the name that an operator gives to the one that a suspension must have.

use toolgate_catalog::{Catalog, Item, Lock, LockFile, may_name_client_tool};
use toolgate_config::{Config, Namespace, OnDrift, SEPARATOR, nearest};
use toolgate_policy::{CLIENT_NAMESPACE, ClientTool};
use toolgate_store::{Store, Target};
use toolgate_wire::Method;

use super::SuspensionError;
use crate::{Survey, users};

/// A name, and all the names of its kind that are known to exist.
///
/// The configuration and the lock give most of them. A tool without a pin is known only to its
/// upstream, so a running gateway adds its catalog, and a command adds a survey.
pub struct NameLookup<'a> {
    pub(super) config: &'a Config,
    pub(super) target: Target,
    pub(super) name: &'a str,
    /// `None` if it cannot be read, which must not stand in the way of stopping something.
    lock: Option<Lock>,
    spellings: Vec<Spelling>,
    /// A namespace that could serve a tool of this name, and why it could not be asked.
    unlisted: Option<(String, String)>,
}

/// One way to write the name of a tool or a namespace.
struct Spelling {
    text: String,
    canonical: String,
}

pub(super) struct CheckedName {
    pub canonical: String,
    pub is_unverified: bool,
}

impl<'a> NameLookup<'a> {
    /// Reads the lock, so it blocks.
    pub fn new(config: &'a Config, target: Target, name: &'a str) -> Self {
        let lock = LockFile::new(&config.gateway.lock).read().ok();
        let mut lookup =
            Self { config, target, name, lock: None, spellings: Vec::new(), unlisted: None };
        let pinned = lock.iter().flat_map(|lock| &lock.namespaces);
        match target {
            Target::Principal => {}
            Target::Namespace => {
                // A running gateway still serves a namespace whose file is now broken, or gone.
                let configured = config.namespaces.iter().map(|namespace| &namespace.name);
                for name in configured.chain(pinned.map(|(name, _)| name)) {
                    lookup.add_spelling(name, name);
                }
                lookup.add_spelling(CLIENT_NAMESPACE, CLIENT_NAMESPACE);
            }
            Target::Tool => {
                let methods = [Method::ReadResource, Method::Complete]
                    .map(|method| Item::Tool(method.as_str().into()));
                for (namespace, pins) in pinned {
                    pins.keys().chain(&methods).for_each(|item| lookup.add_item(namespace, item));
                }
                for (common, _) in ClientTool::COMMON {
                    lookup.add_item(CLIENT_NAMESPACE, &Item::Tool(common.into()));
                }
                if may_name_client_tool(name) {
                    lookup.add_spelling(name, name);
                }
            }
        }
        Self { lock, ..lookup }
    }

    /// Adds the tools that a running gateway serves or withholds.
    pub fn add_catalog(&mut self, catalog: &Catalog) {
        if self.target != Target::Tool {
            return;
        }
        if catalog.by_ledger_name(self.name).is_some() {
            self.add_spelling(self.name, self.name);
        }
        for tool in catalog.listed() {
            self.add_spelling(&tool.name, &tool.canonical_name);
        }
        for change in catalog.changes() {
            self.add_item(&change.namespace, &change.item);
        }
    }

    /// Whether the name is still unknown, and `namespace` could offer a tool of that name.
    pub fn must_ask(&self, namespace: &Namespace) -> bool {
        let stem = self.name.split_once(SEPARATOR).map(|(stem, _)| stem);
        let could_offer = stem == Some(&namespace.name)
            || namespace.prefix.is_empty()
            || namespace.is_prefix_of(self.name);
        self.target == Target::Tool && could_offer && self.canonical().is_none()
    }

    /// Adds the tools of the upstreams that [`must_ask`](Self::must_ask) chose.
    pub fn add_survey(&mut self, survey: Survey<'_>) {
        for (namespace, listing) in survey {
            match listing {
                Ok(listing) => {
                    listing.items.keys().for_each(|item| self.add_item(&namespace.name, item));
                }
                Err(cause) if self.serves_unpinned_tools(namespace) => {
                    self.unlisted.get_or_insert((namespace.name.clone(), cause));
                }
                Err(_) => {}
            }
        }
    }

    fn serves_unpinned_tools(&self, namespace: &Namespace) -> bool {
        let is_pinned =
            self.lock.as_ref().is_some_and(|lock| lock.namespaces.contains_key(&namespace.name));
        !is_pinned || namespace.on_drift == OnDrift::Warn
    }

    fn add_item(&mut self, namespace: &str, item: &Item) {
        let canonical = match item {
            Item::Tool(tool) => format!("{namespace}{SEPARATOR}{tool}"),
            Item::Prompt(prompt) => format!("{namespace}{SEPARATOR}prompts/{prompt}"),
            Item::Instructions => return,
        };
        self.add_spelling(&canonical, &canonical);
        if let (Item::Tool(_), Some(namespace)) = (item, self.config.namespace(namespace)) {
            self.add_spelling(&item.name(namespace), &canonical);
        }
    }

    fn add_spelling(&mut self, text: &str, canonical: &str) {
        self.spellings.push(Spelling { text: text.into(), canonical: canonical.into() });
    }

    /// The canonical name of the tool or the namespace, if there is one of this name.
    pub(super) fn canonical(&self) -> Option<&str> {
        // One tool's listed name must not shadow another's canonical one.
        let exact = self.spellings.iter().find(|known| known.canonical == self.name);
        let found = exact.or_else(|| self.spellings.iter().find(|known| known.text == self.name));
        found.map(|known| known.canonical.as_str())
    }

    /// Fails if suspending the name would stop nothing.
    pub(super) async fn check(&self, store: &Store) -> Result<CheckedName, SuspensionError> {
        if self.target == Target::Principal {
            return self.check_principal(store).await;
        }
        if let Some(canonical) = self.canonical() {
            return Ok(CheckedName { canonical: canonical.into(), is_unverified: false });
        }
        if let Some((namespace, cause)) = self.unlisted.clone() {
            return Err(SuspensionError::Unlisted { namespace, cause });
        }
        let known = self.spellings.iter().map(|known| known.text.as_str());
        Err(self.unknown(nearest(self.name, known)))
    }

    /// An identity provider can give out any name, so with one a name is held against those that
    /// have called or signed in, and passes unless it looks like a slip.
    async fn check_principal(&self, store: &Store) -> Result<CheckedName, SuspensionError> {
        let name = self.name;
        let principals = &self.config.gateway.principals;
        let has_provider = principals.provider.is_some();
        let mut known = Vec::from_iter(principals.all().map(|principal| principal.name.clone()));
        if has_provider && principals.named(name).is_none() {
            known.extend(store.callers().await?);
            known.extend(users::names(store).await?);
        }
        if known.iter().any(|own| own == name) {
            return Ok(CheckedName { canonical: name.into(), is_unverified: false });
        }
        let is_plain = !name.is_empty() && name.trim() == name && !name.contains(['*', '?', '[']);
        match nearest(name, known.iter().map(String::as_str)) {
            Some(nearest) if has_provider => {
                Err(SuspensionError::LikelyMisspelt { name: name.into(), nearest: nearest.into() })
            }
            None if has_provider && is_plain => {
                Ok(CheckedName { canonical: name.into(), is_unverified: true })
            }
            nearest => Err(self.unknown(nearest)),
        }
    }

    fn unknown(&self, nearest: Option<&str>) -> SuspensionError {
        SuspensionError::UnknownName {
            target: self.target,
            name: self.name.into(),
            nearest: nearest.map(Into::into),
        }
    }
}
