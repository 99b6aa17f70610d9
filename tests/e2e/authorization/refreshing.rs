//! Refresh tokens: their rotation, and what the provider has to say at each.

use super::scene::*;
use crate::support::*;

fn refreshes_at(provider: &Provider) -> usize {
    let requests = provider.requests_to("/token");
    requests.iter().filter(|form| form["grant_type"] == "refresh_token").count()
}

#[test]
fn a_refresh_brings_the_current_groups_and_ends_with_the_login_at_the_provider() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'r'\ntools = ['a__read']\ngroups = ['temps']\naction = 'deny'");
    let scene = Scene::with(d, "");
    let call = |tokens: &Tokens| {
        outcome(&scene.gateway.modern().with_key(&tokens.access).call("a__read", json!({})))
    };
    let (app, first) = scene.signed_in("cleo");
    assert_eq!(call(&first), "ok");
    scene.provider.set_claims("cleo", json!({ "groups": ["temps"] }));
    let second = app.refresh(&first).unwrap();
    assert!(second.refresh != first.refresh && call(&second) != "ok");

    scene.provider.end_logins_of("cleo");
    assert_eq!(app.refresh(&second), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&second.access), 401);
    assert_eq!(each(&scene.d.events("client_revoked", 1), "reason"), ["provider"]);
}

#[test]
fn a_provider_that_is_away_signs_nobody_out_even_after_it_has_rotated_its_token() {
    let scene = Scene::new("");
    let set_down = |down| {
        scene.provider.set_quirks(Quirks {
            down,
            claims_in: ClaimsIn::Userinfo,
            ..Quirks::default()
        })
    };
    set_down(vec![]);
    let (app, tokens) = scene.signed_in("cleo");
    for path in ["/token", "/userinfo"] {
        set_down(vec![path]);
        assert_eq!(app.refresh(&tokens), refused("503 temporarily_unavailable"));
    }
    assert_eq!(scene.gateway.status_with(&tokens.access), 200);
    set_down(vec![]);
    app.refresh(&tokens).unwrap();
}

#[test]
fn without_a_refresh_token_of_the_providers_no_refresh_prolongs_the_sign_in() {
    let scene = Scene::new("clients.fixed_lifetime = '5m'");
    let tokens = json!({ "refresh_token": null });
    scene.provider.set_quirks(Quirks { tokens, ..Quirks::default() });
    let (app, tokens) = scene.signed_in("cleo");
    let tokens = app.refresh(&tokens).unwrap();
    assert!(tokens.expires_in <= 300);
    scene.d.age("auth_records", 6);
    assert_eq!(app.refresh(&tokens), refused("400 invalid_grant"));
    assert_eq!(refreshes_at(&scene.provider), 0);
}

#[test]
fn the_previous_token_gets_the_same_answer_and_an_older_one_ends_the_sign_in() {
    let scene = Scene::new("");
    let (app, first) = scene.signed_in("cleo");
    let second = app.refresh(&first).unwrap();
    assert_eq!(scene.gateway.status_with(&second.access), 200);
    assert_eq!(app.refresh(&first).unwrap().refresh, second.refresh);
    let third = app.refresh(&second).unwrap();
    assert_eq!(app.refresh(&first), refused("400 invalid_grant"));
    assert_eq!(app.refresh(&third), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&third.access), 401);
    assert_eq!(each(&scene.d.events("client_revoked", 1), "reason"), ["refresh_token_reused"]);
}

#[test]
fn after_the_grace_only_an_answer_that_nobody_has_used_is_replaced() {
    let scene = Scene::new("clients.refresh_grace = '1ns'");
    let (app, first) = scene.signed_in("cleo");
    let lost = app.refresh(&first).unwrap();
    let replacement = app.refresh(&first).unwrap();
    assert_eq!(scene.gateway.status_with(&replacement.access), 200);
    assert_eq!(app.refresh(&lost), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&replacement.access), 401);

    let (app, first) = scene.signed_in("cleo");
    let received = app.refresh(&first).unwrap();
    assert_eq!(scene.gateway.status_with(&received.access), 200);
    assert_eq!(app.refresh(&first), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&received.access), 401);
}

#[test]
fn without_a_grace_no_refresh_token_is_taken_twice() {
    let scene = Scene::new("clients.refresh_grace = '0s'");
    let (app, first) = scene.signed_in("cleo");
    app.refresh(&first).unwrap();
    assert_eq!(app.refresh(&first), refused("400 invalid_grant"));
}

#[test]
fn replicas_share_each_step_ask_the_provider_once_and_all_heed_a_revocation() {
    let Some(postgres) = Postgres::new() else { return };
    let scene = Scene::with(Deployment::sharing(&postgres.url(), None), "");
    let replicas = [&scene.gateway, &scene.d.serve()];
    let app = scene.app();
    let mut browser = scene.browser("cleo").stopping_at("/oauth/callback");
    let form = browser.open(&app.authorize_url(&[]));
    browser.route(HOST, &replicas[1].address);
    let callback = browser.submit(&form, "Allow", &[]).location();
    browser.route(HOST, &replicas[0].address);
    let code = &query(&browser.open(callback.as_str()).location())["code"];
    let first = &app.via(replicas[1]).redeem(code, &[]).unwrap();

    let answers = std::thread::scope(|scope| {
        let windows = replicas.iter().cycle().take(8).map(|replica| app.via(replica));
        let running = Vec::from_iter(windows.map(|own| scope.spawn(move || own.refresh(first))));
        Vec::from_iter(running.into_iter().map(|window| window.join().unwrap().unwrap()))
    });
    assert!(answers.iter().all(|answer| answer.refresh == answers[0].refresh));
    assert_eq!(refreshes_at(&scene.provider), 1);

    let last = app.refresh(&answers[0]).unwrap();
    let statuses = || replicas.map(|replica| replica.status_with(&last.access));
    assert_eq!(statuses(), [200; 2]);
    app.revoke(&last.refresh);
    assert_eq!(statuses(), [401; 2]);
}
