//! The configuration's files, and the lock.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::process::Command;

use super::assert_no_start;
use crate::support::*;

const DENY: &str = "[[rule]]\nid = 'r'\ntools = ['a__write']\naction = 'deny'";
const ACCEPT: &str = "`toolgate accept files`";

#[test]
fn lost_policies_keep_their_rules_in_force_and_stop_a_start_until_that_is_accepted() {
    let losses: [fn(&Deployment); 5] = [
        |d| fs::rename(d.path("policies"), d.path("policies.old")).unwrap(),
        |d| fs::write(d.path("policies/policy.toml"), "").unwrap(),
        |d| fs::write(d.path("policies/policy.toml"), "\u{feff} \r\n").unwrap(),
        |d| {
            ["policy", "other"]
                .iter()
                .for_each(|name| fs::remove_file(d.path(&format!("policies/{name}.toml"))).unwrap())
        },
        // As a volume that is not mounted leaves it.
        |d| {
            fs::rename(d.path("policies"), d.path("policies.old"))
                .and_then(|()| fs::create_dir(d.path("policies")))
                .unwrap()
        },
    ];
    for lose in losses {
        let d = Deployment::new();
        let upstream = d.upstream("a", TRUSTED);
        d.policy(DENY);
        d.write("policies/other.toml", "[[limit]]\nid = 'l'\nrate = '900/s'");
        let gateway = d.serve();
        lose(&d);
        gateway.wait_for_log(ACCEPT);
        assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "unknown");
        assert_no_start(&d, ACCEPT);
        assert_contains(&d.run(&["check"]).exits(1).stdout, ACCEPT);
        assert!(upstream.calls().is_empty());

        d.run(&["accept", "files", "--by", "ann"]).exits(0);
        until("the gateway follows", || {
            outcome(&gateway.modern().call("a__write", json!({}))) == "ok"
        });
        assert_eq!(d.events("loss_accepted", 1)[0]["by"], "operator:ann");
    }
}

#[test]
fn the_only_policy_file_is_missed_however_its_place_is_taken() {
    let losses: [fn(&Deployment); 3] = [
        |d| {
            fs::remove_dir_all(d.path("policies")).unwrap();
            fs::create_dir(d.path("policies")).unwrap();
        },
        |d| {
            fs::rename(d.path("policies"), d.path("policies.old")).unwrap();
            d.write("policies/new.toml", "");
        },
        |d| {
            fs::remove_file(d.path("policies/policy.toml")).unwrap();
            fs::create_dir(d.path("policies/policy.toml")).unwrap();
        },
    ];
    for lose in losses {
        let d = Deployment::new();
        d.upstream("a", TRUSTED);
        d.policy(DENY);
        d.tools();
        lose(&d);
        assert_no_start(&d, ACCEPT);
    }
}

#[test]
fn a_running_gateway_misses_a_file_even_if_its_list_of_them_is_gone() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy(DENY);
    let gateway = d.serve();
    let files = fs::read_dir(d.path(".toolgate")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "json")) {
        fs::remove_file(file).unwrap();
    }
    d.write("policies/policy.toml", "");
    gateway.wait_for_log(ACCEPT);
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "unknown");
}

#[test]
fn a_folder_that_comes_back_needs_no_command_and_a_dangling_link_is_always_an_error() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    symlink("elsewhere", d.path("policies")).unwrap();
    assert_no_start(&d, "a link that leads nowhere");
    d.write("elsewhere/policy.toml", DENY);
    let gateway = d.serve();
    fs::rename(d.path("namespaces"), d.path("away")).unwrap();
    gateway.wait_for_log(ACCEPT);
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    fs::rename(d.path("away"), d.path("namespaces")).unwrap();
    until("the failure is forgotten", || gateway.readiness()["reload_failure"].is_null());
}

#[test]
fn what_is_plainly_meant_is_no_loss() {
    let d = Deployment::new();
    d.write("gateway.toml", "");
    d.upstream("a", TRUSTED);
    let write = || outcome(&d.run(&["call", "a__write", "--json"]).json());
    assert_eq!([write(), write()], ["ok", "ok"]);
    d.policy(DENY);
    d.run(&["call", "a__read"]).exits(0);
    d.policy("# Off for now.");
    assert_eq!(write(), "ok");
    d.policy(DENY);
    d.run(&["call", "a__read"]).exits(0);
    fs::remove_file(d.path("policies/policy.toml")).unwrap();
    assert_eq!(write(), "ok");
    assert_contains(&d.run(&["accept", "files"]).exits(0).stdout, "nothing was changed");
}

