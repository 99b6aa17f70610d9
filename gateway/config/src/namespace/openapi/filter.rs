//! An entry of `[openapi]`'s `include` or `exclude`: which of a description's operations it
//! selects.

use globset::{GlobBuilder, GlobMatcher};
use serde_json::Value;

use crate::reader::types::string_schema;
use crate::reader::{Field, ValueType};

const FORMS: &str = concat!(
    r#"write "NAME", "tag:TAG", "method:GET" or "/PATH", "#,
    r#"or a method before another, as in "GET /pets/*""#,
);
const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"];

/// What a filter can see of an operation.
pub struct Operation<'a> {
    pub tool: &'a str,
    pub id: &'a str,
    pub method: &'a str,
    pub path: &'a str,
    pub tags: &'a [String],
}

#[derive(Debug)]
pub struct OperationFilter {
    pub text: String,
    /// An operation is selected if all of these match.
    terms: Vec<Term>,
}

/// A glob over one attribute of an operation.
#[derive(Debug)]
struct Term {
    attribute: Attribute,
    glob: GlobMatcher,
}

#[derive(Debug, Clone, Copy)]
enum Attribute {
    Name,
    Tag,
    Method,
    Path,
}

impl PartialEq for OperationFilter {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for OperationFilter {}

impl OperationFilter {
    pub fn matches(&self, operation: &Operation<'_>) -> bool {
        self.terms.iter().all(|Term { attribute, glob }| match attribute {
            Attribute::Name => glob.is_match(operation.tool) || glob.is_match(operation.id),
            Attribute::Tag => operation.tags.iter().any(|tag| glob.is_match(tag)),
            Attribute::Method => glob.is_match(operation.method),
            Attribute::Path => glob.is_match(operation.path),
        })
    }
}

impl ValueType<'_> for OperationFilter {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.word()?;
        if text.starts_with('!') {
            return field.reject("takes no `!`", "list exceptions under `exclude`");
        }
        match parse_terms(&text) {
            Some(terms) => Some(Self { text, terms }),
            None => field.reject("has an entry that is not a filter", FORMS),
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// One term, or a method and then a term.
fn parse_terms(text: &str) -> Option<Vec<Term>> {
    if let Some((method, rest)) = text.split_once(' ')
        && METHODS.contains(&&*method.to_ascii_uppercase())
        && rest.contains(['/', ':', '*'])
    {
        return Some(vec![Term::new(Attribute::Method, method)?, Term::parse(rest.trim())?]);
    }
    Some(vec![Term::parse(text)?])
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (label, pattern) = text.split_once(':').unwrap_or_default();
        match &*label.trim().to_ascii_lowercase() {
            "tag" => Self::new(Attribute::Tag, pattern.trim()),
            "method" => Self::new(Attribute::Method, pattern.trim()),
            "path" => Self::new(Attribute::Path, pattern.trim()),
            "operationid" => Self::new(Attribute::Name, pattern.trim()),
            _ if text.starts_with('/') => Self::new(Attribute::Path, text),
            _ if METHODS.contains(&text) => Self::new(Attribute::Method, text),
            _ => Self::new(Attribute::Name, text),
        }
    }

    fn new(attribute: Attribute, pattern: &str) -> Option<Self> {
        if pattern.is_empty() {
            return None;
        }
        let pattern = match attribute {
            // In a path, braces mark a parameter, not alternatives.
            Attribute::Path => pattern.replace('{', "[{]").replace('}', "[}]"),
            _ => pattern.to_owned(),
        };
        let any_case = matches!(attribute, Attribute::Tag | Attribute::Method);
        let glob = GlobBuilder::new(&pattern).case_insensitive(any_case).build().ok()?;
        Some(Self { attribute, glob: glob.compile_matcher() })
    }
}
