//! Cookies go back to their server, with the calls of the principal who was given them.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::server::{calls, error, is_call, message, method, plain, result};
use super::*;

/// Gives a visitor without a cookie a new `node` if it `is_balanced`, and sets what a call's `set`
/// names.
fn setting_cookies(is_balanced: bool, has_sessions: bool) -> Service {
    let visitors = AtomicUsize::new(0);
    Service::new(move |request| {
        let mut reply = plain(request);
        if is_balanced && !request.header("cookie").contains("node=") {
            let node = visitors.fetch_add(1, Ordering::SeqCst);
            reply = reply.with("set-cookie", &format!("node=n{node}; Path=/; Secure; HttpOnly"));
        }
        if has_sessions && method(request) == "initialize" {
            reply = reply.with("mcp-session-id", "one");
        }
        for cookie in
            message(request)["params"]["arguments"]["set"].as_array().into_iter().flatten()
        {
            reply = reply.with("set-cookie", cookie.as_str().unwrap());
        }
        reply
    })
}

#[test]
fn a_cookie_from_the_probe_goes_with_every_later_request_and_into_no_record() {
    let service = setting_cookies(true, false);
    let d = Deployment::new();
    at(&d, &service.url, "mcp.headers.cookie = 'own=configured'");
    let gateway = d.serve();
    assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "done");
    let received = service.received();
    assert_eq!(method(&received[0]), "server/discover");
    assert!(received.iter().any(is_call));
    for request in &received[1..] {
        assert_eq!(request.header("cookie"), "own=configured; node=n0");
    }
    let records = gateway.stop() + &json!(d.ledger()).to_string();
    assert!(!records.contains("node=n0"));
}

#[test]
fn cookies_are_replaced_ended_scoped_and_bounded() {
    let service = setting_cookies(false, true);
    let d = Deployment::new();
    at(&d, &format!("{}/api/mcp", service.url), "mcp.headers.cookie = 'own=configured'");
    let gateway = d.serve();
    let after = |set: Value| {
        gateway.modern().call("a__read", json!({ "set": set }));
        gateway.modern().call("a__read", json!({}));
        calls(&service).pop().unwrap().header("cookie").replacen("own=configured", "", 1)
    };
    assert_eq!(after(json!(["a=1", "b=2", "c=3; Path=/ap", "own=other"])), "; a=1; b=2");
    assert_eq!(after(json!(["a=4", "b=; Max-Age=0"])), "; a=4");
    assert_eq!(after(json!(["a=deleted; expires=Thu, 01-Jan-1970 00:00:01 GMT"])), "");
    let many = after(json!(Vec::from_iter((0..80).map(|n| format!("n{n}=x")))));
    assert!(many.ends_with("n79=x") && many.matches("=x").count() == 50, "{many}");
    let large = after(json!(Vec::from_iter((0..9).map(|n| format!("l{n}={}", "x".repeat(4000))))));
    assert!(large.contains("l8=") && large.len() < 17_000);
}

#[test]
fn no_principal_carries_anothers_cookie() {
    for (is_balanced, has_sessions, isolation) in [
        (false, false, "auto"),
        (true, false, "auto"),
        (true, true, "auto"),
        (true, true, "shared"),
    ] {
        let service = setting_cookies(is_balanced, has_sessions);
        let d = Deployment::new();
        d.configure(ANN_AND_BOB);
        at(&d, &service.url, &format!("mcp.isolation = '{isolation}'"));
        let gateway = d.serve();
        let carried = |key: &str, set: Value| {
            let response = gateway.modern().with_key(key).call("a__read", json!({ "set": set }));
            assert_eq!(text(&response), "done");
            calls(&service).pop().unwrap().header("cookie").to_owned()
        };
        let anns_first = carried("ann-key", json!(["user=ann"]));
        let bobs_first = carried("bob-key", json!(["user=bob"]));
        assert!(!bobs_first.contains("ann"));
        assert_eq!(bobs_first.contains("node="), is_balanced);
        // What the handshake was given is common only to those who share its session.
        assert_eq!(anns_first != bobs_first, is_balanced && isolation == "auto");
        assert!(carried("ann-key", json!([])).ends_with("user=ann"));
        assert!(carried("bob-key", json!([])).ends_with("user=bob"));
    }
}

#[test]
fn a_cookie_that_an_error_echoes_reaches_no_caller_and_no_record() {
    let issued = AtomicUsize::new(0);
    let service = Service::new(move |request| {
        let message = message(request);
        let echo = format!("you sent {}", request.header("cookie"));
        let said = json!([{ "type": "text", "text": echo }]);
        let reply = match message["params"]["arguments"]["as"].as_str() {
            Some("page") => Reply::new(500, "text/html", echo),
            Some("decoded") => Reply::new(500, "text/html", echo.replace("%3A", "&#58;")),
            // The excerpt of this ends within the cookie.
            Some("long") => Reply::new(502, "text/html", format!("{} {echo}", "x".repeat(468))),
            Some("noise") => Reply::new(200, "text/event-stream", format!("data: {echo}\n\n")),
            Some("rpc") => Reply::json(200, error(&message["id"], -32000, &echo)),
            Some("tool") => {
                Reply::json(200, result(request, json!({ "content": said, "isError": true })))
            }
            Some(_) => Reply::json(200, result(request, json!({ "content": said }))),
            None => plain(request),
        };
        if !is_call(request) {
            return reply;
        }
        let serial = issued.fetch_add(1, Ordering::SeqCst);
        reply.with("set-cookie", &format!("sid=s%3AZq7Kp2Xw9Lm4Tb8Rv{serial}"))
    });
    let d = Deployment::new();
    at(&d, &service.url, "breaker.failures = 100");
    let gateway = d.serve();
    let call = |how: Value| gateway.modern().call("a__write", json!({ "as": how }));
    call(Value::Null);
    for how in ["page", "decoded", "long", "noise", "rpc", "tool"] {
        let response = call(json!(how));
        assert_contains(text(&response), "you sent ");
        assert!(!response.to_string().contains("Zq7K"), "{response}");
        assert_contains(calls(&service).pop().unwrap().header("cookie"), "Zq7K");
    }
    let ledger = json!(d.ledger_of(7)).to_string();
    assert_contains(text(&call(json!("result"))), "Zq7K");
    assert!(!(gateway.stop() + &ledger).contains("Zq7K"));
}
