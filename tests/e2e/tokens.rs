//! Callers who bring an identity provider's token.

use aws_lc_rs::hmac;

use crate::support::*;

#[test]
fn claims_become_the_principal_and_its_groups_and_the_token_goes_no_further() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&format!("{}principal_claim = 'email'\ngroups_claim = 'realm.roles'\n[principals.'cleo@example.com']\ngroups = ['staff']", provider.settings()));
    d.policy(
        "[[rule]]\nid = 'ops-write'\ntools = ['a__write']\ngroups = ['!ops']\naction = 'deny'",
    );
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.run(&["check", "--strict"]).exits(0);
    let gateway = d.serve();
    let token = |roles: Value| {
        provider.token(json!({ "email": "cleo@example.com", "realm": { "roles": roles } }))
    };
    let (with, without) = (token(json!(["ops"])), token(json!([])));
    let [in_ops, outside] = [&with, &without].map(|token| gateway.modern().with_key(token));
    assert_eq!([names(&in_ops.list()).len(), names(&outside.list()).len()], [2, 1]);
    assert_eq!(
        [&in_ops, &outside].map(|client| outcome(&client.call("a__write", json!({})))),
        ["ok", "unknown"]
    );
    assert_eq!(
        gateway.status_with(
            &provider.token(json!({ "email": "cleo@example.com", "email_verified": false }))
        ),
        401
    );

    let ledger = d.ledger_of(2);
    assert_eq!(
        [&ledger[0]["principal"], &ledger[0]["groups"]],
        [&json!("cleo@example.com"), &json!(["staff", "ops"])]
    );
    assert!(
        !format!("{}{}{}", json!(upstream.journal()), json!(ledger), gateway.stop())
            .contains(with.rsplit('.').next().unwrap())
    );
}

#[test]
fn a_token_is_refused_for_each_thing_that_can_be_wrong_with_it() {
    let (d, provider, other) = (Deployment::new(), Provider::new(), Provider::new());
    d.configure(&format!("{ANN_AND_BOB}{}algorithms = ['ES256']", provider.settings()));
    let gateway = d.serve();
    let good = provider.claims(json!({}));
    let with_secret =
        |text: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b""), text).as_ref().to_vec();
    let cases = [
        (provider.token(json!({ "iss": other.service.url })), "another issuer"),
        (provider.token(json!({ "aud": "elsewhere" })), "another audience"),
        (provider.token(json!({ "aud": null })), "claim aud"),
        (provider.token(json!({ "exp": Provider::now() - 10 })), "expired"),
        (provider.token(json!({ "exp": null })), "claim exp"),
        (provider.token(json!({ "nbf": Provider::now() + 300 })), "not valid yet"),
        (provider.token(json!({ "sub": null })), "claim sub"),
        (provider.token(json!({ "sub": "local" })), "names `local`"),
        (provider.token(json!({ "sub": "ann" })), "a principal that has a key"),
        (provider.token(json!({ "nonce": "of-a-sign-in" })), "an ID token"),
        (other.token(good.clone()), "not signed by"),
        (provider.rsa_token(), "algorithm"),
        (
            Provider::signed(json!({ "alg": "HS256", "kid": "first" }), good.clone(), with_secret),
            "algorithm",
        ),
        (Provider::signed(json!({ "alg": "none" }), good, |_| Vec::new()), "not known"),
    ];
    for (token, why) in &cases {
        let response =
            gateway.modern().with_key(token).send("tools/list", json!({}), &[]).response();
        assert!(
            response.status == 401
                && response.headers["www-authenticate"].contains(r#"error="invalid_token""#),
            "{why}"
        );
        assert_contains(&response.text(), why);
    }
    assert_eq!(
        [
            gateway.status_with(&provider.token(json!({ "aud": ["x", "gateway"] }))),
            gateway.status_with("ann-key")
        ],
        [200, 200]
    );
    assert_eq!(d.events("login_failed", cases.len()).len(), cases.len());
    assert!(other.service.received().is_empty());
}

#[test]
fn a_rotated_key_is_found_at_once_and_the_old_one_ends() {
    let (d, mut provider) = (Deployment::new(), Provider::new());
    d.configure(&provider.settings());
    let (gateway, unused) = (d.serve(), provider.token(json!({ "jti": "unused" })));
    let fetches = |provider: &Provider| {
        provider.service.received().iter().filter(|request| request.target == "/keys").count()
    };
    (0..5).for_each(|n| assert_eq!(gateway.status_with(&provider.token(json!({ "jti": n }))), 200));
    assert_eq!(fetches(&provider), 1);
    provider.rotate("second");
    let rsa = provider.rsa_token();
    assert_eq!(
        [
            gateway.status_with(&provider.token(json!({}))),
            gateway.status_with(&rsa),
            fetches(&provider) as u16
        ],
        [200, 200, 2]
    );
    assert_eq!(gateway.status_with(&unused), 401);
}

#[test]
fn a_provider_that_is_away_is_no_reason_to_log_in_again_and_stops_no_key() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&format!(
        "{ANN_AND_BOB}{}jwks_url = 'http://127.0.0.1:{}/keys'",
        provider.settings(),
        unused_port()
    ));
    let gateway = d.serve();
    assert_eq!(
        [gateway.status_with(&provider.token(json!({}))), gateway.status_with("ann-key")],
        [503, 200]
    );
}

