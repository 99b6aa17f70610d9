//! Optional fields of a definition, which typed clients reject when they have the wrong type.

use toolgate_wire::json::Tree;

type Check = fn(&Tree) -> bool;

const FIELDS: [(&str, Check); 7] = [
    ("title", is_string),
    ("description", is_string),
    ("annotations", Tree::is_object),
    ("outputSchema", Tree::is_object),
    ("execution", is_execution),
    ("icons", is_icon_list),
    ("_meta", Tree::is_object),
];

const ANNOTATIONS: [(&str, Check); 5] = [
    ("title", is_string),
    ("readOnlyHint", is_boolean),
    ("destructiveHint", is_boolean),
    ("idempotentHint", is_boolean),
    ("openWorldHint", is_boolean),
];

pub fn drop_mistyped_fields(definition: &mut Tree, warnings: &mut Vec<String>) {
    drop_mistyped(definition, &FIELDS, "", warnings);
    if let Some(annotations) = definition.get_mut("annotations") {
        drop_mistyped(annotations, &ANNOTATIONS, "annotations.", warnings);
    }
}

fn drop_mistyped(
    object: &mut Tree,
    fields: &[(&str, Check)],
    path: &str,
    warnings: &mut Vec<String>,
) {
    for (key, is_right) in fields {
        if object.get(key).is_some_and(|value| !is_right(value)) {
            object.remove(key);
            warnings.push(format!("its `{path}{key}` is malformed, and is left out"));
        }
    }
}

fn is_string(value: &Tree) -> bool {
    value.as_str().is_some()
}

fn is_boolean(value: &Tree) -> bool {
    value.as_bool().is_some()
}

fn is_absent_or_among(value: Option<&Tree>, words: &[&str]) -> bool {
    value.is_none_or(|value| value.as_str().is_some_and(|word| words.contains(&&*word)))
}

fn is_execution(value: &Tree) -> bool {
    value.is_object()
        && is_absent_or_among(value.get("taskSupport"), &["forbidden", "optional", "required"])
}

fn is_array_of(value: &Tree, check: Check) -> bool {
    matches!(value, Tree::Array(elements) if elements.iter().all(check))
}

fn is_icon_list(value: &Tree) -> bool {
    is_array_of(value, |icon| {
        icon.get("src").is_some_and(is_string)
            && icon.get("mimeType").is_none_or(is_string)
            && icon.get("sizes").is_none_or(|sizes| is_array_of(sizes, is_string))
            && is_absent_or_among(icon.get("theme"), &["light", "dark"])
    })
}
