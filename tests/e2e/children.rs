//! Upstreams that are child processes.

use crate::support::*;

#[test]
fn a_child_gets_only_a_baseline_and_its_own_variables() {
    let mut d = Deployment::new();
    d.set_env("ANTHROPIC_API_KEY", "not for children");
    d.set_env("HTTPS_PROXY", "http://user:password@127.0.0.1:1");
    d.set_env("NO_PROXY", "localhost");
    d.set_env("REGION", "north-by-northwest");
    d.upstream(
        "a",
        &format!("{TRUSTED}\nmcp.env = {{ WHERE = '${{REGION}}', LEVEL = '${{LEVEL:-low}}' }}"),
    );
    let env: Value =
        serde_json::from_str(text(&d.call("a__read", json!({ "env": true })))).unwrap();
    let path = std::env::var("PATH").unwrap();
    assert_eq!(
        env,
        json!({ "PATH": path, "NO_PROXY": "localhost", "WHERE": "north-by-northwest", "LEVEL": "low" })
    );
}

#[test]
fn a_child_runs_beside_gateway_toml_unless_its_own_file_says_otherwise() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.upstream("b", &format!("{TRUSTED}\nmcp.cwd = '../peers'"));
    for (tool, folder) in [("a__read", ""), ("b__read", "peers")] {
        let mut call = d.command(&["call", tool, "--args", r#"{"cwd":true}"#, "-c"]);
        let stdout = call.arg(d.path("gateway.toml")).current_dir("/").output().unwrap().stdout;
        assert_eq!(
            String::from_utf8(stdout).unwrap().trim(),
            d.path(folder).canonicalize().unwrap().to_str().unwrap()
        );
    }
}

#[test]
fn a_launchers_whole_process_group_ends_even_if_it_ignores_every_hint() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, "", json!({ "stubborn": true }));
    let launcher = format!("trap '' TERM; {} peers/a; true", scripted_binary().display());
    d.namespace("a", format!("mcp.command = ['sh', '-c', {launcher:?}]"));
    let gateway = d.serve();
    gateway.modern().list();
    let grandchild = upstream.starts()[0];
    assert!(is_running(grandchild));
    gateway.stop();
    until("the grandchild ends", || !is_running(grandchild));
}

#[test]
fn a_child_that_is_still_starting_ends_with_the_gateway() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Stdio, "", json!({ "start_when": "never" }));
    let gateway = d.serve();
    let child = eventually("the child starts", || upstream.starts().pop());
    gateway.stop();
    until("the child ends", || !is_running(child));
}

#[test]
fn noise_on_stdout_and_a_flood_on_stderr_do_not_disturb_a_large_reply() {
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'whole'\nmax_tokens = 10_000_000");
    d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        json!({ "banner": "Welcome!\n{\"level\":\"info\",\"id\":2}" }),
    );
    let gateway = d.serve();
    let response = gateway
        .modern()
        .call("a__read", json!({ "stderr": "y".repeat(99), "times": 10_000, "bytes": 5_000_000 }));
    assert_eq!(text(&response).len(), 5_000_000);
    gateway.wait_for_log("Welcome!");
}

#[test]
fn a_child_that_dies_mid_call_is_reported_with_its_last_words_and_restarted() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\nretries = 0");
    let gateway = d.serve();
    let response = gateway
        .modern()
        .call("a__read", json!({ "stderr": "out of cheese", "times": 5000, "exit": 3 }));
    assert_failure(&response, "upstream_unavailable", "a__read");
    assert_contains(text(&response), "exited (exit status: 3); its stderr ends: out of cheese");
    assert!(text(&response).len() < 2000);
    assert_eq!(text(&gateway.modern().call("a__read", json!({}))), "{}");
    assert_eq!(upstream.starts().len(), 2);
}

#[test]
fn a_missing_program_is_named_and_picked_up_once_it_is_there() {
    let d = Deployment::new();
    d.upstream("a", "");
    d.namespace("a", format!("{TRUSTED}\nmcp.command = ['./server', 'peers/a']"));
    let gateway = d.serve();
    let response = gateway.modern().call("a__read", json!({}));
    assert_failure(&response, "upstream_unavailable", "a__read");
    assert_contains(text(&response), "server` was not found; install it");

    std::os::unix::fs::symlink(scripted_binary(), d.path("server")).unwrap();
    until("it comes up by itself", || gateway.readiness()["namespaces"][0]["state"] == "up");
    assert_eq!(text(&gateway.modern().call("a__read", json!({}))), "{}");
}

