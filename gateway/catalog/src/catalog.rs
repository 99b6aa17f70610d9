//! The routing table: every name that a client might call, and what it leads to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use toolgate_config::{Config, Namespace, RESERVED_PREFIX, SEPARATOR};
use toolgate_policy::{Policy, Trust};

use crate::{Drift, Listing, Lock, Pins, Tool, View, canonical_name, drift, listed_name};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Withheld {
    /// The name that it would be listed under.
    pub name: String,
    pub canonical_name: String,
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    pub reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    Drift(Drift),
    /// Listing it would mislead or break a client.
    Unusable(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drift(drift) => drift.fmt(f),
            Self::Unusable(why) => f.write_str(why),
        }
    }
}

#[derive(Debug, Default)]
pub struct Catalog {
    by_name: HashMap<String, Arc<Tool>>,
    /// In order of name.
    listed: Vec<Arc<Tool>>,
    /// In order of name.
    withheld: Vec<Withheld>,
    /// The pinned tools of blocked namespaces: listed name to canonical name.
    blocked: HashMap<String, String>,
    pinned_namespaces: HashSet<String>,
    whole: Arc<View>,
}

impl Catalog {
    /// A namespace that has no listing yet is taken from its pins. Tools that `previous` has
    /// compiled are used again, so it must have been built from the same `config`.
    pub fn build(
        config: &Config,
        lock: &Lock,
        listings: &HashMap<String, Arc<Listing>>,
        previous: &Self,
    ) -> Self {
        let (namespaces, policy) = (&config.namespaces, &config.policies.policy);
        let pinned_namespaces = lock.namespaces.keys().cloned().collect();
        let mut catalog = Self { pinned_namespaces, ..Self::default() };
        let mut claims: BTreeMap<String, Vec<Arc<Tool>>> = BTreeMap::new();
        for (index, namespace) in namespaces.iter().enumerate() {
            let no_pins = Pins::new();
            let pins = lock.namespaces.get(&namespace.name).unwrap_or(&no_pins);
            if namespace.trust == Trust::Blocked {
                let names = |name: &String| {
                    (listed_name(&namespace.prefix, name), canonical_name(&namespace.name, name))
                };
                catalog.blocked.extend(pins.keys().map(names));
                continue;
            }
            let listing = listings.get(&namespace.name).map(Arc::as_ref);
            for entry in entries(index, namespace, policy, pins, listing, previous) {
                match entry {
                    Ok(tool) => claims.entry(tool.name.clone()).or_default().push(tool),
                    Err(withheld) => catalog.withheld.push(withheld),
                }
            }
        }
        for tool in claims.values().flatten() {
            match name_problem(tool, &claims, namespaces) {
                None => catalog.listed.push(Arc::clone(tool)),
                Some(why) => catalog.withheld.push(Withheld {
                    name: tool.name.clone(),
                    canonical_name: tool.canonical_name.clone(),
                    namespace: tool.namespace,
                    reason: Reason::Unusable(why),
                }),
            }
        }
        catalog.withheld.sort_by(|a, b| a.name.cmp(&b.name));
        catalog.by_name = catalog.listed.iter().map(|t| (t.name.clone(), Arc::clone(t))).collect();
        catalog.whole = Arc::new(View::new(catalog.listed.clone()));
        catalog
    }

    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name)
    }

    pub fn withheld_as(&self, name: &str) -> Option<&Withheld> {
        let index = self.withheld.binary_search_by(|tool| tool.name.as_str().cmp(name)).ok()?;
        self.withheld.get(index)
    }

    /// The canonical name of the tool that would be called `name`, were its namespace not blocked.
    pub fn blocked_as(&self, name: &str) -> Option<&str> {
        self.blocked.get(name).map(String::as_str)
    }

    pub fn is_pinned(&self, namespace: &str) -> bool {
        self.pinned_namespaces.contains(namespace)
    }

    pub fn listed(&self) -> &[Arc<Tool>] {
        &self.listed
    }

    pub fn withheld(&self) -> &[Withheld] {
        &self.withheld
    }

    /// The tools that pass `is_visible`. Where all do, no list is built.
    pub fn view(&self, is_visible: impl Fn(&Tool) -> bool) -> Arc<View> {
        let visible: Vec<_> = self.listed.iter().filter(|tool| is_visible(tool)).cloned().collect();
        if visible.len() == self.listed.len() {
            Arc::clone(&self.whole)
        } else {
            Arc::new(View::new(visible))
        }
    }
}

fn entries(
    index: usize,
    namespace: &Namespace,
    policy: &Policy,
    pins: &Pins,
    listing: Option<&Listing>,
    previous: &Catalog,
) -> Vec<Result<Arc<Tool>, Withheld>> {
    let withhold = |name: &str, reason| Withheld {
        name: listed_name(&namespace.prefix, name),
        canonical_name: canonical_name(&namespace.name, name),
        namespace: index,
        reason,
    };
    let drifted = drift(pins, listing);
    let mut entries = Vec::new();
    for (name, pin) in pins.iter().filter(|(name, _)| !drifted.contains_key(name.as_str())) {
        let compiled = previous.tool(&listed_name(&namespace.prefix, name));
        let tool = match compiled.filter(|t| t.namespace == index && t.hash == pin.definition.hash)
        {
            Some(tool) => Ok(Arc::clone(tool)),
            None => Tool::compile(index, namespace, policy, name, &pin.definition).map(Arc::new),
        };
        entries.push(tool.map_err(|why| withhold(name, Reason::Unusable(why.to_string()))));
    }
    let mut reasons: BTreeMap<_, _> =
        drifted.into_iter().map(|(name, drift)| (name, Reason::Drift(drift))).collect();
    for (name, why) in listing.into_iter().flat_map(|listing| &listing.unreadable) {
        reasons.insert(name, Reason::Unusable(why.clone()));
    }
    entries.extend(reasons.into_iter().map(|(name, reason)| Err(withhold(name, reason))));
    entries
}

/// Why a tool may not have its name. Of two that want the same one, neither gets it: otherwise a
/// new server could take over the calls meant for an old one.
fn name_problem(
    tool: &Arc<Tool>,
    claims: &BTreeMap<String, Vec<Arc<Tool>>>,
    namespaces: &[Arc<Namespace>],
) -> Option<String> {
    let foreign_prefix = |tool: &Tool| {
        let (prefix, _) = tool.name.split_once(SEPARATOR)?;
        let mut others =
            namespaces.iter().enumerate().filter(|(index, _)| *index != tool.namespace);
        let is_taken = others.any(|(_, other)| !prefix.is_empty() && other.prefix == prefix);
        (is_taken || prefix == RESERVED_PREFIX).then(|| prefix.to_owned())
    };
    if let Some(prefix) = foreign_prefix(tool) {
        return Some(format!(
            "its name lies under `{prefix}{SEPARATOR}`, which is not its own; give its namespace a prefix"
        ));
    }
    let mut rivals = claims.get(&tool.name)?.iter();
    let rival =
        rivals.find(|rival| !Arc::ptr_eq(rival, tool) && foreign_prefix(rival).is_none())?;
    Some(format!(
        "{} would have the same name; give one of the two namespaces a prefix",
        rival.canonical_name
    ))
}
