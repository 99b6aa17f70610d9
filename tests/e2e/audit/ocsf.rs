//! OCSF, against its published schema.

use std::collections::BTreeSet;
use std::process::Command;

use super::*;
use crate::support::peers::installed;

/// Prints each class's JSON Schema, which allows no attribute but its own, and the captions that
/// go with its ids.
const SCHEMAS: &str = "
import json, sys
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema
published = get_ocsf_schema(version=sys.argv[1])
schemas = OcsfJsonSchemaEmbedded(published)
names = {uid: schemas.lookup_class_name_from_uid(class_uid=int(uid)) for uid in sys.argv[2:]}
print(json.dumps({
    uid: [schemas.get_class_schema(class_name=name, profiles=[]), published['classes'][name]]
    for uid, name in names.items()
}))";

fn assert_valid(events: &[Value]) {
    let Some(python) = installed("tests/.cache/python/bin/python") else { return };
    let classes = BTreeSet::from_iter(events.iter().map(|event| event["class_uid"].to_string()));
    let version = events[0]["metadata"]["version"].as_str().unwrap();
    let output = Command::new(python).args(["-c", SCHEMAS, version]).args(&classes).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let schemas: Value = serde_json::from_slice(&output.stdout).unwrap();
    for uid in &classes {
        let validator = jsonschema::validator_for(&schemas[uid][0]).unwrap();
        let number: u64 = uid.parse().unwrap();
        let mut of_class = events.iter().filter(|event| event["class_uid"] == number);
        for event in of_class.clone() {
            validator.validate(event).unwrap_or_else(|error| panic!("{error} in {event}"));
            assert_captions(event, &schemas[uid][1]["attributes"]);
        }
        let mut spoilt = of_class.next().unwrap().clone();
        spoilt["made_up"] = true.into();
        assert!(!validator.is_valid(&spoilt));
    }
}

/// A JSON Schema cannot say that a caption is that of its id.
fn assert_captions(event: &Value, attributes: &Value) {
    let pairs = [
        ("category_uid", "category_name"),
        ("class_uid", "class_name"),
        ("type_uid", "type_name"),
        ("activity_id", "activity_name"),
        ("severity_id", "severity"),
        ("status_id", "status"),
    ];
    for (id, caption) in pairs.into_iter().filter(|(id, _)| event[id] != 99) {
        let published = &attributes[id]["enum"][event[id].to_string()]["caption"];
        assert_eq!(&event[caption], published, "{id} of {event}");
    }
}

/// The names in the manual's table of events.
fn documented_events() -> Vec<String> {
    let page = std::fs::read_to_string(project_root().join("docs/ledger.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Events")).unwrap();
    let cells = section.lines().filter_map(|row| row.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

/// Each event with no detail, with all that any has, and with those of the wrong type.
fn of_every_kind() -> Vec<Event> {
    let full = json!({
        "principal": "ann", "groups": ["ops"], "by": "operator:bob", "address": "::1",
        "namespace": "a", "name": "a__read", "tool": "a__read", "approval": "01J",
        "reason": "x".repeat(70_000), "group": "ops", "from": "viewer", "to": null,
        "policy_hash": "sha256:0", "approvals_needed": 1, "kind": "principal",
        "changes": { "groups": { "from": ["a"], "to": null } },
    });
    let members = full.as_object().unwrap().keys();
    let mistyped = Value::from_iter(members.map(|key| (key.clone(), json!([{ "n": 1 }]))));
    let mut names = documented_events();
    assert!(names.len() > 30);
    names.push("of_a_later_release".into());
    let details = [json!({}), json!({ "address": "nowhere" }), json!("text"), mistyped, full];
    let events = |name: &String| details.clone().map(|detail| Event::now(name, detail));
    names.iter().flat_map(events).collect()
}

#[test]
fn every_kind_of_call_and_event_is_valid_and_in_its_class() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'ask'\nwhen = 'has(args.ask)'\naction = 'ask'");
    let gateway = d.serve();
    let ann = gateway.modern().with_key("ann-key").in_run("job");
    let raw = Client::modern(&gateway.address).with_key("ann-key").initialized("2025-11-25");
    let raw = raw.in_run("job");
    raw.call_raw(r#"{"name":"a__write","arguments":{"n":9007199254740993.10}}"#).text();
    raw.call_raw(r#"{"name":"a__read","arguments":{"twice":1,"twice":2}}"#).text();
    ann.call("a__read", answering(json!({ "content": [], "isError": true })));
    ann.call("a__write", json!({ "ask": 1 }));
    d.rule_on_request("approve", &["--by", "bob"]);
    let sent = upstream.calls().len();
    let abandoned = ann.start_call("a__read", json!({ "wait": "never" }));
    upstream.wait_for_calls(sent + 1);
    drop(abandoned);
    d.ledger_of(5);
    ann.call("a__write", json!({ "exit": 1 }));
    ann.call("no such tool", json!({}));
    assert_eq!(gateway.status_with("wrong-key"), 401);
    gateway.stop();
    d.session("s").runs("ls", "");

    let export = d.run(&["ledger", "export", "--format", "ocsf"]).exits(0);
    assert_contains(&export.stdout, r#""data":{"n":9007199254740993.10}"#);
    let events = export.json_lines();
    let codes =
        BTreeSet::from_iter(events.iter().filter_map(|it| it["metadata"]["event_code"].as_str()));
    for state in ["started", "succeeded", "failed", "refused", "cancelled", "uncertain"] {
        assert!(codes.contains(state), "{state}");
    }
    let first = |code: &str| events.iter().find(|it| it["metadata"]["event_code"] == code).unwrap();
    let write = first("succeeded");
    assert_eq!(write["actor"]["user"], json!({ "name": "ann", "groups": [{ "name": "ops" }] }));
    assert_eq!(
        [&write["api"]["operation"], &write["actor"]["session"]["uid"]],
        ["a__write", "job"]
    );
    assert_eq!(write["metadata"]["correlation_uid"], first("started")["api"]["request"]["uid"]);
    let codes = ["succeeded", "login_failed", "principal_added", "approved", "pinned"];
    assert_eq!(codes.map(|code| first(code)["class_uid"].clone()), [6003, 3002, 3001, 3005, 3004]);
    assert_eq!(first("login_failed")["src_endpoint"]["ip"], "127.0.0.1");
    assert_eq!(first("approved")["actor"]["user"]["name"], "operator:bob");

    let other = Deployment::new();
    append_events(&other, of_every_kind());
    assert_valid(&[events.clone(), stream(&other, &["--format", "ocsf"])].concat());
}
