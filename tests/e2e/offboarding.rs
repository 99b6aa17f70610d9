//! `offboard`: one command takes all that a principal has, and `resume` brings none of it back.

use crate::authorization::scene::*;
use crate::keys::{add, key};
use crate::support::*;

/// Gives a person a session, a client, a standing approval and an open request, offboards them by
/// the command, and looks on two gateways for what is left.
fn a_leaver_loses_everything(d: Deployment) {
    d.upstream("a", "");
    let scene = Scene::with(d, "");
    let Scene { d, provider, gateway } = &scene;
    let gateways = [gateway, &d.serve()];
    let write =
        |token: &str| outcome(&gateway.modern().with_key(token).call("a__write", json!({})));
    let app = scene.app();
    let mut browser = scene.browser("cleo");
    let tokens = app.sign_in(&mut browser);
    let (_, colleagues) = scene.signed_in("dev");
    let providers_token = provider.token(json!({}));
    for token in [&tokens.access, &colleagues.access] {
        assert_eq!(write(token), "approval_required");
        d.rule_on_request("approve", &["--for", "always"]);
    }
    let unanswered = gateway.modern().with_key(&tokens.access).call("a__read", json!({}));
    assert_eq!(outcome(&unanswered), "approval_required");
    assert_eq!([write(&tokens.access), write(&providers_token)], ["ok"; 2]);
    assert_eq!(gateways.map(|own| own.status_with(&tokens.access)), [200; 2]);

    let removed = d.run(&["offboard", "cleo", "--json", "--reason", "left"]).exits(0).json();
    let counts = ["keys", "sessions", "clients", "grants", "requests"];
    assert_eq!(counts.map(|kind| removed[kind].clone()), [0, 1, 1, 1, 1]);
    assert_eq!(gateways.map(|own| own.status_with(&tokens.access)), [401; 2]);
    assert_eq!([write(&providers_token), write(&colleagues.access)], ["unknown", "ok"]);
    assert!(d.requests().is_empty());
    assert_eq!(each(&d.events("offboarded", 1), "reason"), ["left"]);
    assert!(d.events("suspended", 0).is_empty());

    d.run(&["resume", "principal", "cleo"]).exits(0);
    assert_eq!(app.refresh(&tokens), refused("400 invalid_grant"));
    browser.open(&app.authorize_url(&[])).assert(200, "Allow this client?");
    let account = browser.send("GET", &format!("{BASE}/account"), &[], "");
    assert_contains(account.location().path(), "/signin");
    assert_eq!(write(&app.sign_in(&mut browser).access), "approval_required");
}

#[test]
fn a_leaver_loses_everything_on_one_machine() {
    a_leaver_loses_everything(Deployment::new());
}

#[test]
fn a_leaver_loses_everything_on_replicas() {
    let Some(postgres) = Postgres::new() else { return };
    a_leaver_loses_everything(Deployment::sharing(&postgres.url(), None));
}

#[test]
fn keys_of_both_kinds_stay_revoked_whatever_the_file_says_and_it_is_safe_to_repeat() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let admin_key = add(&d, &["ann", "--role", "admin"]);
    let file = d.read("gateway.toml");
    d.write("policies/broken.toml", "x =");
    assert_contains(&d.run(&["offboard", "ann"]).exits(0).stdout, "Removed: 2 keys.");
    assert!(!d.read("gateway.toml").contains("ann-key"));
    d.write("gateway.toml", &file);
    assert_contains(&d.run(&["offboard", "ann"]).exits(0).stdout, "nothing to remove");
    d.run(&["resume", "principal", "ann"]).exits(0);

    d.write("policies/broken.toml", "");
    d.write("gateway.toml", &file);
    let gateway = d.serve();
    assert_eq!(["ann-key", "bob-key"].map(|key| gateway.status_with(key)), [401, 200]);
    assert_eq!(gateway.admin(key(&admin_key), "GET /api/me", "").status, 401);
}

#[test]
fn a_key_that_cannot_be_read_fails_the_command_until_it_can() {
    let mut d = Deployment::new();
    d.configure("[principals.ann]\nkey = ['ann-key', '${ANN_KEY}']");
    assert_contains(&d.run(&["offboard", "ann"]).exits(1).stderr, "is not revoked");
    assert_contains(&d.run(&["suspend"]).exits(0).stdout, "ann");
    d.set_env("ANN_KEY", "the-other-key");
    assert_contains(&d.run(&["offboard", "ann"]).exits(0).stdout, "Removed: 1 key.");
    assert_eq!(each(&d.events("offboarded", 2), "finished"), [false, true]);
}

#[test]
fn a_likely_slip_is_refused_and_a_name_that_cannot_be_checked_is_pointed_out() {
    let scene = Scene::new("");
    let (_, tokens) = scene.signed_in("cleopatra");
    let offboard = |name| scene.d.run(&["offboard", name]);
    assert_contains(&offboard("Cleopatra").exits(1).stderr, "did you mean `cleopatra`");
    offboard("").exits(1);
    offboard("c*").exits(1);
    assert_eq!(scene.gateway.status_with(&tokens.access), 200);
    assert_contains(&offboard("zeno").exits(0).stderr, "nobody named `zeno`");
}

#[test]
fn only_an_admin_offboards_by_the_api_and_a_file_that_cannot_be_changed_is_no_obstacle() {
    let d = Deployment::new();
    d.configure(&format!("{ANN_AND_BOB}[principals.'team/ci']\nkey = 'ci-key'"));
    let [admin, approver] = [("ann", "admin"), ("bob", "approver")]
        .map(|(name, role)| add(&d, &[name, "--role", role]));
    let gateway = d.serve();
    d.write("gateway.toml", "not toml");
    let offboard = |by: &Value, name: &str| {
        gateway.admin(key(by), &format!("POST /api/principals/{name}/offboard"), "")
    };
    assert_eq!(offboard(&approver, "team%2Fci").status, 403);
    assert_eq!(offboard(&admin, "nobody").status, 404);
    let removed = offboard(&admin, "team%2Fci").json();
    assert_eq!((&removed["keys"], gateway.status_with("ci-key")), (&json!(1), 401));
    assert_contains(removed["warnings"][0].as_str().unwrap(), "still listed, and open nothing");
}
