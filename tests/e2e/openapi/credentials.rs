//! Each credential goes where its scheme says, and nowhere else.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// With an operation for each scheme, and one that needs none.
fn secured(schemes: Value) -> Value {
    let needing = |name: &str| {
        (
            format!("/{name}"),
            json!({ "get": { "operationId": name, "security": [{ name: ["pets:read"] }] }, "post": { "security": [{ name: ["pets:read"] }] } }),
        )
    };
    let mut spec = description(keys(&schemes).into_iter().map(needing).collect());
    spec["paths"]["/open"] = json!({ "get": { "operationId": "open", "security": [] } });
    spec["components"] = json!({ "securitySchemes": schemes });
    spec
}

fn echo(request: &Received) -> Reply {
    Reply::json(200, json!({ "url": request.target, "headers": request.headers }))
}

#[test]
fn keys_tokens_and_passwords_are_sent_by_scheme_and_never_come_back() {
    let key = |place| json!({ "type": "apiKey", "in": place, "name": "k" });
    let mut spec = secured(json!({
        "header": key("header"), "query": key("query"), "cookie": key("cookie"), "unset": key("header"),
        "bearer": { "type": "http", "scheme": "Bearer" }, "basic": { "type": "http", "scheme": "basic" },
    }));
    spec["paths"]["/both"] = json!({ "get": { "operationId": "both", "security": [{ "unset": [], "basic": [] }, { "header": [], "bearer": [] }] } });
    let api = Setup::with(
        Service::new(echo),
        &spec,
        "[openapi.auth]\nheader.key = 'hush-header'\nquery.key = 'hush+query/='\ncookie.key = 'hush-cookie'\nbearer.token = 'hush-bearer'\nbasic = { username = 'ann', password = 'hush-basic' }",
    );
    let carried = |tool| {
        let response = api.call(tool, json!({}));
        assert!(
            !response.to_string().contains("hush") && !response.to_string().contains("YW5u"),
            "{response}"
        );
        let request = api.service.last();
        let parts = [
            request.target.split_once('?').unwrap_or_default().1,
            request.header("k"),
            request.header("cookie"),
            request.header("authorization"),
        ];
        parts.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        ["header", "query", "cookie", "bearer", "basic", "both", "open", "unset"].map(carried),
        [
            "hush-header",
            "k=hush%2Bquery%2F%3D",
            "k=hush-cookie",
            "Bearer hush-bearer",
            "Basic YW5uOmh1c2gtYmFzaWM=",
            "hush-header Bearer hush-bearer",
            "",
            ""
        ]
    );
    assert!(
        !(json!(api.d.ledger_of(8)).to_string()
            + &api.d.read("gateway.lock")
            + &api._gateway.log())
            .contains("hush")
    );
}

#[test]
fn a_credential_that_fits_no_scheme_is_an_error_and_adding_one_is_no_drift() {
    let (d, spec) = (
        Deployment::new(),
        secured(json!({ "bearerAuth": { "type": "http", "scheme": "bearer" } })),
    );
    d.api(&spec, "http://127.0.0.1:1", "");
    d.run(&["lock"]).exits(0);
    for (settings, advice) in [
        ("openapi.auth.bearerAuht.token = 'hush-hush'", "did you mean `bearerAuth`?"),
        ("openapi.auth.bearerAuth.username = 'hush-hush'", "`bearerAuth` takes a `token`"),
        ("openapi.auth.bearerAuth.client_id = 'x'", "does not hold one credential"),
    ] {
        d.api(&spec, "http://127.0.0.1:1", settings);
        assert_contains(&d.run(&["check"]).exits(1).stdout, advice);
    }
    d.api(&spec, "http://127.0.0.1:1", "openapi.auth.bearerAuth.token = 'hush-hush'");
    d.run(&["lock", "--check"]).exits(0);
}

fn with_client(issuer: &Service, service: Service) -> Setup {
    let flows = json!({ "clientCredentials": { "tokenUrl": format!("{}/token", issuer.url), "scopes": {} } });
    let spec = secured(json!({ "oauth": { "type": "oauth2", "flows": flows } }));
    Setup::with(
        service,
        &spec,
        "openapi.auth.oauth = { client_id = 'app', client_secret = 'hush secret' }",
    )
}

fn issuing(expires_in: u32) -> Service {
    let count = AtomicUsize::new(1);
    Service::new(move |_| {
        Reply::json(
            200,
            json!({ "access_token": format!("access-{}", count.fetch_add(1, Ordering::SeqCst)), "expires_in": expires_in }),
        )
    })
}

