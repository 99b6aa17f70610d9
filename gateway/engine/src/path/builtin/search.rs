//! `toolgate__search_tools`.

use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_catalog::{Builtin, Tool, View};
use toolgate_wire::Era;
use toolgate_wire::json::Object;
use toolgate_wire::text::excerpt;

use super::{invalid, with_only};
use crate::call::Failure;

const SUMMARY_CHARS: usize = 200;

pub struct Query {
    words: String,
    limit: usize,
}

impl Query {
    pub fn read(arguments: &str) -> Result<Self, Failure> {
        Self::parse(arguments).ok_or_else(|| {
            invalid(format!(
                "Give a `query` of 1 to {} characters, and at most a `limit` from 1 to {}.",
                Builtin::MAX_QUERY_CHARS,
                Builtin::MAX_MATCHES
            ))
        })
    }

    fn parse(arguments: &str) -> Option<Self> {
        let arguments = with_only(arguments, &["query", "limit"])?;
        let words = arguments.string("query")?.into_owned();
        let limit = match arguments.present("limit") {
            // Models send 5 as "5" and as 5.0 too.
            Some(json) => json.trim_matches('"').trim_end_matches(".0").parse().ok()?,
            None => Builtin::DEFAULT_MATCHES,
        };
        let is_in_range = (1..=Builtin::MAX_QUERY_CHARS).contains(&words.trim().chars().count())
            && (1..=Builtin::MAX_MATCHES).contains(&limit);
        is_in_range.then_some(Self { words, limit })
    }

    /// The matches, as JSON text.
    pub fn run(&self, view: &View) -> String {
        let matches = view.search(&self.words).take(self.limit);
        let tools: Vec<_> = matches.map(|tool| summary(view, tool)).collect();
        if tools.is_empty() {
            return json!({ "tools": [], "advice": "Nothing matches. Try other words." })
                .to_string();
        }
        json!({ "tools": tools }).to_string()
    }
}

fn summary(view: &View, tool: &Arc<Tool>) -> Value {
    let listed = Object::parse(tool.json(Era::Modern)).unwrap_or_default();
    let description = listed.string("description").unwrap_or_default();
    let one_line = Vec::from_iter(description.split_whitespace()).join(" ");
    let bytes = one_line.char_indices().nth(SUMMARY_CHARS).map_or(one_line.len(), |(end, _)| end);
    json!({
        "name": view.name_of(tool),
        "description": excerpt(&one_line, bytes),
        "effect": tool.behaviour.effect,
    })
}
