//! Anthropic's API refuses a request in which any tool has `oneOf`, `anyOf` or `allOf` at the top
//! of its input schema. Such a schema is listed as one object that admits every branch.

use toolgate_wire::json::Tree;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Bounds the work on branches that refer to each other. Those past it add nothing to the list.
const MAX_BRANCHES: usize = 512;
const MAX_DEPTH: usize = 8;
const CHECKED_WHOLE: &str = "calls are checked against the original";

/// The arguments that a schema admits, and those that it always needs.
#[derive(Default)]
struct Shape {
    /// Each property, with the distinct schemas that branches give it.
    properties: Vec<(String, Vec<Tree>)>,
    required: Vec<Tree>,
}

/// Replaces the combinators at the top of `schema` with the properties of all their branches, and
/// likewise a `$ref` that stands in place of the properties. Returns whether there were any.
pub fn root_combinators(schema: &mut Tree, warnings: &mut Vec<String>) -> bool {
    let keyword = COMBINATORS.into_iter().find(|key| schema.get(key).is_some());
    let is_reference = schema.get("$ref").is_some() && schema.get("properties").is_none();
    if keyword.is_none() && !is_reference {
        return false;
    }
    let shape = Flattener { root: &mut schema.clone(), budget: MAX_BRANCHES }.shape(schema, 0);
    for key in COMBINATORS.into_iter().chain(["$ref"]) {
        schema.remove(key);
    }
    let own = schema.get("properties").cloned().unwrap_or(Tree::EMPTY_OBJECT);
    let properties = shape.properties.into_iter().map(|(name, variants)| {
        // The root's own schema for a property holds in every branch.
        let merged = match (own.get(&name), variants.as_slice()) {
            (Some(only), _) | (None, [only]) => only.clone(),
            _ => Tree::object([("anyOf", Tree::Array(variants))]),
        };
        (name, merged)
    });
    schema.set("properties", Tree::object(properties));
    if !shape.required.is_empty() {
        schema.set("required", Tree::Array(shape.required));
    }
    warnings.extend(keyword.map(|keyword| {
        format!("its top-level `{keyword}` is listed as one object; {CHECKED_WHOLE}")
    }));
    true
}

struct Flattener<'a> {
    root: &'a mut Tree,
    budget: usize,
}

impl Flattener<'_> {
    fn shape(&mut self, schema: &Tree, depth: usize) -> Shape {
        let mut shape = Shape::default();
        if depth > MAX_DEPTH || self.budget == 0 {
            return shape;
        }
        self.budget -= 1;
        let list = |key| schema.get(key).map(Tree::elements).unwrap_or_default();
        let own = schema.get("properties").map(Tree::members).unwrap_or_default();
        shape.add_properties(own.iter().map(|(name, own)| (name.clone(), vec![own.clone()])));
        shape.require(list("required"));

        let target = self.target(schema);
        for part in list("allOf").iter().chain(&target) {
            let part = self.shape(part, depth + 1);
            shape.require(&part.required);
            shape.add_properties(part.properties);
        }
        for branches in [list("anyOf"), list("oneOf")] {
            let branches: Vec<_> = branches.iter().map(|b| self.shape(b, depth + 1)).collect();
            let mut always = branches.first().map(|b| b.required.clone()).unwrap_or_default();
            always.retain(|name| branches.iter().all(|branch| branch.required.contains(name)));
            shape.require(&always);
            shape.add_properties(branches.into_iter().flat_map(|branch| branch.properties));
        }
        shape
    }

    fn target(&mut self, schema: &Tree) -> Option<Tree> {
        let reference = schema.get("$ref")?.as_str()?;
        self.root.pointer_mut(reference.strip_prefix('#').filter(|p| p.starts_with('/'))?).cloned()
    }
}

impl Shape {
    fn require(&mut self, names: &[Tree]) {
        add_distinct(&mut self.required, names.iter().cloned());
    }

    fn add_properties(&mut self, properties: impl IntoIterator<Item = (String, Vec<Tree>)>) {
        for (name, variants) in properties {
            match self.properties.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => add_distinct(known, variants),
                None => self.properties.push((name, variants)),
            }
        }
    }
}

fn add_distinct(list: &mut Vec<Tree>, more: impl IntoIterator<Item = Tree>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
