//! The tools that one caller can see at one endpoint, with its lists kept ready to send.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use toolgate_config::{RESERVED_PREFIX, SEPARATOR};
use toolgate_policy::ToolPolicy;
use toolgate_wire::Era;
use toolgate_wire::json::{Object, Tree, quote};

use crate::resources::ListedResource;
use crate::search::Index;
use crate::tool::APP_POINTERS;
use crate::{Builtin, Catalog, Missing, Tool};

/// The part of the gateway that a client is connected to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// The one namespace that is served here, without its prefix.
    pub namespace: Option<String>,
    /// Whether search mode is on, in place of the gateway's own setting.
    pub search: Option<bool>,
    /// The agent contracts that restrict it: the first, and then each that was handed a task by the
    /// one before.
    pub agents: Vec<String>,
    /// The gateway runs the agent itself, and so counts its steps and its time.
    pub is_driven: bool,
}

#[derive(Debug, Default)]
pub struct View {
    /// In order of name.
    pub tools: Vec<Arc<Tool>>,
    /// The withheld items that the caller could have used.
    pub missing: Vec<Arc<Missing>>,
    prompts: Vec<Arc<Tool>>,
    /// By the name of a tool, the qualified URI of its MCP App, if it needs one here.
    apps: HashMap<String, String>,
    /// One namespace is served alone, so names have no prefix.
    is_bare: bool,
    is_search: bool,
    /// A result may be shortened here, so the tool that reads the rest is listed.
    has_paging: bool,
    legacy_list: OnceLock<String>,
    modern_list: OnceLock<String>,
    prompt_list: OnceLock<String>,
    index: OnceLock<Index>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ViewKey {
    /// The addresses of what it shows, which the catalog keeps alive.
    items: Vec<usize>,
    flags: [bool; 3],
}

impl View {
    /// The visible tools and prompts. With `only`, just that namespace's, under their bare names.
    /// `is_visible` is given an item's rules, and whether it is a tool.
    pub fn new(
        catalog: &Catalog,
        only: Option<usize>,
        is_search: bool,
        is_visible: impl Fn(&ToolPolicy, bool) -> bool,
    ) -> Self {
        let is_reserved = |name: &str| {
            name.split_once(SEPARATOR).is_some_and(|(prefix, _)| prefix == RESERVED_PREFIX)
        };
        let is_here = |tool: &Tool| {
            only.is_none_or(|index| index == tool.namespace && !is_reserved(&tool.bare_name))
        };
        let mut tools: Vec<_> = catalog
            .listed()
            .iter()
            .filter(|tool| is_here(tool) && is_visible(&tool.policy, true))
            .cloned()
            .collect();
        if only.is_some() {
            tools.sort_by(|a, b| a.bare_name.cmp(&b.bare_name));
        }
        let prompts: Vec<_> = catalog
            .prompts()
            .iter()
            .filter(|prompt| is_here(prompt) && is_visible(&prompt.policy, false))
            .cloned()
            .collect();
        let renamed_app = |tool: &Arc<Tool>| {
            let uri = catalog.resources.renamed(tool.namespace, tool.app.as_ref()?)?;
            Some((tool.name.clone(), uri))
        };
        let apps = match only {
            Some(_) => HashMap::new(),
            None => tools.iter().filter_map(renamed_app).collect(),
        };
        let could_use = |item: &&Arc<Missing>| {
            only.is_none_or(|index| index == item.namespace)
                && is_visible(&item.policy, item.is_tool)
                && (item.is_tool || tools.iter().any(|tool| tool.namespace == item.namespace))
        };
        let missing = catalog.missing().iter().filter(could_use).cloned().collect();
        let has_paging = only.is_none_or(|index| {
            let mut all = tools.iter().chain(&prompts).chain(catalog.methods_of(index));
            all.any(|tool| tool.policy.has_budget() || !tool.fallback.is_empty())
        });
        Self {
            tools,
            missing,
            prompts,
            apps,
            is_bare: only.is_some(),
            is_search,
            has_paging,
            ..Self::default()
        }
    }

    /// The same for two views of one catalog that show the same.
    pub fn key(&self) -> ViewKey {
        let tools = self.tools.iter().chain(&self.prompts).map(|tool| Arc::as_ptr(tool).addr());
        let missing = self.missing.iter().map(|item| Arc::as_ptr(item).addr());
        let flags = [self.is_bare, self.is_search, self.has_paging];
        ViewKey { items: tools.chain(missing).collect(), flags }
    }

    /// About the memory that it takes once it has been listed in both eras.
    pub fn list_bytes(&self) -> usize {
        let items = self.tools.iter().chain(&self.prompts);
        items.map(|tool| 2 * tool.json(Era::Modern).len()).sum()
    }

