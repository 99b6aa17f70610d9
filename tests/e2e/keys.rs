//! Keys: making, revoking, and guessing at them.

use crate::support::*;

pub fn add(d: &Deployment, args: &[&str]) -> Value {
    d.run(&[&["keys", "add", "--json"], args].concat()).exits(0).json()
}

pub fn key(made: &Value) -> &str {
    made["key"].as_str().unwrap()
}

#[test]
fn a_key_is_stored_hashed_and_revoking_it_ends_its_streams_and_held_calls_but_not_its_sibling() {
    let d = Deployment::new();
    d.write(
        "gateway.toml",
        "\u{feff}# Ours.\r\nlisten = '127.0.0.1:0'\r\napprovals.wait = '50s'\r\n",
    );
    let upstream = d.upstream("a", "");
    let (old, new) = (add(&d, &["ann", "--group", "ops"]), add(&d, &["ann"]));
    let file = d.read("gateway.toml");
    assert!(
        file.starts_with("# Ours.\r\n")
            && file.contains("\r\n[principals.ann]\r\n")
            && !file.contains(key(&old)),
        "{file}"
    );
    assert_eq!(
        each(&d.run(&["keys", "list", "--json"]).exits(0).json_lines(), "id"),
        [old["id"].clone(), new["id"].clone()]
    );

    let gateway = d.serve();
    let client = gateway.modern().with_key(key(&old));
    let mut stream = client.clone().initialized("2025-11-25").http("GET", &[], "").response();
    let held = client.start_call("a__write", json!({}));
    until("the call is held", || d.requests().len() == 1);
    d.run(&["keys", "revoke", "ann", old["id"].as_str().unwrap()]).exits(0);
    assert_eq!(outcome(&held.response().json()), "unknown");
    while stream.next_event().is_some() {}
    assert_eq!([gateway.status_with(key(&old)), gateway.status_with(key(&new))], [401, 200]);
    assert_eq!((&d.ledger_of(1)[0]["groups"], upstream.calls().len()), (&json!(["ops"]), 0));

    d.run(&["keys", "revoke", "ann"]).exits(0);
    until("the last key is revoked", || gateway.status_with(key(&new)) != 200);
    assert_eq!(
        gateway.modern().send("tools/list", json!({}), &[]).response().status,
        401,
        "that lets nobody in"
    );
    d.run(&["keys", "revoke", "ann"]).exits(1);
    d.run(&["keys", "add", "local"]).exits(2);
    assert!(!gateway.stop().contains(key(&old)));
}

#[test]
fn keys_are_added_and_revoked_however_the_table_is_written() {
    for settings in [
        "principals.ann.key = 'ann-key'",
        "principals = { ann = { key = 'ann-key' } }",
        "[principals.ann]\nkey = 'ann-key'\n[limits]",
    ] {
        let d = Deployment::new();
        d.configure(settings);
        let made = add(&d, &["bo.b@example.com"]);
        d.run(&["keys", "revoke", "ann"]).exits(0);
        let gateway = d.serve();
        assert_eq!(
            [gateway.status_with(key(&made)), gateway.status_with("ann-key")],
            [200, 401],
            "{}",
            d.read("gateway.toml")
        );
    }
}

#[test]
fn revoking_by_id_takes_one_key_with_its_comment_and_holds_while_a_file_is_broken() {
    let d = Deployment::new();
    d.write("spare.key", "three");
    d.configure("[principals.ann]\nkey = [\n  'one', # laptop\n  'two', # server\n  '${file:spare.key}', # spare\n]\ngroups = [\n  'ops', # on call\n]");
    let ids = each(&d.run(&["keys", "list", "--json"]).exits(0).json_lines(), "id");
    let made = add(&d, &["ann", "--group", "dev"]);
    for id in &ids[1..] {
        d.run(&["keys", "revoke", "ann", id.as_str().unwrap()]).exits(0);
    }
    assert_contains(
        &d.read("gateway.toml"),
        "key = [\n  'one', # laptop\n]\ngroups = [\n  'ops', # on call\n  \"dev\",\n]",
    );
    let gateway = d.serve();
    assert_eq!(
        ["one", "two", "three", key(&made)].map(|key| gateway.status_with(key)),
        [200, 401, 401, 200]
    );
    assert_contains(&d.run(&["keys", "add", "Ann"]).exits(2).stderr, "only in case");

    d.write("namespaces/bad.toml", "x =");
    d.run(&["keys", "revoke", "ann"]).exits(0);
    assert_eq!(["one", key(&made)].map(|key| gateway.status_with(key)), [401, 401]);
}

