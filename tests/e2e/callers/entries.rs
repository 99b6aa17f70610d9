//! One person's entry in `principals` costs only that person, whatever is wrong with it.

use super::*;

#[test]
fn a_credential_that_is_missing_or_broken_refuses_its_owner_and_nobody_else() {
    let d = Deployment::new();
    let others = ["unset", "broken", "lost"].map(|name| format!("{name}.key = '{name}-key'\n"));
    d.configure(&format!("[principals]\nann.key = 'ann-key'\n{}", others.concat()));
    d.write("broken.txt", "first-line\nsecond-line");
    let api = Service::agreeing();
    let entries = "openapi.headers.Authorization = 'Bearer shared-one'
        [openapi.principals]
        ann.headers.Authorization = 'Bearer of-ann-1'
        unset.headers.Authorization = 'Bearer ${NOT_SET}'
        broken.headers.Authorization = 'Bearer ${file:../broken.txt}'
        lost.headers.Authorization = 'Bearer ${file:../lost.txt}'
        has-left.headers.Authorization = 'Bearer of-nobody'
        '*' = {}";
    service_at(&d, &api, entries);
    let checked = d.run(&["check"]).exits(0);
    for cause in ["`NOT_SET` is not set", "line break", "lost.txt", "`has-left` is no principal"] {
        assert_contains(&format!("{}{}", checked.stdout, checked.stderr), cause);
    }

    let gateway = d.serve();
    for key in ["unset-key", "broken-key", "lost-key"] {
        let refusal = call_as(&gateway, key, "api__who");
        assert_failure(&refusal, "policy_denied", "api__who");
        assert_contains(text(&refusal), "a credential for you that cannot be read");
    }
    assert_eq!(outcome(&call_as(&gateway, "ann-key", "api__who")), "ok");
    let sent = Vec::from_iter(api.received().iter().map(|r| r.header("authorization").to_owned()));
    assert_eq!(sent, ["Bearer of-ann-1"]);
}

#[test]
fn a_change_to_one_entry_restarts_only_its_owners_child() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let configure = |of_bob: &str| {
        let entries =
            format!("mcp.principals = {{ ann.env.WHO = 'ann', bob.env.WHO = '{of_bob}' }}");
        d.upstream("child", &format!("{TRUSTED}\n{entries}"))
    };
    let child = configure("before");
    let gateway = d.serve();
    let who = |key| variable_of_child(&gateway, key, "WHO");
    assert_eq!([who("ann-key"), who("bob-key")], ["ann", "before"]);
    let started = child.starts().len();

    configure("after");
    gateway.wait_for_log("reloaded the configuration");
    assert_eq!([who("ann-key"), who("bob-key")], ["ann", "after"]);
    assert_eq!(child.starts().len(), started + 1);
}

#[test]
fn a_child_that_cannot_start_with_one_credential_opens_only_its_owners_breaker() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("child", "");
    let command = json!(["sh", "-c", "test -z $BAD && exec $0 peers/child", scripted_binary()]);
    let settings = "retries = 0\nbreaker = { failures = 1, cool_down = '1h' }\n\
        mcp.principals = { bob.env.BAD = 'x', '*' = {} }";
    d.namespace("child", format!("{TRUSTED}\nmcp.command = {command}\n{settings}"));
    let gateway = d.serve();
    for ending in ["upstream_unavailable", "circuit_open"] {
        assert_eq!(outcome(&call_as(&gateway, "bob-key", "child__read")), ending);
    }
    assert_eq!(outcome(&call_as(&gateway, "ann-key", "child__read")), "ok");
}

#[test]
fn a_service_that_fails_for_one_credential_opens_only_its_owners_breaker() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let api = Service::new(|request| match request.header("x-user") {
        "bob" => Reply::json(503, "{}"),
        _ => Reply::json(200, "{}"),
    });
    let settings = "retries = 0\nbreaker = { failures = 1, cool_down = '1h' }";
    service_at(&d, &api, &format!("{settings}\nopenapi.headers.X-User = '${{principal}}'"));
    let gateway = d.serve();
    let endings = ["bob-key", "bob-key", "ann-key"].map(|key| call_as(&gateway, key, "api__who"));
    assert_eq!(endings.each_ref().map(outcome), ["upstream_unavailable", "circuit_open", "ok"]);
}
