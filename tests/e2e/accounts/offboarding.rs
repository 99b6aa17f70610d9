//! What `offboard` does to a person's accounts.

use super::*;

#[test]
fn a_leavers_logins_are_revoked_and_removed_and_nobody_elses() {
    let d = Deployment::new();
    let provider = Provider::new();
    d.configure(&provider.sign_on_settings());
    let notes = OAuthService::new(Manner::Standard);
    let wiki = OAuthService::new(Manner::Standard);
    wiki.state().metadata = json!({ "revocation_endpoint": null });
    notes.serve_as(&d, "notes", "per_principal = true");
    wiki.serve_as(&d, "wiki", "per_principal = true");
    log_in(&d, "notes").exits(0);
    for (namespace, user) in [("notes", "cleo"), ("notes", "dev"), ("wiki", "cleo")] {
        authorizing(d.command(&["login", namespace, "--principal", user]), user).exits(0);
    }
    let gateway = d.serve();
    let call = |user: &str| {
        let token = provider.token(json!({ "sub": user }));
        outcome(&gateway.modern().with_key(&token).call("notes__who", json!({})))
    };
    assert_eq!([call("cleo"), call("dev")], ["ok", "ok"]);

    let output = d.run(&["offboard", "cleo"]).exits(0);
    assert_contains(&output.stdout, "the account at notes, the account at wiki");
    assert!(output.stderr.contains("`wiki` may still work") && !output.stderr.contains("`notes`"));
    assert!(notes.state().refresh_tokens.values().all(|user| user != "cleo"));
    d.run(&["resume", "principal", "cleo"]).exits(0);
    assert_eq!([call("cleo"), call("dev")], ["account_required", "ok"]);
    assert!(accounts(&d).iter().all(|account| !account.contains("cleo")));
}
