//! Rates, caps, budgets and loops. How they refill is tested on a paused clock, in the engine.

use crate::support::*;

fn passes(client: &Client, tool: &str) -> bool {
    outcome(&client.call(tool, json!({}))) == "ok"
}

#[test]
fn a_rate_refuses_with_a_wait_and_only_tool_calls_spend_it() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'slow'\ntools = ['a__read']\nrate = '24req/day'\nburst = 2");
    let gateway = d.serve();
    (0..3).for_each(|_| drop(gateway.legacy().list()));
    let client = gateway.legacy();
    assert!(passes(&client, "a__read") && passes(&client, "a__read"));
    let refusal = client.call("a__read", json!({}));
    let id = assert_failure(&refusal, "rate_limited", "a__read");
    let (_, wait) =
        text(&refusal).split_once("Limit slow (24/day) is used up. Try again in ").unwrap();
    assert!((3000..=3600).contains(&wait.trim_end_matches(" s.").parse().unwrap()), "{wait}");
    assert_eq!((d.entry(&id)["limit"].as_str(), upstream.calls().len()), (Some("slow"), 2));
    assert!(passes(&client, "a__write"));
    d.age("counters", 60);
    assert!(passes(&client, "a__read") && !passes(&client, "a__read"));
}

#[test]
fn per_says_who_shares_an_allowance() {
    // After Ann's read in run 1: her write, her read in run 2, and Bob's read in his run 1.
    for (per, expected) in [
        ("", [false, false, true]),
        ("per = 'all'", [false, false, false]),
        ("per = 'run'", [false, true, true]),
        ("per = 'tool'", [true, false, false]),
        ("per = ['principal', 'tool']", [true, false, true]),
    ] {
        let d = Deployment::new();
        d.configure(ANN_AND_BOB);
        d.upstream("a", TRUSTED);
        d.policy(&format!("[[limit]]\nid = 'l'\nrate = '1/day'\n{per}"));
        let gateway = d.serve();
        let call = |(key, run, tool)| passes(&gateway.modern().with_key(key).in_run(run), tool);
        assert!(call(("ann-key", "1", "a__read")));
        let others = [
            ("ann-key", "1", "a__write"),
            ("ann-key", "2", "a__read"),
            ("bob-key", "1", "a__read"),
        ];
        assert_eq!(others.map(call), expected, "{per}");
    }
}

#[test]
fn a_long_rate_holds_across_processes_and_restarts() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'l'\nrate = '10/day'");
    let gateways = [d.serve(), d.serve(), d.serve()];
    let racing: Vec<_> = gateways
        .iter()
        .cycle()
        .take(30)
        .map(|g| g.modern().start_call("a__read", json!({})))
        .collect();
    let outcomes: Vec<_> =
        racing.into_iter().map(|call| outcome(&call.response().json())).collect();
    assert_eq!(outcomes.iter().filter(|outcome| *outcome == "rate_limited").count(), 20);
    drop(gateways);
    assert_eq!(outcome(&d.call("a__read", json!({}))), "rate_limited");
    assert_eq!(upstream.calls().len(), 10);
}

#[test]
fn a_refused_call_spends_nothing() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'reviewed'");
    d.policy(
        "[[rule]]\nid = 'r'\naction = 'deny'\nwhen = 'has(args.bad)'\n\
         [[limit]]\nid = 'all'\nrate = '3/day'\n\
         [[limit]]\nid = 'short'\nrate = '1/59s'\nburst = 3\n\
         [[limit]]\nid = 'run'\nmax_calls = 1",
    );
    let gateway = d.serve();
    let call = |run, tool, arguments| outcome(&gateway.modern().in_run(run).call(tool, arguments));
    assert_eq!(call("1", "a__read", json!({})), "ok");
    for _ in 0..4 {
        assert_eq!(call("1", "a__read", json!({})), "budget_exhausted");
        assert_eq!(call("2", "a__read", json!({ "bad": 1 })), "policy_denied");
        assert_eq!(call("2", "a__read", json!([1])), "args_invalid");
        assert_eq!(call("2", "a__write", json!({})), "approval_required");
    }
    // Nor does it use up its approval.
    d.rule_on_request("approve", &[]);
    assert_eq!(call("1", "a__write", json!({})), "budget_exhausted");
    assert_eq!(call("2", "a__write", json!({})), "ok");
    assert_eq!(
        [call("3", "a__read", json!({})), call("4", "a__read", json!({}))],
        ["ok", "rate_limited"]
    );
}

