//! Finds names that imitate or refer to the tools of other namespaces.

use std::collections::HashMap;

use toolgate_config::{Config, Namespace, RESERVED_PREFIX, SEPARATOR};
use unicode_security::{MixedScript, skeleton};

use super::shadowing::ForeignName;
use super::{Hit, Strength};
use crate::{Item, Listing, Lock, pinned_tools};

/// The names of all namespaces' tools.
pub struct ToolNames<'a> {
    config: &'a Config,
    /// By [`visual_key`]: the upstream names, each once.
    tools: HashMap<String, Vec<&'a str>>,
    /// By upstream name: the namespaces that have such a tool.
    owners: HashMap<&'a str, Vec<&'a str>>,
}

/// A key that is the same for names that a reader could take for one another.
fn visual_key(name: &str) -> String {
    let lower = skeleton(name).collect::<String>().to_lowercase();
    skeleton(&lower).filter(|c| c.is_alphanumeric()).collect()
}

impl<'a> ToolNames<'a> {
    pub fn new(config: &'a Config, lock: &'a Lock, listings: &[(&'a str, &'a Listing)]) -> Self {
        let mut tools: HashMap<_, Vec<_>> = HashMap::new();
        let mut owners: HashMap<_, Vec<_>> = HashMap::new();
        let listings = HashMap::<&str, &Listing>::from_iter(listings.iter().copied());
        for namespace in &config.namespaces {
            let pinned = lock
                .namespaces
                .get(&namespace.name)
                .into_iter()
                .flat_map(pinned_tools)
                .map(|(name, _)| name);
            let listing = listings.get(namespace.name.as_str()).copied();
            let live = listing.into_iter().flat_map(Listing::tool_names);
            for name in pinned.chain(live.filter(|name| namespace.includes(name))) {
                let others: &mut Vec<_> = owners.entry(name).or_default();
                if others.is_empty() {
                    tools.entry(visual_key(name)).or_default().push(name);
                }
                others.push(namespace.name.as_str());
            }
        }
        Self { config, tools, owners }
    }

    fn alike(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.tools.get(&visual_key(name)).into_iter().flatten().copied()
    }

    fn has_foreign_prefix(&self, namespace: &Namespace, word: &str) -> bool {
        let others = || self.config.namespaces.iter().filter(|other| other.name != namespace.name);
        let is_foreign = |prefix: &str| {
            prefix == RESERVED_PREFIX
                || others().any(|other| other.name == prefix || other.prefix == prefix)
        };
        word.rsplit_once(SEPARATOR).is_some_and(|(prefixes, _)| {
            prefixes.split(SEPARATOR).any(|prefix| !prefix.is_empty() && is_foreign(prefix))
        })
    }

    /// How `word` names another namespace's tool. A plain word such as `search` does not count.
    pub fn foreign_tool(
        &self,
        namespace: &Namespace,
        own: &Listing,
        word: &str,
    ) -> Option<ForeignName> {
        let is_distinctive =
            word.contains(['_', '-']) || word.chars().skip(1).any(char::is_uppercase);
        let is_only_elsewhere = || {
            let mut owners = self.owners.get(word).into_iter().flatten();
            owners.any(|owner| *owner != namespace.name)
                && !own.items.contains_key(&Item::Tool(word.into()))
        };
        if !is_distinctive {
            None
        } else if self.has_foreign_prefix(namespace, word) {
            Some(ForeignName::Prefixed)
        } else {
            is_only_elsewhere().then_some(ForeignName::Bare)
        }
    }

    /// Checks a tool's name for imitation. Two namespaces may well offer the very same name: it is
    /// a name that only looks the same that deceives.
    pub fn look_alike(&self, namespace: &Namespace, own: &Listing, name: &str) -> Option<Hit> {
        let is_disguised = !name.is_ascii() && skeleton(name).all(|c| c.is_ascii());
        if is_disguised && (!name.is_single_script() || self.alike(name).any(|other| other != name))
        {
            return Some(Hit {
                strength: Strength::Strong,
                what: "has letters that pass for Latin ones",
                quote: name.escape_default().to_string(),
            });
        }
        let with_foreign_owner = |other: &'a str| {
            if !other.is_ascii() || own.items.contains_key(&Item::Tool(other.into())) {
                return None;
            }
            let mut owners = self.owners.get(other)?.iter();
            Some((owners.find(|owner| **owner != namespace.name)?, other))
        };
        if let Some((owner, other)) = self.alike(name).find_map(with_foreign_owner) {
            // `readFile` beside `read_file` is a matter of style. `read_fi1e` is not.
            let letters =
                |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            let strength =
                if letters(name) == letters(other) { Strength::Weak } else { Strength::Strong };
            return Some(Hit {
                strength,
                what: "looks like that of another namespace's tool",
                quote: format!("{owner}{SEPARATOR}{other}"),
            });
        }
        self.has_foreign_prefix(namespace, name).then(|| Hit {
            strength: Strength::Weak,
            what: "holds a prefix that is not its own",
            quote: name.to_owned(),
        })
    }
}
