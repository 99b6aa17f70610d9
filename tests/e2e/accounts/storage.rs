//! Accounts in the store: taken over from files, refreshed once, and encrypted.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::*;

const OLD_KEY: &str = "'the-old-key-which-has-32-characters'";
const NEW_KEY: &str = "'the-new-key-which-has-32-characters'";

fn hash(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes a login to `notes` as the last release did. Its access token has expired.
fn write_login_file(d: &Deployment, service: &OAuthService, principal: Option<&str>) -> PathBuf {
    let issuer = &service.http.url;
    let server = format!("{issuer}/mcp");
    let [access_token, refresh_token] = service.state().issue(principal.unwrap_or("operator"));
    let login = json!({
        "version": 1,
        "issuer": issuer,
        "token_endpoint": format!("{issuer}/token"),
        "resource": server,
        "client": { "id": "gateway", "secret": "secret-of-gateway", "posts_secret": false },
        "access_token": access_token,
        "refresh_token": refresh_token,
        "times": [0, 3600],
        "scopes": ["read"],
    });
    let name = hash(&json!(["notes", server, principal]).to_string());
    let file = format!(".toolgate/tokens/{}/{name}.json", hash(issuer));
    d.write(&file, login.to_string());
    d.path(&file)
}

fn who(gateway: &Gateway) -> Value {
    gateway.modern().call("notes__who", json!({}))
}

/// A gateway whose next call must refresh the shared login.
fn gateway_with_stale_token(d: &Deployment, service: &OAuthService) -> Gateway {
    service.serve_as(d, "notes", "");
    log_in(d, "notes").exits(0);
    let gateway = d.serve();
    assert_eq!(text(&who(&gateway)), "operator");
    service.state().access_tokens.clear();
    gateway
}

#[test]
fn files_are_taken_over_and_a_damaged_one_costs_only_its_owner() {
    let d = Deployment::new();
    let provider = Provider::new();
    let service = OAuthService::new(Manner::Standard);
    d.configure(&format!("{ANN_AND_BOB}{}", provider.settings()));
    service.serve_as(&d, "notes", "per_principal = true");
    // Only the ledger knows of Cleo, and nothing of Dev.
    authorizing(d.command(&["login", "notes", "--principal", "cleo"]), "cleo").exits(0);
    governance(&d).execute("DELETE FROM auth_records", []).unwrap();
    let files = [None, Some("ann"), Some("bob"), Some("cleo"), Some("dev")]
        .map(|principal| write_login_file(&d, &service, principal));
    std::fs::write(&files[2], "{\"access_token\": \"half-written").unwrap();

    let gateway = d.serve();
    assert_eq!(files.each_ref().map(|file| file.exists()), [false, false, true, false, true]);
    let call = |key: &str| gateway.modern().with_key(key).call("notes__who", json!({}));
    assert_eq!(text(&call("ann-key")), "ann");
    assert_failure(&call("bob-key"), "account_required", "notes__who");
    assert_contains(&d.run(&["accounts", "list"]).exits(0).stderr, "still plain files");
    assert_eq!(text(&call(&provider.token(json!({ "sub": "dev" })))), "dev");
    assert!(!is_in_state_folder(&d, "-token-"));
    // A token that is known to have expired is not tried first.
    let sent = service.http.received();
    let is_refreshed = |request: &Received| {
        let serial = request.header("authorization").strip_prefix("Bearer access-token-");
        serial.is_none_or(|serial| serial.parse::<usize>().unwrap() > 8)
    };
    assert!(sent.iter().all(is_refreshed), "{sent:?}");
    assert!(!gateway.stop().contains("half-written"));
}

#[test]
fn a_file_stays_until_its_login_is_stored() {
    let d = Deployment::new();
    let service = OAuthService::new(Manner::Standard);
    service.serve_as(&d, "notes", "");
    assert!(accounts(&d).is_empty());
    let file = write_login_file(&d, &service, None);
    let full = "CREATE TRIGGER refuse BEFORE INSERT ON auth_records \
        BEGIN SELECT raise(FAIL, 'the disk is full'); END";
    governance(&d).execute(full, []).unwrap();
    d.run(&["lock"]).exits(1);
    assert!(file.exists());
    governance(&d).execute("DROP TRIGGER refuse", []).unwrap();
    d.run(&["lock"]).exits(0);
    assert!(!file.exists());
}

#[test]
fn a_survey_neither_makes_a_store_nor_needs_one() {
    let server = Service::new(crate::login::echo_credential);
    let away = format!("postgres://127.0.0.1:{}/toolgate", unused_port());
    for d in [Deployment::new(), Deployment::sharing(&away, None)] {
        d.namespace("notes", format!("{TRUSTED}\nmcp.url = '{}'", server.url));
        d.run(&["add", "more", "--url", &server.url]).exits(0);
        assert_contains(&d.run(&["doctor"]).stdout, "No problem in 2 upstreams");
        assert!(!d.path(".toolgate/governance.db").exists());
    }
}

#[test]
fn a_rotated_refresh_token_outlasts_a_failure_of_the_store() {
    let d = Deployment::new();
    let service = OAuthService::new(Manner::Standard);
    let gateway = gateway_with_stale_token(&d, &service);
    let gate = service.token_gate.lock().unwrap();
    let call = gateway.modern().start_call("notes__who", json!({}));
    until("the refresh is sent", || service.grants("refresh_token").len() == 1);
    governance(&d).execute("ALTER TABLE auth_records RENAME TO away", []).unwrap();
    drop(gate);
    gateway.wait_for_log("the outcome of a refresh waits for the store");
    governance(&d).execute("ALTER TABLE away RENAME TO auth_records", []).unwrap();
    assert_eq!(text(&call.response().json()), "operator");

    service.state().access_tokens.clear();
    assert_eq!(text(&d.call("notes__who", json!({}))), "operator");
    assert_eq!(service.grants("refresh_token").len(), 2);
}

#[test]
fn the_lease_of_a_process_that_has_died_is_taken_over() {
    let d = Deployment::new();
    let service = OAuthService::new(Manner::Standard);
    service.serve_as(&d, "notes", "");
    // A record is encrypted, so the lease comes in with a file, which has the same members.
    let file = write_login_file(&d, &service, None);
    let mut login: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    login["leased_until"] = json!(1);
    std::fs::write(&file, login.to_string()).unwrap();
    assert_eq!(text(&d.call("notes__who", json!({}))), "operator");
}

#[test]
fn a_disconnect_during_a_refresh_stays_and_the_new_tokens_are_revoked() {
    let d = Deployment::new();
    let service = OAuthService::new(Manner::Standard);
    let gateway = gateway_with_stale_token(&d, &service);
    let gate = service.token_gate.lock().unwrap();
    let call = gateway.modern().start_call("notes__who", json!({}));
    until("the refresh is sent", || service.grants("refresh_token").len() == 1);
    // The service has accepted the refresh before the revocation reaches it.
    let accepted = service.state().refresh_tokens.clone();
    d.run(&["login", "notes", "--forget"]).exits(0);
    service.state().refresh_tokens = accepted;
    drop(gate);
    assert_contains(text(&call.response().json()), "nobody has logged in");
    assert!(accounts(&d).is_empty());
    let state = service.state();
    assert!(state.access_tokens.is_empty() && state.refresh_tokens.is_empty());
}

#[test]
fn a_key_is_rotated_without_a_new_login() {
    let d = Deployment::new();
    let service = OAuthService::new(Manner::Standard);
    let use_keys =
        |keys: &[&str]| d.configure(&format!("store.encryption_key = [{}]", keys.join(",")));
    use_keys(&[OLD_KEY]);
    service.serve_as(&d, "notes", "");
    log_in(&d, "notes").exits(0);

    use_keys(&[NEW_KEY]);
    assert_eq!(accounts(&d), ["notes shared unreadable"]);
    assert_contains(&d.run(&["lock"]).exits(1).stdout, "add that key to `encryption_key`");
    let report = d.run(&["accounts", "reencrypt", "--json"]).exits(1).json();
    assert_eq!(report["unreadable"], json!([{ "kind": "account", "principal": null }]));

    use_keys(&[NEW_KEY, OLD_KEY]);
    assert_eq!(d.run(&["accounts", "reencrypt", "--json"]).exits(0).json()["changed"], 1);
    use_keys(&[NEW_KEY]);
    assert_eq!(text(&d.call("notes__who", json!({}))), "operator");
    assert_eq!(each(&d.events("reencrypted", 2), "changed"), [0, 1]);
}

#[test]
fn removing_a_namespace_revokes_everybodys_logins() {
    let d = Deployment::new();
    let service = OAuthService::new(Manner::Standard);
    d.configure(ANN_AND_BOB);
    service.serve_as(&d, "notes", "per_principal = true");
    service.serve_as(&d, "notes-2", "");
    authorizing(d.command(&["login", "notes", "--principal", "ann"]), "ann").exits(0);
    log_in(&d, "notes-2").exits(0);
    d.run(&["remove", "notes"]).exits(0);
    assert_eq!(accounts(&d), ["notes-2 shared connected"]);
    assert_eq!(Vec::from_iter(service.state().refresh_tokens.values()), ["operator"]);
}

#[test]
fn replicas_keep_their_own_logins_without_a_key_and_refresh_a_shared_one_once() {
    let Some(postgres) = Postgres::new() else { return };
    let service = OAuthService::new(Manner::Standard);
    let replicas = [(); 2].map(|()| Deployment::sharing(&postgres.url(), None));
    replicas.iter().for_each(|d| service.serve_as(d, "notes", ""));
    let [one, two] = &replicas;
    write_login_file(one, &service, None);
    let call = |d: &Deployment| text(&d.call("notes__who", json!({}))).to_owned();
    assert_eq!(call(one), "operator");
    assert_contains(&call(two), "the same `encryption_key` in `[store]`");
    let login = authorizing(two.command(&["login", "notes"]), "second").exits(0);
    assert_contains(&login.stderr, "`encryption_key`");
    assert_eq!(replicas.each_ref().map(call), ["operator", "second"]);

    replicas.iter().for_each(|d| d.configure(ENCRYPTED));
    assert_eq!(replicas.each_ref().map(call), ["operator", "second"]);
    log_in(two, "notes").exits(0);
    assert_eq!(accounts(one), ["notes shared connected"]);
    let gateways = replicas.each_ref().map(Deployment::serve);
    gateways.iter().for_each(|gateway| assert_eq!(text(&who(gateway)), "operator"));
    let earlier = service.grants("refresh_token").len();
    service.state().access_tokens.clear();
    let start = |n: usize| gateways[n % 2].modern().start_call("notes__who", json!({ "n": n }));
    for call in Vec::from_iter((0..8).map(start)) {
        assert_eq!(text(&call.response().json()), "operator");
    }
    assert_eq!(service.grants("refresh_token").len(), earlier + 1);
}