    pub fn name_of<'a>(&self, tool: &'a Tool) -> &'a str {
        if self.is_bare { &tool.bare_name } else { &tool.name }
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(self.tools.binary_search_by_key(&name, |tool| self.name_of(tool)).ok()?)
    }

    /// The definition of `tool` as a client of this view gets it.
    pub fn definition<'a>(&self, tool: &'a Tool, era: Era) -> Cow<'a, str> {
        if tool.app.is_some()
            && let Some(uri) = self.apps.get(&tool.name)
        {
            let mut definition = Tree::parse(tool.json(era)).unwrap_or(Tree::EMPTY_OBJECT);
            for pointer in APP_POINTERS {
                if let Some(old) = definition.pointer_mut(pointer) {
                    *old = Tree::string(uri);
                }
            }
            return definition.compact().into();
        }
        match tool.json(era) {
            json if self.is_bare => bare_definition(tool, json).into(),
            json => json.into(),
        }
    }

    /// The JSON array of definitions that a client of `era` gets.
    pub fn list(&self, era: Era) -> &str {
        let list = if era == Era::Legacy { &self.legacy_list } else { &self.modern_list };
        list.get_or_init(|| {
            let definitions: Vec<_> = if self.is_search {
                let namespaces: BTreeSet<_> =
                    self.tools.iter().map(|tool| tool.policy.tool.namespace.as_str()).collect();
                let builtins = Builtin::OF_SEARCH.iter();
                builtins.map(|builtin| builtin.definition(&namespaces).into()).collect()
            } else {
                // Some clients list only once, so this tool is there before any result needs it.
                let read_artifact = (self.has_paging && !self.tools.is_empty())
                    .then(|| Builtin::ReadArtifact.definition(&BTreeSet::new()).into());
                self.tools
                    .iter()
                    .map(|tool| self.definition(tool, era))
                    .chain(read_artifact)
                    .collect()
            };
            array(definitions.into_iter())
        })
    }

    pub fn prompt_list(&self) -> &str {
        self.prompt_list.get_or_init(|| {
            array(self.prompts.iter().map(|prompt| self.definition(prompt, Era::Modern)))
        })
    }

    /// The JSON arrays of resources and of templates. `show` can change or drop each entry: it gets
    /// the namespace, the upstream's URI or template, and the entry.
    pub fn resource_lists(
        &self,
        catalog: &Catalog,
        show: impl Fn(usize, &str, String) -> Option<String>,
    ) -> [String; 2] {
        let router = &catalog.resources;
        let entry = |listed: &ListedResource, key, renamed: Option<String>| match renamed {
            Some(uri) if !self.is_bare => {
                Object::parse(&listed.json).unwrap_or_default().replacing(key, &quote(&uri))
            }
            _ => listed.json.clone(),
        };
        let mut resources = Vec::new();
        let mut templates = Vec::new();
        for (namespace, listing) in router.by_namespace() {
            for listed in &listing.resources {
                let entry = entry(listed, "uri", router.renamed(namespace, &listed.uri));
                resources.extend(show(namespace, &listed.uri, entry));
            }
            for listed in &listing.templates {
                let renamed = router.renamed_template(namespace, &listed.uri);
                let entry = entry(listed, "uriTemplate", renamed);
                templates.extend(show(namespace, &listed.uri, entry));
            }
        }
        [array(resources.into_iter()), array(templates.into_iter())]
    }

    pub fn is_search(&self) -> bool {
        self.is_search
    }

    /// The best matches first. The first search builds the index, which takes time in a large view.
    pub fn search(&self, query: &str) -> impl Iterator<Item = &Arc<Tool>> {
        let named = self.find(query.trim());
        let ranked = self.index.get_or_init(|| Index::new(&self.tools)).rank(query);
        let others = ranked.into_iter().filter_map(|index| self.tools.get(index));
        named
            .into_iter()
            .chain(others.filter(move |tool| named.is_none_or(|named| !Arc::ptr_eq(named, tool))))
    }
}

/// `json` as it is listed where its namespace is served alone.
fn bare_definition(tool: &Tool, json: &str) -> String {
    let renamed =
        Object::parse(json).unwrap_or_default().replacing("name", &quote(&tool.bare_name));
    let members = Object::parse(&renamed).unwrap_or_default();
    match &tool.own_output_schema {
        Some(own) if !tool.may_reshape_results() && members.get("outputSchema").is_some() => {
            members.replacing("outputSchema", own)
        }
        _ => renamed.clone(),
    }
}

fn array(elements: impl Iterator<Item = impl std::borrow::Borrow<str>>) -> String {
    format!("[{}]", Vec::from_iter(elements).join(","))
}
