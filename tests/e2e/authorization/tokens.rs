//! Codes and access tokens: what they open, and for how long.

use super::scene::*;
use crate::support::*;

#[test]
fn a_code_works_once_for_its_own_client_and_a_replay_revokes_its_tokens() {
    let scene = Scene::new("");
    let app = scene.app();
    let code = app.code(&mut scene.browser("cleo"));
    let other_verifier = VERIFIER.replace('d', "e");
    let other_client = scene.app().id;
    for (change, error) in [
        (("code_verifier", &*other_verifier), "400 invalid_grant"),
        (("code_verifier", CHALLENGE), "400 invalid_grant"),
        (("code_verifier", ""), "400 invalid_request"),
        (("client_id", &other_client), "400 invalid_grant"),
        (("client_id", "unknown"), "401 invalid_client"),
        (("redirect_uri", "http://localhost:3119/client"), "400 invalid_grant"),
        (("resource", "https://example.com/mcp"), "400 invalid_target"),
        (("grant_type", "client_credentials"), "400 unsupported_grant_type"),
    ] {
        assert_eq!(app.redeem(&code, &[change]), refused(error), "{change:?}");
    }
    let tokens = app.redeem(&code, &[]).unwrap();
    app.redeem(&code, &[("code_verifier", &other_verifier)]).unwrap_err();
    assert_eq!(scene.gateway.status_with(&tokens.access), 200);
    assert_eq!(app.redeem(&code, &[]), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&tokens.access), 401);

    let late = app.code(&mut scene.browser("cleo"));
    scene.d.age("auth_records", 6);
    assert_eq!(app.redeem(&late, &[]), refused("400 invalid_grant"));
}

#[test]
fn an_access_token_opens_the_tools_as_its_person_and_nothing_else() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let scene = Scene::with(d, "[admin]\naudience = 'admin'\nroles.ops = 'admin'");
    let Scene { d, provider, gateway } = &scene;
    provider.set_claims("cleo", json!({ "groups": ["ops"] }));
    let app = scene.app();
    let code = app.code(&mut scene.browser("cleo"));
    let tokens = app.redeem(&code, &[]).unwrap();
    assert_eq!(
        outcome(&gateway.modern().with_key(&tokens.access).call("a__read", json!({}))),
        "ok"
    );
    let call = &d.ledger_of(1)[0];
    assert_eq!([&call["principal"], &call["groups"]], [&json!("cleo"), &json!(["ops"])]);
    assert_eq!(gateway.admin(&tokens.access, "GET /api/me", "").status, 401);
    assert_eq!(gateway.status_with(&provider.token(json!({}))), 200);

    let relabelled = tokens.refresh.replace("tgrt_", "tgat_");
    let prolonged = tokens.access.replacen("~1~", "~1~9", 1);
    for other in [&code, &tokens.refresh, &relabelled, &prolonged] {
        assert_eq!(gateway.status_with(other), 401);
    }
    let swapped = Tokens { refresh: tokens.access.clone(), ..tokens.clone() };
    assert_eq!(app.refresh(&swapped), refused("400 invalid_grant"));

    let events = d.run(&["ledger", "events", "--json"]).exits(0).stdout;
    let written = gateway.log() + &events;
    assert!([&code, &tokens.access, &tokens.refresh].iter().all(|own| !written.contains(*own)));

    // Under another claim, the same name may be another person's.
    d.write(
        "gateway.toml",
        d.read("gateway.toml").replace("[auth]", "[auth]\nprincipal_claim = 'x'"),
    );
    until("the token is refused", || gateway.status_with(&tokens.access) == 401);
}

#[test]
fn a_token_for_one_endpoint_opens_no_other_even_after_a_refresh() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let scene = Scene::with(d, "");
    let (app, whole) = scene.signed_in("cleo");
    let mut browser = scene.browser("cleo");
    let form = browser.open(&app.authorize_url(&[("resource", &format!("{BASE}/mcp/a"))]));
    form.assert(200, &format!("{BASE}/mcp/a"));
    let code = &query(&browser.submit(&form, "Allow", &[]).location())["code"];
    let narrow = app.redeem(code, &[("resource", &format!("{BASE}/mcp"))]).unwrap();
    let statuses = |tokens: &Tokens| {
        ["/mcp/a/", "/mcp", "/mcp/b"].map(|path| {
            let client = scene.gateway.modern().with_key(&tokens.access).at(path);
            client.send("tools/list", json!({}), &[]).response().status
        })
    };
    assert_eq!(statuses(&whole), [200, 200, 404]);
    assert_eq!(statuses(&narrow), [200, 401, 401]);
    assert_eq!(statuses(&app.refresh(&narrow).unwrap()), [200, 401, 401]);
}

