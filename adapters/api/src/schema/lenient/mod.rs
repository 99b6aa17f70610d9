//! Makes valid JSON Schema 2020-12 of a tool's schema, changing as little as it can.
//!
//! Most servers never check their schemas, so a flaw in one keyword says nothing about the tool.
//! A keyword that is well formed stays as it is written. One that is not is read as it was meant,
//! or else left out. Leaving something out must only ever admit more, since the server would have
//! been sent those values without the gateway.

mod forms;
mod references;
mod rewrite;

use std::collections::{BTreeSet, HashSet};

pub use references::mend as mend_references;
pub use rewrite::declare_required;
use toolgate_wire::digest::sha256;
use toolgate_wire::json::Tree;

use super::keywords::has_overlapping_branches;
use super::validator::{InvalidSchema, Validator, compile, drop_bad_patterns};
use super::walk::each_schema;

/// So that a schema with thousands of flaws does not fill the log.
const MAX_NAMED_KEYWORDS: usize = 8;

/// Keywords that can refuse a value for fitting a subschema, or for what a subschema passed over.
const INVERTING: [&str; 6] =
    ["oneOf", "not", "if", "maxContains", "unevaluatedProperties", "unevaluatedItems"];

/// Rewrites `schema` and compiles it. Each constraint that is lost adds to `warnings`.
pub fn compile_leniently(
    schema: &mut Tree,
    warnings: &mut Vec<String>,
) -> Result<Validator, InvalidSchema> {
    let mut original = schema.clone();
    let earlier_warnings = warnings.len();
    let lost = mend_keywords(schema).into_iter().take(MAX_NAMED_KEYWORDS);
    warnings.extend(lost.map(|keyword| format!("a malformed `{keyword}` is not checked")));
    let mut validator = compile_by_any_means(schema, warnings)?;
    if warnings.len() > earlier_warnings && loosen(schema, &mut original) {
        validator = compile_by_any_means(schema, warnings)?;
    }
    Ok(with_overlaps_allowed(schema).unwrap_or(validator))
}

/// Whether `schema` has a constraint that cannot be read, or that may say less than was meant.
pub fn has_unreadable_keyword(schema: &Tree) -> bool {
    let mut copy = schema.clone();
    let mut dangling = Vec::new();
    // Its author may have meant a list of one as `items` for every element.
    let mut has_lone_item = false;
    each_schema(&mut copy, &mut |subschema| {
        has_lone_item |= subschema.get("items").is_some_and(|items| items.elements().len() == 1);
    });
    let lost = mend_keywords(&mut copy);
    references::mend(&mut copy, &mut dangling);
    has_lone_item || !lost.is_empty() || !dangling.is_empty()
}

/// Returns the constraints that had to be left out.
fn mend_keywords(schema: &mut Tree) -> BTreeSet<String> {
    let mut rewriter = rewrite::Rewriter::default();
    // What is nullable at the root is still listed, and called, with an object.
    schema.remove("nullable");
    schema.remove("x-nullable");
    each_schema(schema, &mut |subschema| rewriter.rewrite(subschema));
    if rewriter.needs_2020_12 {
        drop_everywhere(schema, &["$schema"]);
    }
    rewriter.lost
}

/// Each further attempt gives up more of the schema.
fn compile_by_any_means(
    schema: &mut Tree,
    warnings: &mut Vec<String>,
) -> Result<Validator, InvalidSchema> {
    compile(schema)
        .or_else(|_| {
            drop_bad_patterns(schema, warnings);
            references::mend(schema, warnings);
            compile(schema)
        })
        .or_else(|_| {
            // The schema is not in the dialect that it names.
            drop_everywhere(schema, &["$schema"]);
            compile(schema)
        })
        .or_else(|_| {
            // An identifier changes where the pointers below it start, which few authors mean.
            drop_everywhere(schema, &["$id", "$dynamicRef", "$recursiveRef"]);
            references::mend(schema, warnings);
            compile(schema)
        })
}

fn drop_everywhere(schema: &mut Tree, keywords: &[&str]) {
    each_schema(schema, &mut |subschema| {
        for keyword in keywords {
            subschema.remove(keyword);
        }
    });
}

/// A subschema that has lost a constraint fits too much. This takes out the [`INVERTING`] keywords
/// that may rest on one, and returns whether there were any.
fn loosen(schema: &mut Tree, original: &mut Tree) -> bool {
    let mut intact = HashSet::new();
    each_schema(original, &mut |subschema| {
        let bases = INVERTING.iter().filter_map(|keyword| basis(subschema, keyword));
        intact.extend(
            bases.filter(|json| !json.contains("$ref")).map(|json| sha256(json.as_bytes())),
        );
    });
    let mut has_changed = false;
    each_schema(schema, &mut |subschema| {
        for keyword in INVERTING {
            let Some(json) = basis(subschema, keyword) else { continue };
            if intact.contains(&sha256(json.as_bytes())) {
                continue;
            }
            has_changed = true;
            if keyword == "oneOf" {
                one_of_to_any_of(subschema);
            } else {
                subschema.remove(keyword);
            }
        }
    });
    has_changed
}

/// The text of what decides an [`INVERTING`] keyword: its own value, or the schema that it is in.
fn basis(schema: &Tree, keyword: &str) -> Option<String> {
    let own = schema.get(keyword)?;
    Some(if matches!(keyword, "oneOf" | "not" | "if") { own } else { schema }.compact())
}

fn one_of_to_any_of(schema: &mut Tree) -> bool {
    let Some(branches) = schema.remove("oneOf") else { return false };
    if schema.get("anyOf").is_none() {
        schema.set("anyOf", branches);
    }
    true
}

/// A validator that takes each `oneOf` whose branches plainly overlap for an `anyOf`, if there is
/// any. The listed schema keeps its `oneOf`, which is valid as it stands.
fn with_overlaps_allowed(schema: &mut Tree) -> Option<Validator> {
    let mut has_choice = false;
    each_schema(schema, &mut |subschema| has_choice |= subschema.get("oneOf").is_some());
    if !has_choice {
        return None;
    }
    let mut relaxed = schema.clone();
    let mut has_changed = false;
    each_schema(&mut relaxed, &mut |subschema| {
        if has_overlapping_branches(subschema, |branch| references::parts(schema, branch)) {
            has_changed |= one_of_to_any_of(subschema);
        }
    });
    if !has_changed {
        return None;
    }
    references::mend(&mut relaxed, &mut Vec::new());
    compile(&relaxed).ok()
}
