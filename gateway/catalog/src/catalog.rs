//! The routing table: every name that a client might call, and what it leads to.
//!
//! A name leads to a compiled [`Tool`], or to the reason why there is none. An item is [`Withheld`]
//! for a fault that the operator should look at, such as drift or a clash of names, and
//! [`Concealed`] when the configuration hides it on purpose.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use toolgate_config::{Config, Namespace, RESERVED_PREFIX, SEPARATOR};
use toolgate_policy::Trust;
use toolgate_wire::Method;
use toolgate_wire::json::Object;

use crate::methods::PER_NAMESPACE;
use crate::schema::Unusable;
use crate::status::{ItemStatus, item_statuses};
use crate::{
    Change, Definition, Drift, Finding, Item, Listing, Lock, Missing, Resources, Scanner, Tool,
    bare_name, canonical_name, changes, listed_name,
};

/// An item that is kept from clients until its drift is approved or its fault is mended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Withheld {
    /// The name that it would be listed under.
    pub name: String,
    pub canonical_name: String,
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    pub is_tool: bool,
    pub reason: WithheldReason,
}

/// Why an item is withheld.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WithheldReason {
    /// It differs from its pin. Holds the scan's strong finding in the live definition, if any.
    Drift(Drift, Option<Finding>),
    /// Listing it would mislead or break a client.
    Unusable(String),
}

impl fmt::Display for WithheldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drift(Drift::New, Some(finding)) => write!(f, "it has no pin, and {finding}"),
            Self::Drift(drift, Some(finding)) => write!(f, "{drift}, and {finding}"),
            Self::Drift(drift, None) => drift.fmt(f),
            Self::Unusable(why) => f.write_str(why),
        }
    }
}

/// A tool that the configuration keeps from every caller.
#[derive(Debug)]
pub struct Concealed {
    pub canonical_name: String,
    pub namespace: usize,
    pub why: &'static str,
}

