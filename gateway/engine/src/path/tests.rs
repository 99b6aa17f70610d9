//! Holds the stages to their order.

use std::fs;
use std::path::Path;

const STAGES: [&str; 12] = [
    "identify",
    "resolve",
    "validate",
    "authorize",
    "repeats",
    "approve",
    "limit",
    "record",
    "dispatch",
    "shape",
    "remember",
    "settle",
];

/// The text of a module, with its submodules.
fn source_of(module: &Path) -> String {
    match fs::read_dir(module) {
        Ok(files) => files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect(),
        Err(_) => fs::read_to_string(module.with_extension("rs")).unwrap(),
    }
}

#[test]
fn no_stage_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (index, stage) in STAGES.into_iter().enumerate() {
        let source = source_of(&root.join("path").join(stage));
        for import in source.split("crate::path::").skip(1) {
            let imported = import.split("::").next().unwrap();
            assert!(STAGES[..index].contains(&imported), "{stage} imports {imported}");
        }
        // Those are the other ways to name a stage.
        assert!(!source.contains("super::super"), "{stage}");
        assert!(STAGES.iter().all(|other| !source.contains(&format!("super::{other}::"))));
    }
    assert!(!source_of(&root.join("call")).contains("crate::path"));
}
