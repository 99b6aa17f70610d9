//! Takes an object's schema apart, so that its properties can stand among other arguments.

use toolgate_wire::json::Tree;

use super::keywords::ANNOTATIONS;
use super::{ABSENT, MAX_STEPS, SchemaLibrary, has_type, strings};
use crate::description::{elements_of, members_of, texts_of};

/// These relate an object's properties to each other, whatever else stands beside them.
const RELATIONS: [&str; 8] =
    ["anyOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"];
/// These would also count the other arguments, so a relation that has one cannot be kept.
const COUNTING: [&str; 6] = [
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "propertyNames",
    "minProperties",
    "maxProperties",
];

/// How many references are written out in one schema, as they can lead in circles.
const MAX_COPIED: usize = 16;

#[derive(Default)]
pub struct Fields {
    pub properties: Vec<(String, Tree)>,
    pub required: Vec<String>,
    /// The schema of properties that are not named, if the object expressly allows them.
    pub others: Option<Tree>,
    /// Further schemas that the object must fit.
    pub relations: Vec<Tree>,
}

impl SchemaLibrary<'_, '_> {
    /// The fields of an object's schema. `None` if it is no object, has no properties of its own,
    /// or cannot be taken apart faithfully.
    pub fn fields<'s>(&'s self, mut schema: &'s Tree) -> Option<Fields> {
        for _ in 0..MAX_STEPS {
            let Some(only) = self.only_branch(schema) else { break };
            schema = only;
        }
        let parts = self.parts(schema, &["allOf"]);
        let mut fields = Fields::default();
        for part in &parts {
            fields.add(part)?;
        }
        if fields.properties.iter().all(|(_, property)| property.get(ABSENT).is_some()) {
            return None;
        }
        self.add_branches(&mut fields)?;
        for name in &fields.required {
            if !fields.properties.iter().any(|(known, _)| known == name) {
                fields.properties.push((name.clone(), Tree::EMPTY_OBJECT));
            }
        }
        fields.properties.retain(|(_, property)| property.get(ABSENT).is_none());
        fields.required.retain(|name| fields.properties.iter().any(|(known, _)| known == name));
        if fields.required.is_empty()
            && parts.iter().any(|part| count(part, "minProperties") == Some(1))
        {
            let names = Vec::from_iter(fields.properties.iter().map(|(name, _)| name.clone()));
            fields.relations.push(any_is_given(&names));
        }
        Some(fields)
    }

    /// `schema` with `change` made to the properties of all its forms.
    pub fn with_properties(
        &self,
        schema: &Tree,
        change: &mut impl FnMut(&str, &Tree) -> Tree,
    ) -> Tree {
        let mut copy = schema.clone();
        self.change_properties(&mut copy, change, &mut MAX_COPIED.clone());
        copy
    }

    fn change_properties(
        &self,
        schema: &mut Tree,
        change: &mut impl FnMut(&str, &Tree) -> Tree,
        copies: &mut usize,
    ) {
        if *copies > 0
            && let Some(target) = self.target(schema).cloned()
        {
            *copies -= 1;
            schema.remove("$ref");
            let parts = elements_of(schema, "allOf").iter().cloned().chain([target]).collect();
            schema.set("allOf", Tree::Array(parts));
        }
        if let Some(Tree::Object(properties)) = schema.get_mut("properties") {
            properties.iter_mut().for_each(|(name, property)| *property = change(name, property));
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            if let Some(Tree::Array(branches)) = schema.get_mut(keyword) {
                branches
                    .iter_mut()
                    .for_each(|branch| self.change_properties(branch, change, copies));
            }
        }
    }

    /// The one branch of a choice between a schema and null.
    fn only_branch<'s>(&'s self, schema: &'s Tree) -> Option<&'s Tree> {
        let parts = self.parts(schema, &["allOf"]);
        let branches = parts
            .iter()
            .flat_map(|part| [elements_of(part, "anyOf"), elements_of(part, "oneOf")])
            .flatten();
        match Vec::from_iter(branches.filter(|branch| texts_of(branch, "type") != ["null"]))[..] {
            [only] if parts.iter().all(|part| part.get("properties").is_none()) => Some(only),
            _ => None,
        }
    }

    /// Adds the properties that only some branches have. Each may take the form that any gives it.
    fn add_branches(&self, fields: &mut Fields) -> Option<()> {
        let mut variants: Vec<(&String, Vec<Tree>)> = Vec::new();
        let mut open = Vec::from_iter(&fields.relations);
        for _ in 0..MAX_STEPS {
            let Some(relation) = open.pop() else { break };
            for form in self.forms(relation) {
                if COUNTING
                    .iter()
                    .any(|key| form.get(key).is_some_and(|value| value.as_bool() != Some(true)))
                {
                    return None;
                }
                open.extend(["not", "if", "then", "else"].iter().filter_map(|key| form.get(key)));
                open.extend(members_of(form, "dependentSchemas").iter().map(|(_, schema)| schema));
                for (name, property) in members_of(form, "properties") {
                    match variants.iter_mut().find(|(known, _)| *known == name) {
                        Some((_, known)) if known.contains(property) => {}
                        Some((_, known)) => known.push(property.clone()),
                        None => variants.push((name, vec![property.clone()])),
                    }
                }
            }
        }
        variants.retain(|(name, _)| !fields.properties.iter().any(|(known, _)| known == *name));
        let merged =
            Vec::from_iter(variants.into_iter().map(|(name, variants)| match &variants[..] {
                [only] => (name.clone(), only.clone()),
                _ => (name.clone(), Tree::object([("anyOf", Tree::Array(variants))])),
            }));
        fields.properties.extend(merged);
        Some(())
    }
}

