//! Models sometimes send JSON as a string, or in a Markdown code fence. It is decoded only where
//! no string could have been meant, and only into an object or an array.

use std::collections::BTreeSet;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use toolgate_wire::json::{self, Object, Tree};

use super::explain::field_name;

/// The arguments as an object, if they came as a string that holds one. A repeated key is left in,
/// for the caller to refuse.
pub fn whole(arguments: &str, repairs: &mut Vec<String>) -> Option<String> {
    let text = json::as_str(arguments.starts_with('"').then_some(arguments)?)?;
    let (inner, wrapping) = unwrap(&text);
    Object::parse_with_duplicates(inner).ok()?;
    repairs.push(format!("decoded the arguments from {wrapping}"));
    Some(inner.to_owned())
}

/// The arguments with each string decoded that `errors` show cannot be one.
pub fn fields(
    arguments: &str,
    errors: &[ValidationError<'_>],
    repairs: &mut Vec<String>,
) -> Option<String> {
    let mut pointers = BTreeSet::new();
    errors.iter().for_each(|error| pointers.append(&mut misplaced_strings(error)));
    if pointers.is_empty() {
        return None;
    }
    let mut tree = Tree::parse(arguments).ok()?;
    let earlier_repairs = repairs.len();
    for pointer in pointers {
        let Some(slot) = tree.pointer_mut(pointer) else { continue };
        let Some(text) = slot.as_str() else { continue };
        let (inner, wrapping) = unwrap(&text);
        if let Ok(decoded @ (Tree::Object(_) | Tree::Array(_))) = Tree::parse(inner) {
            *slot = decoded;
            repairs.push(format!("decoded `{}` from {wrapping}", field_name(pointer)));
        }
    }
    (repairs.len() > earlier_repairs).then(|| tree.compact())
}

/// Where `error` shows a string that the schema excludes for being a string. Among alternatives,
/// none may merely dislike its contents.
fn misplaced_strings<'a>(error: &'a ValidationError<'_>) -> BTreeSet<&'a str> {
    let here = error.instance_path().as_str();
    match error.kind() {
        Kind::Type { .. } if error.instance().is_string() => [here].into(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let in_branch = |branch: &'a Vec<_>| -> BTreeSet<_> {
                branch.iter().flat_map(misplaced_strings).collect()
            };
            // A branch that wants another type altogether, such as `null`, has no say on a field.
            let wants_other_type = |branch: &&Vec<ValidationError<'_>>| {
                !error.instance().is_string()
                    && branch.iter().any(|e| {
                        matches!(e.kind(), Kind::Type { .. }) && e.instance_path().as_str() == here
                    })
            };
            let branches = context.iter().filter(|branch| !wants_other_type(branch)).map(in_branch);
            branches.reduce(|all, one| &all & &one).unwrap_or_default()
        }
        _ => BTreeSet::new(),
    }
}

/// The text inside a code fence if there is one, and what to call the wrapping.
fn unwrap(text: &str) -> (&str, &'static str) {
    let text = text.trim();
    match text.strip_prefix("```").and_then(|text| text.strip_suffix("```")) {
        Some(fenced) => (fenced.trim_start_matches(char::is_alphanumeric).trim(), "a code fence"),
        None => (text, "a string"),
    }
}
