//! Reads single keywords as their authors meant them, in JSON Schema 2020-12.
//!
//! Schemas in OpenAPI descriptions and in MCP tool lists have the same habits, from older drafts
//! and from serialisers, so both are read here. What these functions return is part of every pinned
//! OpenAPI tool: a change to it is drift in users' locks.

use std::collections::HashSet;
use std::hash::Hash;

use toolgate_wire::json::{self, Tree};

/// Translates a keyword of `source` that holds no subschema, perhaps to another keyword. `None` if
/// it is malformed, says nothing, or is no such keyword.
pub fn constraint<'k>(source: &Tree, keyword: &'k str, value: &Tree) -> Option<(&'k str, Tree)> {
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
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties"
        | "minContains" | "maxContains" => {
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
        _ => return None,
    };
    Some((keyword, translated))
}

/// What an array under `items` stands for.
pub enum ItemList<'a> {
    /// The schema of every element, which its author has put in brackets.
    Each(&'a Tree),
    /// The `prefixItems`, as they were written until 2020-12.
    Tuple(&'a [Tree]),
}

pub fn item_list(items: &Tree) -> ItemList<'_> {
    match items.elements() {
        [only] => ItemList::Each(only),
        all => ItemList::Tuple(all),
    }
}

/// Whether the `oneOf` of `source` cannot be meant strictly: a discriminator chooses, or a branch
/// that needs nothing and forbids nothing would match beside every other object. `parts_of` gives a
/// branch with what its references and `allOf` lead to.
pub fn has_overlapping_branches<'a>(
    source: &'a Tree,
    mut parts_of: impl FnMut(&'a Tree) -> Vec<&'a Tree>,
) -> bool {
    let mut objects = 0;
    let mut has_lax_object = false;
    for branch in elements_of(source, "oneOf") {
        let parts = parts_of(branch);
        let is_object = parts.iter().any(|part| {
            has_type(part, "object")
                || part.get("properties").is_some_and(|named| !named.members().is_empty())
        });
        let is_strict = parts.iter().any(|part| {
            !elements_of(part, "required").is_empty()
                || part.get("additionalProperties").and_then(Tree::as_bool) == Some(false)
        });
        objects += usize::from(is_object);
        has_lax_object |= is_object && !is_strict;
    }
    source.get("discriminator").is_some() || (objects > 1 && has_lax_object)
}

/// The elements of a keyword's value. A lone string counts as a list of one.
pub(super) fn elements_of<'a>(schema: &'a Tree, keyword: &str) -> &'a [Tree] {
    match schema.get(keyword) {
        Some(lone) if lone.as_str().is_some() => std::slice::from_ref(lone),
        other => other.map(Tree::elements).unwrap_or_default(),
    }
}

/// Whether `keyword` is `true`, with or without quotes.
pub(super) fn is_set(schema: &Tree, keyword: &str) -> bool {
    schema.get(keyword).and_then(flag) == Some(true)
}

/// A boolean, with or without quotes.
pub(super) fn flag(value: &Tree) -> Option<bool> {
    value.as_text()?.to_ascii_lowercase().parse().ok()
}

pub fn has_type(schema: &Tree, name: &str) -> bool {
    elements_of(schema, "type").iter().any(|kind| kind.as_str().is_some_and(|kind| kind == name))
}

pub fn of_type(name: &str) -> Tree {
    Tree::object([("type", Tree::string(name))])
}

pub fn strings<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Tree {
    Tree::Array(texts.into_iter().map(|text| Tree::string(text.as_ref())).collect())
}

/// JSON Schema's name for a type.
pub(super) fn type_name(kind: &Tree) -> Option<&'static str> {
    match &*kind.as_text().unwrap_or("null".into()).to_ascii_lowercase() {
        "string" | "file" => Some("string"),
        "integer" | "int" | "long" => Some("integer"),
        "number" | "float" | "double" => Some("number"),
        "boolean" | "bool" => Some("boolean"),
        "array" => Some("array"),
        "object" => Some("object"),
        "null" => Some("null"),
        _ => None,
    }
}

fn types(source: &Tree) -> Option<Tree> {
    let mut kinds =
        elements_of(source, "type").iter().map(type_name).collect::<Option<Vec<_>>>()?;
    if is_int_or_string(source) {
        kinds = vec!["string", "integer"];
    }
    match &distinct(kinds)[..] {
        [] => None,
        [only] => Some(Tree::string(only)),
        several => Some(strings(several)),
    }
}

/// Kubernetes gives these the type `string`.
pub(super) fn is_int_or_string(source: &Tree) -> bool {
    source.get("format").and_then(Tree::as_str).is_some_and(|format| format == "int-or-string")
}

pub(super) fn distinct<T: Hash + Eq + Clone>(mut items: Vec<T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

fn names(list: &Tree) -> Option<Tree> {
    let names = distinct(list.elements().iter().filter_map(Tree::as_text).collect());
    (!names.is_empty()).then(|| strings(names))
}

/// A finite number, with or without quotes, in its own digits.
pub(super) fn number(value: &Tree) -> Option<Tree> {
    let text = value.as_text()?;
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite) && json::is_valid(&text);
    is_number.then(|| Tree::Scalar(text.into_owned()))
}

/// Unwraps a pattern that is written as a JavaScript literal, which as it stands would match
/// nothing. `None` if that has flags.
pub(super) fn pattern(text: &str) -> Option<&str> {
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
pub fn as_typed(value: &Tree, schema: &Tree) -> Option<Tree> {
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

/// Converts an `enum`'s values to the schema's type, or it would refuse everything. On an array,
/// it is taken to be meant for the items.
pub fn mend_enum(schema: &mut Tree) {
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

/// Whether `source` admits null by OpenAPI 3.0's keyword, or by the extension that preceded it.
pub fn is_nullable(source: &Tree) -> bool {
    is_set(source, "nullable") || is_set(source, "x-nullable")
}

pub fn admit_null(mut schema: Tree) -> Tree {
    if ["$ref", "allOf", "anyOf", "oneOf", "not", "const"]
        .iter()
        .any(|key| schema.get(key).is_some())
    {
        return Tree::object([("anyOf", Tree::Array(vec![schema, of_type("null")]))]);
    }
    if schema.get("type").is_some() && !has_type(&schema, "null") {
        let kinds = elements_of(&schema, "type").iter().filter_map(Tree::as_text);
        schema.set("type", strings(kinds.chain(["null".into()])));
    }
    if let Some(Tree::Array(values)) = schema.get_mut("enum")
        && !values.iter().any(Tree::is_null)
    {
        values.push(Tree::Scalar("null".into()));
    }
    schema
}
