//! The schemas of every version of OpenAPI, as JSON Schema 2020-12.
//!
//! A [`SchemaLibrary`] translates each schema that is referred to once, however many tools use it.
//! In what it returns, a `$ref` is a number: an index into the library. [`fit`] then makes of that
//! a schema that stands alone, with as much detail as there is room for.

mod fit;
mod keywords;
mod object;
mod render;

use std::collections::HashMap;

pub use fit::{FittedSchema, fit};
pub use keywords::sample;
pub use object::{Fields, any_is_given, any_is_given_but};
pub use render::{DetailLevel, render};
pub use toolgate_adapter::schema::keywords::{has_type, of_type, strings};
use toolgate_wire::json::Tree;

use crate::description::{Description, RefError, elements_of};

/// Marks a property that travels only the other way.
const ABSENT: &str = "$absent";
/// These stand where a reference could not be followed, and hold the reason.
const DANGLING: &str = "$dangling";
const UNREADABLE: &str = "$unreadable";
/// How far a search goes through references and combinations, which can lead in circles.
const MAX_STEPS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Request,
    Response,
}

/// The translations of the schemas that references lead to.
pub struct SchemaLibrary<'d, 'a> {
    description: &'d Description<'a>,
    direction: Direction,
    /// From 3.1 on, keywords beside a `$ref` count.
    is_json_schema: bool,
    entries: Vec<LibraryEntry>,
    /// The index of each entry, by the address of the node that it translates.
    by_source: HashMap<*const Tree, usize>,
    untranslated: Vec<(usize, &'a Tree)>,
    /// The entry that is being translated.
    current: Option<usize>,
}

struct LibraryEntry {
    /// Its name under `$defs`, from the last step of its reference.
    name: String,
    schema: Tree,
}

impl<'d, 'a> SchemaLibrary<'d, 'a> {
    pub fn new(description: &'d Description<'a>, direction: Direction) -> Self {
        let version = description.text(description.root, "openapi").unwrap_or_default();
        let is_json_schema = version.starts_with("3.") && !version.starts_with("3.0");
        Self {
            description,
            direction,
            is_json_schema,
            entries: Vec::new(),
            by_source: HashMap::new(),
            untranslated: Vec::new(),
            current: None,
        }
    }

    /// Translates `schema`, and all that it leads to.
    pub fn import(&mut self, schema: &'a Tree) -> Tree {
        let translated = self.translate(schema);
        // A list and not recursion, as chains of references can be of any length.
        while let Some((index, source)) = self.untranslated.pop() {
            self.current = Some(index);
            let schema = self.translate(source);
            if let Some(entry) = self.entries.get_mut(index) {
                entry.schema = schema;
            }
        }
        self.current = None;
        translated
    }

    /// The keyword and the value that replace a reference: an index, or why it cannot be followed.
    fn refer(&mut self, reference: &str) -> (&'static str, Tree) {
        let source = match self.description.resolve(reference) {
            Ok(source) => source,
            Err(error @ RefError::Dangling(_)) => {
                return (DANGLING, Tree::string(&error.to_string()));
            }
            Err(error) => return (UNREADABLE, Tree::string(&error.to_string())),
        };
        let index = *self.by_source.entry(source).or_insert_with(|| {
            let last =
                reference.rsplit(['/', '#']).find(|step| !step.is_empty()).unwrap_or_default();
            let stem =
                [".json", ".yaml", ".yml"].iter().find_map(|ending| last.strip_suffix(ending));
            let name =
                stem.unwrap_or(last).replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
            self.entries.push(LibraryEntry { name, schema: Tree::EMPTY_OBJECT });
            self.untranslated.push((self.entries.len() - 1, source));
            self.entries.len() - 1
        });
        ("$ref", Tree::Scalar(index.to_string()))
    }

    fn target(&self, schema: &Tree) -> Option<&Tree> {
        Some(&self.entries.get(index_of(schema)?)?.schema)
    }

    /// `schema`, and those that `keywords` or a reference apply to the same value.
    fn parts<'s>(&'s self, schema: &'s Tree, keywords: &[&str]) -> Vec<&'s Tree> {
        let mut parts = vec![schema];
        let mut next = 0;
        while next < MAX_STEPS
            && let Some(part) = parts.get(next).copied()
        {
            let branches = keywords.iter().flat_map(|keyword| elements_of(part, keyword));
            for inner in self.target(part).into_iter().chain(branches) {
                if !parts.iter().any(|known| std::ptr::eq(*known, inner)) {
                    parts.push(inner);
                }
            }
            next += 1;
        }
        parts
    }

    /// All the forms that a value of `schema` may take.
    pub fn forms<'s>(&'s self, schema: &'s Tree) -> Vec<&'s Tree> {
        self.parts(schema, &["allOf", "anyOf", "oneOf"])
    }

    /// The value of a keyword that is sure to apply, whether in `schema` or in its `allOf` or
    /// `$ref`.
    pub fn keyword<'s>(&'s self, schema: &'s Tree, keyword: &str) -> Option<&'s Tree> {
        self.parts(schema, &["allOf"]).into_iter().find_map(|part| part.get(keyword))
    }

    pub fn is_binary(&self, schema: &Tree) -> bool {
        self.forms(schema).iter().any(|form| {
            form.get("format").and_then(Tree::as_str).is_some_and(|format| format == "binary")
                || (form.get("contentMediaType").is_some() && form.get("contentEncoding").is_none())
        })
    }
}

fn index_of(schema: &Tree) -> Option<usize> {
    schema.get("$ref")?.as_scalar()?.parse().ok()
}
