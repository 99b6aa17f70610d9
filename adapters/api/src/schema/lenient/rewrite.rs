//! Rewrites the keywords of one schema. Its subschemas have their turn afterwards.

use std::collections::BTreeSet;

use toolgate_wire::json::Tree;

use super::forms::{Form, are_names, is_anchor, is_schema};
use crate::schema::keywords::{
    self, distinct, elements_of, flag, has_type, is_set, of_type, strings, type_name,
};

/// These stay with a schema whose constraints move into a choice with null.
const OUTER_KEYWORDS: [&str; 6] =
    ["title", "description", "default", "examples", "$defs", "definitions"];

#[derive(Default)]
pub struct Rewriter {
    /// The constraints that could not be read.
    pub lost: BTreeSet<String>,
    /// Something was rewritten to a keyword that earlier dialects lack.
    pub needs_2020_12: bool,
}

impl Rewriter {
    pub fn rewrite(&mut self, schema: &mut Tree) {
        drop_unset(schema);
        respell_types(schema);
        self.exclusive_bounds(schema);
        self.item_list(schema);
        self.identifier(schema);
        let malformed = schema.members().iter().filter_map(|(keyword, value)| {
            let form = Form::of(keyword)?;
            (!form.admits(value)).then(|| (keyword.clone(), form))
        });
        for (keyword, form) in Vec::from_iter(malformed) {
            self.malformed(schema, &keyword, form);
        }
        self.subschemas(schema);
        require_flagged_properties(schema);
        declare_required_properties(schema);
        if keywords::is_int_or_string(schema) && schema.get("type") == Some(&Tree::string("string"))
        {
            schema.set("type", strings(["string", "integer"]));
        }
        admit_enum_values(schema);
        keywords::mend_enum(schema);
        nullable(schema);
    }

    fn malformed(&mut self, schema: &mut Tree, keyword: &str, form: Form) {
        let Some(value) = schema.get(keyword) else { return };
        let is_empty = matches!(value, Tree::Array(all) if all.is_empty())
            || value.as_str().is_some_and(|text| text.is_empty());
        let meant = match form {
            // PHP and Lua write an empty map as a list.
            Form::SchemaMap if is_empty => Some(Tree::EMPTY_OBJECT),
            Form::Schema => flag(value).map(Tree::boolean).or_else(|| shorthand(value)),
            Form::SchemaList if value.is_object() => Some(Tree::Array(vec![value.clone()])),
            Form::Flag | Form::Remark => flag(value).map(Tree::boolean),
            Form::Examples => Some(Tree::Array(vec![value.clone()])),
            Form::Names if flag(value).is_none() && !is_empty && value.as_str().is_some() => {
                Some(Tree::Array(vec![value.clone()]))
            }
            _ => keywords::constraint(schema, keyword, value).map(|(_, meant)| meant),
        };
        if let Some(meant) = meant {
            return schema.set(keyword, meant);
        }
        let says_nothing = is_empty
            || (form == Form::Names && flag(value).is_some())
            || (form == Form::Type && elements_of(schema, keyword).iter().any(is_any_type));
        if form.constrains() && !says_nothing {
            self.lost.insert(keyword.to_owned());
        }
        schema.remove(keyword);
        // What these described must not count as something else now.
        match keyword {
            "properties" | "patternProperties" => _ = schema.remove("additionalProperties"),
            "prefixItems" if !is_empty => _ = schema.remove("items"),
            _ => {}
        }
    }

    /// Until draft 6, a flag beside a bound made that exclusive.
    fn exclusive_bounds(&mut self, schema: &mut Tree) {
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")]
        {
            if schema.get(exclusive).and_then(flag).is_none() {
                continue;
            }
            self.needs_2020_12 = true;
            let meant = schema.get(bound).and_then(|at| keywords::constraint(schema, bound, at));
            schema.remove(exclusive);
            if let Some((keyword, limit)) = meant {
                schema.remove(bound);
                schema.set(keyword, limit);
            }
        }
    }

