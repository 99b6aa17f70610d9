//! Each entry keeps its name, and all that its client knows it by.

use super::machine::{Machine, REPLACE, SINGLE, STATE, keys};
use crate::support::*;

const CLINE: &str = "home/.cline/data/settings/cline_mcp_settings.json";

fn project_with_two_servers() -> Machine {
    let m = Machine::new();
    m.write("a/.mcp.json", json!({ "mcpServers": { "db": m.server("db"), "hr": m.server("hr") } }));
    m
}

fn runs(m: &Machine, count: usize) -> Vec<Value> {
    eventually("the calls are recorded", || {
        let calls = m.run("a", &["ledger", "list", "--json"]).exits(0).json_lines();
        (calls.len() == count).then(|| each(&calls, "run"))
    })
}

#[test]
fn only_the_keys_that_start_the_server_change() {
    let m = Machine::new();
    let own = json!({ "timeout": 900, "autoApprove": ["read"], "disabled": false });
    let mut flat = m.server("flat");
    flat.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    let mut nested = own.clone();
    nested["transport"] = m.server("nested");
    m.write(CLINE, json!({ "mcpServers": { "flat": flat, "nested": nested } }));
    m.adopt("a", "cline");

    let after = &m.read(CLINE)["mcpServers"];
    for (name, launch) in [("flat", &after["flat"]), ("nested", &after["nested"]["transport"])] {
        assert!(own.as_object().unwrap().iter().all(|(key, value)| after[name][key] == *value));
        assert_eq!(launch["args"][4], name);
        assert_eq!(m.variable("a", launch, "read", "WHO"), name);
    }
}

#[test]
fn tools_are_listed_under_the_servers_own_names() {
    let m = Machine::new();
    let long = "a_name_that_is_longer_than_any_which_leaves_room_for_a_prefix";
    let tools = ["get.two", long].map(|name| tool(name, json!({})));
    let entry = m.server("db");
    m.write("peers/db/script.json", json!({ "tools": tools }));
    m.write("a/.mcp.json", json!({ "mcpServers": { "db": entry } }));
    m.adopt("a", "claude-code");
    let mut client = m.start("a", &m.read("a/.mcp.json")["mcpServers"]["db"]);
    client.initialize("2025-11-25");
    let listed = client.request("tools/list", json!({}));
    assert_eq!(each(listed["result"]["tools"].as_array().unwrap(), "name"), [long, "get.two"]);
    assert_eq!(outcome(&client.call("get.two", json!({}))), "ok");
}

#[test]
fn a_single_entry_waits_as_long_as_the_most_patient_that_it_replaces() {
    let m = Machine::new();
    let mut servers = json!({ "db": m.server("db"), "hr": m.server("hr") });
    servers["db"]["timeout"] = json!(900);
    servers["hr"]["timeout"] = json!(5);
    m.write(CLINE, json!({ "mcpServers": servers }));
    m.run("a", &["import", "--offline"]).exits(0);
    m.run("a", &["connect", "cline", "--write", "--replace", "--single"]).exits(0);
    let after = &m.read(CLINE)["mcpServers"];
    assert_eq!((keys(after), &after["toolgate"]["timeout"]), (vec!["toolgate"], &json!(900)));
}