#[test]
fn a_revoked_key_ends_on_every_replica_whatever_its_own_files_say() {
    let Some(postgres) = Postgres::new() else { return };
    let [here, there] = [(); 2].map(|()| Deployment::sharing(&postgres.url(), None));
    here.configure(ANN_AND_BOB);
    let for_admin = add(&here, &["ann", "--role", "admin"]);
    there.write("gateway.toml", here.read("gateway.toml"));
    let gateway = there.serve();
    let statuses = || {
        let admin = gateway.admin(key(&for_admin), "GET /api/me", "").status;
        [gateway.status_with("ann-key"), admin, gateway.status_with("bob-key")]
    };
    assert_eq!(statuses(), [200; 3]);
    let mut stream = gateway
        .modern()
        .with_key("ann-key")
        .initialized("2025-11-25")
        .http("GET", &[], "")
        .response();
    here.run(&["keys", "revoke", "ann"]).exits(0);
    assert_eq!(statuses(), [401, 401, 200]);
    assert_eq!(stream.next_event(), None);
    assert_eq!(there.serve().status_with("ann-key"), 401);
}

#[test]
fn a_key_that_cannot_be_read_is_not_reported_as_revoked() {
    let d = Deployment::new();
    d.configure("[principals.ci]\nkey = '${CI_KEY}'");
    assert_contains(&d.run(&["keys", "revoke", "ci"]).exits(1).stderr, "nothing was revoked");
    assert_contains(&d.read("gateway.toml"), "CI_KEY");
}

#[test]
fn guessing_is_recorded_and_throttled_by_address_without_shutting_out_keys_in_use() {
    let d = Deployment::new();
    d.configure(&format!("proxies = ['127.0.0.0/8']\n{ANN_AND_BOB}"));
    let gateway = d.serve();
    let from = |address: &str, key: &str| {
        gateway
            .modern()
            .with_key(key)
            .send("tools/list", json!({}), &[("x-forwarded-for", &format!("10.9.9.9, {address}"))])
            .response()
    };
    assert_eq!(from("10.0.0.1", "ann-key").status, 200);
    let statuses = Vec::from_iter((0..30).map(|n| from("10.0.0.1", &format!("guess-{n}")).status));
    assert_eq!(statuses, [[401; 20].as_slice(), &[429; 10]].concat());
    assert_eq!(
        from("10.0.0.1", "bob-key").headers["retry-after"],
        "60",
        "a right guess learns nothing"
    );
    assert_eq!(
        [from("10.0.0.1", "ann-key").status, from("10.0.0.2", "bob-key").status],
        [200, 200]
    );

    let events = d.events("login_failed", 21);
    assert_eq!(
        (events.len(), &events[0]["address"], &events[0]["listener"]),
        (21, &json!("10.0.0.1"), &json!("mcp"))
    );
    assert!(!(json!(events).to_string() + &gateway.stop()).contains("guess-"));
}

#[test]
fn one_stale_key_shuts_out_no_neighbour_and_a_forwarded_address_is_believed_only_from_a_proxy() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let gateway = d.serve();
    let status = |key| {
        gateway
            .modern()
            .with_key(key)
            .send("tools/list", json!({}), &[("x-forwarded-for", "10.0.0.1")])
            .response()
            .status
    };
    assert_eq!(["stale"; 25].map(status)[24], 429);
    assert_eq!(status("bob-key"), 200);
    assert_eq!(d.events("login_failed", 1)[0]["address"], "127.0.0.1");
}
