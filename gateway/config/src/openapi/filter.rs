//! An entry of `include` or `exclude`: which of a description's operations it is about.

use globset::{GlobBuilder, GlobMatcher};

use crate::field::Field;

const FORMS: &str = r#"write "NAME", "tag:TAG", "method:GET" or "/PATH", or a method before another, as in "GET /pets/*""#;
const METHODS: [&str; 9] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"];

/// What a filter looks at.
pub struct Operation<'a> {
    pub tool: &'a str,
    pub id: &'a str,
    pub method: &'a str,
    pub path: &'a str,
    pub tags: &'a [String],
}

#[derive(Debug, Clone, Copy)]
enum Subject {
    Name,
    Tag,
    Method,
    Path,
}

#[derive(Debug)]
pub struct OperationFilter {
    pub text: String,
    /// All must match.
    terms: Vec<(Subject, GlobMatcher)>,
}

impl PartialEq for OperationFilter {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for OperationFilter {}

impl OperationFilter {
    pub(crate) fn list(field: Field<'_>) -> Vec<Self> {
        field.list().into_iter().filter_map(Self::read).collect()
    }

    fn read(field: Field<'_>) -> Option<Self> {
        let text = field.word()?;
        if text.starts_with('!') {
            return field.reject("takes no `!`", "list exceptions under `exclude`");
        }
        let leading = text.split_once(' ').filter(|(method, rest)| {
            METHODS.contains(&&*method.to_ascii_uppercase()) && rest.contains(['/', ':', '*'])
        });
        let terms = match leading {
            Some((method, rest)) => vec![(Subject::Method, method), term(rest.trim())],
            None => vec![term(&text)],
        };
        let compile = |(subject, pattern): (Subject, &str)| {
            let pattern = match subject {
                // There, braces are a path's own.
                Subject::Path => pattern.replace('{', "[{]").replace('}', "[}]"),
                _ => pattern.to_owned(),
            };
            let any_case = matches!(subject, Subject::Tag | Subject::Method);
            let glob = GlobBuilder::new(&pattern).case_insensitive(any_case).build();
            glob.ok().filter(|_| !pattern.is_empty()).map(|glob| (subject, glob.compile_matcher()))
        };
        match terms.into_iter().map(compile).collect() {
            Some(terms) => Some(Self { text, terms }),
            None => field.reject("has an entry that is not a filter", FORMS),
        }
    }

    pub fn matches(&self, operation: &Operation<'_>) -> bool {
        self.terms.iter().all(|(subject, glob)| match subject {
            Subject::Name => glob.is_match(operation.tool) || glob.is_match(operation.id),
            Subject::Tag => operation.tags.iter().any(|tag| glob.is_match(tag)),
            Subject::Method => glob.is_match(operation.method),
            Subject::Path => glob.is_match(operation.path),
        })
    }
}

fn term(text: &str) -> (Subject, &str) {
    let (kind, pattern) = text.split_once(':').unwrap_or_default();
    match &*kind.trim().to_ascii_lowercase() {
        "tag" => (Subject::Tag, pattern.trim()),
        "method" => (Subject::Method, pattern.trim()),
        "path" => (Subject::Path, pattern.trim()),
        "operationid" => (Subject::Name, pattern.trim()),
        _ if text.starts_with('/') => (Subject::Path, text),
        _ if METHODS.contains(&text) => (Subject::Method, text),
        _ => (Subject::Name, text),
    }
}
