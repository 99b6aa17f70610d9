//! What a model gets for each kind of response, and what the gateway concludes from it.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use super::*;

/// Each call names the kind of reply that it wants.
fn replying(settings: &str, reply: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Setup {
    let service = Service::new(move |request| reply(request.target.rsplit('/').next().unwrap()));
    Setup::with(
        service,
        &description(
            json!({ "/{kind}": { "get": {}, "head": {}, "post": {}, "put": {}, "delete": {} } }),
        ),
        settings,
    )
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_kind_of_body_becomes_its_kind_of_content() {
    const EXACT: &str = r#"{"z":9007199254740993,"a":1.10}"#;
    let api = replying("", |kind| match kind {
        "json" => {
            Reply::new(200, "application/vnd.api+json; charset=UTF-8", format!("\u{feff}{EXACT}\n"))
        }
        "broken" => Reply::json(200, "{oops"),
        "latin" => Reply::new(200, "text/plain; charset=\"ISO-8859-1\"", *b"caf\xe9"),
        "xml" => {
            Reply::new(200, "text/xml", *b"<?xml encoding='latin1'?>\xe9").with("x-nexttoken", "7")
        }
        "sjis" => Reply::new(200, "text/csv; charset=Shift_JIS", *b"\x93\xfa\x96\x7b"),
        "png" => Reply::new(200, "image/png", *b"\x89PNG"),
        "zip" => Reply::new(200, "application/zip", *b"PK\x03\x04"),
        "gzip" => Reply::new(200, "text/plain", gzip(b"packed")).with("content-encoding", "gzip"),
        "deflate" => {
            let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(b"packed").unwrap();
            Reply::new(200, "text/plain", encoder.finish().unwrap())
                .with("content-encoding", "deflate")
        }
        "invalid" => Reply::json(422, r#"{"detail":"name is taken"}"#),
        _ => Reply::new(204, "", "").with("etag", "\"7\""),
    });
    let get = |kind| api.call("get_kind", json!({ "kind": kind }));
    let raw = api.client.start_call("api__get_kind", json!({ "kind": "json" })).response().text();
    assert_contains(&raw, &format!(r#""structuredContent":{EXACT}"#));
    assert_eq!(text(&get("json")), EXACT);
    for (kind, expected) in [
        ("broken", "{oops"),
        ("latin", "café"),
        ("xml", "<?xml encoding='latin1'?>é"),
        ("sjis", "日本"),
        ("gzip", "packed"),
        ("deflate", "packed"),
        ("empty", "HTTP 204 No Content"),
    ] {
        let response = get(kind);
        assert_eq!(
            (&*outcome(&response), text(&response), response["result"].get("structuredContent")),
            ("ok", expected, None)
        );
    }
    assert_eq!(
        get("png")["result"]["content"],
        json!([{ "type": "image", "data": "iVBORw==", "mimeType": "image/png" }])
    );
    assert_contains(block(&get("xml"), 1), "x-nexttoken: 7");
    assert_eq!(get("zip")["result"]["content"][0]["resource"]["blob"], "UEsDBA==");
    assert_contains(block(&api.call("head_kind", json!({ "kind": "empty" })), 1), "etag: \"7\"");

    let response = api.call("post_kind", json!({ "kind": "invalid" }));
    assert_eq!(
        (text(&response), &response["result"]["isError"]),
        ("HTTP 422 Unprocessable Entity\n{\"detail\":\"name is taken\"}", &json!(true))
    );
    let entry = api.d.ledger_of(14).pop().unwrap();
    assert_eq!((&entry["state"], &entry["code"]), (&json!("failed"), &json!("tool_error")));
}

#[test]
fn paging_headers_reach_a_model_whichever_part_it_is_shown_and_cookies_do_not() {
    const LINK: &str = "<https://example.com/items?page=2>; rel=\"next\"";
    let api = replying("", |kind| {
        let long = json!(Vec::from_iter((0..60_000).map(|n| json!({ "n": n }))));
        let body = match kind {
            "list" => json!([1]),
            "long" => long,
            "own" => json!({ "toolgate_headers": 1 }),
            _ => json!({ "n": 1 }),
        };
        Reply::json(200, body)
            .with("link", LINK)
            .with("X-Total-Count", "9")
            .with("set-cookie", "session=abc")
    });
    let get = |kind| api.call("get_kind", json!({ "kind": kind }));
    let headers = json!({ "link": LINK, "x-total-count": "9" });
    assert_eq!(
        get("object")["result"]["structuredContent"],
        json!({ "toolgate_headers": headers, "n": 1 })
    );
    assert_eq!(
        get("own")["result"]["structuredContent"],
        json!({ "toolgate_headers_": headers, "toolgate_headers": 1 })
    );
    let response = get("list");
    assert_eq!(
        response["result"]["structuredContent"],
        json!({ "toolgate_headers": headers, "items": [1] })
    );
    assert_eq!(
        (text(&response), block(&response, 1)),
        ("[1]", &*format!("Response headers:\nlink: {LINK}\nx-total-count: 9"))
    );
    let shortened = get("long");
    assert_contains(text(&shortened), "this is part of a result");
    assert_eq!(shortened["result"]["structuredContent"]["preview"]["toolgate_headers"], headers);
    assert_contains(block(&shortened, 1), LINK);
}

#[test]
fn a_body_past_the_limit_is_not_unpacked_and_a_write_still_counts_as_done() {
    let bomb = gzip(&vec![b'a'; 4 << 20]);
    let api = replying("openapi.max_message = '100KB'", move |_| {
        Reply::new(200, "text/plain", bomb.clone()).with("content-encoding", "gzip")
    });
    assert_eq!(outcome(&api.call("get_kind", json!({ "kind": 1 }))), "output_too_large");
    assert_contains(text(&api.call("post_kind", json!({ "kind": 1 }))), "The call took effect");
    assert_eq!(each(&api.d.ledger_of(2), "state"), ["failed", "succeeded"]);
}

/// Fails every other request, with the status that the call names.
fn flaky(settings: &str) -> Setup {
    let count = AtomicUsize::new(0);
    replying(settings, move |status| match count.fetch_add(1, Ordering::SeqCst) % 2 {
        0 => Reply::new(status.parse().unwrap(), "text/plain", "not now").with("retry-after", "0"),
        _ => Reply::json(200, "{}"),
    })
}

#[test]
fn after_429_anything_is_retried_and_after_503_only_what_is_safe_to_repeat() {
    let api = flaky("");
    for (tool, status) in
        [("post_kind", 429), ("get_kind", 503), ("put_kind", 503), ("delete_kind", 503)]
    {
        assert_eq!(api.sent(tool, json!({ "kind": status })).header("idempotency-key"), "");
    }
    let response = api.call("post_kind", json!({ "kind": 503 }));
    assert_failure(&response, "outcome_uncertain", "api__post_kind");
    assert_contains(text(&response), "HTTP 503 Service Unavailable: not now");
    assert_eq!(api.service.received().len(), 9);
    assert_eq!(
        each(&api.d.ledger_of(5), "effect"),
        ["write", "read", "write", "destructive", "write"]
    );
}

#[test]
fn a_long_retry_after_is_passed_on_and_the_operator_has_the_last_word_on_effects() {
    let api =
        replying("tools.post_kind.effect = 'read'\ntools.put_kind.idempotent = false", |kind| {
            Reply::new(kind.parse().unwrap(), "text/plain", "slow down")
                .with("retry-after", if kind == "429" { "120" } else { "0" })
        });
    let response = api.call("get_kind", json!({ "kind": 429 }));
    assert_contains(
        text(&response),
        "HTTP 429 Too Many Requests: slow down. It asks for a pause of 120 s.",
    );
    assert_contains(text(&api.call("post_kind", json!({ "kind": 503 }))), "It was tried 3 times");
    assert_eq!(outcome(&api.call("put_kind", json!({ "kind": 503 }))), "outcome_uncertain");
    assert_eq!(api.service.received().len(), 5);
}

#[test]
fn an_idempotency_key_stays_the_same_across_attempts_and_lets_a_post_be_retried_if_it_is_honoured()
{
    let sent_keys = |api: &Setup| {
        Vec::from_iter(
            api.service
                .received()
                .iter()
                .map(|request| request.header("idempotency-key").to_owned()),
        )
    };
    let api = flaky("openapi.idempotency_key = true");
    let id = assert_failure(
        &api.call("post_kind", json!({ "kind": 503 })),
        "outcome_uncertain",
        "api__post_kind",
    );
    assert_eq!(sent_keys(&api), [id]);

    let api = flaky("openapi.idempotency_key = true\nopenapi.retry_keyed = true");
    for tool in ["post_kind", "post_kind", "get_kind"] {
        api.sent(tool, json!({ "kind": 503 }));
    }
    let [first, again, second, _, read, _] = &sent_keys(&api)[..] else { panic!() };
    assert!(first == again && first != second && !first.is_empty() && read.is_empty());

    let api = replying("openapi.idempotency_key = true", |_| {
        Reply::new(429, "", "").with("retry-after", "600")
    });
    for _ in 0..2 {
        api.client.call_keyed("api__post_kind", json!({ "kind": 1 }), "order-7");
    }
    let [first, second] = &sent_keys(&api)[..] else { panic!() };
    assert!(first == second && !first.contains("order-7"));
}

#[test]
fn a_response_that_strays_from_its_description_passes_with_a_warning_unless_policy_enforces_it() {
    let schema = json!({ "type": "array", "items": { "required": ["id"], "properties": { "id": { "type": "integer" }, "note": { "type": "string", "nullable": true } } } });
    let get = json!({ "operationId": "get", "responses": { "200": { "content": { "application/json": { "schema": schema } } } } });
    let service = Service::new(|request| {
        Reply::json(
            200,
            if request.target.ends_with("good") {
                r#"[{"id":1,"note":null}]"#
            } else {
                r#"[{"id":"private"}]"#
            },
        )
    });
    let api = Setup::with(service, &description(json!({ "/{kind}": { "get": get } })), "");
    for kind in ["good", "bad"] {
        api.sent("get", json!({ "kind": kind }));
    }
    assert_eq!(
        each(&api.d.ledger_of(2), "output_problem"),
        [Value::Null, json!("`body[].id` is not of type \"integer\"")]
    );
    api.d.policy("[[output]]\nid = 'strict'\nschema = 'enforce'");
    assert_eq!(outcome(&api.d.call("api__get", json!({ "kind": "bad" }))), "output_invalid");
    assert_eq!(outcome(&api.d.call("api__get", json!({ "kind": "good" }))), "ok");
}
