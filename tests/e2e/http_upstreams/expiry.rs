//! A session that has expired is renewed, however the server says so.

use std::sync::{Arc, Mutex};

use super::server::{error, is_call, message, method, plain};
use super::*;

type Refusal = fn(&Value) -> Reply;

fn events(text: String) -> Reply {
    Reply::new(200, "text/event-stream", text)
}

/// How servers turn away the request with an id, and what then comes of a write.
const REFUSALS: [(Refusal, &str); 14] = [
    (|_| Reply::new(404, "", ""), "ok"),
    (|id| Reply::json(404, error(id, -32001, "Session not found")), "ok"),
    (|_| Reply::json(400, error(&Value::Null, -32000, "Bad Request: No valid session ID")), "ok"),
    (|_| Reply::json(400, error(&Value::Null, -32700, "Parse error")), UNCERTAIN),
    (|_| Reply::new(400, "text/plain", "The session was closed"), UNCERTAIN),
    (|_| Reply::new(401, "text/plain", "Unauthorized: Session not found"), UNCERTAIN),
    (|_| Reply::new(410, "text/plain", "session not found"), UNCERTAIN),
    (|_| Reply::new(422, "text/plain", "Unexpected message, expect initialize request"), UNCERTAIN),
    (|id| Reply::json(200, error(id, -32002, "Server not initialized")), "tool_error"),
    (|id| Reply::json(200, error(id, -32602, "Invalid request parameters")), "tool_error"),
    (|_| Reply::json(200, error(&Value::Null, -32000, "Session expired")), "tool_error"),
    (|_| Reply::json(500, r#"{"error":"unknown session"}"#), "tool_error"),
    (|_| events("data: {\"error\":\"Session not found\"}\n\n".into()), "tool_error"),
    (|_| events("event: error\ndata: session expired\n\n".into()).left_open(), "tool_error"),
];
const UNCERTAIN: &str = "outcome_uncertain";

#[derive(Default)]
struct State {
    /// Sessions are numbered, and those below this have expired.
    oldest: usize,
    opened: usize,
    runs: usize,
    refusal: Option<Refusal>,
    /// The answer to a call that has run, if that differs from `refusal`.
    after_running: Option<Refusal>,
}

impl State {
    fn expire(&mut self) {
        self.oldest = self.opened;
    }
}

/// It answers a ping on any session. A call with `expire` ends its own session as it runs, and one
/// with `fail` only answers as if it had.
fn forgetful(d: &Deployment, settings: &str) -> Arc<Mutex<State>> {
    let shared = Arc::new(Mutex::new(State::default()));
    let state = Arc::clone(&shared);
    let service = Service::new(move |request| {
        let mut state = state.lock().unwrap();
        let message = message(request);
        if method(request) == "initialize" {
            state.opened += 1;
            return plain(request).with("mcp-session-id", &(state.opened - 1).to_string());
        }
        let session = request.header("mcp-session-id").parse::<usize>();
        let mut refuses = session.is_ok_and(|own| own < state.oldest) && method(request) != "ping";
        if is_call(request) && !refuses {
            state.runs += 1;
            let arguments = &message["params"]["arguments"];
            if arguments["expire"] == true {
                state.expire();
            }
            refuses = arguments["expire"] == true || arguments["fail"] == true;
            if refuses && let Some(answer) = state.after_running {
                return answer(&message["id"]);
            }
        }
        if refuses { state.refusal.unwrap()(&message["id"]) } else { plain(request) }
    });
    at(d, &service.url, &format!("mcp.may_ask = []\nbreaker.failures = 100\n{settings}"));
    shared
}

#[test]
fn a_read_is_sent_again_and_a_write_only_if_it_cannot_have_run() {
    for (index, (refusal, expected)) in REFUSALS.into_iter().enumerate() {
        let d = Deployment::new();
        let state = forgetful(&d, "");
        state.lock().unwrap().refusal = Some(refusal);
        let gateway = d.serve();
        let call = |tool| outcome(&gateway.modern().call(tool, json!({})));
        assert_eq!(call("a__read"), "ok");
        state.lock().unwrap().expire();
        assert_eq!(call("a__read"), "ok", "{index}");
        state.lock().unwrap().expire();
        assert_eq!(call("a__write"), expected, "{index}");
        let another = gateway.modern().call("a__write", json!({ "another": true }));
        assert_eq!(outcome(&another), "ok", "{index}");
        assert_eq!(state.lock().unwrap().runs, 3 + usize::from(expected == "ok"), "{index}");
    }
}

#[test]
fn a_write_whose_session_ends_as_it_runs_is_not_sent_again() {
    for (refusal, expected) in REFUSALS.into_iter().filter(|(_, expected)| *expected != "ok") {
        let d = Deployment::new();
        let state = forgetful(&d, "");
        state.lock().unwrap().refusal = Some(refusal);
        let gateway = d.serve();
        let response = gateway.modern().call("a__write", json!({ "expire": true }));
        assert_eq!(outcome(&response), expected);
        if expected != UNCERTAIN {
            assert_contains(text(&response), "has not sent this one again");
        }
        assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "done");
        assert_eq!(state.lock().unwrap().runs, 2);
    }
}

#[test]
fn a_write_that_fails_otherwise_than_the_probe_goes_neither_again_nor_to_its_fallback() {
    let d = Deployment::new();
    let spare = d.upstream("b", TRUSTED);
    let state = forgetful(&d, "tools.write.fallback = [{ tool = 'b__write' }]");
    state.lock().unwrap().refusal = Some(|_| Reply::new(404, "text/plain", "session not found"));
    let gateway = d.serve();
    let failures: [(Refusal, &str); 7] = [
        (|_| Reply::new(410, "text/plain", "session terminated"), "expire"),
        (|_| Reply::json(400, error(&Value::Null, -32700, "Parse error")), "expire"),
        (|_| Reply::new(400, "text/plain", "Invalid session state"), "expire"),
        (|_| Reply::new(404, "text/plain", "No such invoice"), "expire"),
        (|_| Reply::new(410, "text/plain", "Gone"), "fail"),
        (|_| Reply::json(400, error(&Value::Null, -32700, "Parse error")), "fail"),
        (|_| Reply::new(409, "text/plain", "Conflict"), "fail"),
    ];
    for (index, (failure, how)) in failures.into_iter().enumerate() {
        state.lock().unwrap().after_running = Some(failure);
        let response = gateway.modern().call("a__write", json!({ how: true, "n": index }));
        assert_eq!(outcome(&response), UNCERTAIN, "{index}");
        assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "done");
        assert_eq!(state.lock().unwrap().runs, 2 * (index + 1));
    }
    assert_eq!(state.lock().unwrap().opened, 5);
    assert!(spare.calls().is_empty());
}