#[test]
fn sessions_runs_artifacts_and_approvals_belong_to_their_principal_and_a_stream_ends_with_its_token()
 {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&provider.settings());
    d.policy("[[output]]\nid = 'small'\nmax_tokens = 200\n[[limit]]\nid = 'once'\ntools = ['a__read']\nmax_calls = 1\nper = 'run'");
    d.upstream("a", "trust = 'reviewed'");
    let gateway = d.serve();
    let [cleo, dev] = ["cleo", "dev"].map(|name| {
        gateway.modern().with_key(&provider.token(json!({ "sub": name }))).in_run("same")
    });
    let session = cleo.clone().initialized("2025-11-25");
    assert_eq!(
        session
            .clone()
            .with_key(&provider.token(json!({ "sub": "dev" })))
            .send("ping", json!({}), &[])
            .response()
            .status,
        404
    );
    let renewed = session.with_key(&provider.token(json!({ "exp": Provider::now() })));
    let mut stream = renewed.http("GET", &[], "").response();
    assert_eq!(stream.status, 200);

    let artifact =
        json!({ "id": artifact_id(&cleo.call("a__read", saying(&"many words ".repeat(500)))) });
    assert_eq!(
        [&dev, &cleo].map(|client| outcome(&client.call(READ_ARTIFACT, artifact.clone()))),
        ["args_invalid", "ok"]
    );
    assert_eq!(
        [&dev, &cleo].map(|client| outcome(&client.call("a__read", json!({})))),
        ["ok", "budget_exhausted"]
    );
    cleo.call("a__write", json!({}));
    d.rule_on_request("approve", &["--for", "run"]);
    assert_eq!(
        [&dev, &cleo].map(|client| outcome(&client.call("a__write", json!({})))),
        ["approval_required", "ok"]
    );
    d.run(&["suspend", "principal", "cleo"]).exits(0);
    assert_eq!(outcome(&cleo.call("a__write", json!({}))), "unknown");
    while stream.next_event().is_some() {}
}

#[test]
fn behind_a_proxy_under_a_prefix_the_challenge_names_metadata_that_answers() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&format!(
        "public_url = 'https://example.com/tools/'\n[auth]\nissuer = '{}'\nscopes = ['mcp']",
        provider.service.url
    ));
    let gateway = d.serve();
    let (public, resource) = ([("host", "example.com")], "https://example.com/tools/mcp");
    let refusal = gateway.http("POST /mcp", &public, "{}");
    let challenge = r#"Bearer realm="toolgate", resource_metadata="https://example.com/tools/.well-known/oauth-protected-resource/mcp", scope="mcp""#;
    assert_eq!((refusal.status, &*refusal.headers["www-authenticate"]), (401, challenge));
    for path in [
        "/.well-known/oauth-protected-resource/mcp",
        "/tools/.well-known/oauth-protected-resource/mcp",
        "/.well-known/oauth-protected-resource/tools/mcp",
    ] {
        let metadata = gateway.http(&format!("GET {path}"), &public, "").json();
        assert_eq!(
            [
                &metadata["resource"],
                &metadata["authorization_servers"][0],
                &metadata["scopes_supported"][0]
            ],
            [resource, &provider.service.url, "mcp"]
        );
    }
    let list = |path, scope: &str, host| {
        gateway
            .modern()
            .at(path)
            .with_key(&provider.token(json!({ "aud": resource, "scope": scope })))
            .send("tools/list", json!({}), &[("host", host)])
            .response()
    };
    assert_eq!(
        [
            list("/mcp", "a mcp", "example.com").status,
            list("/tools/mcp", "mcp", "example.com:443").status,
            list("/mcp", "mcp", "other.example").status
        ],
        [200, 200, 403]
    );
    let narrow = list("/mcp", "mcp2", "example.com");
    assert!(
        narrow.status == 403 && narrow.headers["www-authenticate"].contains("insufficient_scope")
    );
    assert_eq!(gateway.http("GET /ready", &public, "").json(), json!({ "status": "ready" }));
}

#[test]
fn a_token_without_the_groups_claim_may_be_in_any_group() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&format!("{}groups_claim = 'gruops'", provider.settings()));
    d.offering("a", TRUSTED, &["by_key", "by_condition", "free"]);
    d.offering("b", "", &["granted"]);
    d.policy(
        "[[rule]]\nid = 'key'\ntools = ['a__by_key']\ngroups = ['contractors']\naction = 'deny'\n\
         [[rule]]\nid = 'when'\ntools = ['a__by_condition']\n\
         when = '\"contractors\" in principal.groups'\naction = 'deny'\n\
         [[rule]]\nid = 'grant'\ntools = ['b__*']\ngroups = ['!contractors']\naction = 'allow'",
    );
    let gateway = d.serve();
    let outcomes = |claims: Value| {
        let client = gateway.modern().with_key(&provider.token(claims));
        ["a__by_key", "a__by_condition", "b__granted", "a__free"]
            .map(|tool| outcome(&client.call(tool, json!({}))))
    };
    let restricted = ["unknown", "unknown", "approval_required", "ok"];
    assert_eq!(outcomes(json!({ "groups": ["contractors"] })), restricted);
    assert_eq!(outcomes(json!({ "gruops": { "roles": [] } })), restricted);
    assert_eq!(outcomes(json!({ "gruops": [] })), ["ok"; 4]);
    gateway.wait_for_log("correct `groups_claim`");
    for refusal in &d.ledger_of(12)[..2] {
        assert_contains(refusal["reason"].as_str().unwrap(), "no claim `gruops`");
    }

    d.configure(&format!("{}groups_optional = true", provider.settings()));
    d.events("reloaded", 1);
    assert_eq!(outcomes(json!({})), ["ok"; 4]);
}
