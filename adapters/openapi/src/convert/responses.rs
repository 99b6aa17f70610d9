//! Gathers what a description promises of its successful responses.

use std::collections::HashMap;

use toolgate_wire::json::Tree;

use super::body::best;
use crate::conformance::{Conformance, ExpectedResponse};
use crate::description::{Description, members_of, texts_of};
use crate::media::{self, MediaKind};
use crate::schema::{DetailLevel, Direction, SchemaLibrary, render};

const MAX_BYTES: usize = 8 << 20;

pub struct Responses<'d, 'a> {
    description: &'d Description<'a>,
    library: SchemaLibrary<'d, 'a>,
    expected: HashMap<String, Vec<ExpectedResponse>>,
    schemas: Vec<(String, Tree)>,
}

impl<'d, 'a> Responses<'d, 'a> {
    pub fn new(description: &'d Description<'a>) -> Self {
        let library = SchemaLibrary::new(description, Direction::Response);
        Self { description, library, expected: HashMap::new(), schemas: Vec::new() }
    }

    /// Records an operation's responses. Returns the media type to ask for, if that is not plain
    /// JSON.
    pub fn add(&mut self, tool: &str, operation_node: &'a Tree) -> Option<String> {
        let produces = texts_of(
            if operation_node.get("produces").is_some() {
                operation_node
            } else {
                self.description.root
            },
            "produces",
        );
        let all = self
            .description
            .member(operation_node, "responses")
            .map(Tree::members)
            .unwrap_or_default();
        let has_success = all.iter().any(|(status, _)| status.starts_with('2'));
        let is_success =
            |status: &str| status.starts_with('2') || (!has_success && status == "default");
        let mut offered = produces.clone();
        let mut expected = Vec::new();
        for (status, response) in all.iter().filter(|(status, _)| is_success(status)) {
            let Ok(response) = self.description.follow(response) else { continue };
            let content = members_of(response, "content");
            let types = if content.is_empty() {
                produces.clone()
            } else {
                Vec::from_iter(content.iter().map(|(media, _)| media.clone()))
            };
            let chosen = best(types.iter());
            let entry = content
                .iter()
                .find(|(media, _)| Some(media) == chosen)
                .map_or(response, |(_, entry)| entry);
            let is_json = chosen
                .is_none_or(|media| matches!(media::kind(media), MediaKind::Json | MediaKind::Any));
            let key = match entry.get("schema") {
                Some(schema) if is_json => self.add_schema(schema),
                _ => None,
            };
            let is_only_json = key.is_some()
                && !types.is_empty()
                && types.iter().all(|media| media::kind(media) == MediaKind::Json);
            expected.push(ExpectedResponse {
                status: status.to_ascii_uppercase(),
                schema: key,
                is_only_json,
            });
            offered.extend(types);
        }
        self.expected.insert(tool.to_owned(), expected);
        let is_usual =
            |media: &&String| media::essence(media) == media::JSON || media.contains('*');
        best(offered.iter())
            .filter(|media| !is_usual(media) && http::HeaderValue::from_str(media).is_ok())
            .cloned()
    }

    /// Returns the schema's key in the shared schema. `None` for binary data, which is not checked.
    fn add_schema(&mut self, schema: &'a Tree) -> Option<usize> {
        let schema = self.library.import(schema);
        if self.library.is_binary(&schema) {
            return None;
        }
        let key = self.schemas.len();
        self.schemas.push((key.to_string(), schema));
        Some(key)
    }

    /// All responses share one schema, in which each is a property, as they share most of their
    /// parts.
    pub fn finish(self) -> Conformance {
        let all = Tree::object([("properties", Tree::Object(self.schemas))]);
        let rendered = render(&self.library, &all, DetailLevel::CONSTRAINTS, MAX_BYTES);
        Conformance::new(self.expected, rendered.map(|rendered| rendered.schema.compact()))
    }
}
