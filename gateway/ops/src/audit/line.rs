//! An entry as a line of JSON.
//!
//! It is made from the stored columns, not from a parsed record, so that it keeps what a later
//! release has written. Signed exports are verified against these members, so their names and
//! forms are a stored format.

use toolgate_core::from_micros;
use toolgate_store::{LedgerEntry, StreamEntry};
use toolgate_wire::json::{Object, ObjectWriter, parse_strict, quote, single_line};

use super::rfc3339;

/// The line's own members. A call's detail lies beside them, and gives way.
const OWN_MEMBERS: [&str; 22] = [
    "cursor",
    "kind",
    "chain",
    "entry",
    "written_at",
    "process",
    "hash",
    "id",
    "started_at",
    "run",
    "step",
    "principal",
    "client",
    "tool",
    "state",
    "code",
    "arguments",
    "export",
    "number",
    "previous",
    "stored",
    "signature",
];

pub fn with_cursor(StreamEntry { cursor, entry }: &StreamEntry) -> String {
    ObjectWriter::default().string("cursor", &cursor.to_string()).append(&members(entry)).finish()
}

pub(super) fn members(entry: &LedgerEntry) -> ObjectWriter {
    let mut line = ObjectWriter::default();
    line.string("kind", &entry.kind)
        .raw("chain", &entry.chain.to_string())
        .raw("entry", &entry.seq.to_string())
        .string("written_at", &rfc3339(from_micros(entry.written_at)))
        .string("process", &entry.owner)
        .string("hash", &hex::encode(entry.hash))
        .string("id", &entry.id);
    let started_at = rfc3339(from_micros(entry.started_at));
    if entry.is_event() {
        line.string("at", &started_at)
            .raw("event", &nullable(entry.code.as_deref()))
            .raw("detail", &json_or_string(&entry.detail));
        return line;
    }
    let arguments = entry.arguments.as_deref().or(entry.earlier_arguments.as_deref());
    line.string("started_at", &started_at)
        .raw("run", &nullable(entry.run.as_deref()))
        .raw("step", &entry.step.unwrap_or_default().to_string())
        .raw("principal", &nullable(entry.principal.as_deref()))
        .raw("client", &nullable(entry.client.as_deref()))
        .raw("tool", &nullable(entry.tool.as_deref()))
        .raw("state", &nullable(entry.state.as_deref()))
        .raw("code", &nullable(entry.code.as_deref()))
        .raw("arguments", &arguments.map_or_else(|| "null".to_owned(), json_or_string));
    let detail = single_line(entry.detail.clone());
    match Object::parse(&detail) {
        Ok(detail) if !detail.members().any(|(key, _)| OWN_MEMBERS.contains(&key)) => {
            line.extend(detail.members());
        }
        _ => {
            line.raw("detail", &json_or_string(&entry.detail));
        }
    }
    line
}

fn nullable(text: Option<&str>) -> String {
    text.map_or_else(|| "null".to_owned(), quote)
}

/// What parsers would read in different ways, or not at all, is shown as a string.
fn json_or_string(text: &str) -> String {
    if parse_strict(text).is_ok() { single_line(text.to_owned()) } else { quote(text) }
}
