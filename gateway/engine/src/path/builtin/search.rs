//! `toolgate__search_tools`.

use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_catalog::{Builtin, Tool, View};
use toolgate_wire::Era;
use toolgate_wire::json::Object;
use toolgate_wire::text::excerpt;

use super::members;

const SUMMARY_CHARS: usize = 200;

pub fn search_arguments(json: &str) -> Option<(String, usize)> {
    let arguments = members(json, &["query", "limit"])?;
    let query = arguments
        .string("query")
        .filter(|query| (1..=Builtin::MAX_QUERY_CHARS).contains(&query.trim().chars().count()))?;
    let limit = arguments
        .present("limit")
        .map_or(Ok(Builtin::DEFAULT_MATCHES), |limit| {
            limit.trim_matches('"').trim_end_matches(".0").parse()
        })
        .ok()?;
    (1..=Builtin::MAX_MATCHES).contains(&limit).then(|| (query.into_owned(), limit))
}

pub fn search(view: &View, query: &str, limit: usize) -> String {
    let tools: Vec<_> = view.search(query).take(limit).map(|tool| summary(view, tool)).collect();
    if tools.is_empty() {
        json!({ "tools": [], "advice": "Nothing matches. Try other words." })
    } else {
        json!({ "tools": tools })
    }
    .to_string()
}

fn summary(view: &View, tool: &Arc<Tool>) -> Value {
    let listed = Object::parse(tool.json(Era::Modern)).unwrap_or_default();
    let description =
        Vec::from_iter(listed.string("description").unwrap_or_default().split_whitespace())
            .join(" ");
    let start =
        description.char_indices().nth(SUMMARY_CHARS).map_or(description.len(), |(end, _)| end);
    json!({ "name": view.name_of(tool), "description": excerpt(&description, start), "effect": tool.behaviour.effect })
}