#[test]
fn a_concurrency_cap_frees_its_place_however_a_call_ends() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'l'\nconcurrency = 2");
    let gateway = d.serve();
    let [finishing, abandoned] =
        ["go", "never"].map(|file| gateway.modern().start_call("a__read", json!({ "wait": file })));
    upstream.wait_for_calls(2);
    assert_contains(
        text(&gateway.modern().call("a__read", json!({}))),
        "Limit l (2 at once) is reached",
    );
    drop(abandoned);
    until("the cancelled call's place is free", || passes(&gateway.modern(), "a__read"));
    let _another = gateway.modern().start_call("a__read", json!({ "wait": "never" }));
    upstream.wait_for_calls(4);
    upstream.release("go");
    finishing.response();
    assert!(passes(&gateway.modern(), "a__read"));
}

#[test]
fn a_runs_budgets_outlast_the_process() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'calls'\ntools = 'a__read'\nmax_calls = 2\n[[limit]]\nid = 'time'\ntools = 'a__write'\nmax_duration = '1h'");
    let call = |tool, run| outcome(&d.run(&["call", tool, "--json", "--run", run]).json());
    assert_eq!(
        ["1", "1", "1", "2"].map(|run| call("a__read", run)),
        ["ok", "ok", "budget_exhausted", "ok"]
    );
    assert_eq!(call("a__write", "1"), "ok");
    d.age("counters", 59);
    assert_eq!(call("a__write", "1"), "ok");
    d.age("counters", 2);
    assert_eq!(["1", "2"].map(|run| call("a__write", run)), ["budget_exhausted", "ok"]);
}

#[test]
fn the_same_call_with_the_same_outcome_is_a_loop_and_polling_is_not() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[limit]]\nid = 'l'\nmax_repeats = 3");
    let gateway = d.serve();
    let client = gateway.legacy();
    let five_times =
        |arguments: Value| [(); 5].map(|()| outcome(&client.call("a__read", arguments.clone())));
    assert_eq!(five_times(json!({ "count": true })), ["ok"; 5]);
    assert_eq!(five_times(json!({ "n": 1 })), ["ok", "ok", "ok", "loop_detected", "loop_detected"]);
    assert_eq!(five_times(json!({ "error": "no" }))[2..4], ["tool_error", "loop_detected"]);
    assert_eq!(outcome(&client.call("a__read", json!({ "n": 2 }))), "ok");
    assert_eq!(outcome(&gateway.legacy().call("a__read", json!({ "n": 1 }))), "ok", "another run");
}

#[test]
fn a_call_that_is_never_sent_spends_no_approval_and_no_allowance() {
    let redis = Redis::new();
    for store in [
        Some(String::new()),
        redis.as_ref().map(|redis| format!("store.redis = '{}'", redis.url())),
    ]
    .into_iter()
    .flatten()
    {
        let d = Deployment::new();
        d.configure(&store);
        let mut upstream =
            d.scripted("a", Transport::Http, "trust = 'reviewed'\nretries = 0", json!({}));
        d.policy("[[limit]]\nid = 'one'\nrate = '1/day'\nmax_calls = 1");
        d.run(&["lock"]).exits(0);
        let write = || outcome(&d.run(&["call", "a__write", "--json", "--run", "r"]).json());
        assert_eq!(write(), "approval_required");
        d.rule_on_request("approve", &[]);
        upstream.stop();
        assert_eq!(write(), "upstream_unavailable");
        upstream.start();
        assert_eq!([write(), write()], ["ok", "approval_required"]);
        assert_eq!(outcome(&d.call("a__read", json!({}))), "rate_limited");
    }
}

#[test]
fn nor_does_one_that_the_ledger_turns_away() {
    let d = Deployment::new();
    d.upstream("a", "trust = 'reviewed'");
    d.policy("[[limit]]\nid = 'one'\nrate = '1/day'");
    let gateway = d.serve();
    let write = || outcome(&gateway.modern().call("a__write", json!({})));
    assert_eq!(write(), "approval_required");
    d.rule_on_request("approve", &[]);
    d.ledger_of(1);
    let failing =
        "CREATE TRIGGER failing BEFORE INSERT ON entries BEGIN SELECT RAISE(FAIL, 'no room'); END";
    d.database().execute_batch(failing).unwrap();
    assert_eq!(write(), "ledger_unavailable");
    d.database().execute_batch("DROP TRIGGER failing").unwrap();
    until("it is ready", || gateway.readiness()["status"] == "ready");
    assert_eq!(write(), "ok");
}
