//! Calls whose end the gateway has not seen.

use super::*;

/// Starts a write of `asked` to `work/a`, which the upstream never answers.
fn hanging(d: &Deployment, gateway: &Gateway) -> Pending {
    let arguments = json!({ "path": d.path("work/a"), "content": "asked", "wait": "go" });
    gateway.modern().in_run("job").start_call("a__write", arguments)
}

#[test]
fn after_a_crash_only_what_the_call_asked_for_is_taken_back() {
    for (written, expected, status) in [("asked", "original", 0), ("user", "user", 1)] {
        let d = deployment(&[("a", "original")]);
        let upstream = d.upstream("a", TRUSTED);
        let gateway = d.serve();
        let _pending = hanging(&d, &gateway);
        upstream.wait_for_calls(1);
        let started = d.ledger().remove(0);
        assert_eq!(started["state"], "started");
        assert_eq!(started["files"][0]["before"]["hash"], hash("original"));
        assert_contains(&undo(&d, "job").exits(1).stdout, "calls that have not ended");

        d.write("work/a", written);
        drop(gateway);
        assert_eq!(d.ledger()[0]["state"], "uncertain");
        undo(&d, "job").exits(status);
        assert_eq!(d.read("work/a"), expected);
    }
}

#[test]
fn a_write_that_lands_after_its_timeout_is_undone() {
    let d = deployment(&[("a", "original")]);
    d.upstream("a", &format!("{TRUSTED}\ntools.write.timeout = '200ms'"));
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("a__read", json!({}))), "ok");
    let response = hanging(&d, &gateway).response().json();
    assert_eq!(outcome(&response), "outcome_uncertain");
    d.write("work/a", "asked");
    undo(&d, "job").exits(0);
    assert_eq!(d.read("work/a"), "original");
}
