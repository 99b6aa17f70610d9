//! What varies from start to start is no drift, and what only looks like that is.

use std::time::SystemTime;

use chrono::{DateTime, TimeDelta, Utc};

use crate::support::*;

fn taking(parameter: Value) -> Value {
    json!({ "inputSchema": { "type": "object", "properties": { "p": parameter } } })
}

fn saying(description: &str) -> Value {
    json!({ "description": description })
}

fn defaulting(value: impl Into<Value>) -> Value {
    taking(json!({ "default": value.into() }))
}

fn named(parameter: &str, default: impl Into<Value>) -> Value {
    let properties = json!({ parameter: { "default": default.into() } });
    json!({ "inputSchema": { "type": "object", "properties": properties } })
}

fn reading(mut members: Value) -> Value {
    members["annotations"] = json!({ "readOnlyHint": true });
    members
}

/// The time this many days from now.
fn in_days(days: i64, format: &str) -> String {
    (DateTime::<Utc>::from(SystemTime::now()) + TimeDelta::days(days)).format(format).to_string()
}

const UUIDS: [&str; 2] =
    ["0b9f6c1e-52d4-4a7b-9c3e-1f2a3b4c5d6e", "7d1e0a92-3c44-4f10-a2b8-99c0de11aa42"];
const ORDERS: [&str; 2] =
    ["Gives, in order: name, size, mode.", "Gives, in order: size, name, mode."];

/// A list whose nodes hold a `leaf`, under generated names.
fn linked(node: &str, leaf: &str, leaf_type: &str) -> Value {
    let to = |name| json!({ "$ref": format!("#/$defs/{name}") });
    let properties = json!({ "next": to(node), "value": to(leaf) });
    json!({ "inputSchema": {
        "type": "object",
        "properties": { "p": to(node) },
        "$defs": { node: { "title": node, "properties": properties }, leaf: { "type": leaf_type } },
    } })
}

/// A script with one tool for each of these sets of members.
fn script<'a>(all: impl Iterator<Item = &'a Value>) -> Value {
    let tools = all.enumerate().map(|(index, members)| {
        let mut tool = tool(&format!("t{index:02}"), json!({}));
        tool.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        tool
    });
    json!({ "tools": Vec::from_iter(tools) })
}

fn varying() -> Vec<[Value; 2]> {
    let required =
        |names| json!({ "inputSchema": { "type": "object", "dependentRequired": { "z": names } } });
    let [text, list] = [json!({ "type": "string" }), json!({ "items": { "enum": [1, 2] } })];
    let turned = json!({ "items": { "enum": [2, 1] } });
    let meta = |id, at, tags| json!({ "_meta": { "acme": { "id": id, "at": at, "tags": tags } } });
    vec![
        [["a", "b"], ["b", "a"]].map(|names| taking(json!({ "required": names }))),
        [["a", "b"], ["b", "a"]].map(required),
        [["a", "b"], ["b", "a"]].map(|values| taking(json!({ "enum": values }))),
        [["string", "null"], ["null", "string"]].map(|types| taking(json!({ "type": types }))),
        [[&text, &list], [&turned, &text]].map(|all| taking(json!({ "anyOf": all }))),
        [[1, 2], [2, 1]].map(|set| taking(json!({ "uniqueItems": true, "default": set }))),
        [linked("Node_7f3", "Leaf_1", "string"), linked("Node_a02", "Zed_9", "string")],
        ["/tmp/shots-Xy12Ab/out", "/tmp/shots-9QwErT/out"].map(defaulting),
        ["/srv/work/tmpa_b3k9zq", "/srv/work/tmp07mmx2lc"].map(defaulting),
        UUIDS.map(|id| named("idempotencyKey", id)),
        UUIDS.map(|id| reading(defaulting(id))),
        UUIDS.map(|id| taking(json!({ "examples": [id] }))),
        UUIDS.map(|id| saying(&format!("Writes to instance {id}."))),
        ORDERS.map(|text| reading(saying(text))),
        ["http://127.0.0.1:41873/ui", "http://127.0.0.1:39002/ui"].map(defaulting),
        ["Runs as pid 412.", "Runs as pid 90817."].map(saying),
        [
            "Sorts by <function key at 0x7f3a5c1d2e80>.",
            "Sorts by <function key at 0x7fe1104b9a20>.",
        ]
        .map(saying),
        ["One of {'csv', 'json', 'xml'}.", "One of {'xml', 'csv', 'json'}."].map(saying),
        [meta("k2x", 17, ["read only", "b"]), meta("p9q", 94, ["b", "read only"])],
    ]
}