#[test]
fn a_start_that_takes_too_long_is_given_up_and_says_so() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, "start_timeout = '100ms'", json!({ "start_when": "never" }));
    assert_contains(&d.run(&["lock"]).exits(1).stdout, "did not finish its handshake within 100ms");
}

#[test]
fn fifty_clients_share_one_process_and_one_handshake() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let pending: Vec<_> =
        (0..50).map(|n| gateway.legacy().start_call("a__read", json!({ "n": n }))).collect();
    for (n, call) in pending.into_iter().enumerate() {
        assert_eq!(text(&call.response().json()), json!({ "n": n }).to_string());
    }
    assert_eq!((upstream.starts().len(), upstream.received("initialize").len()), (1, 1));
}

#[test]
fn each_childs_era_is_detected_however_it_meets_the_probe() {
    let d = Deployment::new();
    d.upstream("legacy", "");
    d.scripted("modern", Transport::Stdio, "", json!({ "modern": true }));
    d.scripted("probe-fatal", Transport::Stdio, "", json!({ "probe": "exit" }));
    d.scripted("probe-ignored", Transport::Stdio, "", json!({ "probe": "silent" }));
    let told = d.upstream("told", "mcp.protocol = '2024-11-05'");
    let spoken = ["2025-11-25", "2026-07-28", "2025-11-25", "2025-11-25", "2024-11-05"];
    assert_eq!(
        each(d.tools()["namespaces"].as_array().unwrap(), "detail"),
        spoken.map(|v| format!("MCP {v} over stdio"))
    );
    assert!(told.received("server/discover").is_empty());
}

#[test]
fn a_modern_child_that_is_slow_to_start_is_not_taken_for_a_legacy_one() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, "", json!({ "modern": true }));
    // Holds back the probe until the gateway has lost patience and sent `initialize` as well.
    let launcher = format!(
        r#"read -r a; read -r b; {{ printf '%s\n' "$a" "$b"; cat; }} | {} peers/a"#,
        scripted_binary().display()
    );
    d.namespace("a", format!("mcp.command = ['sh', '-c', {launcher:?}]"));
    assert_eq!(d.tools()["namespaces"][0]["detail"], "MCP 2026-07-28 over stdio");
}

#[test]
fn a_child_that_hangs_is_replaced_and_one_that_only_missed_a_call_is_kept() {
    let d = Deployment::new();
    let upstream = d.upstream("a", &format!("{TRUSTED}\ntimeout = '1s'\nstart_timeout = '3s'"));
    let gateway = d.serve();
    let call = |arguments| outcome(&gateway.modern().call("a__read", arguments)).to_owned();
    until("it is up", || call(json!({})) == "ok");
    let first = upstream.starts()[0];
    assert_eq!(call(json!({ "wait": "never" })), "tool_timeout");
    until("it is pinged", || !upstream.received("ping").is_empty());
    assert_eq!((call(json!({})), upstream.starts()), ("ok".into(), vec![first]));

    signal(first, Signal::STOP);
    assert_eq!(call(json!({})), "tool_timeout");
    until("it is ended", || !is_running(first));
    until("another answers", || call(json!({})) == "ok");
}

#[test]
fn a_killed_gateway_takes_its_programs_and_servers_along() {
    let d = Deployment::new();
    let server = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "stubborn": true }));
    d.write("slow.sh", "trap '' TERM\nsleep 600 &\necho $$ $! > draft && mv draft pids\nwait");
    d.namespace(
        "c",
        format!("{TRUSTED}\ntimeout = '600s'\n[command.tools]\nslow.argv = ['sh', 'slow.sh']"),
    );
    let gateway = d.serve();
    gateway.modern().list();
    let _running = gateway.modern().start_call("c__slow", json!({}));
    until("the program has begun", || d.path("pids").exists());
    let mut pids =
        Vec::from_iter(d.read("pids").split_whitespace().map(|pid| pid.parse::<u32>().unwrap()));
    pids.extend(server.starts());
    assert!(pids.len() == 3 && pids.iter().copied().all(is_running));
    signal(gateway.process.0.id(), Signal::KILL);
    until("all have ended", || !pids.iter().copied().any(is_running));
}