#[test]
fn an_emptied_main_file_lets_no_stranger_in_wherever_the_state_is() {
    for (state, emptied) in
        [("", ""), ("state = 'elsewhere'", ""), ("", "# Cut short after its first line.\n")]
    {
        let d = Deployment::new();
        d.configure(&format!("{state}\n{ANN_AND_BOB}"));
        d.upstream("a", TRUSTED);
        let gateway = d.serve();
        d.write("gateway.toml", emptied);
        gateway.wait_for_log("the file is empty, and had settings");
        assert_eq!(["", "ann-key"].map(|key| gateway.status_with(key)), [401, 200]);
        assert_no_start(&d, "had settings");
        // It would go to a store that the gateway does not read.
        d.run(&["suspend", "namespace", "a"]).exits(1);
        gateway.stop();
        d.write("gateway.toml", "lazy = false");
        d.run(&["call", "a__write"]).exits(0);
    }
}

#[test]
fn a_state_folder_elsewhere_that_is_gone_stops_a_start() {
    let d = Deployment::new();
    d.configure("state = 'volume/state'");
    d.upstream("a", TRUSTED);
    d.run(&["suspend", "namespace", "a"]).exits(0);
    d.tools();
    fs::rename(d.path("volume"), d.path("unmounted")).unwrap();
    assert_no_start(&d, ACCEPT);
    d.run(&["accept", "files"]).exits(0);
    d.run(&["call", "a__write"]).exits(0);
}

#[test]
fn an_empty_secret_file_takes_its_namespace_down() {
    let d = Deployment::new();
    d.write("namespaces/token", "\n");
    let upstream = d.upstream("a", &format!("{TRUSTED}\nmcp.env.TOKEN = '${{file:token}}'"));
    assert_contains(text(&d.call("a__write", json!({}))), "`token` is empty");
    assert!(upstream.starts().is_empty());
}

#[test]
fn a_lost_lock_pins_nothing_that_was_withheld() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.tools();
    upstream.set_script(json!({ "tools": [tool("write", json!({ "title": "Changed" }))] }));

    d.write("gateway.lock", "");
    assert_no_start(&d, "it is empty");
    fs::remove_file(d.path("gateway.lock")).unwrap();
    assert_no_start(&d, "run `toolgate lock`");
    d.write("gateway.lock", r#"{"version": 1, "namespaces": {}}"#);
    assert_eq!(outcome(&d.call("a__write", json!({}))), "schema_changed");
    assert_contains(&d.run(&["check"]).exits(1).stdout, "run `toolgate lock`");
    assert!(upstream.calls().is_empty());

    d.run(&["lock"]).exits(0);
    assert_eq!(outcome(&d.call("a__write", json!({}))), "ok");
}

#[test]
fn a_lock_that_is_lost_while_serving_costs_no_pin() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    gateway.modern().list();
    d.write("gateway.lock", "");
    gateway.wait_for_log("keeping the earlier pins");
    fs::remove_file(d.path("gateway.lock")).unwrap();
    d.upstream("b", TRUSTED);
    until("both are served", || names(&gateway.modern().list()).len() == 4);
    d.run(&["lock", "--check"]).exits(0);
}

#[test]
fn a_gateway_that_will_not_start_takes_no_connection_meanwhile() {
    let d = Deployment::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    d.write("gateway.toml", format!("listen = '{address}'"));
    // The gateway waits on this pipe as it reads its lock, which then turns out to be empty.
    assert!(Command::new("mkfifo").arg(d.path("gateway.lock")).status().unwrap().success());
    let mut gateway = Process(d.command(&["serve"]).spawn().unwrap());
    let pipe = fs::File::options().write(true).open(d.path("gateway.lock")).unwrap();
    assert!(TcpStream::connect(address).is_err());
    drop(pipe);
    assert_eq!(gateway.0.wait().unwrap().code(), Some(1));
}
