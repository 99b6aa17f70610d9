//! The tools that a review is about, and which of them no caller can reach.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use toolgate_catalog::{Catalog, Item, Lock, Sightings, canonical_name, facts_offline};
use toolgate_config::{Config, Namespace, nearest};
use toolgate_core::cpu_heavy;
use toolgate_policy::{ClientTool, Patterns, ToolPolicy, Trust};
use toolgate_store::Store;
use toolgate_wire::Method;

use super::{AccessError, Ground};
use crate::Survey;

/// A tool, a prompt, a namespace's resources, or a client's own tool.
pub struct Offered {
    pub policy: ToolPolicy,
    /// The name that clients call.
    listed_name: String,
    /// False for a prompt or a resource, which no contract has.
    pub is_tool: bool,
    /// The hash of its pin, which an approval is bound to.
    pub hash: Arc<str>,
    /// Why it is not served.
    pub absence: Option<Ground>,
}

/// Those that match any of `globs`, or all.
pub async fn find(
    config: &Config,
    lock: &Lock,
    store: Option<&Store>,
    survey: Survey<'_>,
    globs: &[String],
) -> Result<Vec<Offered>, AccessError> {
    let mut reported = HashMap::new();
    if let Some(store) = store {
        let namespaces = store.serving().await?.into_iter().flat_map(|gateway| gateway.namespaces);
        let withheld = namespaces.flat_map(|namespace| namespace.withheld);
        reported.extend(withheld.map(|item| (item.name, item.reason)));
    }
    cpu_heavy(|| {
        let catalog = catalog(config, lock, survey)?;
        let inventory = Inventory { config, lock, catalog, reported };
        inventory.select(globs)
    })
}

/// The catalog as a gateway would build it from what upstreams list, or were last seen to. Blocks.
fn catalog(config: &Config, lock: &Lock, survey: Survey<'_>) -> Result<Catalog, AccessError> {
    let mut listings = HashMap::new();
    for namespace in &config.namespaces {
        let seen = Sightings::of(config, namespace).last_listing(lock, &[])?;
        listings.extend(seen.map(|listing| (namespace.name.clone(), Arc::new(listing))));
    }
    for (namespace, listing) in survey {
        listings.extend(listing.map(|listing| (namespace.name.clone(), Arc::new(listing))));
    }
    Ok(Catalog::build(config, lock, &listings, &Catalog::default()))
}

struct Inventory<'a> {
    config: &'a Config,
    lock: &'a Lock,
    catalog: Catalog,
    /// What the running gateways withhold, by listed name, each with the reason.
    reported: HashMap<String, String>,
}

impl Inventory<'_> {
    fn select(&self, globs: &[String]) -> Result<Vec<Offered>, AccessError> {
        let mut all = BTreeMap::new();
        let of_namespaces = self.config.namespaces.iter().flat_map(|own| self.of_namespace(own));
        let common = ClientTool::COMMON.map(|(name, _)| name);
        // No client lists its tools, so any other is known only from being asked about.
        let named = globs.iter().filter(|glob| !glob.contains(['*', '?', '[', '{']));
        let named = named.filter_map(|name| ClientTool::own_name(name));
        let of_clients = common.into_iter().chain(named).map(|name| self.of_client(name));
        for tool in of_namespaces.chain(of_clients) {
            all.insert(tool.policy.tool.name.clone(), tool);
        }
        if globs.is_empty() {
            return Ok(all.into_values().collect());
        }
        let mut wanted = Patterns::default();
        for glob in globs {
            let mut one = Patterns::default();
            one.add(glob).and(wanted.add(glob)).map_err(|_| AccessError::NotAGlob(glob.clone()))?;
            if !all.values().any(|tool| tool.matches(&one)) {
                let meant = nearest(glob, all.keys().map(String::as_str));
                let hint =
                    meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
                return Err(AccessError::NoSuchTool { name: glob.clone(), hint });
            }
        }
        Ok(all.into_values().filter(|tool| tool.matches(&wanted)).collect())
    }

    fn of_namespace(&self, namespace: &Namespace) -> Vec<Offered> {
        let Some(pins) = self.lock.namespaces.get(&namespace.name) else { return Vec::new() };
        // A namespace that only warns of drift also serves what has no pin.
        let changes = self.catalog.changes().iter();
        let changed = changes.filter(|change| change.namespace == namespace.name);
        let items = BTreeSet::from_iter(pins.keys().chain(changed.map(|change| &change.item)));
        let mut tools = Vec::new();
        for item in items {
            let name = match item {
                Item::Tool(name) => canonical_name(&namespace.name, name),
                Item::Prompt(name) => canonical_name(&namespace.name, &format!("prompts/{name}")),
                Item::Instructions => continue,
            };
            let Some(mut tool) = self.offered(&name, item.name(namespace)) else { continue };
            tool.is_tool = item.as_tool().is_some();
            if let Some(served) = self.catalog.by_ledger_name(&name) {
                tool.hash = Arc::clone(&served.hash);
            } else if let Some(pin) = pins.get(item) {
                tool.hash = Arc::clone(&pin.definition.hash);
            }
            if namespace.trust != Trust::Blocked {
                tool.absence = self.absence(&item.canonical_name(namespace), &tool);
            }
            tools.push(tool);
        }
        if namespace.mcp().is_some() {
            let name = canonical_name(&namespace.name, Method::ReadResource.as_str());
            tools.extend(self.offered(&name, name.clone()));
        }
        tools
    }

    fn offered(&self, name: &str, listed_name: String) -> Option<Offered> {
        let facts = match self.catalog.by_ledger_name(name) {
            Some(served) => served.policy.tool.clone(),
            None => facts_offline(self.config, self.lock, name, &Value::Null).ok()?,
        };
        let policy = ToolPolicy::new(&self.config.policies.policy, facts);
        Some(Offered { policy, listed_name, is_tool: false, hash: Arc::default(), absence: None })
    }

    fn of_client(&self, name: &str) -> Offered {
        let facts = ClientTool::facts(name, &Value::Null);
        Offered {
            listed_name: facts.name.clone(),
            policy: ToolPolicy::new(&self.config.policies.policy, facts),
            is_tool: true,
            hash: Arc::default(),
            absence: None,
        }
    }

    /// `name` is what the catalog calls the item, which for a prompt is not what rules do.
    fn absence(&self, name: &str, tool: &Offered) -> Option<Ground> {
        let concealed = self.catalog.concealed_as(&tool.listed_name);
        if let Some(concealed) = concealed.filter(|concealed| concealed.canonical_name == name) {
            return Some(Ground::denial("(hidden)", concealed.why.into()));
        }
        let withheld = self.catalog.withheld().iter().find(|item| item.canonical_name == name);
        let reason = withheld.map(|item| item.reason.to_string());
        let reason = reason.or_else(|| self.reported.get(&tool.listed_name).cloned())?;
        Some(Ground::denial("(withheld)", reason))
    }
}

impl Offered {
    fn matches(&self, patterns: &Patterns) -> bool {
        patterns.matches_set([&*self.policy.tool.name, &*self.listed_name].into_iter())
    }
}
