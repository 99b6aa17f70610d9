//! Finds what references were meant to lead to. Nothing is ever fetched.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use toolgate_wire::json::{Tree, escape_step, unescape_step};
use toolgate_wire::text::excerpt;

use super::forms::{Form, is_schema};
use crate::schema::walk::each_schema;

const NOT_IN_FRAGMENTS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'$').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_WARNINGS: usize = 3;
/// How many schemas are followed from one, as references can lead in circles.
const MAX_PARTS: usize = 32;

/// Repoints each reference that has missed its target, and removes each that has none.
pub fn mend(root: &mut Tree, warnings: &mut Vec<String>) {
    let mut references = BTreeSet::new();
    let mut names = BTreeSet::new();
    each_schema(root, &mut |schema| {
        let text = |keyword| schema.get(keyword).and_then(Tree::as_str);
        references.extend(text("$ref").map(String::from));
        names.extend(text("$id").map(|id| last_step(id.trim_end_matches('#')).to_owned()));
        let anchors = [text("$anchor"), text("$dynamicAnchor")];
        names.extend(anchors.into_iter().flatten().map(|anchor| format!("#{anchor}")));
    });
    let mut definitions = BTreeMap::new();
    find_definitions(root, "#", &mut definitions);
    let meant = BTreeMap::from_iter(references.iter().map(|reference| {
        let document = reference.split('#').next().unwrap_or_default();
        let is_named = names.contains(reference)
            || (!document.is_empty() && names.contains(last_step(document)));
        let by_name = || {
            let name = unescape(last_step(reference.strip_prefix('#')?));
            definitions.get(&name).cloned().flatten()
        };
        let found = || relocate(root, reference).map(|(pointer, _)| pointer).or_else(by_name);
        (reference.as_str(), if is_named { Some(reference.clone()) } else { found() })
    }));
    each_schema(root, &mut |schema| {
        let Some(reference) = schema.get("$ref").and_then(Tree::as_str) else { return };
        match meant.get(&*reference) {
            Some(Some(target)) => schema.set("$ref", Tree::string(target)),
            _ => _ = schema.remove("$ref"),
        }
    });
    let dangling = meant.iter().filter(|(_, target)| target.is_none()).take(MAX_WARNINGS);
    warnings.extend(dangling.map(|(reference, _)| {
        let reference = excerpt(reference, 100);
        format!("the reference `{reference}` leads nowhere, so any value is taken there")
    }));
}

/// `schema`, and what its references and `allOf` lead to within `root`.
pub fn parts<'a>(root: &'a Tree, schema: &'a Tree) -> Vec<&'a Tree> {
    let mut all = vec![schema];
    for next in 0..MAX_PARTS {
        let Some(part) = all.get(next).copied() else { break };
        let reference = part.get("$ref").and_then(Tree::as_str);
        all.extend(reference.and_then(|to| relocate(root, &to)).map(|(_, target)| target));
        all.extend(part.get("allOf").map(Tree::elements).unwrap_or_default());
    }
    all
}

fn last_step(reference: &str) -> &str {
    reference.rsplit('/').next().unwrap_or_default()
}

fn unescape(step: &str) -> String {
    unescape_step(&percent_decode_str(step).decode_utf8_lossy())
}

fn extended(pointer: &str, step: &str) -> String {
    let step = escape_step(step);
    format!("{pointer}/{}", utf8_percent_encode(&step, NOT_IN_FRAGMENTS))
}

/// Follows a pointer through the keywords that have been rewritten since it was written. Returns
/// the pointer as it is now, and its target.
fn relocate<'a>(root: &'a Tree, reference: &str) -> Option<(String, &'a Tree)> {
    let path = reference.strip_prefix('#').filter(|to| to.is_empty() || to.starts_with('/'))?;
    let mut pointer = "#".to_owned();
    let mut node = root;
    let mut steps = path.split('/').skip(1).map(unescape).peekable();
    while let Some(step) = steps.next() {
        let is_indexed = steps.peek().is_some_and(|next| next.parse::<usize>().is_ok());
        let mut candidates = vec![step.as_str()];
        match step.as_str() {
            "items" if is_indexed => candidates = vec!["prefixItems"],
            "additionalItems" => candidates.push("items"),
            "oneOf" => candidates.push("anyOf"),
            _ => {}
        }
        // A nullable schema has become the first branch of a choice.
        if candidates.iter().all(|key| node.get(key).is_none())
            && let Some([inner, _]) = node.get("anyOf").map(Tree::elements)
        {
            pointer.push_str("/anyOf/0");
            node = inner;
        }
        let (key, child) = candidates.into_iter().find_map(|key| {
            let element = || node.elements().get(key.parse::<usize>().ok()?);
            Some((key, node.get(key).or_else(element)?))
        })?;
        pointer = extended(&pointer, key);
        node = child;
    }
    is_schema(node).then_some((pointer, node))
}

/// Collects the pointer of each definition by its name, which is `None` if several have that name.
///
/// A model's schema that is pasted into another keeps its own `$defs`, while its references still
/// start at the root.
fn find_definitions(schema: &Tree, pointer: &str, found: &mut BTreeMap<String, Option<String>>) {
    /// Each child's pointer is a copy of this one.
    const MAX_POINTER_BYTES: usize = 512;
    if pointer.len() > MAX_POINTER_BYTES {
        return;
    }
    for (keyword, value) in schema.members() {
        let here = || extended(pointer, keyword);
        match Form::of(keyword) {
            Some(Form::Schema) => find_definitions(value, &here(), found),
            Some(Form::SchemaList) => {
                for (index, child) in value.elements().iter().enumerate() {
                    find_definitions(child, &format!("{}/{index}", here()), found);
                }
            }
            Some(Form::SchemaMap) => {
                for (name, child) in value.members() {
                    let place = extended(&here(), name);
                    find_definitions(child, &place, found);
                    if keyword == "$defs" || keyword == "definitions" {
                        let entry = found.entry(name.clone());
                        entry.and_modify(|known| *known = None).or_insert(Some(place));
                    }
                }
            }
            _ => {}
        }
    }
}
