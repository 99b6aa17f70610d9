//! Changed files in a running gateway.

use std::os::unix::fs::symlink;

use crate::support::*;

fn deny(tool: &str) -> String {
    format!("[[rule]]\nid = 'r'\ntools = ['{tool}']\naction = 'deny'")
}

#[track_caller]
fn until_listed(client: &Client, tools: &[&str]) {
    until(&format!("the list is {tools:?}"), || names(&client.list()) == tools);
}

#[test]
fn a_policy_takes_effect_however_it_is_saved() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let client = gateway.modern();
    d.policy(&deny("a__read"));
    until_listed(&client, &["a__write"]);
    std::fs::write(d.path("policies/policy.toml"), deny("a__write")).unwrap();
    until_listed(&client, &["a__read"]);
    std::fs::remove_file(d.path("policies/policy.toml")).unwrap();
    until_listed(&client, &["a__read", "a__write"]);

    // As Kubernetes mounts and updates a ConfigMap.
    for (version, denied, left) in [("..1", "a__read", "a__write"), ("..2", "a__write", "a__read")]
    {
        d.write(&format!("policies/{version}/mounted.toml"), deny(denied));
        symlink(version, d.path("policies/..next")).unwrap();
        std::fs::rename(d.path("policies/..next"), d.path("policies/..data")).unwrap();
        let _ = symlink("..data/mounted.toml", d.path("policies/mounted.toml"));
        until_listed(&client, &[left]);
    }
    let hashes = each(&d.events("reloaded", 5), "policy_hash");
    assert!(hashes[0] == hashes[3] && hashes[0] != hashes[1]);
    assert_eq!(upstream.starts().len(), 1);
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn a_broken_file_changes_nothing_and_says_so_until_it_is_mended() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy(&deny("a__read"));
    let gateway = d.serve();
    d.policy(&deny("a__write").replace("action", "acton"));
    gateway.wait_for_log("NOT RELOADED");
    assert_contains(
        d.events("reload_failed", 1)[0]["problem"].as_str().unwrap(),
        "policy.toml:4: unknown key `acton`",
    );
    assert_contains(gateway.readiness()["reload_failure"].as_str().unwrap(), "acton");
    assert_eq!(names(&gateway.modern().list()), ["a__write"]);
    d.policy(&deny("a__write"));
    until_listed(&gateway.modern(), &["a__read"]);
    until("the failure is forgotten", || gateway.readiness()["reload_failure"].is_null());
}

#[test]
fn only_a_changed_upstream_restarts_and_its_running_calls_finish() {
    let d = Deployment::new();
    let (changed, same) = (d.upstream("a", TRUSTED), d.upstream("b", TRUSTED));
    let gateway = d.serve();
    gateway.modern().list();
    let running = gateway.modern().start_call("a__write", json!({ "wait": "go" }));
    changed.wait_for_calls(1);
    d.upstream("b", "trust = 'reviewed'\ntimeout = '9s'");
    d.upstream("a", "trust = 'trusted'\nmcp.env.MODE = 'new'");
    until("the new process answers", || {
        text(&gateway.modern().call("a__read", json!({ "env": true }))).contains("MODE")
    });
    assert_eq!(outcome(&gateway.modern().call("b__write", json!({}))), "approval_required");
    let old = changed.starts()[0];
    assert!(is_running(old));
    changed.release("go");
    assert_eq!(outcome(&running.response().json()), "ok");
    until("the old process ends", || !is_running(old));
    assert_eq!((changed.starts().len(), same.starts().len()), (2, 1));

    std::fs::remove_file(d.path("namespaces/b.toml")).unwrap();
    d.upstream("c", TRUSTED);
    until_listed(&gateway.modern(), &["a__read", "a__write", "c__read", "c__write"]);
    until("the removed upstream ends", || !is_running(same.starts()[0]));
}

#[test]
fn only_clients_whose_view_changed_are_told() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    let [mut ann, mut bob] = ["ann-key", "bob-key"].map(|key| {
        gateway.modern().with_key(key).initialized("2025-11-25").http("GET", &[], "").response()
    });
    d.policy(&(deny("a__read") + "\nprincipals = ['ann']"));
    assert_eq!(ann.next_event().unwrap()["method"], "notifications/tools/list_changed");
    gateway.stop();
    assert_eq!(bob.next_event(), None);
}

#[test]
fn sighup_reads_secret_files_again_and_a_removed_key_stops_working() {
    let d = Deployment::new();
    d.write("key", "first-key");
    d.configure("principals.ci.key = '${file:key}'");
    let gateway = d.serve();
    let status =
        |key| gateway.modern().with_key(key).send("tools/list", json!({}), &[]).response().status;
    assert_eq!(["first-key", "second-key"].map(status), [200, 401]);
    d.write("key", "second-key");
    signal(gateway.process.0.id(), Signal::HUP);
    d.events("reloaded", 1);
    assert_eq!(["first-key", "second-key"].map(status), [401, 200]);
}
