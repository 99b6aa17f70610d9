//! `fallback` and `compensate`: another tool to call, and how its arguments follow from a call's.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolgate_wire::json::escape_step;

use crate::namespace::tools::{FixedArgument, FixedArguments};
use crate::reader::types::{Deferred, TableOf, Word, string_schema, table_or_string_schema};
use crate::reader::{Field, Keys, Required, ValueType, keys};
use crate::{Place, SEPARATOR};

keys! {
    struct HandoffKeys<'a> {
        /// The tool to call, as namespace__upstreamname.
        tool: Required<QualifiedToolName>,
        /// For each of that tool's arguments, the name or JSON Pointer of the one that supplies it.
        args: TableOf<Word>,
        /// Further arguments.
        fixed: FixedArguments,
    }
}

/// A call of another tool that follows from a call: its fallback, or its compensation.
#[derive(Debug, Clone)]
pub struct Handoff {
    /// The tool to call, as `namespace__upstreamname`.
    pub tool: String,
    pub place: Place,
    /// Where each of that tool's arguments comes from. `None` passes the first call's arguments on.
    pub args: Option<BTreeMap<String, ArgumentSource>>,
    pub fixed: BTreeMap<String, Value>,
}

/// Where an argument's value comes from: a JSON Pointer into the first call's arguments or result.
#[derive(Debug, Clone)]
pub enum ArgumentSource {
    Argument(String),
    Result(String),
}

/// The value of `fallback`: one handoff or an array of them. An empty array takes away the
/// fallbacks that a glob has given a tool.
pub struct Fallbacks;

impl ValueType<'_> for Fallbacks {
    type Value = Vec<Handoff>;

    fn read(field: Field<'_>) -> Option<Self::Value> {
        let elements = if field.value().is_array() { field.elements("")? } else { vec![field] };
        let read = |element| Handoff::read(element, FirstCall::Failed);
        Some(elements.into_iter().filter_map(read).collect())
    }

    fn schema() -> Value {
        json!({ "anyOf": [Handoff::schema(), { "type": "array", "items": Handoff::schema() }] })
    }
}

/// The value of `compensate`.
pub struct CompensatingCall;

impl ValueType<'_> for CompensatingCall {
    type Value = Handoff;

    fn read(field: Field<'_>) -> Option<Handoff> {
        Handoff::read(field, FirstCall::HasResult)
    }

    fn schema() -> Value {
        Handoff::schema()
    }
}

/// How the call that a handoff follows has ended.
#[derive(Clone, Copy)]
enum FirstCall {
    Failed,
    HasResult,
}

impl Handoff {
    /// Reads a table, or a tool's name alone.
    fn read(field: Field<'_>, first_call: FirstCall) -> Option<Self> {
        if !field.value().is_table() {
            let tool = field.read::<QualifiedToolName>()?;
            return Some(Self { tool, place: field.place(), args: None, fixed: BTreeMap::new() });
        }
        let keys = field.read::<HandoffKeys>()?;
        let read_argument = |entry: Deferred<'_, Word>| {
            Some((entry.field.key.to_owned(), read_pick(&entry, first_call)?))
        };
        let args = keys.args.read().map(|all| all.into_iter().filter_map(read_argument).collect());
        let fixed = keys.fixed.read_then(constant_values).unwrap_or_default();
        keys.check_keys();
        keys.tool.read_then(|tool, field| Some(Self { tool, place: field.place(), args, fixed }))
    }

    fn schema() -> Value {
        table_or_string_schema(HandoffKeys::table_schema())
    }
}

/// `namespace__upstreamname`.
struct QualifiedToolName;

impl ValueType<'_> for QualifiedToolName {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let name = field.word()?;
        if !name.contains(SEPARATOR) {
            let help = "write `namespace__upstreamname`, as in a policy";
            return field.reject("does not name a tool", help);
        }
        Some(name)
    }

    fn schema() -> Value {
        string_schema()
    }
}

fn read_pick(entry: &Deferred<'_, Word>, first_call: FirstCall) -> Option<ArgumentSource> {
    let text = entry.read()?;
    match (text.strip_prefix("result:"), first_call) {
        (None, _) => Some(ArgumentSource::Argument(json_pointer(&text))),
        (Some(rest), FirstCall::HasResult) => {
            Some(ArgumentSource::Result(json_pointer(rest.trim())))
        }
        (Some(_), FirstCall::Failed) => entry.field.reject(
            "cannot come from a result, as a call that falls back has none",
            "name an argument",
        ),
    }
}

/// `text` if it is a JSON Pointer, or else the pointer to the member that it names.
fn json_pointer(text: &str) -> String {
    if text.is_empty() || text.starts_with('/') {
        return text.to_owned();
    }
    format!("/{}", escape_step(text))
}

fn constant_values(
    fixed: BTreeMap<String, FixedArgument>,
    field: Field<'_>,
) -> Option<BTreeMap<String, Value>> {
    let constant = |(name, argument)| match argument {
        FixedArgument::Constant(value) => Some((name, value)),
        FixedArgument::ForCaller(_) => field
            .reject("cannot hold `${principal}` here", "put it in the other tool's own `fixed`"),
    };
    fixed.into_iter().map(constant).collect()
}
