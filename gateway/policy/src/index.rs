//! Finds the rules or limits that may apply to a tool and a caller, without trying them all.
//!
//! Those that are about the same tools form a [`Group`], which every such tool shares. So ten
//! thousand rules for ten thousand tools take no more memory than the two lists do.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::{Limit, Patterns, Principal, Rule, RuleScope, ToolFacts};

/// A rule or a limit.
pub trait Scoped {
    fn id(&self) -> &str;
    fn scope(&self) -> &RuleScope;
    /// Whether it is only for reads of resources.
    fn needs_uri(&self) -> bool;
}

#[derive(Debug)]
pub struct Index<T> {
    groups: Vec<Arc<Group<T>>>,
    by_tool: NameIndex,
}

/// The items whose scopes differ at most in their callers.
#[derive(Debug)]
struct Group<T> {
    items: Vec<Arc<T>>,
    /// Those that name their principals, or else no groups.
    by_principal: NameIndex,
    by_group: NameIndex,
}

/// The items of an [`Index`] that are about one tool.
#[derive(Debug)]
pub struct ForTool<T>(Vec<Arc<Group<T>>>);

/// Positions in a list, by what a name must be or begin with in order to match their patterns.
#[derive(Debug, Default)]
struct NameIndex {
    by_name: HashMap<String, Vec<usize>>,
    by_prefix: HashMap<String, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
}

impl<T: Scoped> Index<T> {
    pub fn new(items: &[Arc<T>]) -> Self {
        let mut by_tools = BTreeMap::<_, Group<T>>::new();
        for item in items {
            let key = (item.scope().tool_patterns().map(Patterns::sources), item.needs_uri());
            by_tools.entry(key).or_insert_with(Group::new).add(item);
        }
        let groups = Vec::from_iter(by_tools.into_values().map(Arc::new));
        let mut by_tool = NameIndex::default();
        for (position, group) in groups.iter().enumerate() {
            if let Some(first) = group.items.first() {
                by_tool.add(&first.scope().tools, position);
            }
        }
        Self { groups, by_tool }
    }

    pub fn for_tool(&self, tool: &ToolFacts) -> ForTool<T> {
        let applies = |item: &Arc<T>| {
            item.scope().tool_mismatch(tool).is_none()
                && (!item.needs_uri() || tool.reads_resources())
        };
        let positions = BTreeSet::from_iter(self.by_tool.candidates(&tool.name));
        let groups = positions.into_iter().filter_map(|position| self.groups.get(position));
        ForTool(groups.filter(|group| group.items.first().is_some_and(applies)).cloned().collect())
    }
}

impl<T: Scoped> Group<T> {
    fn new() -> Self {
        Self { items: Vec::new(), by_principal: Default::default(), by_group: Default::default() }
    }

    fn add(&mut self, item: &Arc<T>) {
        let RuleScope { principals, groups, .. } = item.scope();
        if principals.wants_some() || !groups.wants_some() {
            self.by_principal.add(principals, self.items.len());
        } else {
            self.by_group.add(groups, self.items.len());
        }
        self.items.push(Arc::clone(item));
    }

    fn add_candidates<'a>(&'a self, caller: &Principal, found: &mut Vec<&'a Arc<T>>) {
        // Such a caller may be in any group.
        if caller.missing_groups_claim.is_some() {
            return found.extend(&self.items);
        }
        let of_groups = caller.groups.iter().flat_map(|group| self.by_group.candidates(group));
        let positions = self.by_principal.candidates(&caller.name).chain(of_groups);
        found.extend(positions.filter_map(|position| self.items.get(position)));
    }
}

impl<T: Scoped> ForTool<T> {
    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.iter().flat_map(|group| &group.items)
    }

    /// In order of id.
    pub fn for_caller(&self, caller: &Principal) -> Vec<&Arc<T>> {
        let mut found = Vec::new();
        self.0.iter().for_each(|group| group.add_candidates(caller, &mut found));
        found.retain(|item| item.scope().caller_mismatch(caller).is_none());
        found.sort_by_key(|item| (item.id(), Arc::as_ptr(item)));
        found.dedup_by_key(|item| Arc::as_ptr(item));
        found
    }
}

impl NameIndex {
    fn add(&mut self, patterns: &Patterns, position: usize) {
        for (start, is_whole) in patterns.beginnings() {
            let list = if is_whole { &mut self.by_name } else { &mut self.by_prefix };
            list.entry(start.to_owned()).or_default().push(position);
            if !is_whole {
                self.prefix_lengths.insert(start.len());
            }
        }
    }

    /// At least all whose patterns match `name`. Some may come twice.
    fn candidates<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> {
        let prefixes = self.prefix_lengths.iter().filter_map(|length| name.get(..*length));
        let by_prefix = prefixes.filter_map(|prefix| self.by_prefix.get(prefix));
        self.by_name.get(name).into_iter().chain(by_prefix).flatten().copied()
    }
}

impl Scoped for Rule {
    fn id(&self) -> &str {
        &self.id
    }

    fn scope(&self) -> &RuleScope {
        &self.scope
    }

    fn needs_uri(&self) -> bool {
        self.uris.is_some()
    }
}

impl Scoped for Limit {
    fn id(&self) -> &str {
        &self.id
    }

    fn scope(&self) -> &RuleScope {
        &self.scope
    }

    fn needs_uri(&self) -> bool {
        false
    }
}
