//! The tools that one caller can see at one endpoint, with its lists kept ready to send.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use toolgate_config::{RESERVED_PREFIX, SEPARATOR};
use toolgate_wire::Era;
use toolgate_wire::json::{Object, Tree, quote};

use crate::resources::Listed;
use crate::search::Index;
use crate::tool::APP_PLACES;
use crate::{Builtin, Catalog, Tool};

/// The part of the gateway that a client is connected to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// Served alone, without its prefix.
    pub namespace: Option<String>,
    /// In place of the gateway's own setting.
    pub search: Option<bool>,
    /// The contracts that narrow it: one, and then each that the last has handed a task.
    pub agents: Vec<String>,
    /// The gateway runs the agent itself, and so counts its steps and its time.
    pub is_driven: bool,
}

#[derive(Debug, Default)]
pub struct View {
    /// In order of name.
    pub tools: Vec<Arc<Tool>>,
    prompts: Vec<Arc<Tool>>,
    /// By the name of a tool, where its MCP App has another URI here.
    apps: HashMap<String, String>,
    is_bare: bool,
    is_search: bool,
    legacy_list: OnceLock<String>,
    modern_list: OnceLock<String>,
    prompt_list: OnceLock<String>,
    /// Resources, and their templates.
    resource_lists: OnceLock<Arc<[String; 2]>>,
    index: OnceLock<Index>,
}

impl View {
    /// With `only`, that namespace's tools under their bare names.
    pub fn new(
        catalog: &Catalog,
        only: Option<usize>,
        is_search: bool,
        is_visible: impl Fn(&Tool) -> bool,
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
            .filter(|tool| is_here(tool) && is_visible(tool))
            .cloned()
            .collect();
        if only.is_some() {
            tools.sort_by(|a, b| a.bare_name.cmp(&b.bare_name));
        }
        let prompts = catalog
            .prompts()
            .iter()
            .filter(|prompt| is_here(prompt) && is_visible(prompt))
            .cloned()
            .collect();
        let moved = |tool: &Arc<Tool>| {
            Some((
                tool.name.clone(),
                catalog.resources.renamed(tool.namespace, tool.app.as_ref()?)?,
            ))
        };
        let apps = tools.iter().filter(|_| only.is_none()).filter_map(moved).collect();
        Self { tools, prompts, apps, is_bare: only.is_some(), is_search, ..Self::default() }
    }

    pub fn name_of<'a>(&self, tool: &'a Tool) -> &'a str {
        if self.is_bare { &tool.bare_name } else { &tool.name }
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(self.tools.binary_search_by_key(&name, |tool| self.name_of(tool)).ok()?)
    }

    pub fn definition<'a>(&self, tool: &'a Tool, era: Era) -> Cow<'a, str> {
        if let Some(uri) = self.apps.get(&tool.name).filter(|_| tool.app.is_some()) {
            let mut definition = Tree::parse(tool.json(era)).unwrap_or(Tree::EMPTY_OBJECT);
            for place in APP_PLACES {
                definition.pointer_mut(place).into_iter().for_each(|old| *old = Tree::string(uri));
            }
            return definition.compact().into();
        }
        match tool.json(era) {
            json if self.is_bare => Object::parse(json)
                .unwrap_or_default()
                .replacing("name", &quote(&tool.bare_name))
                .into(),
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
                Builtin::ALL.iter().map(|builtin| builtin.definition(&namespaces).into()).collect()
            } else {
                // Some clients list only once, so it is there before any result needs it.
                let own = (!self.tools.is_empty())
                    .then(|| Builtin::ReadArtifact.definition(&BTreeSet::new()).into());
                self.tools.iter().map(|tool| self.definition(tool, era)).chain(own).collect()
            };
            array(definitions.into_iter())
        })
    }

    pub fn prompt_list(&self) -> &str {
        self.prompt_list.get_or_init(|| {
            array(self.prompts.iter().map(|prompt| self.definition(prompt, Era::Modern)))
        })
    }

    /// The JSON arrays of resources and of templates. `show` has the last word on each: it gets the
    /// namespace, the upstream's URI or template, and the entry.
    pub fn resource_lists(
        &self,
        catalog: &Catalog,
        show: impl Fn(usize, &str, String) -> Option<String>,
    ) -> Arc<[String; 2]> {
        let (all, show) = (&catalog.resources, &show);
        let entry = |listed: &Listed, key, renamed: Option<String>| match renamed
            .filter(|_| !self.is_bare)
        {
            Some(uri) => {
                Object::parse(&listed.json).unwrap_or_default().replacing(key, &quote(&uri))
            }
            None => listed.json.clone(),
        };
        Arc::clone(self.resource_lists.get_or_init(|| {
            let resources = all.shelves().flat_map(|(own, shelf)| {
                shelf.resources.iter().filter_map(move |listed| {
                    show(own, &listed.uri, entry(listed, "uri", all.renamed(own, &listed.uri)))
                })
            });
            let templates = all.shelves().flat_map(|(own, shelf)| {
                shelf.templates.iter().filter_map(move |listed| {
                    show(
                        own,
                        &listed.uri,
                        entry(listed, "uriTemplate", all.renamed_template(own, &listed.uri)),
                    )
                })
            });
            Arc::new([array(resources), array(templates)])
        }))
    }

    pub fn resource_lists_if_ready(&self) -> Option<Arc<[String; 2]>> {
        self.resource_lists.get().cloned()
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

fn array(elements: impl Iterator<Item = impl std::borrow::Borrow<str>>) -> String {
    format!("[{}]", Vec::from_iter(elements).join(","))
}
