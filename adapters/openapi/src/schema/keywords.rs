//! Translates one schema. A keyword that is unknown or malformed is left out, and what real
//! descriptions commonly get wrong is read as it was meant, as it is for an MCP server's tools.

use toolgate_adapter::schema::keywords::{self, ItemList, admit_null, as_typed, mend_enum};
use toolgate_wire::json::Tree;

use super::{ABSENT, Direction, MAX_STEPS, SchemaLibrary};
use crate::description::{elements_of, is_set, reference};
use crate::prose;

/// A longer example or default costs more than it tells.
const MAX_SAMPLE_BYTES: usize = 200;
/// Annotations: keywords that say nothing about which values are valid.
pub const ANNOTATIONS: [&str; 5] = ["description", "default", "examples", "deprecated", "format"];

impl<'a> SchemaLibrary<'_, 'a> {
    pub(super) fn translate(&mut self, source: &'a Tree) -> Tree {
        if source.as_bool() == Some(false) {
            return Tree::object([("not", Tree::EMPTY_OBJECT)]);
        }
        let mut schema = Tree::EMPTY_OBJECT;
        let target = reference(source).or_else(|| source.get("$dynamicRef")?.as_str());
        if let Some(target) = &target {
            let (keyword, value) = self.refer(target);
            schema.set(keyword, value);
        } else if source.get("$recursiveRef").is_some()
            && let Some(index) = self.current
        {
            schema.set("$ref", Tree::Scalar(index.to_string()));
        }
        if target.is_none() || self.is_json_schema {
            for (keyword, value) in source.members() {
                if let Some((keyword, value)) = self.constraint(source, keyword, value) {
                    schema.set(keyword, value);
                }
            }
            self.drop_absent_from_required(source, &mut schema);
            mend_enum(&mut schema);
            // A base type of a discriminator must admit the properties of its subtypes, which name
            // it while it does not name them.
            let closing = ["oneOf", "anyOf", "additionalProperties"];
            if source.get("discriminator").is_some()
                && closing.iter().all(|key| source.get(key).is_none())
            {
                schema.set("additionalProperties", Tree::boolean(true));
            }
        }
        if keywords::is_nullable(source) {
            schema = admit_null(schema);
        }
        self.annotate(source, &mut schema);
        schema
    }

    /// Translates one keyword, perhaps to another. `None` leaves it out.
    fn constraint<'k>(
        &mut self,
        source: &'a Tree,
        keyword: &'k str,
        value: &'a Tree,
    ) -> Option<(&'k str, Tree)> {
        let translated = match keyword {
            "additionalProperties" | "unevaluatedProperties" | "unevaluatedItems" | "items"
                if value.as_bool().is_some() =>
            {
                value.clone()
            }
            "items" if !value.is_object() => match keywords::item_list(value) {
                ItemList::Each(only) => self.translate(only),
                ItemList::Tuple(all) => return Some(("prefixItems", self.translate_each(all)?)),
            },
            "items"
            | "additionalProperties"
            | "unevaluatedProperties"
            | "unevaluatedItems"
            | "contains"
            | "propertyNames"
            | "not"
            | "if"
            | "then"
            | "else"
                if value.is_object() =>
            {
                self.translate(value)
            }
            "oneOf" if keywords::has_overlapping_branches(source, |one| self.sources(one)) => {
                let branches = self.translate_each(value.elements())?;
                return source.get("anyOf").is_none().then_some(("anyOf", branches));
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => self.translate_each(value.elements())?,
            "properties" | "patternProperties" | "dependentSchemas" => {
                let named = self.description.follow(value).unwrap_or(value).members().iter();
                Tree::object(Vec::from_iter(named.map(|(name, property)| {
                    if self.is_absent(property) {
                        (name, Tree::object([(ABSENT, Tree::boolean(true))]))
                    } else {
                        (name, self.translate(property))
                    }
                })))
            }
            _ => return keywords::constraint(source, keyword, value),
        };
        Some((keyword, translated))
    }

    fn translate_each(&mut self, sources: &'a [Tree]) -> Option<Tree> {
        (!sources.is_empty())
            .then(|| Tree::Array(sources.iter().map(|source| self.translate(source)).collect()))
    }

    fn annotate(&self, source: &'a Tree, schema: &mut Tree) {
        let text = |key| self.description.text(source, key);
        if let Some(format) =
            text("format").or(text("type").filter(|kind| kind == "file").map(|_| "binary".into()))
        {
            schema.set("format", Tree::string(&format));
        }
        // A title without a space only repeats a name.
        if let Some(words) =
            text("description").or_else(|| text("title").filter(|title| title.contains(' ')))
        {
            schema.set("description", Tree::string(&prose::tidy(&words)));
        }
        if let Some(default) = source.get("default").and_then(|default| sample(default, schema)) {
            schema.set("default", default);
        }
        let example = source.get("example").or_else(|| elements_of(source, "examples").first());
        if schema.get("properties").is_none()
            && let Some(example) = example.and_then(|example| sample(example, schema))
        {
            schema.set("examples", Tree::Array(vec![example]));
        }
        if is_set(source, "deprecated") {
            schema.set("deprecated", Tree::boolean(true));
        }
    }

    /// `source` and what its references and `allOf` lead to.
    fn sources(&self, source: &'a Tree) -> Vec<&'a Tree> {
        let mut all = vec![source];
        let mut next = 0;
        while next < MAX_STEPS
            && let Some(part) = all.get(next).copied()
        {
            all.extend(reference(part).and_then(|target| self.description.resolve(&target).ok()));
            all.extend(elements_of(part, "allOf").iter().take(MAX_STEPS));
            next += 1;
        }
        all
    }

    /// Whether a property travels only the other way: `readOnly` in a request, `writeOnly` in a
    /// response.
    fn is_absent(&self, property: &'a Tree) -> bool {
        let mark = if self.direction == Direction::Request { "readOnly" } else { "writeOnly" };
        self.sources(property).iter().any(|part| is_set(part, mark))
    }

    /// A property that travels only the other way is required only there.
    fn drop_absent_from_required(&self, source: &'a Tree, schema: &mut Tree) {
        if source.get("required").or(source.get("allOf")).is_none() {
            return;
        }
        let parts = self.sources(source);
        let drop_absent = |schema: &mut Tree| {
            let is_absent = |name: &str| {
                parts
                    .iter()
                    .filter_map(|part| part.get("properties")?.get(name))
                    .any(|property| self.is_absent(property))
            };
            if let Some(Tree::Array(required)) = schema.get_mut("required") {
                required.retain(|name| !name.as_str().is_some_and(|name| is_absent(&name)));
            }
        };
        drop_absent(schema);
        if let Some(Tree::Array(branches)) = schema.get_mut("allOf") {
            branches.iter_mut().for_each(drop_absent);
        }
    }
}

/// `value` as an example or a default of `schema`, if it has the right type and is short and clean.
pub fn sample(value: &Tree, schema: &Tree) -> Option<Tree> {
    let value = as_typed(value, schema).filter(|value| reference(value).is_none())?;
    let json = value.compact();
    (json.len() <= MAX_SAMPLE_BYTES && prose::tidy(&json) == json).then_some(value)
}
