//! What a store promises, asked of SQLite and of PostgreSQL alike.

mod filters;

use crate::support::*;

pub fn on_both(test: impl Fn(&Deployment)) {
    test(&Deployment::new());
    if let Some(postgres) = Postgres::new() {
        eprintln!("on PostgreSQL");
        test(&Deployment::sharing(&postgres.url(), None));
    }
}

/// With both kinds of database, and then with Redis too.
fn on_all(test: impl Fn(&Deployment)) {
    on_both(&test);
    if let Some((postgres, redis)) = Postgres::new().zip(Redis::new()) {
        eprintln!("with Redis");
        test(&Deployment::sharing(&postgres.url(), Some(&redis.url())));
    }
}

#[test]
fn pruning_keeps_an_uncertain_call_whole_and_removes_all_around_it() {
    on_both(|d| {
        let fault = json!({ "fault": { "exit": 1, "first": 1 } });
        let upstream = d.scripted("a", Transport::Stdio, TRUSTED, fault);
        let write = || d.call("a__write", json!({ "path": "kept" }));
        let id = assert_failure(&write(), "outcome_uncertain", "a__write");
        for _ in 0..2 {
            d.call("a__read", json!({}));
            let said = d.run(&["ledger", "prune", "--before", "0s"]).exits(0).stdout;
            assert_contains(&said, "1 uncertain call is kept");
            let left = d.ledger();
            assert_eq!(each(&left, "id"), [&*id]);
            assert_eq!(each(&left, "arguments"), [json!({ "path": "kept" })]);
            d.run(&["ledger", "verify"]).exits(0);
        }
        assert_contains(text(&write()), &id);
        assert_eq!(upstream.calls().len(), 3);
        d.run(&["ledger", "resolve", &id, "--as", "failed"]).exits(0);
        assert_eq!(outcome(&write()), "ok");
    });
}

#[test]
fn a_loop_is_counted_exactly_among_new_calls_and_across_a_restart() {
    on_both(|d| {
        d.policy("[[limit]]\nid = 'loops'\nmax_repeats = 3");
        d.upstream("a", TRUSTED);
        let call = |gateway: &Gateway, n: u32| {
            outcome(&gateway.modern().in_run("r").call("a__read", json!({ "n": n })))
        };
        let first = d.serve();
        let outcomes = [1, 2, 3, 3, 3, 3].map(|n| call(&first, n));
        assert_eq!(outcomes, ["ok", "ok", "ok", "ok", "ok", "loop_detected"]);
        let second = d.serve();
        assert_eq!(call(&second, 3), "loop_detected");
        // This progress is stored in the background, or at the latest as the gateway stops.
        assert_eq!(call(&first, 4), "ok");
        first.stop();
        assert_eq!(call(&second, 3), "ok");
    });
}

#[test]
fn a_loop_is_caught_though_each_round_has_a_process_of_its_own() {
    on_both(|d| {
        d.policy("[[limit]]\nid = 'loops'\nmax_repeats = 2\nwindow = '10m'");
        d.upstream("a", TRUSTED);
        let round = || {
            let gateway = d.serve();
            let client = gateway.modern().in_run("r");
            let outcomes = [1, 2].map(|n| outcome(&client.call("a__read", json!({ "n": n }))));
            gateway.stop();
            outcomes
        };
        let rounds = [(); 5].map(|()| round());
        assert_eq!(rounds[1], ["ok"; 2]);
        assert_eq!(rounds[4], ["loop_detected"; 2]);
    });
}

#[test]
fn processes_that_write_at_once_count_a_runs_steps_together_and_the_ledger_verifies() {
    on_both(|d| {
        let _upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
        let gateways = [d.serve(), d.serve()];
        std::thread::scope(|scope| {
            for (caller, client) in gateways
                .iter()
                .flat_map(|gateway| vec![gateway.modern().in_run("r"); 4])
                .enumerate()
            {
                scope.spawn(move || {
                    for (n, tool) in ["a__read", "a__write"].repeat(10).into_iter().enumerate() {
                        assert_eq!(
                            outcome(&client.call(tool, json!({ "caller": caller, "n": n }))),
                            "ok"
                        );
                    }
                });
            }
        });
        let calls = d.ledger_of(160);
        let mut steps = Vec::from_iter(calls.iter().map(|call| call["step"].as_u64().unwrap()));
        steps.sort_unstable();
        assert_eq!(steps, Vec::from_iter(1..=160));
        assert!(
            calls
                .iter()
                .all(|call| call["state"] == "succeeded" && call["arguments"]["n"].is_u64())
        );
        let head = d.run(&["ledger", "head"]).exits(0).stdout;
        d.run(&["call", "later"]);
        d.run(&["ledger", "verify", "--head", &head]).exits(0);
    });
}

