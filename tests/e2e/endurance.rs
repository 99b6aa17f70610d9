//! The runs of docs/reliability.md, against upstreams that keep their own journals. They are short
//! unless `KILLS` or `READS` says otherwise.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::*;

const CLIENTS: usize = 8;

fn size(variable: &str, short: usize) -> usize {
    std::env::var(variable).map_or(short, |text| text.parse().unwrap())
}

/// Whether the write was acknowledged. Unlike the tests' own client, it expects to be cut off.
fn write(address: &str, n: usize) -> bool {
    let mut meta = modern_meta();
    if n.is_multiple_of(2) {
        meta["toolgate/idempotency-key"] = n.to_string().into();
    }
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "a__write", "arguments": { "n": n }, "_meta": meta } }).to_string();
    let head = "content-type: application/json\r\nmcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: a__write";
    let request = format!(
        "POST /mcp HTTP/1.0\r\nhost: {address}\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut response = String::new();
    let _ = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut response))
    });
    response.contains(&format!(r#"{{\"n\":{n}}}"#))
}

/// Writes until the gateway dies. Returns those that were acknowledged, and the one that was not.
fn keep_writing(address: &str, next: &AtomicUsize, is_dying: &AtomicBool) -> (Vec<usize>, usize) {
    let mut acknowledged = Vec::new();
    loop {
        let n = next.fetch_add(1, Ordering::SeqCst);
        if !write(address, n) {
            assert!(is_dying.load(Ordering::SeqCst), "write {n} failed before the kill");
            return (acknowledged, n);
        }
        acknowledged.push(n);
    }
}

#[test]
fn kills_leave_no_effect_unrecorded_none_twice_and_no_call_started() {
    let (d, kills, mut dice) = (Deployment::new(), size("KILLS", 10), fastrand::Rng::with_seed(9));
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let (next, mut acknowledged, mut cut_off) = (AtomicUsize::new(0), Vec::new(), Vec::new());
    for _ in 0..kills {
        let (gateway, is_dying) = (d.serve(), AtomicBool::new(false));
        // A client with a key simply asks again.
        acknowledged.extend(
            cut_off
                .drain(..)
                .filter(|n: &usize| n.is_multiple_of(2) && write(&gateway.address, *n)),
        );
        let (address, kill_at) =
            (gateway.address.clone(), next.load(Ordering::SeqCst) + CLIENTS + dice.usize(1..60));
        std::thread::scope(|scope| {
            let clients: Vec<_> = (0..CLIENTS)
                .map(|_| scope.spawn(|| keep_writing(&address, &next, &is_dying)))
                .collect();
            until("enough writes have begun", || next.load(Ordering::SeqCst) >= kill_at);
            is_dying.store(true, Ordering::SeqCst);
            drop(gateway);
            for (mut done, lost) in clients.into_iter().map(|client| client.join().unwrap()) {
                acknowledged.append(&mut done);
                cut_off.push(lost);
            }
        });
    }

    let (gateway, n_of) =
        (d.serve(), |arguments: &Value| arguments["n"].as_u64().unwrap() as usize);
    let ledger = d.ledger();
    let sent =
        ledger.iter().filter(|call| call["state"] != "refused" && call["replay_of"].is_null());
    let states: HashMap<_, _> =
        sent.map(|call| (n_of(&call["arguments"]), call["state"].as_str().unwrap())).collect();
    let uncertain: Vec<_> =
        states.iter().filter(|(_, state)| **state == "uncertain").map(|(n, _)| *n).collect();
    assert!(!uncertain.is_empty(), "no kill met a running call");
    assert!(
        uncertain.iter().all(|n| !write(&gateway.address, *n)),
        "an uncertain call was made again"
    );

    let mut effects = HashMap::new();
    upstream.calls().iter().for_each(|call| {
        *effects.entry(n_of(&call["json"]["params"]["arguments"])).or_insert(0) += 1
    });
    assert!(effects.values().all(|times| *times == 1), "an effect happened twice");
    assert!(
        effects.keys().all(|n| matches!(states.get(n), Some(&"succeeded" | &"uncertain"))),
        "an effect has no entry"
    );
    assert!(ledger.iter().all(|call| call["state"] != "started"));
    assert!(
        acknowledged.iter().all(|n| states[n] == "succeeded"),
        "an acknowledged write is not recorded as done"
    );
    assert!(
        states.iter().all(|(n, state)| *state != "succeeded" || effects.contains_key(n)),
        "a success had no effect"
    );
    d.run(&["ledger", "verify"]).exits(0);
    let reached = uncertain.iter().filter(|n| effects.contains_key(n)).count();
    println!(
        "{kills} kills: {} effects, {} uncertain calls, of which {reached} had reached the upstream",
        effects.len(),
        uncertain.len()
    );
}

#[test]
fn reads_succeed_while_the_primary_fails_a_fifth_of_them_and_then_dies() {
    let (d, reads) = (Deployment::new(), size("READS", 400));
    let mut primary = d.scripted(
        "a",
        Transport::Http,
        "trust = 'trusted'\ntools.read.fallback = 'b__read'",
        json!({ "fault": { "percent": 20, "status": 500 } }),
    );
    let spare = d.scripted("b", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    for phase in ["failing a fifth", "dead"] {
        let (next, failed, before) = (
            AtomicUsize::new(0),
            AtomicUsize::new(0),
            (primary.calls().len(), spare.calls().len()),
        );
        std::thread::scope(|scope| {
            for client in vec![gateway.modern(); 4 * CLIENTS] {
                let (next, failed) = (&next, &failed);
                scope.spawn(move || {
                    for n in std::iter::repeat_with(|| next.fetch_add(1, Ordering::SeqCst))
                        .take_while(|n| *n < reads)
                    {
                        let is_right = text(&client.call("a__read", json!({ "n": n })))
                            == format!(r#"{{"n":{n}}}"#);
                        failed.fetch_add(usize::from(!is_right), Ordering::SeqCst);
                    }
                });
            }
            // It dies under calls that are running.
            if phase == "dead" {
                until("a tenth have begun", || next.load(Ordering::SeqCst) > reads / 10);
                primary.stop();
            }
        });
        let (failed, attempts, switched) =
            (failed.into_inner(), primary.calls().len() - before.0, spare.calls().len() - before.1);
        println!(
            "primary {phase}: {failed} of {reads} reads failed; it got {attempts} attempts, and the fallback {switched}"
        );
        assert!(failed * 1000 <= reads);
        assert!(
            if phase == "dead" { switched > 0 } else { attempts > reads },
            "the fault never struck"
        );
    }
}