#[test]
fn an_access_token_expires_and_a_sign_in_ends_when_it_is_idle() {
    let scene = Scene::new("clients.token_lifetime = '1s'");
    let (app, tokens) = scene.signed_in("cleo");
    assert_eq!(tokens.expires_in, 1);
    until("the token expires", || scene.gateway.status_with(&tokens.access) == 401);
    assert!(!scene.gateway.log().contains("a login failed"));
    scene.d.age("auth_records", 29 * 24 * 60);
    let tokens = app.refresh(&tokens).unwrap();
    scene.d.age("auth_records", 29 * 24 * 60);
    let tokens = app.refresh(&tokens).unwrap();
    scene.d.age("auth_records", 31 * 24 * 60);
    assert_eq!(app.refresh(&tokens), refused("400 invalid_grant"));
}

#[test]
fn a_person_has_at_most_a_hundred_sign_ins_and_consents() {
    let scene = Scene::new("");
    let (_, first) = scene.signed_in("cleo");
    // Copies under other ids cannot be decrypted, and so are the first to make room.
    let copy = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 99)
        INSERT INTO auth_records SELECT kind, i, principal, key_id, body, version, expires_at
        FROM auth_records, n WHERE kind LIKE 'client_%'";
    let db = scene.governance();
    assert_eq!(db.execute(copy, []).unwrap(), 198);
    let (_, second) = scene.signed_in("cleo");
    let count = "SELECT count(*) FROM auth_records WHERE kind LIKE 'client_%'";
    assert_eq!(db.query_row(count, [], |row| row.get::<_, i64>(0)).unwrap(), 200);
    assert_eq!([first, second].map(|own| scene.gateway.status_with(&own.access)), [200; 2]);
}

#[test]
fn a_client_revokes_its_sign_in_by_either_token_and_no_other_client_can() {
    let scene = Scene::new("");
    let (app, first) = scene.signed_in("cleo");
    let second = app.sign_in(&mut scene.browser("cleo"));
    let statuses = || [&first, &second].map(|tokens| scene.gateway.status_with(&tokens.access));
    assert_eq!([app.revoke("unknown"), scene.app().revoke(&first.refresh)], [200, 400]);
    assert_eq!(statuses(), [200, 200]);
    assert_eq!([app.revoke(&first.refresh), app.revoke(&first.refresh)], [200, 200]);
    assert_eq!(statuses(), [401, 200]);
    assert_eq!(app.revoke(&second.access), 200);
    assert_eq!(app.refresh(&second), refused("400 invalid_grant"));
    // A real token is no guess, so its client is always told to sign in, and never to wait.
    assert!((0..15).all(|_| statuses() == [401, 401]));
}

#[test]
fn a_suspended_person_gets_no_code_no_tokens_and_no_call() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let scene = Scene::with(d, "");
    let (app, tokens) = scene.signed_in("cleo");
    let code = app.code(&mut scene.browser("cleo"));
    let call =
        || outcome(&scene.gateway.modern().with_key(&tokens.access).call("a__read", json!({})));
    scene.d.run(&["suspend", "principal", "cleo"]).exits(0);
    assert_ne!(call(), "ok");
    assert_eq!(app.refresh(&tokens), refused("400 invalid_grant"));
    assert_eq!(app.redeem(&code, &[]), refused("400 invalid_grant"));
    app.allow(&mut scene.browser("cleo")).assert(403, "suspended");
    scene.d.run(&["resume", "principal", "cleo"]).exits(0);
    assert_eq!(call(), "ok");
}

#[test]
fn an_exchange_trades_the_providers_current_token_and_ours_does_not_outlast_that() {
    let d = Deployment::new();
    let api = Service::agreeing();
    let exchange = Service::new(|_| Reply::json(200, json!({ "access_token": "exchanged" })));
    let operation = json!({ "get": { "operationId": "who", "responses": {} } });
    let client = "client_id = 'gw'\nclient_secret = 'secret-of-gw'";
    let table = format!("[openapi.exchange]\n{client}\ntoken_url = '{}'", exchange.url);
    d.api(&description(json!({ "/who": operation })), &api.url, &table);
    let scene = Scene::with(d, "");
    let issue = |token: &str| {
        let tokens = json!({ "access_token": token, "expires_in": 120 });
        scene.provider.set_quirks(Quirks { tokens, ..Quirks::default() });
    };
    let subject_of = |tokens: &Tokens| {
        let response = scene.gateway.modern().with_key(&tokens.access).call("api__who", json!({}));
        assert_eq!(outcome(&response), "ok");
        form(&exchange.last().text()).remove("subject_token").unwrap()
    };
    issue("first-of-the-provider");
    let (app, tokens) = scene.signed_in("cleo");
    assert!(tokens.expires_in <= 120);
    assert_eq!(subject_of(&tokens), "first-of-the-provider");
    issue("second-of-the-provider");
    assert_eq!(subject_of(&app.refresh(&tokens).unwrap()), "second-of-the-provider");
    assert_eq!(api.last().header("authorization"), "Bearer exchanged");
}
