//! Redirects are followed within the origin, and never so that a write runs twice.

use std::sync::Mutex;

use super::server::{answer, calls, is_call, plain};
use super::*;

const KEY: &str = "mcp.headers.authorization = 'Bearer the-real-key'";

fn targets(requests: &[Received]) -> Vec<&str> {
    requests.iter().map(|request| &*request.target).collect()
}

#[test]
fn calls_go_straight_to_where_the_handshake_was_redirected() {
    for (status, to) in [(301, "/v2/mcp"), (302, "v2/mcp"), (307, "/mcp/"), (308, "../v2/mcp")] {
        let service = Service::new(move |request| match &*request.target {
            "/mcp" => Reply::redirect(status, to),
            _ => plain(request),
        });
        let d = Deployment::new();
        at(&d, &format!("{}/mcp", service.url), KEY);
        assert_eq!(text(&d.call("a__write", json!({}))), "done", "{status}");
        let calls = calls(&service);
        assert_eq!(targets(&calls), [if status == 307 { "/mcp/" } else { "/v2/mcp" }]);
        assert_eq!(calls[0].header("authorization"), "Bearer the-real-key");
    }
}

#[test]
fn a_temporary_address_is_asked_for_each_time() {
    let ticket = Mutex::new(0);
    let service = Service::new(move |request| {
        let mut ticket = ticket.lock().unwrap();
        if request.method != "POST" {
            plain(request)
        } else if request.target == "/mcp" {
            Reply::redirect(307, &format!("/once/{ticket}"))
        } else if request.target == format!("/once/{ticket}") {
            *ticket += 1;
            plain(request)
        } else {
            Reply::new(403, "", "used")
        }
    });
    let d = Deployment::new();
    at(&d, &format!("{}/mcp", service.url), "");
    assert_eq!(text(&d.call("a__write", json!({}))), "done");
    assert_eq!(calls(&service).len(), 2);
}

#[test]
fn a_write_that_may_have_run_has_its_result_fetched_and_is_never_posted_again() {
    for status in [301, 302, 303] {
        for (fetched, expected) in
            [(200, "ok"), (404, "outcome_uncertain"), (429, "outcome_uncertain")]
        {
            let kept = Mutex::new(None);
            let service = Service::new(move |request| {
                if is_call(request) {
                    *kept.lock().unwrap() = answer(request);
                    Reply::redirect(status, "/result")
                } else if request.target == "/result" {
                    assert_eq!((&*request.method, request.body.len()), ("GET", 0));
                    Reply::json(fetched, kept.lock().unwrap().take().unwrap())
                } else {
                    plain(request)
                }
            });
            let d = Deployment::new();
            at(&d, &format!("{}/mcp", service.url), "");
            assert_eq!(outcome(&d.call("a__write", json!({}))), expected, "{status} {fetched}");
            assert_eq!(calls(&service).len(), 1);
        }
    }
}

#[test]
fn nothing_goes_to_another_origin_and_a_circle_ends() {
    let elsewhere = Service::new(plain);
    let away = format!("{}/mcp", elsewhere.url);
    let to = away.clone();
    let service = Service::new(move |request| match &*request.target {
        "/away" => Reply::redirect(308, &to),
        "/later" if is_call(request) => Reply::redirect(307, &to),
        "/ping" if is_call(request) => Reply::redirect(307, "/pong"),
        "/pong" => Reply::redirect(307, "/ping"),
        _ => plain(request),
    });
    for (path, named) in [("away", &*away), ("later", &away), ("ping", "/p")] {
        let d = Deployment::new();
        at(&d, &format!("{}/{path}", service.url), KEY);
        let response = d.call("a__write", json!({}));
        assert_eq!(outcome(&response), "upstream_unavailable");
        assert_contains(text(&response), &format!("set `url` to {named}"));
    }
    assert_eq!((elsewhere.received().len(), calls(&service).len()), (0, 1 + 11));
}

#[test]
fn login_finds_the_challenge_behind_a_redirect_within_the_origin() {
    let elsewhere = Service::agreeing();
    let away = elsewhere.url.clone();
    let service = Service::new(move |request| match &*request.target {
        "/mcp" => Reply::redirect(307, "/mcp/"),
        "/away" => Reply::redirect(307, &away),
        "/mcp/" => {
            let about = format!("http://{}/about", request.header("host"));
            let challenge = format!("Bearer resource_metadata=\"{about}\"");
            Reply::new(401, "", "").with("www-authenticate", &challenge)
        }
        _ => Reply::new(404, "", ""),
    });
    for path in ["mcp", "away"] {
        let d = Deployment::new();
        at(&d, &format!("{}/{path}", service.url), "mcp.headers.x-team = 'blue'");
        d.run(&["login", "a"]).exits(1);
    }
    let received = service.received();
    assert!(targets(&received).contains(&"/about") && targets(&received).contains(&"/away"));
    assert_eq!(elsewhere.received().len(), 0);
}