fn count(schema: &Tree, keyword: &str) -> Option<usize> {
    schema.get(keyword)?.as_scalar()?.parse().ok()
}

impl Fields {
    /// Merges in one part of an `allOf`. `None` if that cannot be taken apart.
    fn add(&mut self, part: &Tree) -> Option<()> {
        let is_counted = count(part, "minProperties") > Some(1)
            || ["maxProperties", "patternProperties", "propertyNames", "enum", "const"]
                .iter()
                .any(|key| part.get(key).is_some());
        if is_counted || (part.get("type").is_some() && !has_type(part, "object")) {
            return None;
        }
        for (name, property) in members_of(part, "properties") {
            match self.properties.iter_mut().find(|(known, _)| known == name) {
                Some((_, known)) => *known = both(known, property),
                None => self.properties.push((name.clone(), property.clone())),
            }
        }
        for name in texts_of(part, "required") {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
        if self.others.is_none() {
            let others = part.get("additionalProperties");
            self.others = others.filter(|others| others.as_bool() != Some(false)).cloned();
        }
        let relation = Tree::object(
            part.members().iter().filter(|(key, _)| RELATIONS.contains(&&**key)).cloned(),
        );
        if !relation.members().is_empty() {
            self.relations.push(relation);
        }
        Some(())
    }
}

/// A schema for "at least one of these properties is there".
pub fn any_is_given(names: &[String]) -> Tree {
    let each = names.iter().map(|name| Tree::object([("required", strings([name]))]));
    Tree::object([("anyOf", Tree::Array(each.collect()))])
}

/// A schema for "a property other than these is there".
pub fn any_is_given_but(names: &[String]) -> Tree {
    let only_these = match names {
        [] => ("maxProperties", Tree::Scalar("0".into())),
        _ => ("propertyNames", Tree::object([("enum", strings(names))])),
    };
    Tree::object([("not", Tree::object([only_these]))])
}

/// A schema that requires both: one merged object, unless their constraints conflict.
fn both(first: &Tree, second: &Tree) -> Tree {
    let conflicts = second.members().iter().any(|(key, value)| {
        !ANNOTATIONS.contains(&&**key) && first.get(key).is_some_and(|own| own != value)
    });
    if conflicts {
        return Tree::object([("allOf", Tree::Array(vec![first.clone(), second.clone()]))]);
    }
    let mut merged = second.clone();
    first.members().iter().for_each(|(key, value)| merged.set(key, value.clone()));
    merged
}
