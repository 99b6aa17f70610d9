//! The tools of other namespaces, which a definition has no business imitating or directing.

use std::collections::HashMap;

use toolgate_config::{Config, Namespace, RESERVED_PREFIX, SEPARATOR};
use unicode_security::{MixedScript, skeleton};

use super::{Hit, Strength};
use crate::{Item, Listing, Lock, pinned_tools};

pub struct Neighbours<'a> {
    config: &'a Config,
    /// By [`outline`]: each tool's namespace and own name.
    tools: HashMap<String, Vec<(&'a str, &'a str)>>,
    /// By a tool's own name.
    owners: HashMap<&'a str, Vec<&'a str>>,
}

/// The same for names that a reader could take for one another.
fn outline(name: &str) -> String {
    let lower = skeleton(name).collect::<String>().to_lowercase();
    skeleton(&lower).filter(|c| c.is_alphanumeric()).collect()
}

impl<'a> Neighbours<'a> {
    pub fn new(config: &'a Config, lock: &'a Lock, listings: &[(&'a str, &'a Listing)]) -> Self {
        let (mut tools, mut owners) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for namespace in &config.namespaces {
            let pinned = lock
                .namespaces
                .get(&namespace.name)
                .into_iter()
                .flat_map(pinned_tools)
                .map(|(name, _)| name);
            let live = listings
                .iter()
                .filter(|(owner, _)| *owner == namespace.name)
                .flat_map(|(_, listing)| listing.tool_names());
            for name in pinned.chain(live.filter(|name| namespace.includes(name))) {
                tools.entry(outline(name)).or_default().push((namespace.name.as_str(), name));
                owners.entry(name).or_default().push(namespace.name.as_str());
            }
        }
        Self { config, tools, owners }
    }

    fn alike(&self, name: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.tools.get(&outline(name)).into_iter().flatten().copied()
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

    /// A plain word such as `search` is not taken for a name.
    pub fn is_foreign_tool(&self, namespace: &Namespace, own: &Listing, word: &str) -> bool {
        let is_distinctive =
            word.contains(['_', '-']) || word.chars().skip(1).any(char::is_uppercase);
        is_distinctive
            && (self.has_foreign_prefix(namespace, word)
                || self
                    .owners
                    .get(word)
                    .is_some_and(|owners| owners.iter().any(|owner| *owner != namespace.name))
                    && !own.items.contains_key(&Item::Tool(word.into())))
    }

    /// Two namespaces may well offer the very same name. It is a name that only looks the same that deceives.
    pub fn look_alike(&self, namespace: &Namespace, own: &Listing, name: &str) -> Option<Hit> {
        let is_disguised = !name.is_ascii() && skeleton(name).all(|c| c.is_ascii());
        if is_disguised
            && (!name.is_single_script() || self.alike(name).any(|(_, other)| other != name))
        {
            return Some((
                Strength::Strong,
                "has letters that pass for Latin ones",
                name.escape_default().to_string(),
            ));
        }
        let is_foreign = |(owner, other): &(&str, &str)| {
            *owner != namespace.name
                && other.is_ascii()
                && !own.items.contains_key(&Item::Tool((*other).into()))
        };
        if let Some((owner, other)) = self.alike(name).find(is_foreign) {
            // `readFile` beside `read_file` is a matter of style. `read_fi1e` is not.
            let letters =
                |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
            let strength =
                if letters(name) == letters(other) { Strength::Weak } else { Strength::Strong };
            return Some((
                strength,
                "looks like that of another namespace's tool",
                format!("{owner}{SEPARATOR}{other}"),
            ));
        }
        self.has_foreign_prefix(namespace, name)
            .then(|| (Strength::Weak, "holds a prefix that is not its own", name.to_owned()))
    }
}