#[test]
fn what_varies_by_start_is_served_as_pinned_and_leaves_the_lock_alone() {
    let d = Deployment::new();
    let pairs = varying();
    let first = script(pairs.iter().map(|[first, _]| first));
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, first);
    let pinned = d.tools()["tools"].take();
    let lock = d.read("gateway.lock");
    upstream.set_script(script(pairs.iter().map(|[_, second]| second)));

    assert_eq!(d.run(&["lock", "--check"]).exits(0).stdout, "Every tool matches its pin.\n");
    let gateway = d.serve();
    for name in names(&pinned) {
        assert_eq!(outcome(&gateway.modern().call(name.as_str().unwrap(), json!({}))), "ok");
    }
    assert_eq!(upstream.calls().len(), pairs.len());
    assert_eq!(gateway.modern().request("tools/list", json!({}))["result"]["tools"], pinned);
    gateway.stop();
    assert_eq!((d.read("gateway.lock"), d.events("drifted", 0)), (lock, Vec::new()));
}

/// Definitions as a server gives them this many days from now.
fn dated(days: i64) -> Vec<Value> {
    let formats = ["%FT%T%.3fZ", "%F", "shot_%Y%m%d_%H%M%S.png", "%d.%m.%Y", "%m/%d/%Y"];
    let texts = [
        "Has data from 2019-05-01. Today is %A, %B %-d, %Y.",
        "Up since %c.",
        "The current month is %B %Y.",
        "The current year is %Y.",
    ];
    let mut all = Vec::from_iter(formats.map(|format| defaulting(in_days(days, format))));
    all.extend(texts.map(|format| saying(&in_days(days, format))));
    all.push(named("since", in_days(days, "%s").parse::<u64>().unwrap()));
    all.push(named("from", in_days(days - 7, "%F")));
    all.push(reading(named("from", in_days(days - 90, "%F"))));
    all.push(saying(&in_days(days + 30, "Takes bookings up to %F.")));
    all.push(saying(&format!("It is now 09:{:02}.", days.rem_euclid(60))));
    all
}

#[test]
fn a_time_from_the_clock_is_no_drift_and_is_served_live() {
    for on_drift in ["block", "pinned"] {
        let d = Deployment::new();
        let settings = format!("trust = 'trusted'\nrelist = '50ms'\non_drift = '{on_drift}'");
        let first = dated(-400);
        let upstream = d.scripted("a", Transport::Stdio, &settings, script(first.iter()));
        let gateway = d.serve();
        gateway.modern().list();
        let lock = d.read("gateway.lock");
        for live in [dated(-1), dated(0), first] {
            upstream.set_script(script(live.iter()));
            until("the live times are listed", || {
                let listed = gateway.modern().list();
                live.iter().enumerate().all(|(index, members)| {
                    members.as_object().unwrap().iter().all(|(key, own)| listed[index][key] == *own)
                })
            });
            assert_eq!(outcome(&gateway.modern().call("a__t05", json!({}))), "ok");
            d.run(&["lock", "--check"]).exits(0);
        }
        gateway.stop();
        assert_eq!((d.read("gateway.lock"), d.events("drifted", 0)), (lock, Vec::new()));
    }
}

#[test]
fn a_rewording_gets_the_live_date_only_where_it_is_of_the_same_thing() {
    let d = Deployment::new();
    let first = ["Books. Today is 2020-01-05.", "Has data since 2020-01-05."].map(saying);
    let upstream = d.scripted("a", Transport::Stdio, "on_drift = 'pinned'", script(first.iter()));
    d.run(&["lock"]).exits(0);
    let today = in_days(0, "%F");
    let live = saying(&format!("Reserves. Today is {today}."));
    upstream.set_script(script([&live, &live].into_iter()));
    assert_eq!(
        each(&d.tools()["tools"].as_array().unwrap()[..2], "description"),
        [&format!("Books. Today is {today}."), "Has data since 2020-01-05."]
    );
}

