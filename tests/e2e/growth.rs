//! Many principals, namespaces and rules, and a database that is far away.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

fn principals(count: usize) -> String {
    let principal = |n| format!("[principals.u{n}]\nkey = 'key-{n}'\ngroups = ['g{}']\n", n % 3);
    (0..count).map(principal).collect()
}

#[test]
fn principals_with_large_lists_fit_in_memory_whether_they_see_the_same_or_not() {
    let d = Deployment::new();
    d.configure(&principals(240));
    let description = "Details of the field follow here. ".repeat(8000);
    let described = |n| json!({ "name": format!("t{n}"), "description": description });
    let short = (10..130).map(|n| json!({ "name": format!("t{n}") }));
    let tools = Vec::from_iter((0..10).map(described).chain(short));
    let _upstream = d.scripted("a", Transport::Http, TRUSTED, json!({ "tools": tools }));
    // Each of these sees a list of its own, of 2.7 MB.
    let hides = |n| {
        format!(
            "[[rule]]\nid = 'r{n}'\nprincipals = ['u{n}']\ntools = ['a__t{n}']\naction = 'deny'\n"
        )
    };
    d.policy(&String::from_iter((10..130).map(hides)));
    let gateway = d.serve_capped();
    for n in 0..240 {
        let client = gateway.modern().with_key(&format!("key-{n}"));
        let list = client.send("tools/list", json!({}), &[]).response().text();
        let is_hidden = (10..130).contains(&n);
        let own = n.clamp(10, 129);
        assert_eq!(list.contains(&format!("\"a__t{own}\"")), !is_hidden, "u{n}");
    }
    gateway.stop();
}

#[test]
fn rules_are_found_by_every_form_of_tool_principal_and_group() {
    let d = Deployment::new();
    d.configure(&principals(3));
    let scopes = [
        "tools = ['a__one']\nprincipals = ['u0']",
        "tools = ['a__tw*']\ngroups = ['g1']",
        "tools = ['*__three']\nprincipals = ['u[2]', 'nobody']",
        "tools = ['a__{four,none}']\ngroups = ['!g0']",
        "tools = ['a__f*', '!a__four']\nprincipals = ['u*']\ngroups = ['g*', '!g2']",
    ];
    let rule = |(n, scope)| format!("[[rule]]\nid = 'r{n}'\naction = 'deny'\n{scope}\n");
    d.policy(&String::from_iter(scopes.iter().enumerate().map(rule)));
    d.offering("a", TRUSTED, &["one", "two", "three", "four", "five"]);
    let gateway = d.serve();
    let seen = |key: &str| names(&gateway.modern().with_key(key).list());
    assert_eq!(seen("key-0"), ["a__four", "a__three", "a__two"]);
    assert_eq!(seen("key-1"), ["a__one", "a__three"]);
    assert_eq!(seen("key-2"), ["a__five", "a__one", "a__two"]);
}

#[test]
fn many_namespaces_are_pinned_together_and_ready_means_that_all_are_up() {
    let d = Deployment::new();
    let _upstream = d.scripted("n0", Transport::Http, TRUSTED, json!({}));
    let settings = d.read("namespaces/n0.toml");
    (1..40).for_each(|n| d.namespace(&format!("n{n}"), &settings));
    for _first_and_pinned in 0..2 {
        let gateway = d.serve_capped();
        let ready = eventually("it is ready", || {
            Some(gateway.readiness()).filter(|body| body["status"] == "ready")
        });
        assert_eq!(each(ready["namespaces"].as_array().unwrap(), "state"), ["up"; 40]);
        assert_eq!(outcome(&gateway.modern().call("n39__read", json!({}))), "ok");
        gateway.stop();
    }
    assert_eq!(d.events("pinned", 40).len(), 40);
}

#[test]
fn a_gateway_whose_pinned_upstream_is_starting_is_not_ready() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.run(&["lock"]).exits(0);
    upstream.set_script(json!({ "start_when": "go" }));
    let gateway = d.serve();
    assert_eq!(gateway.readiness()["status"], "starting");
    upstream.release("go");
    until("it is ready", || gateway.readiness()["status"] == "ready");
}

/// Holds back for `delay_ms` all that goes to `port`, and counts how often it has.
fn distant(port: u16, delay_ms: &Arc<AtomicUsize>, trips: &Arc<AtomicUsize>) -> tunnel::Relay {
    let (delay_ms, trips) = (Arc::clone(delay_ms), Arc::clone(trips));
    tunnel::relay(move |client| {
        let (delay_ms, trips) = (Arc::clone(&delay_ms), Arc::clone(&trips));
        async move {
            let server = TcpStream::connect(("127.0.0.1", port)).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            let (mut from_client, mut to_client) = client.into_split();
            let (mut from_server, mut to_server) = server.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
            let mut buffer = vec![0; 1 << 20];
            while let length @ 1.. = from_client.read(&mut buffer).await? {
                trips.fetch_add(1, Ordering::Relaxed);
                let delay = Duration::from_millis(delay_ms.load(Ordering::Relaxed) as u64);
                tokio::time::sleep(delay).await;
                to_server.write_all(&buffer[..length]).await?;
            }
            Ok((0, 0))
        }
    })
}

#[test]
fn calls_share_their_round_trips_to_a_distant_postgres() {
    const CALLS: usize = 96;
    let Some(postgres) = Postgres::new() else { return };
    let (delay_ms, trips) = (Arc::default(), Arc::default());
    let relay = distant(postgres.port, &delay_ms, &trips);
    let url = postgres.url().replace(&format!(":{}", postgres.port), &format!(":{}", relay.port));
    let d = Deployment::sharing(&url, None);
    d.policy(
        "[[limit]]\nid = 'loops'\nmax_repeats = 10\n[[limit]]\nid = 'calls'\nmax_calls = 9000",
    );
    let _upstream = d.scripted("a", Transport::Stdio, "trust = 'guarded'", json!({}));
    let gateway = d.serve();
    let client = gateway.modern().in_run("r");
    let burst = |round: usize| {
        let tools = ["a__read", "a__write"].repeat(CALLS / 2).into_iter().enumerate();
        let start = |(n, tool)| client.start_call(tool, json!({ "n": n + round * CALLS }));
        for call in Vec::from_iter(tools.map(start)) {
            assert_eq!(outcome(&call.response().json()), "ok");
        }
    };
    burst(0);
    delay_ms.store(110, Ordering::Relaxed);
    trips.store(0, Ordering::Relaxed);
    burst(1);
    // A call on its own takes about twenty.
    let trips = trips.load(Ordering::Relaxed);
    assert!(trips < 4 * CALLS, "{trips} round trips");
    delay_ms.store(0, Ordering::Relaxed);
    gateway.stop();
    d.run(&["ledger", "verify"]).exits(0);
}