#[test]
fn any_text_is_recorded_and_found_again() {
    on_both(|d| {
        let (gateway, names) = (d.serve(), ["nul\0\u{1}0", "'; DROP TABLE entries; --", "é.\\(?1"]);
        names.iter().for_each(|name| drop(gateway.legacy().call(name, json!({ "text": name }))));
        let calls = d.ledger_of(3);
        assert_eq!(each(&calls, "tool"), names);
        assert_eq!(calls[0]["arguments"]["text"], names[0]);
        for (glob, count) in
            [(names[1], 1), ("é.\\(*", 1), ("[^n]*", 2), ("?[a-z]l*", 1), ("[n", 0), ("n.*", 0)]
        {
            assert_eq!(
                d.run(&["ledger", "list", "--json", "--tool", glob]).exits(0).json_lines().len(),
                count,
                "{glob}"
            );
        }
        d.run(&["ledger", "verify"]).exits(0);
    });
}

#[test]
fn an_idempotency_key_runs_its_call_once_among_processes() {
    on_both(|d| {
        let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
        let (gateways, arguments) =
            ([d.serve(), d.serve()], json!({ "wait": "go", "count": true }));
        let pending = [0, 1, 0, 1].map(|n| {
            gateways[n].modern().in_run("r").start_keyed("a__write", arguments.clone(), "k")
        });
        upstream.wait_for_calls(1);
        upstream.release("go");
        assert_eq!(pending.map(|call| text(&call.response().json()).to_owned()), ["0"; 4]);
        assert_eq!(
            outcome(&gateways[1].modern().in_run("r").call_keyed("a__write", json!({}), "k")),
            "args_invalid"
        );
        assert_eq!(upstream.calls().len(), 1);
        assert_eq!(
            d.ledger_of(5).iter().map(|call| call["step"].as_u64().unwrap()).sum::<u64>(),
            15
        );
    });
}

#[test]
fn a_doubt_stops_the_same_call_everywhere_and_pruning_too_until_it_is_resolved() {
    on_both(|d| {
        let upstream = d.scripted(
            "a",
            Transport::Stdio,
            TRUSTED,
            json!({ "fault": { "exit": 1, "first": 1 } }),
        );
        let [one, other] = [d.serve(), d.serve()];
        let id = assert_failure(
            &one.modern().call("a__write", json!({})),
            "outcome_uncertain",
            "a__write",
        );
        assert_contains(text(&other.modern().call("a__write", json!({}))), &id);
        assert_eq!((upstream.calls().len(), other.metric("uncertain_calls")), (1, Some(1.0)));
        let prune = || d.run(&["ledger", "prune", "--before", "0s", "--json"]).exits(0).json();
        assert_eq!(prune()["stopped_at"], *id);
        d.run(&["ledger", "resolve", &id, "--as", "failed"]).exits(0);
        assert_eq!(d.entry(&id)["state"], "failed");
        assert_eq!(outcome(&other.modern().call("a__write", json!({}))), "ok");
        for _ in 0..2 {
            assert!(prune()["pruned"].as_u64() > Some(0));
            d.run(&["ledger", "verify"]).exits(0);
        }
        assert_eq!(d.ledger(), [] as [Value; 0]);
    });
}

#[test]
fn an_approval_is_used_once_however_many_ask_at_once() {
    on_both(|d| {
        let upstream = d.scripted("a", Transport::Http, "trust = 'reviewed'", json!({}));
        let gateways = [d.serve(), d.serve()];
        assert_eq!(outcome(&gateways[0].modern().call("a__write", json!({}))), "approval_required");
        d.rule_on_request("approve", &[]);
        let outcomes = [0, 1, 0, 1, 0, 1]
            .map(|n| gateways[n].modern().start_call("a__write", json!({})))
            .map(|call| outcome(&call.response().json()));
        assert_eq!(
            (outcomes.iter().filter(|outcome| *outcome == "ok").count(), upstream.calls().len()),
            (1, 1),
            "{outcomes:?}"
        );
        assert_eq!(d.requests().len(), 1);
    });
}

#[test]
fn labels_suspensions_sessions_and_artifacts_hold_in_every_process() {
    on_both(|d| {
        d.configure(&format!("artifacts.quota = '1MiB'\n{ANN_AND_BOB}"));
        d.upstream("a", &format!("{TRUSTED}\ntools.read.labels = ['private']"));
        d.policy("[[rule]]\nid = 'r'\naction = 'deny'\ntools = ['a__write']\nwhen = '\"private\" in run.labels'");
        let [one, other] = [d.serve(), d.serve()];
        let here = one.modern().with_key("ann-key").initialized("2025-11-25");
        let there = here.clone().via(&other.address);
        assert_eq!(outcome(&there.call("a__write", json!({}))), "ok");
        let ids = ["first ", "second "]
            .map(|word| artifact_id(&here.call("a__read", saying(&word.repeat(100_000)))));
        assert_eq!(outcome(&there.call("a__write", json!({}))), "policy_denied");

        let read = |client: &Client, id: &str| client.call(READ_ARTIFACT, json!({ "id": id }));
        assert_contains(&read(&there, &ids[1]).to_string(), "second second");
        assert_ne!(outcome(&read(&there, &ids[0])), "ok", "the quota holds one");
        assert_ne!(outcome(&read(&other.modern().with_key("bob-key"), &ids[1])), "ok");

        d.run(&["suspend", "tool", "a__read"]).exits(0);
        assert_eq!(
            [&here, &there].map(|client| outcome(&client.call("a__read", json!({})))),
            ["unknown"; 2]
        );
        assert_eq!(here.http("DELETE", &[], "").response().status, 200);
        assert_eq!(
            here.via(&d.serve().address).send("ping", json!({}), &[]).response().status,
            404
        );
    });
}

