//! An account serves the person who connected it, and its troubles are theirs alone.

use super::team::{BASE, OWN, Team, connect};
use super::*;

#[test]
fn whoever_gets_a_name_next_does_not_get_its_accounts() {
    let service = OAuthService::new(Manner::Standard);
    let team = Team::with_notes(1, &service);
    let settings = team.provider.sign_on_settings();
    team.d.configure(&format!("public_url = '{BASE}'\n{settings}principal_claim = 'nickname'"));
    team.gateways[0].wait_for_log("reloaded the configuration");
    let call = |subject: &str| {
        let token = team.provider.token(json!({ "sub": subject, "nickname": "dev" }));
        team.gateways[0].modern().with_key(&token).call("notes__who", json!({}))
    };
    let [mut first, mut second] = ["first", "second"].map(|subject| {
        team.provider.set_claims(subject, json!({ "nickname": "dev" }));
        team.browser(subject)
    });

    connect(&mut first, "notes").assert(200, "You have connected notes");
    assert_eq!(text(&call("first")), "first");
    second.open(&format!("{BASE}/account")).assert(200, "Not connected");
    connect(&mut second, "notes").assert(200, "You have connected notes");
    assert_eq!(text(&call("second")), "second");
    assert_eq!(outcome(&call("third")), "account_required");
    assert_eq!(each(&team.d.events("name_reassigned", 2), "principal"), ["dev", "dev"]);
}

#[test]
fn a_service_that_refuses_a_fresh_token_too_is_asked_no_more_and_shuts_nobody_out() {
    let service = OAuthService::new(Manner::Standard);
    let api = Service::new(|request| match &*request.target {
        "/refusing" => Reply::json(401, "{}"),
        _ => Reply::json(200, "{}"),
    });
    let team = Team::new(1, |d| {
        let paths = json!({
            "/refusing": { "get": { "operationId": "refusing" } },
            "/who": { "get": { "operationId": "who" } },
        });
        let oauth = format!("[openapi.oauth]\n{OWN}{CLIENT}{}", service.endpoints());
        d.api(&description(paths), &api.url, &format!("breaker.failures = 1\n{oauth}"));
    });
    connect(&mut team.browser("ann"), "api").assert(200, "You have connected api");
    for _ in 0..3 {
        team.link("ann", "api__refusing");
    }
    assert_eq!([api.received().len(), service.grants("refresh_token").len()], [4, 1]);
    assert_eq!(outcome(&team.call("ann", "api__who")), "ok");
}

#[test]
fn a_key_that_decrypts_nothing_is_named_by_doctor_and_in_the_log() {
    let service = OAuthService::new(Manner::Standard);
    let d = Deployment::new();
    let with_key =
        |letter: &str| d.configure(&format!("store.encryption_key = '{}'", letter.repeat(32)));
    with_key("a");
    service.serve_as(&d, "notes", "");
    log_in(&d, "notes").exits(0);
    std::fs::remove_file(d.path("namespaces/notes.toml")).unwrap();
    d.upstream("other", "");
    d.run(&["doctor"]).exits(0);

    with_key("b");
    assert_contains(&d.run(&["doctor"]).exits(1).stdout, "correct `encryption_key`");
    d.serve().wait_for_log("correct `encryption_key`");
}