#[test]
fn a_change_that_resembles_noise_is_drift() {
    let [text, number] = [json!({ "type": "string" }), json!({ "type": "number" })];
    let pointing = |branches| {
        let properties =
            json!({ "p": { "anyOf": branches }, "q": { "$ref": "#/properties/p/anyOf/0" } });
        json!({ "inputSchema": { "type": "object", "properties": properties } })
    };
    let today = in_days(0, "%F");
    let pairs = [
        [["a", "b"], ["a", "c"]].map(|values| taking(json!({ "enum": values }))),
        [[[1, 2]], [[2, 1]]].map(|values| taking(json!({ "enum": values }))),
        [[&text, &number], [&number, &text]].map(|all| taking(json!({ "prefixItems": all }))),
        [[&text, &number], [&number, &text]].map(pointing),
        [["-r", "-f"], ["-f", "-r"]].map(defaulting),
        [json!({ "required": [1, 2] }), json!({ "required": [2, 1] })].map(defaulting),
        [linked("Node_1", "Leaf_1", "string"), linked("Node_2", "Leaf_2", "object")],
        ["/tmp/shots-Xy12Ab/out", "/tmp/shots-Xy12Ab/../../etc"].map(defaulting),
        ["/tmp/shots-Xy12Ab", "/etc/shots-Xy12Ab"].map(defaulting),
        ["2026-03-01", "/tmp/shots-Xy12Ab"].map(defaulting),
        [1_700_000_000, 2_000_000_000].map(defaulting),
        ["http://localhost:5432", "http://localhost:6379"].map(defaulting),
        ["2023-06-01", &today].map(|date| named("api_version", date)),
        ["2020-01-01", &today].map(|date| named("delete_before", date)),
        ["2020-01-01", &in_days(40, "%F")].map(defaulting),
        ["2020-01-01", &in_days(-40, "%F")].map(defaulting),
        ["2099-01-01", &today].map(defaulting),
        ["1712345678", &in_days(0, "%s")].map(|id| named("chat_id", id)),
        ["1712345678", &in_days(0, "%s")].map(|id| saying(&format!("Reports to chat {id}."))),
        ["1712345678", "2098765432"].map(|time| named("since", time)),
        ["Runs daily at 03:00:00.", "Runs daily at 15:00:00."].map(saying),
        UUIDS.map(|id| named("account_id", id)),
        UUIDS.map(|id| named("callback", format!("https://hooks.example/{id}"))),
        ORDERS.map(saying),
        ["/tmp/reports", "/tmp/secrets"].map(defaulting),
        ["http://localhost:30080", "http://localhost:31443"].map(defaulting),
        ["As of 2020-03-01.", &format!("As of {today}. Be bold.")].map(saying),
        ["As of 1 Mar 2020.", &in_days(0, "As of %d %bobey %Y.")].map(saying),
        ["ui://a/one", "ui://a/two"]
            .map(|uri| json!({ "_meta": { "ui": { "resourceUri": uri } } })),
        ["Be brief.", "Be bold."].map(|note| json!({ "_meta": { "note": note } })),
    ];
    let d = Deployment::new();
    let first = script(pairs.iter().map(|[first, _]| first));
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, first);
    d.run(&["lock"]).exits(0);
    upstream.set_script(script(pairs.iter().map(|[_, second]| second)));
    let report = d.tools();
    assert_eq!((names(&report["tools"]), names(&report["withheld"]).len()), (vec![], pairs.len()));
}

#[test]
fn a_real_change_among_noise_is_shown_alone_and_approved_as_it_was_shown() {
    let version = |words: &str, order: [&str; 2], folder: &str| {
        let mut members = taking(json!({ "enum": order, "default": folder }));
        members["description"] = words.into();
        script([members].iter())
    };
    let d = Deployment::new();
    let upstream =
        d.scripted("a", Transport::Stdio, TRUSTED, version("Old.", ["x", "y"], "/tmp/job-first1"));
    d.run(&["lock"]).exits(0);
    upstream.set_script(version("New.", ["y", "x"], "/tmp/job-running2"));
    let gateway = d.serve();
    assert_failure(&gateway.modern().call("a__t00", json!({})), "schema_changed", "a__t00");

    let shown = d.run(&["lock", "diff", "--json"]).exits(0).json()["findings"][0].take();
    assert_eq!(each(shown["changes"].as_array().unwrap(), "field"), ["description"]);
    upstream.set_script(version("New.", ["x", "y"], "/tmp/job-swapped3"));
    d.run(&["lock", "approve", &format!("a__t00@{}", shown["hash"].as_str().unwrap())]).exits(0);
    let lock = d.read("gateway.lock");
    assert!(lock.contains("running2") && !lock.contains("swapped"), "{lock}");
    until("it is served", || outcome(&gateway.modern().call("a__t00", json!({}))) == "ok");
}

#[test]
fn a_sessions_own_child_may_vary_too() {
    let d = Deployment::new();
    let version = |values: [&str; 2]| script([taking(json!({ "enum": values }))].iter());
    let settings = "trust = 'trusted'\nmcp.isolation = 'session'";
    let upstream = d.scripted("a", Transport::Stdio, settings, version(["x", "y"]));
    let gateway = d.serve();
    gateway.modern().list();
    upstream.set_script(version(["y", "x"]));
    assert_eq!(outcome(&gateway.legacy().call("a__t00", json!({}))), "ok");
    upstream.set_script(version(["y", "z"]));
    assert_eq!(outcome(&gateway.legacy().call("a__t00", json!({}))), "schema_changed");
}

#[test]
fn warn_still_serves_the_date_of_today() {
    let d = Deployment::new();
    let on = |date: &str| script([saying(&format!("Today is {date}."))].iter());
    let upstream = d.scripted("a", Transport::Stdio, "on_drift = 'warn'", on("2026-03-01"));
    d.run(&["lock"]).exits(0);
    upstream.set_script(on("2026-03-02"));
    assert_eq!(d.tools()["tools"][0]["description"], "Today is 2026-03-02.");
}
