//! Whether a schema can apply itself again further down a value.

use std::collections::HashSet;

use toolgate_wire::json::Tree;

use super::walk::each_schema;

/// Whether `root` has a cycle of references. Errs toward yes: a reference that is not a plain
/// pointer counts as one.
pub fn is_recursive(root: &mut Tree) -> bool {
    CycleSearch { root, open: Vec::new(), cleared: HashSet::new() }.finds_cycle("#".into())
}

/// A depth-first search through references.
struct CycleSearch<'a> {
    root: &'a mut Tree,
    /// The references on the current path.
    open: Vec<String>,
    /// The references that have been searched.
    cleared: HashSet<String>,
}

impl CycleSearch<'_> {
    const MAX_CHAIN: usize = 64;

    fn finds_cycle(&mut self, reference: String) -> bool {
        if self.cleared.contains(&reference) {
            return false;
        }
        if self.open.contains(&reference) || self.open.len() >= Self::MAX_CHAIN {
            return true;
        }
        let pointer = reference.strip_prefix('#').filter(|p| p.is_empty() || p.starts_with('/'));
        let Some(target) = pointer.and_then(|pointer| self.root.pointer_mut(pointer)) else {
            return true;
        };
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
