//! Translates one schema. A keyword that is unknown or malformed is left out, and what real
//! descriptions commonly get wrong is read as it was meant.

use toolgate_wire::json::Tree;

use super::{ABSENT, Direction, MAX_STEPS, SchemaLibrary, has_type, of_type, strings};
use crate::description::{elements_of, is_set, members_of, reference, texts_of};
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
        if is_set(source, "nullable") || is_set(source, "x-nullable") {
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
            "type" => types(source)?,
            "minimum" if is_set(source, "exclusiveMinimum") => {
                return Some(("exclusiveMinimum", number(value)?));
            }
            "maximum" if is_set(source, "exclusiveMaximum") => {
                return Some(("exclusiveMaximum", number(value)?));
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => number(value)?,
            "multipleOf" if value.as_text()?.parse::<f64>().ok()? > 0.0 => number(value)?,
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" | "minContains" | "maxContains" => {
                Tree::Scalar(value.as_text()?.parse::<u32>().ok()?.to_string())
            }
            "uniqueItems" if is_set(source, keyword) => Tree::boolean(true),
            "pattern" => Tree::string(pattern(&value.as_str()?)?),
            "contentMediaType" | "contentEncoding" => Tree::string(&value.as_str()?),
            "const" => value.clone(),
            "enum" if !value.elements().is_empty() => value.clone(),
            "required" => names(value)?,
            "dependentRequired" => Tree::object(
                value.members().iter().filter_map(|(name, others)| Some((name, names(others)?))),
            ),
            "additionalProperties" | "unevaluatedProperties" | "unevaluatedItems" | "items"
                if value.as_bool().is_some() =>
            {
                value.clone()
            }
            "items" if !value.is_object() => match value.elements() {
                [only] => self.translate(only),
                all => return Some(("prefixItems", self.translate_each(all)?)),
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
            "oneOf" if self.is_ambiguous(source) => {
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
            _ => return None,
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

    /// Whether a `oneOf` cannot be meant strictly: a discriminator chooses, or a branch that needs
    /// nothing and forbids nothing would match beside every other object.
    fn is_ambiguous(&self, source: &'a Tree) -> bool {
        let mut objects = 0;
        let mut has_lax_object = false;
        for branch in elements_of(source, "oneOf") {
            let parts = self.sources(branch);
            let is_object = parts
                .iter()
                .any(|part| has_type(part, "object") || !members_of(part, "properties").is_empty());
            let is_strict = parts.iter().any(|part| {
                !elements_of(part, "required").is_empty()
                    || part.get("additionalProperties").and_then(Tree::as_bool) == Some(false)
            });
            objects += usize::from(is_object);
            has_lax_object |= is_object && !is_strict;
        }
        source.get("discriminator").is_some() || (objects > 1 && has_lax_object)
    }
}

fn types(source: &Tree) -> Option<Tree> {
    let known = |kind: &Tree| match &*kind.as_text().unwrap_or("null".into()).to_ascii_lowercase() {
        "string" | "file" => Some("string"),
        "integer" | "int" | "long" => Some("integer"),
        "number" | "float" | "double" => Some("number"),
        "boolean" | "bool" => Some("boolean"),
        "array" => Some("array"),
        "object" => Some("object"),
        "null" => Some("null"),
        _ => None,
    };
    let mut kinds = elements_of(source, "type").iter().map(known).collect::<Option<Vec<_>>>()?;
    // Kubernetes gives these the type `string`.
    if source.get("format").and_then(Tree::as_str).is_some_and(|format| format == "int-or-string") {
        kinds = vec!["string", "integer"];
    }
    match &distinct(kinds)[..] {
        [] => None,
        [only] => Some(Tree::string(only)),
        several => Some(strings(several)),
    }
}

fn distinct<T: std::hash::Hash + Eq + Clone>(mut items: Vec<T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

fn names(list: &Tree) -> Option<Tree> {
    let names = distinct(list.elements().iter().filter_map(Tree::as_text).collect());
    (!names.is_empty()).then(|| strings(names))
}

fn number(value: &Tree) -> Option<Tree> {
    let text = value.as_text()?;
    let is_number =
        text.parse::<f64>().is_ok_and(f64::is_finite) && toolgate_wire::json::is_valid(&text);
    is_number.then(|| Tree::Scalar(text.into_owned()))
}

/// Unwraps a pattern that is written as a JavaScript literal, which as it stands would match
/// nothing. `None` if that has flags.
fn pattern(text: &str) -> Option<&str> {
    let literal = text.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'));
    match literal.filter(|(inner, flags)| {
        (inner.starts_with(['^', '[']) || inner.ends_with('$'))
            && flags.chars().all(|c| "gimsux".contains(c))
    }) {
        Some((inner, flags)) => flags.is_empty().then_some(inner),
        None => Some(text),
    }
}

/// `value` as `schema`'s type would have it, if it can be: YAML makes a number of `1.0` or `8080`.
fn as_typed(value: &Tree, schema: &Tree) -> Option<Tree> {
    let allows = |kind| schema.get("type").is_none() || has_type(schema, kind);
    let numeric = || if allows("number") || allows("integer") { number(value) } else { None };
    let flag = || if allows("boolean") { value.as_text()?.parse().ok() } else { None };
    let string = || if allows("string") { value.as_text() } else { None };
    match value {
        Tree::Object(_) => allows("object").then(|| value.clone()),
        Tree::Array(_) => allows("array").then(|| value.clone()),
        _ if value.as_str().is_some() && allows("string") => Some(value.clone()),
        _ => numeric()
            .or_else(|| flag().map(Tree::boolean))
            .or_else(|| string().map(|text| Tree::string(&text))),
    }
}

/// `value` as an example or a default of `schema`, if it has the right type and is short and clean.
pub fn sample(value: &Tree, schema: &Tree) -> Option<Tree> {
    let value = as_typed(value, schema).filter(|value| reference(value).is_none())?;
    let json = value.compact();
    (json.len() <= MAX_SAMPLE_BYTES && prose::tidy(&json) == json).then_some(value)
}

/// Converts an `enum`'s values to the schema's type, or it would refuse everything. On an array,
/// it is taken to be meant for the items.
fn mend_enum(schema: &mut Tree) {
    let Some(values) = schema.get("enum").map(Tree::elements) else { return };
    let typed =
        |value: &Tree| if value.is_null() { Some(value.clone()) } else { as_typed(value, schema) };
    let mended = Vec::from_iter(values.iter().filter_map(typed));
    if !mended.is_empty() {
        return schema.set("enum", Tree::Array(mended));
    }
    if let Some(values) = schema.remove("enum")
        && has_type(schema, "array")
        && let Some(items) = schema.get_mut("items")
        && items.get("enum").is_none()
    {
        items.set("enum", values);
        mend_enum(items);
    }
}

fn admit_null(mut schema: Tree) -> Tree {
    if ["$ref", "allOf", "anyOf", "oneOf", "not", "const"]
        .iter()
        .any(|key| schema.get(key).is_some())
    {
        return Tree::object([("anyOf", Tree::Array(vec![schema, of_type("null")]))]);
    }
    if schema.get("type").is_some() && !has_type(&schema, "null") {
        schema.set("type", strings(texts_of(&schema, "type").into_iter().chain(["null".into()])));
    }
    if let Some(Tree::Array(values)) = schema.get_mut("enum")
        && !values.iter().any(Tree::is_null)
    {
        values.push(Tree::Scalar("null".into()));
    }
    schema
}
