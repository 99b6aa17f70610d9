//! Gathers what a description promises of its successful responses.

use std::collections::HashMap;

use toolgate_wire::json::Tree;

use super::body::best;
use crate::conformance::{Conformance, Expected};
use crate::description::{Description, members_of, texts_of};
use crate::media::{self, Kind};
use crate::schema::{Detail, Direction, Library, render};

const MAX_BYTES: usize = 8 << 20;

pub struct Responses<'d, 'a> {
    description: &'d Description<'a>,
    library: Library<'d, 'a>,
    expected: HashMap<String, Vec<Expected>>,
    schemas: Vec<(String, Tree)>,
}

impl<'d, 'a> Responses<'d, 'a> {
    pub fn new(description: &'d Description<'a>) -> Self {
        let library = Library::new(description, Direction::Response);
        Self { description, library, expected: HashMap::new(), schemas: Vec::new() }
    }

    /// Returns the media type to ask for, if that is not plain JSON.
    pub fn add(&mut self, tool: &str, own: &'a Tree) -> Option<String> {
        let produces = texts_of(
            if own.get("produces").is_some() { own } else { self.description.root },
            "produces",
        );
        let all = self.description.member(own, "responses").map(Tree::members).unwrap_or_default();
        let successes = Vec::from_iter(all.iter().filter(|(status, _)| status.starts_with('2')));
        let (mut offered, mut expected) = (produces.clone(), Vec::new());
        for (status, response) in all.iter().filter(|(status, _)| {
            status.starts_with('2') || (successes.is_empty() && status == "default")
        }) {
            let Ok(response) = self.description.follow(response) else { continue };
            let content = members_of(response, "content");
            let types = if content.is_empty() {
                produces.clone()
            } else {
                Vec::from_iter(content.iter().map(|(media, _)| media.clone()))
            };
            let chosen = best(types.iter());
            let form = content
                .iter()
                .find(|(media, _)| Some(media) == chosen)
                .map_or(response, |(_, form)| form);
            let is_json =
                chosen.is_none_or(|media| matches!(media::kind(media), Kind::Json | Kind::Any));
            let schema =
                form.get("schema").filter(|_| is_json).map(|schema| self.library.adopt(schema));
            let key = schema.filter(|schema| !self.library.is_binary(schema)).map(|schema| {
                self.schemas.push((self.schemas.len().to_string(), schema));
                self.schemas.len() - 1
            });
            let is_only_json = key.is_some()
                && !types.is_empty()
                && types.iter().all(|media| media::kind(media) == Kind::Json);
            expected.push(Expected {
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

    /// All share one schema, in which each is a property, as they share most of their parts.
    pub fn finish(self) -> Conformance {
        let all = Tree::object([("properties", Tree::Object(self.schemas))]);
        let rendered = render(&self.library, &all, Detail::CONSTRAINTS, MAX_BYTES);
        Conformance::new(self.expected, rendered.map(|rendered| rendered.schema.compact()))
    }
}
