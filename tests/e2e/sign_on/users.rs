//! What operators can ask about the provider's users.

use super::*;

fn with_a_rule_for_ops() -> Team {
    let team = Team::new("[principals.cleo]\ngroups = ['staff']\n[principals.ci]\nkey = 'ci-key'");
    team.d.upstream("a", TRUSTED);
    team.d.policy("[[rule]]\nid = 'no'\ntools = ['a__write']\ngroups = ['!ops']\naction = 'deny'");
    team.d.tools();
    team
}

#[test]
fn explain_and_tools_use_the_groups_last_seen_or_those_given() {
    let team = with_a_rule_for_ops();
    let explain = |options: &[&str]| {
        team.d.run(&[&["policy", "explain", "a__write", "--principal"], options].concat())
    };
    assert_contains(&explain(&["dev"]).exits(2).stderr, "give their groups with --group");
    let given = explain(&["dev", "--group", "ops"]).exits(0).stdout;
    assert!(given.starts_with("allow") && given.contains("groups: ops (given)"), "{given}");
    assert!(explain(&["ci", "--group", "ops"]).stdout.starts_with("allow"));

    team.provider.set_claims("cleo", json!({ "groups": ["ops"] }));
    team.signed_in("cleo");
    let seen = explain(&["cleo"]).exits(0).stdout;
    assert!(seen.starts_with("allow") && seen.contains("staff, ops (last seen 2"), "{seen}");
    assert!(explain(&["cleo", "--group", ""]).stdout.starts_with("deny"));

    let tools = |options: &[&str]| {
        team.d.run(&[&["tools", "--json", "--principal", "cleo"], options].concat()).exits(0).json()
    };
    assert_eq!(tools(&[])["hidden"], json!([]));
    let outside = tools(&["--group", "sales"]);
    assert_eq!(outside["hidden"], json!(["a__write"]));
    assert_eq!(outside["principal"]["groups_from"], "given");
}

#[test]
fn the_api_explains_a_call_as_the_users_last_token_would_be_judged() {
    let team = with_a_rule_for_ops();
    let gateway = team.d.serve();
    let admin_token = team.d.read(".toolgate/admin.token");
    let explain =
        |body: Value| gateway.admin(admin_token.trim(), "POST /api/explain", &body.to_string());
    let about_dev = json!({ "tool": "a__write", "principal": "dev" });
    assert_eq!(explain(about_dev.clone()).status, 404);
    for (groups, decision) in
        [(json!(["ops"]), "allow"), (json!([]), "deny"), (json!(null), "deny")]
    {
        gateway.status_with(&team.provider.token(json!({ "sub": "dev", "groups": groups })));
        let answer = eventually("the user is noted", || {
            let answer = explain(about_dev.clone()).json();
            let principal = &answer["principal"];
            let noted =
                if principal["groups_known"] == true { &principal["groups"] } else { &json!(null) };
            (principal["groups_from"] == "last_seen" && *noted == groups).then_some(answer)
        });
        assert_eq!(answer["decision"], decision);
    }
    let given = explain(json!({ "tool": "a__write", "principal": "dev", "groups": ["ops"] }));
    assert_eq!(given.json()["decision"], "allow");
}

#[test]
fn a_user_is_not_written_again_for_each_token() {
    let team = Team::new("");
    let db = rusqlite::Connection::open(team.d.path(".toolgate/governance.db")).unwrap();
    let version = || -> Option<i64> {
        let sql = "SELECT version FROM auth_records WHERE kind = 'user'";
        db.query_row(sql, [], |row| row.get(0)).ok()
    };
    let call_with = |groups: Value| {
        let token = team.provider.token(json!({ "groups": groups }));
        assert_eq!(team.gateway.status_with(&token), 200);
    };
    call_with(json!(["a", "b"]));
    let first = eventually("the user is noted", version);
    call_with(json!(["b", "a"]));
    assert_eq!(version(), Some(first));
    call_with(json!(["a"]));
    until("the change is noted", || version() != Some(first));
}
