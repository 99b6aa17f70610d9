//! Changes to keys, principals, roles and the policy, as events.

use super::*;
use crate::keys::{add, key};

const RULES: &str = "
    [[rule]]\nid = 'kept'\ntools = ['x']\naction = 'deny'
    [[rule]]\nid = 'eased'\ntools = ['y']\naction = 'deny'
    [[limit]]\nid = 'slow'\nrate = '1/s'\n";

/// The names and details of the changes that have been recorded since the last look.
fn news(d: &Deployment) -> Vec<(String, Value)> {
    let events = stream(d, &["--cursor-file", "seen", "--kind", "event"]);
    let changes = events.iter().filter(|event| event["detail"].get("cause").is_some());
    changes.map(|it| (it["event"].as_str().unwrap().to_owned(), it["detail"].clone())).collect()
}

fn names_of(news: &[(String, Value)]) -> Vec<&str> {
    news.iter().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn commands_say_which_key_and_who_and_no_later_start_says_it_again() {
    let mut d = Deployment::new();
    d.configure("[principals.bot]\nkey = '${BOT_KEY}'");
    d.policy(RULES);
    // The shell that makes the key cannot read the other's.
    let made = add(&d, &["ann", "--group", "ops", "--by", "root"]);
    let with_cause = |mut detail: Value| {
        detail["cause"] = "command".into();
        detail["by"] = "operator:root".into();
        detail
    };
    let principal = with_cause(json!({ "principal": "ann", "groups": ["ops"] }));
    let added = with_cause(json!({ "principal": "ann", "key_id": made["id"], "for": "tools" }));
    assert_eq!(news(&d), [("principal_added".into(), principal), ("key_added".into(), added)]);

    d.set_env("BOT_KEY", "the-bots-own-key");
    refuse(&d, &["a"]);
    assert_eq!(Vec::from_iter(news(&d).iter().map(|(_, it)| &it["principal"])), ["bot", "bot"]);
    d.run(&["keys", "revoke", "ann", "--by", "root"]).exits(0);
    assert_eq!(d.events("keys_revoked", 1)[0]["key_ids"], json!([made["id"]]));
    d.serve().stop();
    d.env.pop();
    d.session("s").runs("ls", "");
    assert_eq!(news(&d), []);

    let ledger = d.run(&["ledger", "stream"]).stdout;
    let digest = toolgate_core::Digest::of(key(&made)).hex();
    assert!([key(&made), &digest, "the-bots-own-key"].iter().all(|it| !ledger.contains(it)));
}

#[test]
fn a_reload_by_two_processes_says_once_what_changed() {
    let d = Deployment::new();
    d.configure(&format!("admin.roles.ops = 'viewer'\n{ANN_AND_BOB}"));
    d.policy(RULES);
    let gateways = [d.serve(), d.serve()];
    d.events("key_added", 2);
    assert!(news(&d).iter().all(|(_, detail)| detail["cause"] == "first_seen"));

    let auth = "auth = { issuer = 'https://127.0.0.1:1', audience = 'mcp' }";
    let ann = "[principals.ann]\nkey = 'another-key'\ngroups = ['finance', 'ops']\nrole = 'admin'";
    d.configure(&format!("admin.roles.ops = 'admin'\n{auth}\n{ann}"));
    d.events("reloaded", 2);
    let edited =
        RULES.replace("['y']\naction = 'deny'", "['y']\naction = 'ask'").replace("slow", "new");
    d.policy(&format!("# Edited.\n{edited}[[redact]]\nid = 'code'\npatterns = ['hush-hush']"));
    d.events("reloaded", 4);
    d.events("policy_changed", 1);
    for gateway in gateways {
        gateway.stop();
    }

    let news = news(&d);
    let expected = "principal_changed provider_changed role_changed key_removed key_removed \
                    key_added principal_removed policy_changed";
    assert_eq!(names_of(&news).join(" "), expected);
    assert!(news.iter().all(|(_, detail)| detail["cause"] == "reload"));
    let groups = json!({ "from": ["ops"], "to": ["finance", "ops"] });
    let role = json!({ "from": null, "to": "admin" });
    assert_eq!(news[0].1["changes"], json!({ "groups": groups, "role": role }));
    assert_eq!(news[1].1["changes"]["issuer"]["to"], "https://127.0.0.1:1");
    assert_eq!(["group", "from", "to"].map(|key| &news[2].1[key]), ["ops", "viewer", "admin"]);
    let policy = &news[7].1;
    let new_limit = json!({ "kind": "limit", "id": "new", "definition": { "rate": "1/s" } });
    assert_eq!(policy["added"], json!([new_limit, { "kind": "redact", "id": "code" }]));
    assert_eq!(each(policy["removed"].as_array().unwrap(), "id"), ["slow"]);
    let action = json!({ "action": { "from": "deny", "to": "ask" } });
    assert_eq!(policy["changed"], json!([{ "kind": "rule", "id": "eased", "changes": action }]));
}

#[test]
fn a_plain_start_is_quiet_and_an_edit_while_nothing_ran_is_found_by_a_call_or_a_hook() {
    let d = Deployment::new();
    d.policy(RULES);
    d.serve().stop();
    d.policy(&format!("# Only a comment.\n{RULES}"));
    refuse(&d, &["a"]);
    assert_eq!(stream(&d, &["--kind", "event"]), Vec::<Value>::new());

    d.policy(&RULES.replace("1/s", "2/s"));
    d.session("s").runs("ls", "");
    assert_eq!(d.events("policy_changed", 1)[0]["cause"], "found");
    d.policy(RULES);
    refuse(&d, &["a", "b"]);
    assert_eq!(names_of(&news(&d)), ["policy_changed"; 2]);
}

#[test]
fn a_rolling_upgrade_is_told_once_and_a_change_back_is_told_too() {
    let Some(postgres) = Postgres::new() else { return };
    let [one, two, fresh] = [(); 3].map(|()| Deployment::sharing(&postgres.url(), None));
    let old = "[principals.ann]\nkey = 'ann-key'\ngroups = ['ops']";
    let new = "[principals.ann]\nkey = 'ann-key'\ngroups = ['finance']";
    [&one, &two, &fresh].iter().for_each(|d| d.configure(old));
    let first = one.serve();
    refuse(&two, &["a"]);
    one.configure(new);
    one.events("principal_changed", 1);

    // Replicas that still have the old files start, and then catch up.
    fresh.serve().stop();
    two.serve().stop();
    two.configure(new);
    let second = two.serve();
    assert_eq!(names_of(&news(&one)), ["principal_added", "key_added", "principal_changed"]);

    two.configure(old);
    one.events("principal_changed", 2);
    one.configure(old);
    one.events("reloaded", 3);
    first.stop();
    second.stop();
    assert_eq!(names_of(&news(&one)), ["principal_changed"]);
}
