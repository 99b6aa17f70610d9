//! Redirects and cookies of services and of their descriptions.

use std::sync::{Arc, Mutex};

use super::*;

const KEY: &str = "openapi.headers.x-api-key = 'the-real-key'";

/// `/go?status=…&to=…` redirects. Elsewhere it answers as the path says.
fn redirecting() -> Setup {
    let service = Service::new(|request| {
        let url = url::Url::parse(&format!("http://service{}", request.target)).unwrap();
        let query = Vec::from_iter(url.query_pairs().map(|(_, value)| value));
        match url.path() {
            "/v2/go" => Reply::redirect(query[0].parse().unwrap(), &query[1]),
            "/login" => Reply::new(200, "text/html", "<form>"),
            "/busy" => Reply::new(429, "", ""),
            _ => Reply::json(200, json!({ "by": request.method })),
        }
    });
    let mut operation = taking_json("", json!({ "properties": { "note": {} } }));
    operation.as_object_mut().unwrap().remove("operationId");
    let parameters = ["status", "to"].map(|name| parameter(name, "query", json!({})));
    let item =
        json!({ "parameters": parameters, "get": {}, "post": operation, "patch": operation });
    Setup::with(service, &description(json!({ "/go": item })), KEY)
}

#[test]
fn a_write_is_repeated_only_where_the_status_says_that_it_has_not_run() {
    let api = redirecting();
    for (tool, status, to, expected, methods) in [
        ("post_go", 307, "go/", "ok", &["POST", "POST"][..]),
        ("post_go", 308, "/new", "ok", &["POST", "POST"]),
        ("patch_go", 301, "/new", "ok", &["PATCH", "PATCH"]),
        ("post_go", 301, "/things/7", "ok", &["POST", "GET"]),
        ("post_go", 302, "/things/7", "ok", &["POST", "GET"]),
        ("patch_go", 302, "/things/7", "ok", &["PATCH", "GET"]),
        ("post_go", 303, "/things/7", "ok", &["POST", "GET"]),
        ("post_go", 303, "/busy", "ok", &["POST", "GET"]),
        ("post_go", 302, "/busy", "outcome_uncertain", &["POST", "GET"]),
        ("post_go", 302, "/login", "outcome_uncertain", &["POST", "GET"]),
        ("post_go", 302, "go/", "outcome_uncertain", &["POST"]),
        ("post_go", 301, "go/", "HTTP 301", &["POST"]),
    ] {
        let before = api.service.received().len();
        let response = api.call(tool, json!({ "status": status, "to": to, "note": "n" }));
        assert!(outcome(&response).starts_with(expected), "{status} {to}: {response}");
        let requests = &api.service.received()[before..];
        assert_eq!(Vec::from_iter(requests.iter().map(|one| &*one.method)), methods);
        for request in requests {
            assert_eq!(
                request.text(),
                if request.method == "GET" { "" } else { r#"{"note":"n"}"# }
            );
            assert_eq!(request.header("x-api-key"), "the-real-key");
        }
    }
    let response = api.call("post_go", json!({ "status": 303, "to": "/things/8" }));
    assert_eq!(text(&response), r#"{"by":"GET"}"#);
    assert_contains(block(&response, 1), "location: /things/8");
}

#[test]
fn no_call_is_led_to_a_private_address_even_over_https() {
    let api = redirecting();
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let port = elsewhere.local_addr().unwrap().port();
    for origin in ["http://127.0.0.1", "https://127.0.0.1", "https://localhost"] {
        let to = format!("{origin}:{port}/file");
        for (tool, status) in [("get_go", 302), ("post_go", 307), ("post_go", 303)] {
            let response = api.call(tool, json!({ "status": status, "to": to }));
            assert_contains(&response.to_string(), &to);
        }
    }
    assert!(elsewhere.accept().is_err());
}

#[test]
fn a_description_is_read_where_it_has_moved_to_without_the_credentials() {
    let mirror = Service::new(|request| match &*request.target {
        "/files/main.json" => {
            Reply::json(200, description(json!({ "/a": { "$ref": "item.json" } })))
        }
        "/files/item.json" => Reply::json(200, json!({ "get": {} })),
        _ => Reply::new(404, "", ""),
    });
    let moved = format!("{}/files/main.json", mirror.url);
    let service = Service::new(move |request| match &*request.target {
        "/spec" => Reply::redirect(302, &moved).with("set-cookie", "visit=1"),
        _ => Reply::json(200, "{}"),
    });
    let d = Deployment::new();
    let url = &service.url;
    d.namespace(
        "api",
        format!("{TRUSTED}\nopenapi.spec = '{url}/spec'\nopenapi.base_url = '{url}'\n{KEY}"),
    );
    assert_eq!(text(&d.call("api__get_a", json!({}))), "{}");
    assert!(service.received().iter().all(|one| one.header("x-api-key") == "the-real-key"));
    assert_eq!(mirror.received().len(), 2);
    for request in mirror.received() {
        assert_eq!([request.header("x-api-key"), request.header("cookie")], ["", ""]);
    }
}

#[test]
fn a_cookie_goes_back_only_to_its_origin_and_for_its_principal() {
    let other = Service::agreeing();
    let service = Service::new(|request| match &*request.target {
        "/login" => Reply::redirect(303, "/me").with("set-cookie", "session=anns"),
        _ => Reply::json(200, "{}"),
    });
    let mut spec = description(json!({
        "/login": { "post": {} },
        "/me": { "get": {} },
        "/other": { "get": {}, "servers": [{ "url": other.url }] },
    }));
    spec["servers"] = json!([{ "url": service.url }]);
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.api(&spec, "", "");
    let gateway = d.serve();
    for (key, tool, server, cookie) in [
        ("ann-key", "api__post_login", &service, "session=anns"),
        ("bob-key", "api__get_me", &service, ""),
        ("ann-key", "api__get_me", &service, "session=anns"),
        ("ann-key", "api__get_other", &other, ""),
    ] {
        assert_eq!(text(&gateway.modern().with_key(key).call(tool, json!({}))), "{}");
        assert_eq!(server.last().header("cookie"), cookie);
    }
}

#[test]
fn a_write_by_get_is_sent_once_wherever_it_is_redirected() {
    let redirect = Arc::new(Mutex::new((0, "")));
    let chosen = Arc::clone(&redirect);
    let service = Service::new(move |request| match &*request.target {
        "/done" => Reply::json(200, "{}"),
        "/back" => Reply::redirect(307, "/v2/send"),
        _ => {
            let (status, to) = *chosen.lock().unwrap();
            Reply::redirect(status, to).with("set-cookie", "flash=sent")
        }
    });
    // It tells the calls apart, as one that is uncertain cannot be made again.
    let note = parameter("note", "header", json!({}));
    let spec = description(json!({ "/send": { "get": { "parameters": [note] } } }));
    let api =
        Setup::with(service, &spec, "tools.get_send.effect = 'write'\nbreaker.failures = 100");
    for (status, to, expected) in [
        (302, "/done", "ok"),
        (302, "send", "outcome_uncertain"),
        (302, "send?again=1", "outcome_uncertain"),
        (302, "/v3/Send/", "outcome_uncertain"),
        (302, "send;jsessionid=1", "outcome_uncertain"),
        (302, "/back", "outcome_uncertain"),
        (303, "send", "ok"),
        (303, "/back", "ok"),
        (301, "send", "HTTP 301"),
        (307, "send?again=1", "HTTP 307"),
        (307, "/back", "HTTP 307"),
    ] {
        *redirect.lock().unwrap() = (status, to);
        let before = api.service.received().len();
        let response = api.call("get_send", json!({ "note": format!("{status} {to}") }));
        assert!(outcome(&response).starts_with(expected), "{status} {to}: {response}");
        let requests = &api.service.received()[before..];
        let sends = requests.iter().filter(|one| one.target.to_lowercase().contains("send"));
        assert_eq!(sends.count(), 1, "{status} {to}");
    }
}

#[test]
fn a_cookie_that_an_error_echoes_is_removed() {
    let service = Service::new(|request| {
        let echo = format!("you sent {}", request.header("cookie"));
        match request.target.rsplit('/').next().unwrap().parse().unwrap() {
            200 => Reply::json(200, "{}").with("set-cookie", "sid=Zq7Kp2Xw9Lm4"),
            status => Reply::new(status, "text/html", echo).with("set-cookie", "sid=; Max-Age=0"),
        }
    });
    let api = Setup::with(service, &description(json!({ "/{status}": { "post": {} } })), "");
    for status in [403, 500, 502] {
        api.sent("post_status", json!({ "status": 200 }));
        let response = api.call("post_status", json!({ "status": status }));
        assert_contains(text(&response), "you sent [redacted-by-toolgate]");
    }
    assert!(!json!(api.d.ledger_of(6)).to_string().contains("Zq7K"));
}
