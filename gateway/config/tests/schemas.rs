//! The generated JSON Schemas, and their copies in `schemas/`.

use std::fs;
use std::path::Path;

use serde_json::Value;
use toolgate_config::{DocumentKind, json_schema};

/// `UPDATE_SNAPSHOTS=1` rewrites the files.
#[test]
fn the_files_in_schemas_are_what_is_generated() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../schemas");
    for kind in DocumentKind::ALL {
        let file = folder.join(format!("{}.json", kind.as_str()));
        let generated = format!("{:#}\n", json_schema(kind));
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&file, &generated).unwrap();
        }
        assert!(
            fs::read_to_string(&file).unwrap() == generated,
            "{} is out of date; run this test with UPDATE_SNAPSHOTS=1",
            file.display()
        );
    }
}

#[test]
fn every_key_has_a_description() {
    for kind in DocumentKind::ALL {
        assert_eq!(undescribed_keys(&json_schema(kind)), [""; 0], "in {kind:?}");
    }
}

fn undescribed_keys(schema: &Value) -> Vec<&str> {
    let mut found = Vec::new();
    for (key, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten()
    {
        if property.get("description").is_none() {
            found.push(key.as_str());
        }
        found.extend(undescribed_keys(property));
    }
    let alternatives = schema.get("anyOf").and_then(Value::as_array).into_iter().flatten();
    let elements = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    found.extend(alternatives.chain(elements).flat_map(undescribed_keys));
    found
}