#[test]
fn the_gateways_of_one_client_share_a_run_and_what_it_has_read() {
    let m = project_with_two_servers();
    m.adopt("a", "claude-code");
    let label = |name: &str, labels: &str| {
        let file = format!("a/namespaces/{name}.toml");
        m.0.write(&file, format!("{}\n[tools.read]\nlabels = {labels}", m.0.read(&file)));
    };
    label("db", "['private', 'untrusted-content']");
    label("hr", "['sends-outside']");
    m.0.write("a/gateway.toml", "approvals.wait = '0s'");
    let entries = m.read("a/.mcp.json")["mcpServers"].take();

    let mut clients = ["db", "hr"].map(|name| m.start("a", &entries[name]));
    clients.iter_mut().for_each(|client| drop(client.initialize("2025-11-25")));
    let [db, hr] = &mut clients;
    assert_eq!(outcome(&hr.call("read", json!({}))), "ok");
    assert_eq!(outcome(&db.call("read", json!({}))), "ok");
    assert_eq!(outcome(&hr.call("read", json!({}))), "approval_required");

    // A shell in between stands for another client's process.
    let mut other = entries["hr"].clone();
    let words = other["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    other["args"] = json!(["-c", format!("toolgate {}; exit", Vec::from_iter(words).join(" "))]);
    other["command"] = json!("sh");
    let mut other = m.start("a", &other);
    other.initialize("2025-11-25");
    assert_eq!(outcome(&other.call("read", json!({}))), "ok");
    let mut all = runs(&m, 4);
    all.sort_by_key(Value::to_string);
    all.dedup();
    assert_eq!(all.len(), 2);
}

#[test]
fn the_session_of_claude_code_is_the_run() {
    let mut m = project_with_two_servers();
    m.adopt("a", "claude-code");
    m.0.set_env("CLAUDE_CODE_SESSION_ID", "its-session");
    let mut client = m.start("a", &m.read("a/.mcp.json")["mcpServers"]["db"]);
    client.initialize("2025-11-25");
    client.call("read", json!({}));
    assert_eq!(runs(&m, 1), ["its-session"]);
}

#[test]
fn a_tool_that_the_client_asks_about_is_not_asked_about_twice() {
    let m = project_with_two_servers();
    m.write("a/.claude/settings.json", json!({ "permissions": { "ask": ["mcp__hr__read"] } }));
    m.adopt("a", "claude-code");
    let entry = &m.read("a/.mcp.json")["mcpServers"]["hr"];
    assert_eq!(outcome(&m.call("a", entry, "read", json!({}))), "ok");
    // Under another name, nobody would ask.
    assert_contains(&m.run("a", &SINGLE).exits(1).stderr, "would lift a restriction on `hr`");

    m.run("a", &["disconnect", "claude-code"]).exits(0);
    m.run("a", &["import"]).exits(0);
    assert_contains(&m.run("a", &REPLACE).exits(0).stdout, "own name:\n  db\n  hr\n");
}

#[test]
fn a_denial_in_one_project_does_not_take_a_tool_from_all() {
    let m = Machine::new();
    m.write(STATE, json!({ "mcpServers": { "notes": m.server("notes") } }));
    m.write("a/.claude/settings.json", json!({ "permissions": { "deny": ["mcp__notes__read"] } }));
    m.adopt("a", "claude-code");
    let entry = &m.read(STATE)["mcpServers"]["notes"];
    assert_eq!(outcome(&m.call("b", entry, "read", json!({}))), "ok");
    assert_contains(&m.run("a", &SINGLE).exits(1).stderr, "would lift a restriction on `notes`");
}

#[test]
fn connecting_again_applies_its_options_to_the_entries_that_are_there() {
    let m = Machine::new();
    let mut db = m.server("db");
    db["env"]["REGION"] = json!("${REGION}");
    m.write(STATE, json!({ "mcpServers": { "db": db } }));
    let before = m.read(STATE);
    m.adopt("a", "claude-code");
    m.0.write("a/gateway.toml", "[principals.bob]");
    let connect = |options: &[&str]| {
        m.run("a", &[&REPLACE, options].concat()).exits(0);
        m.read(STATE)["mcpServers"].take()
    };
    let as_bob = connect(&["--principal", "bob"]);
    assert_eq!(
        (&as_bob["db"]["args"][6], &as_bob["db"]["env"]["REGION"]),
        (&json!("bob"), &json!("${REGION}"))
    );
    assert_eq!(connect(&["--http"])["db"]["url"], "http://127.0.0.1:8700/mcp/db");
    assert_eq!(keys(&connect(&["--single"])), ["toolgate"]);
    m.run("a", &["disconnect", "claude-code"]).exits(0);
    assert_eq!(m.read(STATE), before);
}

#[test]
fn what_the_client_writes_while_connect_runs_is_not_lost() {
    let m = Machine::new();
    let file = m.0.path("a/.mcp.json");
    let server = Service::new(move |_| {
        std::fs::write(&file, "{\"mine\": 1}").unwrap();
        Reply::json(500, "{}")
    });
    m.write("a/.mcp.json", json!({ "mcpServers": { "far": { "url": server.url } } }));
    m.run("a", &["import", "--offline"]).exits(0);
    assert_contains(&m.run("a", &REPLACE).exits(1).stderr, "has changed since it was read");
    assert_eq!(m.read("a/.mcp.json"), json!({ "mine": 1 }));
}

#[test]
fn no_backup_is_left_for_git() {
    let m = Machine::new();
    let entry = json!({ "command": "db", "args": ["--password", "swordfish99"] });
    m.write("a/.mcp.json", json!({ "mcpServers": { "db": entry } }));
    m.adopt("a", "claude-code");
    assert_contains(&m.0.read("a/.toolgate/.mcp.json.bak"), "swordfish99");
    assert!(!m.0.path("a/.mcp.json.bak").exists());
}

#[test]
fn an_entry_stays_if_the_client_would_refuse_the_gateways_command() {
    let m = project_with_two_servers();
    let allowed = json!([{ "serverCommand": [scripted_binary(), "ROOT/peers/db"] }]);
    m.write("home/.claude/settings.json", json!({ "allowedMcpServers": allowed }));
    let before = m.read("a/.mcp.json");
    m.run("a", &["import"]).exits(0);
    assert_contains(&m.run("a", &REPLACE).exits(0).stdout, "db: the client would not start");
    assert_eq!(m.read("a/.mcp.json"), before);
}

#[test]
fn an_entry_stays_while_only_the_client_is_logged_in_to_its_server() {
    let m = Machine::new();
    let server = Service::new(|_| Reply::json(401, "{}"));
    let before = json!({ "mcpServers": { "far": { "type": "http", "url": format!("{}/mcp", server.url) } } });
    m.write("a/.mcp.json", before.clone());
    m.run("a", &["import"]).exits(0);
    assert_contains(&m.run("a", &REPLACE).exits(0).stdout, "run `toolgate login far`");
    assert_eq!(m.read("a/.mcp.json"), before);
}

#[test]
fn a_server_that_is_added_gets_an_entry_and_another_clients_does_not() {
    let m = project_with_two_servers();
    m.adopt("a", "claude-code");
    m.write("a/.cursor/mcp.json", json!({ "mcpServers": { "theirs": m.server("theirs") } }));
    m.run("a", &["import", ".cursor/mcp.json"]).exits(0);
    let new = m.server("new");
    let add =
        ["add", "new", "--", new["command"].as_str().unwrap(), new["args"][0].as_str().unwrap()];
    assert_contains(&m.run("a", &add).exits(0).stdout, "toolgate connect CLIENT --write");

    let said = m.run("a", &["connect", "claude-code", "--write"]).exits(0).stdout;
    assert_contains(&said, "not served to this one:\n  theirs");
    let entries = &m.read("a/.mcp.json")["mcpServers"];
    assert_eq!(keys(entries), ["db", "hr", "new"]);
    assert_eq!(outcome(&m.call("a", &entries["new"], "read", json!({}))), "ok");
    m.run("a", &["disconnect", "claude-code"]).exits(0);
    assert_eq!(keys(&m.read("a/.mcp.json")["mcpServers"]), ["db", "hr"]);
}

#[test]
fn an_unpinned_package_is_named_and_pinning_it_makes_no_other_server() {
    let m = Machine::new();
    let servers = json!({
        "loose": { "command": "npx", "args": ["-y", "@some/server@latest"] },
        "exact": { "command": "uvx", "args": ["other-server==1.2.3"] },
    });
    m.write("a/.mcp.json", json!({ "mcpServers": servers }));
    let said = m.run("a", &["import", "--offline"]).exits(0).stdout;
    assert_contains(&said, "loose: `@some/server@latest` names no exact version");
    assert!(!said.contains("exact: "), "{said}");
    let file = "a/namespaces/loose.toml";
    assert_contains(&m.0.read(file), "trust = \"guarded\"\non_drift = \"pinned\"");
    m.0.write(file, m.0.read(file).replace("latest", "1.0.0"));
    assert_contains(&m.run("a", &REPLACE).exits(0).stdout, "own name:\n  exact\n  loose\n");
}

#[test]
fn a_new_deployment_passes_its_own_checks_without_a_warning() {
    let m = Machine::new();
    m.run("empty", &["init"]).exits(0);
    let mut files = m.server("files");
    files["args"] = json!([m.folder("peers/files")]);
    files["env"]["ALLOWED"] = json!(".");
    m.write("a/.mcp.json", json!({ "mcpServers": { "files": files } }));
    assert_eq!(m.run("a", &["import"]).exits(0).stderr, "");
    m.run("a", &["lock"]).exits(0);
    for folder in ["empty", "a"] {
        m.run(folder, &["check", "--strict"]).exits(0);
        m.run(folder, &["policy", "test", "--strict"]).exits(0);
    }
    // The cases are about the rules: without one, its case fails.
    let baseline = "empty/policies/baseline.toml";
    m.0.write(baseline, m.0.read(baseline).replace("> 0", "> 1"));
    let said = m.run("empty", &["policy", "test"]).exits(1).stdout;
    assert_contains(&said, "a file of credentials is refused: expected deny, got allow");
}

#[test]
fn an_entry_does_not_take_on_the_folder_or_the_denials_of_another_clients_namespace() {
    let m = Machine::new();
    let far = m.0.scripted("far", Transport::Http, "", json!({}));
    let url = format!("http://127.0.0.1:{}/mcp", far.port);
    let servers = json!({ "mcpServers": { "near": m.server("near"), "far": { "url": url }, "same": { "url": url } } });
    let cline = "home/.cline/data/settings/cline_mcp_settings.json";
    m.write("a/.mcp.json", servers.clone());
    m.write(cline, servers.clone());
    m.write("a/.claude/settings.json", json!({ "permissions": { "deny": ["mcp__far__write"] } }));
    m.adopt("a", "claude-code");

    let said = m.run("a", &["connect", "cline", "--write", "--replace"]).exits(0).stdout;
    assert_contains(&said, "near: it runs in whichever folder is open");
    assert_contains(&said, "far: the namespace has `write` in its `exclude`");
    let after = m.read(cline);
    let is_unchanged = |name| after["mcpServers"][name] == servers["mcpServers"][name];
    assert_eq!(["near", "far", "same"].map(is_unchanged), [true, true, false]);
}
