//! The form that JSON Schema 2020-12 demands of each keyword's value.

use toolgate_wire::json::Tree;
use toolgate_wire::text::as_integer;

use crate::schema::keywords::{distinct, number, pattern, type_name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Schema,
    SchemaList,
    SchemaMap,
    Type,
    Number,
    Divisor,
    Count,
    Flag,
    Pattern,
    Names,
    NameMap,
    Values,
    Reference,
    /// The forms from here on are those of keywords that constrain no value.
    Text,
    Anchor,
    Dialect,
    Examples,
    Remark,
}

impl Form {
    /// `None` for a keyword that may hold anything.
    pub fn of(keyword: &str) -> Option<Self> {
        Some(match keyword {
            "items" | "additionalItems" | "unevaluatedItems" | "contains" | "contentSchema"
            | "not" | "if" | "then" | "else" => Self::Schema,
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => Self::Schema,
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => Self::SchemaList,
            "properties" | "patternProperties" | "dependentSchemas" | "dependencies" | "$defs"
            | "definitions" => Self::SchemaMap,
            "type" => Self::Type,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => Self::Number,
            "multipleOf" => Self::Divisor,
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" | "minContains" | "maxContains" => Self::Count,
            "uniqueItems" => Self::Flag,
            "pattern" => Self::Pattern,
            "required" => Self::Names,
            "dependentRequired" => Self::NameMap,
            "enum" => Self::Values,
            "$ref" | "$dynamicRef" | "$recursiveRef" => Self::Reference,
            "title" | "description" | "format" | "$comment" | "$id" | "contentMediaType"
            | "contentEncoding" => Self::Text,
            "$anchor" | "$dynamicAnchor" => Self::Anchor,
            "$schema" => Self::Dialect,
            "examples" => Self::Examples,
            "deprecated" | "readOnly" | "writeOnly" => Self::Remark,
            _ => return None,
        })
    }

    pub fn constrains(self) -> bool {
        !matches!(self, Self::Text | Self::Anchor | Self::Dialect | Self::Examples | Self::Remark)
    }

    /// Whether `value` has this form. What a list or a map of schemas holds is not looked at.
    pub fn admits(self, value: &Tree) -> bool {
        let is_number = || value.as_str().is_none() && number(value).is_some();
        let digits = value.as_scalar().unwrap_or_default();
        match self {
            Self::Schema => is_schema(value),
            Self::SchemaList | Self::Values => !value.elements().is_empty(),
            Self::SchemaMap => value.is_object(),
            Self::Type if value.elements().is_empty() => is_type(value),
            Self::Type => are_names(value) && value.elements().iter().all(is_type),
            Self::Number => is_number(),
            Self::Divisor => digits.parse::<f64>().is_ok_and(|divisor| divisor > 0.0),
            Self::Count => as_integer(digits).is_some_and(|count| count.parse::<u64>().is_ok()),
            Self::Flag | Self::Remark => value.as_bool().is_some(),
            Self::Pattern => value.as_str().is_some_and(|text| pattern(&text) == Some(&text)),
            Self::Names => are_names(value),
            Self::NameMap => {
                value.is_object() && value.members().iter().all(|(_, names)| are_names(names))
            }
            Self::Reference | Self::Text => value.as_str().is_some(),
            Self::Anchor => value.as_str().is_some_and(|name| is_anchor(&name)),
            Self::Dialect => value.as_str().is_some_and(|uri| is_known_dialect(&uri)),
            Self::Examples => matches!(value, Tree::Array(_)),
        }
    }
}

pub fn is_schema(value: &Tree) -> bool {
    value.is_object() || value.as_bool().is_some()
}

fn is_type(value: &Tree) -> bool {
    value.as_str().is_some_and(|name| type_name(value) == Some(&name))
}

/// Whether `value` is a list of distinct strings.
pub fn are_names(value: &Tree) -> bool {
    let Tree::Array(names) = value else { return false };
    distinct(names.iter().filter_map(Tree::as_str).collect()).len() == names.len()
}

pub fn is_anchor(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_known_dialect(uri: &str) -> bool {
    !matches!(jsonschema::Draft::from_schema_uri(uri), jsonschema::Draft::Unknown)
}
