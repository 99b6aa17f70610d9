//! Whether a schema can apply itself again further down a value.

use std::collections::HashSet;

use toolgate_wire::json::Tree;

use super::walk::each_schema;

/// Errs toward yes: a reference that is not a plain pointer counts as one.
pub fn is_recursive(root: &mut Tree) -> bool {
    Search { root, open: Vec::new(), cleared: HashSet::new() }.finds_cycle("#".into())
}

struct Search<'a> {
    root: &'a mut Tree,
    open: Vec<String>,
    cleared: HashSet<String>,
}

impl Search<'_> {
    const MAX_CHAIN: usize = 64;

    fn finds_cycle(&mut self, reference: String) -> bool {
        if self.cleared.contains(&reference) {
            return false;
        }
        let pointer = reference.strip_prefix('#').filter(|p| p.is_empty() || p.starts_with('/'));
        let target = pointer.and_then(|pointer| self.root.pointer_mut(pointer));
        let is_new = !self.open.contains(&reference) && self.open.len() < Self::MAX_CHAIN;
        let Some(target) = target.filter(|_| is_new) else { return true };
        let mut next = Vec::new();
        each_schema(target, &mut |schema| {
            let references = ["$ref", "$dynamicRef", "$recursiveRef"].map(|key| schema.get(key));
            next.extend(
                references.into_iter().flatten().filter_map(Tree::as_str).map(String::from),
            );
        });
        self.open.push(reference);
        let found = next.into_iter().any(|reference| self.finds_cycle(reference));
        self.cleared.extend(self.open.pop());
        found
    }
}
