//! `fallback` and `compensate`: another tool, and how its arguments follow from a call's.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::field::Field;
use crate::tools::arguments;
use crate::{Place, SEPARATOR};

#[derive(Debug, Clone)]
pub struct Handoff {
    /// `namespace__upstreamname`.
    pub tool: String,
    pub place: Place,
    /// By the other tool's argument. `None` passes the call's own on.
    pub args: Option<BTreeMap<String, Pick>>,
    pub fixed: BTreeMap<String, Value>,
}

/// Each holds a JSON Pointer.
#[derive(Debug, Clone)]
pub enum Pick {
    Argument(String),
    Result(String),
}

impl Handoff {
    pub(crate) fn fallbacks(field: Field<'_>) -> Vec<Self> {
        // An empty list takes a tool out of what a glob has given it.
        let elements = if field.value().is_array() {
            field.elements("").unwrap_or_default()
        } else {
            vec![field]
        };
        elements.into_iter().filter_map(|element| Self::read(element, false)).collect()
    }

    pub(crate) fn read(field: Field<'_>, has_result: bool) -> Option<Self> {
        if !field.value().is_table() {
            return Some(Self {
                tool: tool_name(field)?,
                place: field.place(),
                args: None,
                fixed: BTreeMap::new(),
            });
        }
        let mut table = field.table()?;
        let tool = table.require("tool");
        let args = table.take("args").and_then(Field::table);
        let args = args.map(|args| {
            args.fields()
                .filter_map(|field| Some((field.key.to_owned(), pick(field, has_result)?)))
                .collect()
        });
        let fixed = table
            .take("fixed")
            .and_then(Field::table)
            .map(|fixed| arguments(&fixed))
            .unwrap_or_default();
        table.finish(&[]);
        Some(Self { tool: tool_name(tool?)?, place: tool?.place(), args, fixed })
    }
}

fn tool_name(field: Field<'_>) -> Option<String> {
    let name = Some(field.word()?).filter(|name| name.contains(SEPARATOR));
    name.or_else(|| {
        field.reject("does not name a tool", "write `namespace__upstreamname`, as in a policy")
    })
}

fn pick(field: Field<'_>, has_result: bool) -> Option<Pick> {
    let pointer = |text: &str| match text {
        text if text.is_empty() || text.starts_with('/') => text.to_owned(),
        name => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
    };
    let text = field.word()?;
    match text.strip_prefix("result:") {
        Some(rest) if has_result => Some(Pick::Result(pointer(rest.trim()))),
        Some(_) => field.reject(
            "cannot come from a result, as a call that falls back has none",
            "name an argument",
        ),
        None => Some(Pick::Argument(pointer(&text))),
    }
}
