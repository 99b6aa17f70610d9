//! A session that has expired is renewed, however the server says so.

use std::sync::{Arc, Mutex};

use super::server::{error, is_call, message, method, plain};
use super::*;

type Refusal = fn(&Value) -> Reply;

fn events(text: String) -> Reply {
    Reply::new(200, "text/event-stream", text)
}

/// How servers turn away the request with an id, and whether that proves that it has not run.
const REFUSALS: [(Refusal, bool); 12] = [
    (|_| Reply::new(404, "", ""), true),
    (|id| Reply::json(404, error(id, -32001, "Session not found")), true),
    (|_| Reply::json(400, error(&Value::Null, -32000, "Bad Request: No valid session ID")), true),
    (|_| Reply::new(401, "text/plain", "Unauthorized: Session not found"), true),
    (|_| Reply::new(410, "", ""), true),
    (|_| Reply::new(422, "text/plain", "Unexpected message, expect initialize request"), true),
    (|id| Reply::json(200, error(id, -32002, "Server not initialized")), false),
    (|id| Reply::json(200, error(id, -32602, "Invalid request parameters")), false),
    (|_| Reply::json(200, error(&Value::Null, -32000, "Session expired")), false),
    (|_| Reply::json(500, r#"{"error":"unknown session"}"#), false),
    (|_| events("data: {\"error\":\"Session not found\"}\n\n".into()), false),
    (|_| events("event: error\ndata: session expired\n\n".into()).left_open(), false),
];

#[derive(Default)]
struct State {
    /// Sessions are numbered, and those below this have expired.
    oldest: usize,
    opened: usize,
    runs: usize,
    refusal: Option<Refusal>,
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
        }
        if refuses { state.refusal.unwrap()(&message["id"]) } else { plain(request) }
    });
    at(d, &service.url, &format!("mcp.may_ask = []\nbreaker.failures = 100\n{settings}"));
    shared
}

#[test]
fn a_read_is_sent_again_and_a_write_only_if_it_cannot_have_run() {
    for (index, (refusal, is_proof)) in REFUSALS.into_iter().enumerate() {
        let d = Deployment::new();
        let state = forgetful(&d, "");
        state.lock().unwrap().refusal = Some(refusal);
        let gateway = d.serve();
        let call = |tool| outcome(&gateway.modern().call(tool, json!({})));
        assert_eq!(call("a__read"), "ok");
        state.lock().unwrap().expire();
        assert_eq!(call("a__read"), "ok", "{index}");
        state.lock().unwrap().expire();
        assert_eq!(call("a__write"), if is_proof { "ok" } else { "tool_error" }, "{index}");
        assert_eq!(call("a__write"), "ok", "{index}");
        assert_eq!(state.lock().unwrap().runs, 3 + usize::from(is_proof), "{index}");
    }
}

#[test]
fn a_write_whose_session_ends_as_it_runs_is_not_sent_again() {
    for (refusal, _) in REFUSALS.into_iter().filter(|(_, is_proof)| !is_proof) {
        let d = Deployment::new();
        let state = forgetful(&d, "");
        state.lock().unwrap().refusal = Some(refusal);
        let gateway = d.serve();
        let response = gateway.modern().call("a__write", json!({ "expire": true }));
        assert_contains(text(&response), "has not sent this one again");
        assert_eq!(text(&gateway.modern().call("a__write", json!({}))), "done");
        assert_eq!(state.lock().unwrap().runs, 2);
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