#[test]
fn a_limit_or_an_outage_that_fails_the_probe_too_costs_a_session_nothing() {
    let d = Deployment::new();
    let state = forgetful(&d, "tools.read.retries = 0");
    let gateway = d.serve();
    let call = || outcome(&gateway.modern().call("a__read", json!({})));
    assert_eq!(call(), "ok");
    let causes: [Refusal; 7] = [
        |id| Reply::json(200, error(id, -32000, "Too many requests")),
        |id| Reply::json(200, error(id, -32000, "Session quota used up: upgrade required")),
        |id| Reply::json(200, error(id, 429, "Zu viele Anfragen")),
        |id| Reply::json(200, error(id, -32000, "Nein")).with("retry-after", "1"),
        |id| Reply::json(500, error(id, -32603, "The database is not reachable")),
        |_| Reply::new(403, "text/plain", "API rate limit exceeded"),
        |_| Reply::new(400, "text/plain", "Your credit balance is too low"),
    ];
    for (index, cause) in causes.into_iter().enumerate() {
        state.lock().unwrap().refusal = Some(cause);
        state.lock().unwrap().expire();
        assert_ne!(call(), "ok", "{index}");
        state.lock().unwrap().oldest = 0;
        assert_eq!(call(), "ok", "{index}");
        assert_eq!(state.lock().unwrap().opened, 1, "{index}");
    }
}

#[test]
fn a_tools_own_words_and_an_outage_cost_a_session_nothing() {
    let d = Deployment::new();
    let state = forgetful(&d, "tools.read.retries = 0");
    let gateway = d.serve();
    let call = |tool, arguments| outcome(&gateway.modern().call(tool, arguments));
    state.lock().unwrap().refusal =
        Some(|id| Reply::json(200, error(id, -32000, "Browser session not found")));
    assert_eq!(call("a__write", json!({ "fail": true })), "tool_error");
    let outages: [Refusal; 2] = [|_| Reply::new(503, "", "down"), |_| Reply::new(429, "", "slow")];
    for outage in outages {
        state.lock().unwrap().refusal = Some(outage);
        state.lock().unwrap().expire();
        assert_eq!(call("a__read", json!({})), "upstream_unavailable");
        state.lock().unwrap().oldest = 0;
    }
    assert_eq!(call("a__write", json!({})), "ok");
    let state = state.lock().unwrap();
    assert_eq!((state.opened, state.runs), (1, 2));
}

#[test]
fn a_listing_finds_the_expiry_before_any_call_does() {
    let d = Deployment::new();
    let state = forgetful(&d, "relist = '50ms'");
    state.lock().unwrap().refusal =
        Some(|id| Reply::json(200, error(id, -32002, "Server not initialized")));
    let gateway = d.serve();
    gateway.modern().list();
    state.lock().unwrap().expire();
    until("a new session is opened", || state.lock().unwrap().opened == 2);
    assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "done");
}
