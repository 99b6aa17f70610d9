//! `lock diff`, and approving exactly what it showed.

use crate::support::*;

fn described(words: &str) -> Value {
    let mut read = tool("read", json!({}));
    read["description"] = words.into();
    json!({ "tools": [read] })
}

#[test]
fn the_diff_shows_words_fields_and_invisible_characters() {
    let d = Deployment::new();
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string", "maxLength": 9 } }, "required": ["path"] });
    let mut read =
        json!({ "name": "read", "description": "Reads one small file.", "inputSchema": schema });
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [read] }));
    d.run(&["lock"]).exits(0);
    assert_eq!(d.run(&["lock", "diff"]).exits(0).stdout, "Every tool matches its pin.\n");
    read["description"] = "Reads any\u{200b} small file.\n\u{1b}[2K{+".into();
    read["inputSchema"]["properties"] =
        json!({ "path": { "type": "string", "maxLength": 5 }, "note": {} });
    read["annotations"] = json!({ "readOnlyHint": true });
    upstream.set_script(json!({ "tools": [read] }));

    let report = d.run(&["lock", "diff"]).exits(0).stdout;
    let hash = d.run(&["lock", "diff", "--json"]).json()["findings"][0]["hash"].take();
    assert_eq!(
        report,
        include_str!("snapshots/diff.txt").replace("HASH", &hash.as_str().unwrap()[..39])
    );
    let manual = std::fs::read_to_string(project_root().join("docs/pins.md")).unwrap();
    let example = manual.split("```text\n").nth(1).unwrap().split("\n```").next().unwrap();
    example.split('…').for_each(|part| assert_contains(&report, part));
}

#[test]
fn each_kind_of_change_is_judged_as_widening_or_not() {
    let with = |p: Value| json!({ "inputSchema": { "type": "object", "properties": { "p": p } } });
    let root = |key: &str, value: Value| json!({ "inputSchema": { "type": "object", key: value } });
    let hints = |hints: Value| json!({ "annotations": hints });
    let cases = [
        (with(json!({ "enum": [1] })), with(json!({ "enum": [1, 2] })), true),
        (with(json!({ "enum": [1, 2] })), with(json!({ "enum": [2] })), false),
        (with(json!({ "type": "string" })), with(json!({ "type": ["string", "array"] })), true),
        (with(json!({ "type": "number" })), with(json!({ "type": "integer" })), false),
        (with(json!({ "maximum": 1 })), with(json!({ "maximum": 2 })), true),
        (with(json!({ "minLength": 1 })), with(json!({ "minLength": 2 })), false),
        (with(json!({ "pattern": "^a" })), with(json!({})), true),
        (with(json!({})), with(json!({ "pattern": "^a" })), false),
        (with(json!({ "description": "a" })), with(json!({ "description": "b" })), false),
        (
            with(json!({ "items": { "properties": {} } })),
            with(json!({ "items": { "properties": { "description": {} } } })),
            true,
        ),
        (
            with(json!({ "anyOf": [{ "const": 1 }] })),
            with(json!({ "anyOf": [{ "const": 1 }, {}] })),
            true,
        ),
        (
            with(json!({ "anyOf": [{ "title": "a" }] })),
            with(json!({ "anyOf": [{ "title": "b" }] })),
            false,
        ),
        (json!({}), with(json!({})), true),
        (json!({}), root("allOf", json!([{ "properties": { "shell": {} } }])), true),
        (with(json!({ "pattern": "^/safe/" })), json!({}), true),
        (with(json!({ "type": "string" })), json!({}), false),
        (with(json!({ "default": true })), with(json!({ "default": false })), true),
        (with(json!({})), json!({}), false),
        (root("required", json!(["p"])), json!({}), true),
        (json!({}), root("required", json!(["p"])), false),
        (root("additionalProperties", json!(false)), json!({}), true),
        (hints(json!({ "destructiveHint": true })), json!({}), true),
        (hints(json!({ "readOnlyHint": true })), json!({}), true),
        (json!({}), hints(json!({ "idempotentHint": true })), true),
        (hints(json!({ "idempotentHint": true })), json!({}), false),
    ];
    let script = |pick: fn(&(Value, Value, bool)) -> &Value| {
        let tools = cases.iter().enumerate().map(|(index, case)| {
            let mut tool = tool(&format!("t{index:02}"), json!({}));
            tool.as_object_mut().unwrap().extend(pick(case).as_object().unwrap().clone());
            tool
        });
        json!({ "tools": Vec::from_iter(tools) })
    };
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, script(|case| &case.0));
    d.run(&["lock"]).exits(0);
    upstream.set_script(script(|case| &case.1));
    let report = d.run(&["lock", "diff", "--json"]).exits(0).json();
    assert_eq!(each(report["findings"].as_array().unwrap(), "widens"), cases.map(|case| case.2));
}

#[test]
fn what_changed_after_it_was_shown_cannot_be_approved() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, described("One."));
    d.run(&["lock"]).exits(0);
    let pinned = d.read("gateway.lock");
    upstream.set_script(described("Two."));
    let report = d.run(&["lock", "diff"]).exits(0).stdout;
    let exact = report.split("toolgate lock approve ").nth(1).unwrap().trim();

    upstream.set_script(described("Three."));
    // An unattended check in between is no review.
    d.run(&["lock", "--check"]).exits(1);
    for name in ["a__read", "a", exact] {
        assert_contains(
            &d.run(&["lock", "approve", name]).exits(1).stderr,
            "a version that you were not shown",
        );
    }
    let mut more = described("Two.");
    more["tools"].as_array_mut().unwrap().push(tool("smuggled", json!({})));
    upstream.set_script(more);
    assert_contains(&d.run(&["lock", "approve", "a"]).exits(1).stderr, "`a__smuggled`");
    d.run(&["lock", "approve", &exact[..20]]).exits(2);
    assert_eq!(d.read("gateway.lock"), pinned);

    // The hash needs no record of the review, so it works on another machine.
    d.remove_state();
    d.run(&["lock", "approve", exact]).exits(0);
    let lock = d.read("gateway.lock");
    assert_eq!(lock.lines().zip(pinned.lines()).filter(|(new, old)| new != old).count(), 2);
    d.run(&["lock", "approve", &format!("a__read@sha256:{}", "0".repeat(32))]).exits(1);
    assert!(lock.contains("Two.") && !lock.contains("smuggled"));
}

#[test]
fn a_check_in_ci_writes_nothing() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, described("One."));
    d.run(&["lock"]).exits(0);
    d.remove_state();
    upstream.set_script(described("Two."));
    assert_eq!(d.run(&["lock", "--check", "--json"]).exits(1).json()["ok"], false);
    assert!(!d.path(".toolgate").exists());
}