#[test]
fn five_calls_that_find_a_token_revoked_share_one_refresh_and_each_runs_once() {
    let (issuer, valid) = (issuing(3600), Arc::new(AtomicUsize::new(1)));
    let current = Arc::clone(&valid);
    let api = with_client(
        &issuer,
        Service::new(move |request| {
            let is_valid = request.header("authorization")
                == format!("Bearer access-{}", current.load(Ordering::SeqCst));
            if is_valid {
                echo(request)
            } else {
                Reply::new(401, "text/plain", format!("bad {}", request.header("authorization")))
            }
        }),
    );
    assert_eq!(
        api.call("oauth", json!({}))["result"]["structuredContent"]["headers"]["authorization"],
        "Bearer [redacted-by-toolgate]"
    );
    let asked = issuer.last();
    assert_eq!(
        (&*asked.text(), asked.header("authorization")),
        ("grant_type=client_credentials&scope=pets%3Aread", "Basic YXBwOmh1c2glMjBzZWNyZXQ=")
    );

    valid.store(2, Ordering::SeqCst);
    let pending = [(); 5].map(|()| api.client.start_call("api__post_oauth", json!({})));
    assert_eq!(pending.map(|call| outcome(&call.response().json())), ["ok"; 5]);
    let accepted = api
        .service
        .received()
        .iter()
        .filter(|request| request.header("authorization") == "Bearer access-2")
        .count();
    assert_eq!((issuer.received().len(), accepted), (2, 5));

    valid.store(0, Ordering::SeqCst);
    assert_eq!(
        text(&api.call("oauth", json!({}))),
        "HTTP 401 Unauthorized\nbad Bearer [redacted-by-toolgate]"
    );
    assert!(!(json!(api.d.ledger_of(7)).to_string() + &api._gateway.log()).contains("access-"));
}

#[test]
fn an_expired_token_is_replaced_before_it_is_sent() {
    let issuer = issuing(0);
    let api = with_client(&issuer, Service::agreeing());
    assert_eq!(
        [(); 2].map(|()| api.sent("oauth", json!({})).header("authorization").to_owned()),
        ["Bearer access-1", "Bearer access-2"]
    );
}

#[test]
fn an_issuer_may_want_the_secret_in_the_form_and_its_refusal_sends_nothing() {
    let issuer =
        Service::new(|request| match request.text().contains("client_secret=hush%20secret") {
            true => Reply::json(200, json!({ "access_token": "access-1" })),
            false => Reply::json(401, json!({ "error": "invalid_client" })),
        });
    assert_eq!(
        with_client(&issuer, Service::agreeing()).sent("oauth", json!({})).header("authorization"),
        "Bearer access-1"
    );

    let issuer = Service::new(|_| {
        Reply::json(
            400,
            json!({ "error": "invalid_client", "error_description": "hush secret is wrong" }),
        )
    });
    let api = with_client(&issuer, Service::agreeing());
    let response = api.call("post_oauth", json!({}));
    assert_failure(&response, "upstream_unavailable", "api__post_oauth");
    assert_contains(text(&response), "invalid_client: [redacted-by-toolgate] is wrong");
    assert!(api.service.received().is_empty());
}

#[test]
fn an_issuer_need_not_keep_to_the_letter_but_must_give_a_token() {
    let issuer = Service::new(|_| {
        let answer = json!({ "access_token": "access-1", "expires_in": "3599.5", "scope": [] });
        Reply::new(201, "text/plain", answer.to_string())
    });
    let api = with_client(&issuer, Service::agreeing());
    for _ in 0..2 {
        assert_eq!(api.sent("oauth", json!({})).header("authorization"), "Bearer access-1");
    }
    assert_eq!(issuer.received().len(), 1);

    let issuer = Service::new(|_| Reply::json(200, json!({ "access_token": "" })));
    let api = with_client(&issuer, Service::agreeing());
    assert_contains(text(&api.call("oauth", json!({}))), "no access token could be had");
    assert!(api.service.received().is_empty());
}

#[test]
fn whatever_an_issuer_calls_a_missing_secret_the_form_is_tried_and_the_telling_refusal_is_shown() {
    let refusing = |code| Reply::json(400, json!({ "error": code }));
    let issuer = Service::new(move |request| match request.text().contains("client_secret=") {
        true => Reply::json(200, json!({ "access_token": "access-1" })),
        false => refusing("invalid_grant"),
    });
    let api = with_client(&issuer, Service::agreeing());
    assert_eq!(api.sent("oauth", json!({})).header("authorization"), "Bearer access-1");

    let issuer = Service::new(move |request| match request.text().contains("client_secret=") {
        true => refusing("invalid_client"),
        false => refusing("invalid_scope"),
    });
    let api = with_client(&issuer, Service::agreeing());
    assert_contains(text(&api.call("oauth", json!({}))), "invalid_scope");
}