    /// Until 2020-12, a list as `items` described the first elements, even a list of one.
    fn item_list(&mut self, schema: &mut Tree) {
        let Some(tuple @ Tree::Array(_)) = schema.get("items").cloned() else { return };
        if tuple.elements().is_empty() {
            return schema.set("items", Tree::EMPTY_OBJECT);
        }
        self.needs_2020_12 = true;
        schema.remove("items");
        schema.set("prefixItems", tuple);
        if let Some(rest) = schema.remove("additionalItems") {
            schema.set("items", rest);
        }
    }

    /// Until 2019-09, `$id` could have a fragment. Generators put a schema's own pointer there.
    fn identifier(&mut self, schema: &mut Tree) {
        let id = schema.get("$id").and_then(Tree::as_str).unwrap_or_default().into_owned();
        let Some((_, fragment)) = id.split_once('#') else { return };
        if !fragment.is_empty() {
            schema.remove("$id");
        }
        if is_anchor(fragment) {
            self.needs_2020_12 = true;
            schema.set("$anchor", Tree::string(fragment));
        }
    }

    /// Makes a schema of all that stands in a list or a map of them.
    fn subschemas(&mut self, schema: &mut Tree) {
        let misplaced = schema.get("properties").and_then(|named| named.get("required"));
        if misplaced.is_some_and(are_names)
            && let Some(named) = schema.get_mut("properties")
        {
            named.remove("required");
        }
        let Tree::Object(members) = schema else { return };
        for (keyword, value) in members {
            let children: Vec<&mut Tree> = match (Form::of(keyword), value) {
                (Some(Form::SchemaList), Tree::Array(all)) => all.iter_mut().collect(),
                (Some(Form::SchemaMap), Tree::Object(all)) => {
                    all.iter_mut().map(|(_, child)| child).collect()
                }
                _ => continue,
            };
            for child in children {
                if is_schema(child) || (keyword == "dependencies" && are_names(child)) {
                    continue;
                }
                let meant = shorthand(child);
                if meant.is_none() {
                    self.lost.insert(keyword.clone());
                }
                *child = meant.unwrap_or(Tree::EMPTY_OBJECT);
            }
        }
    }
}

/// Serialisers write the fields that are not set as null.
fn drop_unset(schema: &mut Tree) {
    // A `const` of null is meant only if nothing beside it wants another value.
    let wants_a_value = schema.get("type").is_some_and(|kind| !kind.is_null())
        && !has_type(schema, "null")
        && !keywords::is_nullable(schema);
    let Tree::Object(members) = schema else { return };
    let has_unset = members.iter().any(|(key, value)| value.is_null() && Form::of(key).is_some());
    members.retain(|(keyword, value)| {
        let cannot_be_null = match keyword.as_str() {
            "const" => wants_a_value || has_unset,
            other => other == "x-mcp-header" || Form::of(other).is_some(),
        };
        !(cannot_be_null && value.is_null())
    });
}

/// The names that programming languages have for types, beyond those that descriptions use.
fn language_type(kind: &Tree) -> Option<&'static str> {
    match &*kind.as_str()?.to_ascii_lowercase() {
        "str" => Some("string"),
        "int32" | "int64" | "uint" | "uint32" | "uint64" | "bigint" => Some("integer"),
        "float32" | "float64" | "decimal" => Some("number"),
        "list" | "tuple" => Some("array"),
        "dict" | "map" => Some("object"),
        "none" | "nonetype" => Some("null"),
        _ => None,
    }
}

fn is_any_type(kind: &Tree) -> bool {
    kind.as_str().is_some_and(|name| ["any", "mixed"].contains(&&*name.to_ascii_lowercase()))
}

fn respell_types(schema: &mut Tree) {
    let kinds = match schema.get_mut("type") {
        Some(Tree::Array(kinds)) => kinds.as_mut_slice(),
        Some(kind) => std::slice::from_mut(kind),
        None => return,
    };
    for kind in kinds {
        if let Some(name) = language_type(kind) {
            *kind = Tree::string(name);
        }
    }
}

