//! The routing table: every name that a client might call, and what it leads to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use toolgate_config::{Config, Namespace, RESERVED_PREFIX, SEPARATOR};
use toolgate_policy::Trust;
use toolgate_wire::Method;
use toolgate_wire::json::Object;

use crate::methods::PER_NAMESPACE;
use crate::sift::{Fate, sift};
use crate::{
    Change, Definition, Drift, Finding, Item, Listing, Lock, Resources, Scanner, Tool,
    canonical_name, changes, listed_name,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Withheld {
    /// The name that it would be listed under.
    pub name: String,
    pub canonical_name: String,
    /// An index into the namespaces that the catalog was built from.
    pub namespace: usize,
    pub is_tool: bool,
    pub reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    /// With the scan's objection to the live definition, if it has one.
    Drift(Drift, Option<Finding>),
    /// Listing it would mislead or break a client.
    Unusable(String),
}

impl fmt::Display for Reason {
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
    by_name: HashMap<String, Arc<Tool>>,
    /// Hidden tools too.
    by_canonical_name: HashMap<String, Arc<Tool>>,
    /// What stands in for a tool, by canonical name.
    methods: HashMap<String, Arc<Tool>>,
    /// In order of name.
    prompts: Vec<Arc<Tool>>,
    pub resources: Resources,
    /// In order of name.
    listed: Vec<Arc<Tool>>,
    /// In order of name.
    withheld: Vec<Withheld>,
    concealed: HashMap<String, Concealed>,
    /// By namespace: the names at its own endpoint that do not give the full one by adding the prefix.
    irregular_names: HashMap<usize, HashMap<String, String>>,
    /// By namespace, those that a model may read.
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
                catalog.note_names(index, namespace, item);
            }
            if namespace.trust != Trust::Blocked {
                listings
                    .get(&namespace.name)
                    .inspect(|listing| catalog.resources.add_listing(index, listing));
                catalog.add_methods(config, index, namespace, previous);
                let mut changes = changes(namespace, listing, &scanner);
                for (item, fate) in sift(config, lock, namespace, listing, &changes) {
                    if let Err(reason) =
                        catalog.admit(config, index, namespace, &item, fate, previous)
                    {
                        let (name, canonical_name) =
                            (item.name(namespace), item.canonical_name(namespace));
                        catalog.withheld.push(Withheld {
                            name,
                            canonical_name,
                            namespace: index,
                            is_tool: item.as_tool().is_some(),
                            reason,
                        });
                    }
                }
                catalog.changes.append(&mut changes);
            }
        }
        catalog.assign_names(&config.namespaces);
        catalog.assign_prompt_names(&config.namespaces);
        catalog.withheld.sort_by(|a, b| a.name.cmp(&b.name));
        catalog
    }

    fn add_methods(
        &mut self,
        config: &Config,
        index: usize,
        namespace: &Namespace,
        previous: &Self,
    ) {
        for method in PER_NAMESPACE.into_iter().filter(|_| namespace.mcp().is_some()) {
            let compile = || {
                Tool::for_method(index, namespace, &config.policies.policy, method, None)
                    .ok()
                    .map(Arc::new)
            };
            let tool = previous.method(namespace, method).cloned().or_else(compile);
            self.methods.extend(tool.map(|tool| (tool.canonical_name.clone(), tool)));
        }
    }

    /// As with tools, of two that want one name neither gets it.
    fn assign_prompt_names(&mut self, namespaces: &[Arc<Namespace>]) {
        let mut claims: BTreeMap<String, Vec<Arc<Tool>>> = BTreeMap::new();
        for prompt in self.methods.values().filter(|tool| tool.method == Method::GetPrompt) {
            claims.entry(prompt.name.clone()).or_default().push(Arc::clone(prompt));
        }
        for prompt in claims.values().flatten() {
            match (name_problem(prompt, &claims, namespaces), namespaces.get(prompt.namespace)) {
                (Some(why), Some(namespace)) => {
                    let name = prompt.item.name(namespace);
                    self.withheld.push(Withheld {
                        canonical_name: name.clone(),
                        name,
                        namespace: prompt.namespace,
                        is_tool: false,
                        reason: Reason::Unusable(why),
                    });
                }
                _ => self.prompts.push(Arc::clone(prompt)),
            }
        }
    }

    fn note_names(&mut self, index: usize, namespace: &Namespace, item: &Item) {
        let Some(tool) = item.as_tool() else { return };
        let (name, bare) = (item.name(namespace), listed_name("", namespace.shown_name(tool)));
        if listed_name(&namespace.prefix, &bare) != name {
            self.irregular_names.entry(index).or_default().insert(bare, name.clone());
        }
        let why = match () {
            () if namespace.trust == Trust::Blocked => "Its namespace is blocked.",
            () if !namespace.includes(tool) => {
                "The namespace's `include` or `exclude` leaves it out."
            }
            () if namespace.hides(tool) => "The tool has `hide` set.",
            () => return,
        };
        self.concealed.insert(
            name,
            Concealed { canonical_name: item.canonical_name(namespace), namespace: index, why },
        );
    }

    fn admit(
        &mut self,
        config: &Config,
        index: usize,
        namespace: &Namespace,
        item: &Item,
        fate: Fate,
        previous: &Self,
    ) -> Result<(), Reason> {
        let (definition, is_drifted) = match fate {
            Fate::Pinned(definition) => (definition, false),
            Fate::Tolerated(definition) => (definition, true),
            Fate::Withheld(reason) => return Err(reason),
        };
        match item {
            Item::Tool(name) => {
                let compiled = previous.canonical(&item.canonical_name(namespace));
                let tool = match compiled
                    .filter(|tool| tool.hash == definition.hash && !tool.is_drifted && !is_drifted)
                {
                    Some(tool) => Arc::clone(tool),
                    None => {
                        let tool = Tool::compile(
                            index,
                            namespace,
                            &config.policies.policy,
                            name,
                            &definition,
                            is_drifted,
                        );
                        Arc::new(tool.map_err(|why| Reason::Unusable(why.to_string()))?)
                    }
                };
                tool.app.iter().for_each(|uri| self.resources.add_app(index, uri));
                self.listed.extend((!namespace.hides(name)).then(|| Arc::clone(&tool)));
                self.by_canonical_name.insert(tool.canonical_name.clone(), tool);
            }
            Item::Instructions if namespace.trust != Trust::Untrusted => {
                self.instructions
                    .extend(instructions(namespace, &definition).map(|text| (index, text)));
            }
            Item::Prompt(name) => {
                let prompt = Tool::for_method(
                    index,
                    namespace,
                    &config.policies.policy,
                    Method::GetPrompt,
                    Some((name, &definition)),
                );
                let prompt =
                    Tool { is_drifted, ..prompt.map_err(|why| Reason::Unusable(why.to_string()))? };
                self.methods.insert(prompt.canonical_name.clone(), Arc::new(prompt));
            }
            Item::Instructions => {}
        }
        Ok(())
    }

    fn assign_names(&mut self, namespaces: &[Arc<Namespace>]) {
        // A pinned tool keeps its claim while it is withheld, or its calls would pass to another server.
        let drifted = self
            .withheld
            .iter()
            .filter(|item| matches!(&item.reason, Reason::Drift(drift, _) if *drift != Drift::New));
        let reserved: HashMap<_, _> =
            drifted.map(|item| (item.name.clone(), item.canonical_name.clone())).collect();
        let mut claims: BTreeMap<String, Vec<Arc<Tool>>> = BTreeMap::new();
        for tool in std::mem::take(&mut self.listed) {
            claims.entry(tool.name.clone()).or_default().push(tool);
        }
        // No other namespace has a claim to a name under a tool's own prefix.
        let is_contestable =
            |tool: &Tool| namespaces.get(tool.namespace).is_some_and(|own| own.prefix.is_empty());
        for tool in claims.values().flatten() {
            match name_problem(tool, &claims, namespaces).or_else(|| {
                reserved
                    .get(&tool.name)
                    .filter(|_| is_contestable(tool))
                    .map(|rival| same_name(rival))
            }) {
                None => self.listed.push(Arc::clone(tool)),
                Some(why) => self.withheld.push(Withheld {
                    name: tool.name.clone(),
                    canonical_name: tool.canonical_name.clone(),
                    namespace: tool.namespace,
                    is_tool: true,
                    reason: Reason::Unusable(why),
                }),
            }
        }
        self.by_name = self.listed.iter().map(|t| (t.name.clone(), Arc::clone(t))).collect();
    }

    pub fn tool(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_name.get(name)
    }

    pub fn canonical(&self, name: &str) -> Option<&Arc<Tool>> {
        self.by_canonical_name.get(name)
    }

    /// What made a result that the ledger has under this name.
    pub fn maker(&self, name: &str) -> Option<&Arc<Tool>> {
        self.canonical(name).or_else(|| self.methods.get(name))
    }

    pub fn method(&self, namespace: &Namespace, method: Method) -> Option<&Arc<Tool>> {
        self.methods.get(&canonical_name(&namespace.name, method.as_str()))
    }

    pub fn prompts(&self) -> &[Arc<Tool>] {
        &self.prompts
    }

    /// With `only`, by its bare name in that namespace.
    pub fn prompt(&self, only: Option<usize>, name: &str) -> Option<&Arc<Tool>> {
        self.prompts.iter().find(|prompt| match only {
            Some(namespace) => prompt.namespace == namespace && prompt.bare_name == name,
            None => prompt.name == name,
        })
    }

    /// Hidden ones too, in no order.
    pub(crate) fn compiled(&self) -> impl Iterator<Item = &Arc<Tool>> + Clone {
        self.by_canonical_name.values()
    }

    /// What the whole gateway calls the tool that is `bare` at its namespace's own endpoint.
    pub fn full_name(&self, index: usize, namespace: &Namespace, bare: &str) -> String {
        let irregular = self.irregular_names.get(&index).and_then(|names| names.get(bare));
        irregular.cloned().unwrap_or_else(|| listed_name(&namespace.prefix, bare))
    }

    pub fn withheld_as(&self, name: &str) -> Option<&Withheld> {
        let index = self.withheld.binary_search_by(|tool| tool.name.as_str().cmp(name)).ok()?;
        self.withheld.get(index)
    }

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
    Some(same_name(&rival.canonical_name))
}

fn same_name(rival: &str) -> String {
    format!("{rival} would have the same name; rename one, or give its namespace a prefix")
}
