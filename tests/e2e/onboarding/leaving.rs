//! `disconnect` and `remove`.

use std::fs;

use super::machine::{Machine, REPLACE, SINGLE, STATE, keys};
use crate::support::*;

const FILE: &str = "a/.mcp.json";
const DISCONNECT: [&str; 2] = ["disconnect", "claude-code"];

/// A project whose two servers are imported, and its file as it was.
fn imported() -> (Machine, Value) {
    let m = Machine::new();
    let mut servers = json!({ "db": m.server("db"), "hr": m.server("hr") });
    servers["db"]["env"]["API_TOKEN"] = json!("c4nary-of-db");
    servers["hr"]["env"]["API_TOKEN"] = json!("c4nary-of-hr");
    let before = json!({ "mcpServers": servers });
    m.write(FILE, before.clone());
    m.run("a", &["import"]).exits(0);
    (m, before)
}

fn delete_from_state(m: &Machine, part_of_name: &str) {
    let files = fs::read_dir(m.0.path("a/.toolgate")).unwrap().map(|entry| entry.unwrap().path());
    let mut found =
        files.filter(|path| path.file_name().unwrap().to_str().unwrap().contains(part_of_name));
    fs::remove_file(found.next().unwrap()).unwrap();
}

#[test]
fn disconnect_restores_the_entries_from_its_record_or_from_the_backup() {
    for connect in [&REPLACE[..], &SINGLE] {
        for lost in ["replaced-", ".bak"] {
            let (m, before) = imported();
            m.run("a", connect).exits(0);
            assert!(!m.0.read(FILE).contains("c4nary"));
            delete_from_state(&m, lost);
            m.run("a", &DISCONNECT).exits(0);
            assert_eq!(m.read(FILE), before, "{connect:?} without {lost}");
            assert_contains(&m.run("a", &DISCONNECT).exits(0).stdout, "has no entry");
        }
    }
}

#[test]
fn disconnect_keeps_what_has_changed_in_the_client_since() {
    let (m, mut expected) = imported();
    m.run("a", &REPLACE).exits(0);
    let mut now = m.read(FILE);
    for file in [&mut now, &mut expected] {
        file["mcpServers"]["db"]["timeout"] = json!(5000);
        file["mcpServers"]["new"] = json!({ "command": "new" });
        file["mcpServers"].as_object_mut().unwrap().remove("hr");
    }
    m.0.write(FILE, format!("// Mine.\n{now}"));
    m.run("a", &DISCONNECT).exits(0);
    let text = m.0.read(FILE);
    assert_eq!(
        serde_json::from_str::<Value>(text.strip_prefix("// Mine.\n").unwrap()).unwrap(),
        expected
    );
}

#[test]
fn disconnect_reaches_every_scope_and_needs_no_sound_configuration() {
    let m = Machine::new();
    let projects = json!({ "ROOT/a": { "mcpServers": { "db": m.server("db") } } });
    m.write(STATE, json!({ "mcpServers": { "notes": m.server("notes") }, "projects": projects }));
    let before = m.read(STATE);
    m.adopt("a", "claude-code");
    m.0.write("a/policies/broken.toml", "[[rule");
    m.run("b", &["disconnect", "claude-code", "-c", "../a"]).exits(0);
    assert_eq!(m.read(STATE), before);
}

#[test]
fn another_projects_entries_are_not_touched_though_they_look_alike() {
    let m = Machine::new();
    let local = |who| json!({ "mcpServers": { "db": m.server(who) } });
    m.write(STATE, json!({ "projects": { "ROOT/a": local("a"), "ROOT/b": local("b") } }));
    for project in ["a", "b"] {
        m.run(project, &["import", "--offline"]).exits(0);
    }
    m.run("a", &[&REPLACE[..], &["--http"]].concat()).exits(0);
    let connected = m.read(STATE);
    m.run("b", &DISCONNECT).exits(0);
    m.run("b", &["remove", "db"]).exits(0);
    assert_eq!(m.read(STATE), connected);
}

#[test]
fn disconnect_in_a_clone_leaves_entries_that_it_cannot_restore() {
    let (m, _) = imported();
    m.run("a", &REPLACE).exits(0);
    m.commit("a");
    m.git("", "clone a clone");
    assert_contains(&m.run("clone", &DISCONNECT).exits(1).stdout, "version control:\n  db\n  hr");
    assert_eq!(m.read("clone/.mcp.json"), m.read(FILE));
}

#[test]
fn remove_leaves_nothing_of_the_server_and_no_entry_that_points_at_nothing() {
    for connect in [&REPLACE[..], &SINGLE] {
        let (m, before) = imported();
        m.run("a", connect).exits(0);
        m.run("a", &["call", "db__read"]).exits(0);
        m.run("a", &["lock"]).exits(0);
        let namespace = m.0.read("a/namespaces/db.toml");
        m.run("a", &["remove", "db"]).exits(0);

        assert_eq!(m.0.read("a/.toolgate/removed/db.toml"), namespace);
        assert_eq!(keys(&m.read("a/gateway.lock")["namespaces"]), ["hr"]);
        let secret = |name| m.0.path(&format!("a/.toolgate/secrets/{name}.1.API_TOKEN")).exists();
        assert_eq!([secret("db"), secret("hr")], [false, true]);
        let after = &m.read(FILE)["mcpServers"];
        assert_eq!(after["db"], before["mcpServers"]["db"]);
        assert!(!after.to_string().contains("c4nary-of-hr"));
        m.run("a", &["check", "--strict"]).exits(0);
        assert_contains(&m.run("a", &["ledger", "list"]).exits(0).stdout, "db__read");
        assert_contains(&m.run("a", &["remove", "db"]).exits(1).stderr, "no namespaces/db.toml");

        // It can come back, and its missing pins are no loss.
        m.run("a", &["import"]).exits(0);
        m.run("a", &["call", "db__read"]).exits(0);
    }
}

#[test]
fn remove_takes_out_a_broken_file_and_names_the_rules_that_are_left() {
    let d = super::fresh();
    d.configure("");
    d.namespace("db", "[mcp");
    d.policy("[[rule]]\nid = 'no'\naction = 'deny'\ntools = ['db__drop']");
    assert_contains(&d.run(&["remove", "db"]).exits(0).stdout, "`db__drop` matches no");
    d.run(&["remove", "../gateway"]).exits(1);
    assert!(d.path("gateway.toml").exists() && !d.path("namespaces/db.toml").exists());
}

#[test]
fn remove_keeps_a_credential_that_is_newer_than_the_clients() {
    let m = Machine::new();
    let mut db = m.server("db");
    db["env"]["DB_API_KEY"] = json!("the-first-key");
    m.write("a/.mcp.json", json!({ "mcpServers": { "db": db } }));
    m.adopt("a", "claude-code");
    let file = "a/.toolgate/secrets/db.1.DB_API_KEY";
    m.0.write(file, "the-second-key");
    assert_contains(
        &m.run("a", &["remove", "db"]).exits(0).stdout,
        "db.1.DB_API_KEY; move it there",
    );
    assert_eq!(m.0.read(file), "the-second-key");
}

#[test]
fn disconnect_names_the_entries_of_another_deployment() {
    let m = Machine::new();
    m.write(STATE, json!({ "mcpServers": { "mine": m.server("mine") } }));
    m.adopt("b", "claude-code");
    m.write("a/.mcp.json", json!({ "mcpServers": { "ours": m.server("ours") } }));
    m.adopt("a", "claude-code");
    let said = m.run("a", &DISCONNECT).exits(0).stdout;
    assert_contains(said.split_once("another deployment").unwrap().1, "mine in ");
}
