//! Upstreams that start on first use and stop when idle. The times are tested on a paused clock.

use crate::support::*;

#[test]
fn twenty_pinned_servers_start_nothing_until_one_is_called() {
    let d = Deployment::new();
    d.configure("lazy = true");
    let upstreams: Vec<_> = (0..20).map(|n| d.upstream(&format!("n{n}"), TRUSTED)).collect();
    assert_eq!(names(&d.serve().modern().list()).len(), 40);
    let started = || upstreams.iter().map(|upstream| upstream.starts().len()).sum::<usize>() - 20;

    let gateway = d.serve();
    assert_eq!(names(&gateway.legacy().list()).len(), 40);
    assert_eq!(outcome(&gateway.modern().call("n3__nothing", json!({}))), "unknown");
    let readiness = gateway.readiness();
    assert_eq!(
        (&readiness["status"], &readiness["namespaces"][0]["state"], started()),
        (&json!("ready"), &json!("idle"), 0)
    );
    let calls = [(); 4].map(|()| gateway.modern().start_call("n3__write", json!({})));
    assert_eq!(calls.map(|call| outcome(&call.response().json())), ["ok"; 4]);
    assert_eq!((upstreams[3].starts().len(), started()), (2, 1));
    assert_eq!(each(d.tools()["namespaces"].as_array().unwrap(), "state"), ["up"; 20]);
}

#[test]
fn an_idle_server_is_stopped_and_held_to_its_pins_when_it_starts_again() {
    let d = Deployment::new();
    let upstream = d.upstream("a", "trust = 'trusted'\nlazy = true\nidle_timeout = '200ms'");
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    until("the child ends", || upstream.starts().into_iter().all(|pid| !is_running(pid)));
    assert_eq!(gateway.readiness()["namespaces"][0]["state"], "idle");

    upstream.set_script(json!({ "tools": [tool("read", json!({})), tool("write", json!({}))] }));
    assert_failure(&gateway.modern().call("a__read", json!({})), "schema_changed", "a__read");
    assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok");
    assert_eq!(upstream.calls().len(), 2);
}