/// Where an `enum` has values that its `type` cannot hold, the values say more: serialisers list
/// the names of an integer's constants. On an array, the `enum` is meant for the items.
fn admit_enum_values(schema: &mut Tree) {
    if has_type(schema, "array") {
        return;
    }
    let values = schema.get("enum").map(Tree::elements).unwrap_or_default();
    let (typed, foreign): (Vec<_>, Vec<_>) = values
        .iter()
        .filter(|value| !value.is_null())
        .partition(|value| keywords::as_typed(value, schema).is_some());
    if foreign.is_empty() {
        return;
    }
    let declared = elements_of(schema, "type").iter().filter_map(type_name);
    let used = declared.filter(|kind| !typed.is_empty() || *kind == "null");
    let kinds = distinct(foreign.into_iter().map(type_of).chain(used).collect());
    schema.set("type", if let [only] = kinds[..] { Tree::string(only) } else { strings(kinds) });
}

/// The type of a value that is not null.
fn type_of(value: &Tree) -> &'static str {
    match value {
        Tree::Object(_) => "object",
        Tree::Array(_) => "array",
        _ if value.as_str().is_some() => "string",
        _ if value.as_bool().is_some() => "boolean",
        _ => "number",
    }
}

/// The schema that is meant by a type's bare name, or by an empty value.
fn shorthand(value: &Tree) -> Option<Tree> {
    if value.is_null() || *value == Tree::Array(Vec::new()) || is_any_type(value) {
        return Some(Tree::EMPTY_OBJECT);
    }
    value.as_str()?;
    type_name(value).or_else(|| language_type(value)).map(of_type)
}

/// In draft 3, and in Swagger's parameters, a property says itself that it is required.
fn require_flagged_properties(schema: &mut Tree) {
    let properties = schema.get("properties").map(Tree::members).unwrap_or_default();
    let flagged = properties.iter().filter(|(_, property)| is_set(property, "required"));
    let flagged = Vec::from_iter(flagged.map(|(name, _)| name.clone()));
    if !flagged.is_empty() {
        schema.set("required", strings(distinct([required_names(schema), flagged].concat())));
    }
}

fn required_names(schema: &Tree) -> Vec<String> {
    elements_of(schema, "required").iter().filter_map(Tree::as_str).map(String::from).collect()
}

/// A closed object that requires a property which it does not declare would refuse every value.
fn declare_required_properties(schema: &mut Tree) {
    let is_closed = schema.get("additionalProperties").and_then(Tree::as_bool) == Some(false);
    if is_closed && schema.get("patternProperties").is_none() {
        declare_required(schema);
    }
}

/// Gives each property that `schema` requires and does not declare the schema that admits anything.
pub fn declare_required(schema: &mut Tree) {
    let properties = schema.get("properties").map(Tree::members).unwrap_or_default();
    let declared = BTreeSet::from_iter(properties.iter().map(|(name, _)| name));
    let mut missing = required_names(schema);
    missing.retain(|name| !declared.contains(name));
    if !missing.is_empty() {
        let added = missing.into_iter().map(|name| (name, Tree::EMPTY_OBJECT));
        schema.set("properties", Tree::object(properties.iter().cloned().chain(added)));
    }
}

fn nullable(schema: &mut Tree) {
    if !keywords::is_nullable(schema) {
        return;
    }
    schema.remove("nullable");
    schema.remove("x-nullable");
    if schema.get("const").is_some_and(Tree::is_null) {
        return;
    }
    let outer = OUTER_KEYWORDS.map(|keyword| Some((keyword, schema.remove(keyword)?)));
    *schema = keywords::admit_null(std::mem::replace(schema, Tree::EMPTY_OBJECT));
    for (keyword, value) in outer.into_iter().flatten() {
        schema.set(keyword, value);
    }
}