#[derive(Debug, Default)]
pub struct Catalog {
    /// The listed tools, by the name that clients call.
    by_name: HashMap<String, Arc<Tool>>,
    /// Every compiled tool, hidden ones too.
    by_canonical_name: HashMap<String, Arc<Tool>>,
    /// The canonical names of the tools that are not quite as their hashes say, as they have
    /// today's date. They are compiled afresh for each catalog.
    updated: HashSet<String>,
    /// The pseudo-tools for prompts, resource reads, completions and tasks, by canonical name.
    methods: HashMap<String, Arc<Tool>>,
    /// In order of name.
    prompts: Vec<Arc<Tool>>,
    pub resources: Resources,
    /// In order of name.
    listed: Vec<Arc<Tool>>,
    /// In order of name.
    withheld: Vec<Withheld>,
    /// Those of the withheld items that clients are told of.
    missing: Vec<Arc<Missing>>,
    concealed: HashMap<String, Concealed>,
    /// By namespace, from a tool's bare name to its full name, where adding the prefix does not
    /// give that.
    irregular_names: HashMap<usize, HashMap<String, String>>,
    /// By namespace, the server instructions that a model may read.
    instructions: BTreeMap<usize, String>,
    changes: Vec<Change>,
    pinned_namespaces: HashSet<String>,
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
        let mut catalog = Self {
            pinned_namespaces: lock.namespaces.keys().cloned().collect(),
            resources: Resources::new(
                config.namespaces.iter().map(|namespace| namespace.name.clone()).collect(),
            ),
            ..Self::default()
        };
        let scanner = Scanner::new(config, lock)
            .beside(listings.iter().map(|(name, listing)| (name.as_str(), &**listing)));
        for (index, namespace) in config.namespaces.iter().enumerate() {
            let listing = listings.get(&namespace.name).map(Arc::as_ref);
            let pinned =
                lock.namespaces.get(&namespace.name).into_iter().flat_map(|pins| pins.keys());
            for item in pinned.chain(listing.into_iter().flat_map(|listing| listing.items.keys())) {
                catalog.record_names(index, namespace, item);
            }
            if namespace.trust == Trust::Blocked {
                continue;
            }
            if let Some(listing) = listings.get(&namespace.name) {
                catalog.resources.add_listing(index, listing);
            }
            catalog.add_methods(config, index, namespace, previous);
            let mut changes = changes(namespace, listing, &scanner);
            for (item, status) in item_statuses(config, lock, namespace, listing, &changes) {
                let added = catalog.add_item(config, index, namespace, &item, status, previous);
                if let Err(reason) = added {
                    catalog.note_missing(config, lock, index, &item, &reason, listing);
                    catalog.withheld.push(Withheld {
                        name: item.name(namespace),
                        canonical_name: item.canonical_name(namespace),
                        namespace: index,
                        is_tool: item.as_tool().is_some(),
                        reason,
                    });
                }
            }
            catalog.changes.append(&mut changes);
        }
        catalog.assign_names(config, lock);
        catalog.assign_prompt_names(&config.namespaces);
        catalog.withheld.sort_by(|a, b| a.name.cmp(&b.name));
        catalog
    }

    fn note_missing(
        &mut self,
        config: &Config,
        lock: &Lock,
        index: usize,
        item: &Item,
        reason: &WithheldReason,
        listing: Option<&Listing>,
    ) {
        let pins = config.namespaces.get(index).and_then(|own| lock.namespaces.get(&own.name));
        let pin = pins.and_then(|pins| pins.get(item)).filter(|pin| pin.is_intact());
        let pinned = pin.map(|pin| &pin.definition);
        self.missing
            .extend(Missing::of(config, index, item, reason, pinned, listing).map(Arc::new));
    }

    fn add_methods(
        &mut self,
        config: &Config,
        index: usize,
        namespace: &Namespace,
        previous: &Self,
    ) {
        if namespace.mcp().is_none() {
            return;
        }
        for method in PER_NAMESPACE {
            let compile = || {
                Tool::for_method(index, namespace, &config.policies.policy, method, None)
                    .ok()
                    .map(Arc::new)
            };
            let tool = previous.method(namespace, method).cloned().or_else(compile);
            self.methods.extend(tool.map(|tool| (tool.canonical_name.clone(), tool)));
        }
    }

    /// Lists the prompts whose names are free. As with tools, of two that want one name neither
    /// gets it.
    fn assign_prompt_names(&mut self, namespaces: &[Arc<Namespace>]) {
        let mut claims: BTreeMap<String, Vec<Arc<Tool>>> = BTreeMap::new();
        for prompt in self.methods.values().filter(|tool| tool.method == Method::GetPrompt) {
            claims.entry(prompt.name.clone()).or_default().push(Arc::clone(prompt));
        }
        let prefixes = owners_of_prefixes(namespaces);
        for prompt in claims.values().flatten() {
            match (name_problem(prompt, &claims, &prefixes), namespaces.get(prompt.namespace)) {
                (Some(why), Some(namespace)) => {
                    let name = prompt.item.name(namespace);
                    self.withheld.push(Withheld {
                        canonical_name: name.clone(),
                        name,
                        namespace: prompt.namespace,
                        is_tool: false,
                        reason: WithheldReason::Unusable(why),
                    });
                }
                _ => self.prompts.push(Arc::clone(prompt)),
            }
        }
    }

    /// Records a tool's irregular name, and whether the configuration conceals it.
    fn record_names(&mut self, index: usize, namespace: &Namespace, item: &Item) {
        let Some(tool) = item.as_tool() else { return };
        let name = item.name(namespace);
        let bare = bare_name(namespace.shown_name(tool));
        if listed_name(&namespace.prefix, &bare) != name {
            self.irregular_names.entry(index).or_default().insert(bare, name.clone());
        }
        let why = if namespace.trust == Trust::Blocked {
            "Its namespace is blocked."
        } else if !namespace.includes(tool) {
            "The namespace's `include` or `exclude` leaves it out."
        } else if namespace.hides(tool) {
            "The tool has `hide` set."
        } else {
            return;
        };
        self.concealed.insert(
            name,
            Concealed { canonical_name: item.canonical_name(namespace), namespace: index, why },
        );
    }

    /// Compiles an item and adds it, or says why it is withheld.
    fn add_item(
        &mut self,
        config: &Config,
        index: usize,
        namespace: &Namespace,
        item: &Item,
        status: ItemStatus,
        previous: &Self,
    ) -> Result<(), WithheldReason> {
        let is_drifted = matches!(status, ItemStatus::Tolerated(_));
        let canonical_name = item.canonical_name(namespace);
        let is_reusable =
            matches!(status, ItemStatus::Pinned(_)) && !previous.updated.contains(&canonical_name);
        let definition = match status {
            ItemStatus::Pinned(definition) | ItemStatus::Tolerated(definition) => definition,
            ItemStatus::Updated(definition) => {
                self.updated.insert(canonical_name.clone());
                definition
            }
            ItemStatus::Withheld(reason) => return Err(reason),
        };
        let policy = &config.policies.policy;
        let unusable = |why: Unusable| WithheldReason::Unusable(why.to_string());
        match item {
            Item::Tool(name) => {
                let tool = match previous.canonical(&canonical_name) {
                    Some(tool)
                        if tool.hash == definition.hash && !tool.is_drifted && is_reusable =>
                    {
                        Arc::clone(tool)
                    }
                    _ => Tool::compile(index, namespace, policy, name, &definition, is_drifted)
                        .map(Arc::new)
                        .map_err(unusable)?,
                };
                if let Some(uri) = &tool.app {
                    self.resources.add_app(index, uri);
                }
                if !namespace.hides(name) {
                    self.listed.push(Arc::clone(&tool));
                }
                self.by_canonical_name.insert(tool.canonical_name.clone(), tool);
            }
            Item::Instructions if namespace.trust != Trust::Untrusted => {
                if let Some(text) = instructions(namespace, &definition) {
                    self.instructions.insert(index, text);
                }
            }
            Item::Prompt(name) => {
                let prompt = Some((name.as_str(), &definition));
                let prompt = Tool::for_method(index, namespace, policy, Method::GetPrompt, prompt);
                let prompt = Tool { is_drifted, ..prompt.map_err(unusable)? };
                self.methods.insert(prompt.canonical_name.clone(), Arc::new(prompt));
            }
            Item::Instructions => {}
        }
        Ok(())
    }

    /// Keeps in `listed` the tools whose names are free, and withholds the others.
    fn assign_names(&mut self, config: &Config, lock: &Lock) {
        let namespaces = &config.namespaces;
        // A pinned tool keeps its claim while it is withheld, or its calls would pass to another
        // server.
        let drifted = self.withheld.iter().filter(
            |item| matches!(&item.reason, WithheldReason::Drift(drift, _) if *drift != Drift::New),
        );
        let reserved: HashMap<_, _> =
            drifted.map(|item| (item.name.clone(), item.canonical_name.clone())).collect();
        let mut claims: BTreeMap<String, Vec<Arc<Tool>>> = BTreeMap::new();
        for tool in std::mem::take(&mut self.listed) {
            claims.entry(tool.name.clone()).or_default().push(tool);
        }
        let reserved_problem = |tool: &Tool| {
            // No other namespace has a claim to a name under a tool's own prefix.
            let has_no_prefix = namespaces.get(tool.namespace)?.prefix.is_empty();
            let rival = reserved.get(&tool.name)?;
            has_no_prefix.then(|| same_name(rival))
        };
        let prefixes = owners_of_prefixes(namespaces);
        for tool in claims.values().flatten() {
            match name_problem(tool, &claims, &prefixes).or_else(|| reserved_problem(tool)) {
                None => self.listed.push(Arc::clone(tool)),
                Some(why) => {
                    let reason = WithheldReason::Unusable(why);
                    self.note_missing(config, lock, tool.namespace, &tool.item, &reason, None);
                    self.withheld.push(Withheld {
                        name: tool.name.clone(),
                        canonical_name: tool.canonical_name.clone(),
                        namespace: tool.namespace,
                        is_tool: true,
                        reason,
                    });
                }
            }
        }
        self.by_name = self.listed.iter().map(|t| (t.name.clone(), Arc::clone(t))).collect();
    }

    /// A listed tool, by the name that clients call.
    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name)
    }

    /// A tool, listed or hidden, by its canonical name.
    pub fn canonical(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_canonical_name.get(name)
    }

    /// The tool or pseudo-tool that the ledger records under this name.
    pub fn by_ledger_name(&self, name: &str) -> Option<&Arc<Tool>> {
        self.canonical(name).or_else(|| self.methods.get(name))
    }

    /// The pseudo-tool for one of a namespace's methods.
    pub fn method(&self, namespace: &Namespace, method: Method) -> Option<&Arc<Tool>> {
        self.methods.get(&canonical_name(&namespace.name, method.as_str()))
    }

    /// The pseudo-tools of the namespace with this index.
    pub(crate) fn methods_of(&self, namespace: usize) -> impl Iterator<Item = &Arc<Tool>> {
        self.methods.values().filter(move |method| method.namespace == namespace)
    }

    pub fn prompts(&self) -> &[Arc<Tool>] {
        &self.prompts
    }

    /// A prompt by its listed name or, with `only`, by its bare name in that namespace.
    pub fn prompt(&self, only: Option<usize>, name: &str) -> Option<&Arc<Tool>> {
        self.prompts.iter().find(|prompt| match only {
            Some(namespace) => prompt.namespace == namespace && prompt.bare_name == name,
            None => prompt.name == name,
        })
    }

    /// Every compiled tool, hidden ones too, in no order.
    pub(crate) fn compiled(&self) -> impl Iterator<Item = &Arc<Tool>> + Clone {
        self.by_canonical_name.values()
    }

    /// The listed name of the tool that is called `bare` at its namespace's own endpoint.
    pub fn full_name(&self, index: usize, namespace: &Namespace, bare: &str) -> String {
        let irregular = self.irregular_names.get(&index).and_then(|names| names.get(bare));
        irregular.cloned().unwrap_or_else(|| listed_name(&namespace.prefix, bare))
    }

    /// The withheld item that would be listed under `name`.
    pub fn withheld_as(&self, name: &str) -> Option<&Withheld> {
        let index = self.withheld.binary_search_by(|tool| tool.name.as_str().cmp(name)).ok()?;
        self.withheld.get(index)
    }

    /// The concealed tool that would be listed under `name`.
    pub fn concealed_as(&self, name: &str) -> Option<&Concealed> {
        self.concealed.get(name)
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

    pub(crate) fn missing(&self) -> &[Arc<Missing>] {
        &self.missing
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    pub fn instructions(&self) -> &BTreeMap<usize, String> {
        &self.instructions
    }
}

fn instructions(namespace: &Namespace, definition: &Definition) -> Option<String> {
    let json = namespace.local_paths.restore(definition.json.to_string());
    Object::parse(&json).ok()?.string("instructions").map(Into::into)
}

/// The indexes of the namespaces that have each prefix, other than the empty one.
fn owners_of_prefixes(namespaces: &[Arc<Namespace>]) -> HashMap<&str, Vec<usize>> {
    let mut owners: HashMap<_, Vec<_>> = HashMap::new();
    for (index, namespace) in namespaces.iter().enumerate() {
        if !namespace.prefix.is_empty() {
            owners.entry(namespace.prefix.as_str()).or_default().push(index);
        }
    }
    owners
}

/// Why a tool may not have its name. Of two that want the same one, neither gets it: otherwise a
/// new server could take over the calls meant for an old one.
fn name_problem(
    tool: &Arc<Tool>,
    claims: &BTreeMap<String, Vec<Arc<Tool>>>,
    prefixes: &HashMap<&str, Vec<usize>>,
) -> Option<String> {
    let foreign_prefix = |tool: &Tool| {
        let (prefix, _) = tool.name.split_once(SEPARATOR)?;
        let mut owners = prefixes.get(prefix).into_iter().flatten();
        let is_taken = owners.any(|owner| *owner != tool.namespace);
        (is_taken || prefix == RESERVED_PREFIX).then(|| prefix.to_owned())
    };
    if let Some(prefix) = foreign_prefix(tool) {
        return Some(format!(
            "its name lies under `{prefix}{SEPARATOR}`, which is not its own; \
             give its namespace a prefix"
        ));
    }
    let mut rivals = claims.get(&tool.name)?.iter();
    let rival =
        rivals.find(|rival| !Arc::ptr_eq(rival, tool) && foreign_prefix(rival).is_none())?;
    Some(same_name(&rival.canonical_name))
}

fn same_name(rival: &str) -> String {
    format!("{rival} would have the same name; rename one, or give its namespace a prefix")
}