#[test]
fn a_repeat_of_an_uncertain_call_is_not_told_to_try_again_by_a_limit() {
    on_all(|d| {
        let hanging_up = json!({ "fault": { "first": 1, "hang_up": true } });
        let _upstream = d.scripted("a", Transport::Http, TRUSTED, hanging_up);
        d.policy("[[limit]]\nid = 'l'\nrate = '1/59s'");
        let gateway = d.serve();
        let call = |n| outcome(&gateway.modern().call("a__write", json!({ "n": n })));
        assert_eq!([1, 1, 2].map(call), ["outcome_uncertain", "outcome_uncertain", "rate_limited"]);
    });
}

#[test]
fn each_lasting_limit_counts_for_all_processes_and_a_refused_call_spends_nothing() {
    on_all(|d| {
        d.offering("a", TRUSTED, &["rate", "calls", "repeats", "duration", "both"]);
        d.policy(
            "limit = [
                { id = 'r', tools = ['a__rate', 'a__both'], rate = '3/day' },
                { id = 'c', tools = ['a__calls', 'a__both'], max_calls = 2 },
                { id = 'l', tools = ['a__repeats'], max_repeats = 2 },
                { id = 'd', tools = ['a__duration'], max_duration = '1s' },
            ]",
        );
        let gateways = [d.serve(), d.serve()];
        let call = |n: usize, tool: &str| {
            gateways[n % 2].modern().in_run("r").call(&format!("a__{tool}"), json!({}))
        };
        let three = |tool| [0, 1, 2].map(|n| outcome(&call(n, tool)));
        assert_eq!(three("calls"), ["ok", "ok", "budget_exhausted"]);
        assert_eq!(three("both"), ["budget_exhausted"; 3]);
        assert_eq!(three("rate"), ["ok"; 3]);
        let refusal = call(1, "rate");
        let wait = text(&refusal).rsplit(' ').nth(1).unwrap().parse().unwrap();
        assert!((28_000..=28_800).contains(&wait), "{refusal}");
        assert_eq!(three("repeats"), ["ok", "ok", "loop_detected"]);
        assert_eq!(outcome(&call(0, "duration")), "ok");
        until("the run is too old", || outcome(&call(1, "duration")) == "budget_exhausted");
    });
}

#[test]
fn a_repeat_is_a_loop_only_while_its_run_does_nothing_new_in_any_process() {
    on_all(|d| {
        d.upstream("a", TRUSTED);
        d.policy("[[limit]]\nid = 'l'\nmax_repeats = 3\nmax_write_repeats = 5");
        let gateways = [d.serve(), d.serve()];
        let read = |run| outcome(&gateways[0].modern().in_run(run).call("a__read", json!({})));
        let write =
            |run, arguments| outcome(&gateways[1].modern().in_run(run).call("a__write", arguments));
        for n in 0..7 {
            let edit = write("editing", json!({ "edit": n }));
            let add = write("editing", json!({ "add": "." }));
            let test = write("editing", json!({ "is_error": "failed" }));
            assert_eq!([edit, read("editing"), add, test], ["ok", "ok", "ok", "failed"]);
        }

        let rounds = [(); 5].map(|()| {
            // Another run's progress is not this one's.
            write("other", json!({ "count": true }));
            [write("cycling", json!({ "is_error": "failed" })), read("cycling")]
        });
        assert_eq!(rounds[2], ["failed", "ok"]);
        assert_eq!(rounds[4], ["loop_detected"; 2]);
        assert_eq!([write("cycling", json!({ "edit": 1 })), read("cycling")], ["ok"; 2]);

        let presses = [(); 6].map(|()| write("typing", json!({ "key": "ArrowDown" })));
        assert_eq!(presses, ["ok", "ok", "ok", "ok", "ok", "loop_detected"]);
    });
}

#[test]
fn the_ledger_is_followed_as_it_grows() {
    on_both(|d| {
        use std::io::BufRead;
        d.run(&["call", "before"]);
        let mut follower = Process(
            d.command(&["ledger", "list", "--json", "--follow", "--state", "refused"])
                .stdout(std::process::Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut lines = std::io::BufReader::new(follower.0.stdout.take().unwrap()).lines();
        assert_contains(&lines.next().unwrap().unwrap(), "before");
        for name in ["second", "third"] {
            d.run(&["call", name]);
            assert_contains(&lines.next().unwrap().unwrap(), name);
        }
    });
}
