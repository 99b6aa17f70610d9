//! A run goes on after an approval or a crash, and repeats nothing.

use super::{answer_of, calling, run, script, start, steps};
use crate::store::on_both;
use crate::support::*;

fn marks(upstream: &Upstream<'_>) -> Vec<Value> {
    upstream.calls().iter().map(|call| call["json"]["params"]["arguments"]["n"].clone()).collect()
}

#[test]
fn a_run_waits_for_approval_and_goes_on_from_there() {
    on_both(|d| {
        let upstream = d.upstream("a", "trust = 'reviewed'");
        d.agent("x", "tools: a__*");
        script(
            d,
            json!([calling(&[("a__read", json!({ "n": 1 })), ("a__write", json!({ "n": 2 })), ("a__write", json!({ "n": 3 }))]), { "say": "Done." }]),
        );
        let answer = run(d, &[]);
        assert_eq!([&answer["status"], &answer["reason"]], ["suspended", "approval_required"]);
        let resume = || run(d, &["--resume", answer["execution_id"].as_str().unwrap()]);
        assert_eq!(resume()["reason"], "approval_required");
        d.rule_on_request("approve", &[]);
        assert_eq!(steps(&resume(), "state"), ["succeeded", "succeeded", "refused"]);
        d.rule_on_request("reject", &[]);
        let answer = resume();
        assert_contains(answer["steps"][2]["error"].as_str().unwrap(), "approval_rejected");
        assert_eq!(
            (&answer["final_output"], &answer["usage"]["turns"], marks(&upstream)),
            (&json!("Done."), &json!(2), vec![json!(1), json!(2)])
        );
    });
}

#[test]
fn time_that_runs_out_while_a_person_is_asked_only_suspends_the_run() {
    let d = Deployment::new();
    d.configure("approvals.wait = '50s'");
    let _upstream = d.scripted("a", Transport::Http, "trust = 'reviewed'", json!({}));
    d.run(&["lock"]).exits(0);
    d.agent("x", "tools: a__*\nplan: {timeout_ms: 8000}");
    script(&d, json!([calling(&[("a__write", json!({}))]), {}]));
    let answer = run(&d, &[]);
    assert_eq!(answer["reason"], "approval_required");
    d.rule_on_request("approve", &[]);
    assert_eq!(
        steps(&run(&d, &["--resume", answer["execution_id"].as_str().unwrap()]), "state"),
        ["succeeded"]
    );
}

#[test]
fn after_a_crash_an_uncertain_call_stops_the_run_until_it_is_resolved() {
    for (outcome, expected) in [("succeeded", &[1, 2, 3][..]), ("failed", &[1, 2, 2, 3])] {
        let d = Deployment::new();
        // Only the run's own memory then stands against a repeat.
        let upstream = d.scripted(
            "a",
            Transport::Http,
            &format!("{TRUSTED}\nuncertain_for = '0s'"),
            json!({}),
        );
        d.agent("x", "tools: a__*");
        let write = |arguments| calling(&[("a__write", arguments)]);
        script(
            &d,
            json!([
                write(json!({ "n": 1 })),
                write(json!({ "n": 2, "wait": "go" })),
                write(json!({ "n": 3 })),
                {}
            ]),
        );
        let (child, id) = start(&d);
        upstream.wait_for_calls(2);
        drop(child);
        upstream.release("go");
        for _ in 0..2 {
            let answer = run(&d, &["--resume", &id]);
            assert_eq!([&answer["status"], &answer["reason"]], ["suspended", "outcome_uncertain"]);
            d.database().execute("DELETE FROM idempotency_keys", []).unwrap();
        }
        d.run(&["ledger", "resolve", d.ledger()[1]["id"].as_str().unwrap(), "--as", outcome])
            .exits(0);
        assert_eq!(steps(&run(&d, &["--resume", &id]), "state"), ["succeeded"; 3]);
        assert_eq!(marks(&upstream), expected);
    }
}

#[test]
fn a_call_that_ended_just_before_a_crash_gives_its_result_again() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.agent("x", "tools: a__*");
    script(&d, json!([calling(&[("a__write", json!({ "n": 1 }))]), { "fail": "It is down." }]));
    let id = run(&d, &[])["execution_id"].take();
    let governance = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    assert_eq!(
        governance.execute("DELETE FROM checkpoints WHERE place LIKE '%.%'", []).unwrap(),
        1
    );
    assert_eq!(steps(&run(&d, &["--resume", id.as_str().unwrap()]), "output"), [r#"{"n":1}"#]);
    governance.execute("DELETE FROM checkpoints WHERE place LIKE '%.%'", []).unwrap();
    d.run(&["suspend", "tool", "a__write"]).exits(0);
    assert_contains(
        steps(&run(&d, &["--resume", id.as_str().unwrap()]), "output")[0].as_str().unwrap(),
        "took effect",
    );
    assert_eq!(upstream.calls().len(), 1);
}

#[test]
fn a_run_that_is_resumed_while_it_runs_is_taken_over_and_repeats_nothing() {
    let d = Deployment::new();
    d.configure("model.script = 'script.yaml'");
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.agent("x", "tools: a__*");
    script(
        &d,
        json!([
            calling(&[
                ("a__write", json!({ "n": 1, "wait": "go" })),
                ("a__write", json!({ "n": 2 }))
            ]),
            {}
        ]),
    );
    let (first, id) = start(&d);
    upstream.wait_for_calls(1);
    let governance = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    let holder = || {
        governance
            .query_row("SELECT data FROM checkpoints WHERE place = 'holder'", [], |row| {
                row.get::<_, String>(0)
            })
            .unwrap()
    };
    let before = holder();
    std::thread::scope(|scope| {
        let second = scope.spawn(|| run(&d, &["--resume", &id]));
        until("it is taken over", || holder() != before);
        upstream.release("go");
        assert_eq!(steps(&second.join().unwrap(), "state"), ["succeeded"; 2]);
    });
    assert_contains(answer_of(first)["message"].as_str().unwrap(), "resumed elsewhere");
    assert_eq!(marks(&upstream), [1, 2]);
}

#[test]
fn a_write_that_a_helpers_own_deadline_cuts_short_suspends_the_whole_run() {
    let d = Deployment::new();
    let _upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.agent("x", "tools: a__*\nplan: {strategy: hierarchical}");
    d.agent("helper", "tools: a__*\nplan: {timeout_ms: 4000}");
    let warm_up = calling(&[("a__read", json!({})), ("agent__helper", json!({}))]);
    script(
        &d,
        json!([warm_up, { "agent": "helper", "calls": [{ "tool": "a__write", "args": { "wait": "never" } }] }, {}]),
    );
    assert_eq!(run(&d, &[])["reason"], "outcome_uncertain");
}
