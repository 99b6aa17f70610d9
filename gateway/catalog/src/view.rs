//! The tools that one caller can see at one endpoint, with its lists kept ready to send.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use toolgate_config::{RESERVED_PREFIX, SEPARATOR};
use toolgate_wire::Era;
use toolgate_wire::json::{Object, quote};

use crate::search::Index;
use crate::{Builtin, Catalog, Tool};

/// The part of the gateway that a client is connected to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// Served alone, without its prefix.
    pub namespace: Option<String>,
    /// In place of the gateway's own setting.
    pub search: Option<bool>,
}

#[derive(Debug, Default)]
pub struct View {
    /// In order of name.
    pub tools: Vec<Arc<Tool>>,
    is_bare: bool,
    is_search: bool,
    legacy_list: OnceLock<String>,
    modern_list: OnceLock<String>,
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
        Self { tools, is_bare: only.is_some(), is_search, ..Self::default() }
    }

    pub fn name_of<'a>(&self, tool: &'a Tool) -> &'a str {
        if self.is_bare { &tool.bare_name } else { &tool.name }
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.get(self.tools.binary_search_by_key(&name, |tool| self.name_of(tool)).ok()?)
    }

    pub fn definition<'a>(&self, tool: &'a Tool, era: Era) -> Cow<'a, str> {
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
            format!("[{}]", definitions.join(","))
        })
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
