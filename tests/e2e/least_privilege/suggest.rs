//! `policy suggest`.

use super::*;

const TOOLS: [&str; 5] = ["search", "refund", "close", "audit", "wipe"];
const OWN_RULES: &str = "
[[rule]]
id = 'large'
tools = ['a__refund']
when = '!has(args.amount) || args.amount > 500'
action = 'ask'

[[rule]]
id = 'huge'
tools = ['a__refund']
when = 'has(args.amount) && args.amount > 9000'
action = 'deny'

[[rule]]
id = 'interns-wipe'
tools = ['a__wipe']
groups = ['interns']
action = 'allow'
";

/// Runs the three commands that a draft must pass, on `policies/` or with `options`.
#[track_caller]
fn assert_sound(d: &Deployment, options: &[&str]) {
    d.run(&["check", "--strict"]).exits(0);
    d.run(&[&["policy", "test", "--strict"], options].concat()).exits(0);
    d.run(&[&["policy", "replay", "--strict"], options].concat()).exits(0);
}

/// The tools of the namespace `a` that `policy access` leaves to someone.
#[track_caller]
fn kept(d: &Deployment, who: &[&str]) -> Vec<Value> {
    let command = [&["policy", "access", "a__*", "--hide-denied", "--json"], who].concat();
    each(&d.run(&command).exits(0).json_lines(), "tool")
}

/// One in which `ann`, of the group `ops`, has read once.
fn after_one_read() -> Deployment {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", TRUSTED);
    d.run(&["call", "a__read", "--principal", "ann"]).exits(0);
    d
}

#[test]
fn each_group_keeps_what_it_used_and_no_past_decision_changes() {
    let d = Deployment::new();
    d.configure(&principals(&[
        ("sam", &["staff", "support"]),
        ("sue", &["support"]),
        ("fay", &["staff", "finance"]),
        ("bo", &["staff", "support", "finance"]),
        ("ian", &["staff", "interns"]),
        ("solo", &[]),
    ]));
    d.offering("a", TRUSTED, &TOOLS);
    d.policy(OWN_RULES);
    let gateway = d.serve();
    for (who, tool, amount, expected) in [
        ("sue", "a__search", 0, "allow"),
        ("bo", "a__search", 0, "allow"),
        ("bo", "a__close", 0, "allow"),
        ("fay", "a__refund", 5, "allow"),
        ("fay", "a__refund", 600, "ask"),
        ("sam", "a__refund", 9001, "deny"),
        ("solo", "a__audit", 0, "allow"),
    ] {
        let arguments = json!({ "amount": amount, "customer": "private-name" });
        assert_eq!(decision(&gateway, &format!("{who}-key"), tool, arguments), expected);
    }
    gateway.stop();

    let suggested = d.run(&["policy", "suggest"]).exits(0);
    assert_contains(&suggested.stderr, "what the rule `interns-wipe` allows");
    assert_contains(&suggested.stdout, "# group interns: nothing");
    assert!(!suggested.stdout.contains("private-name"));
    // The rule that nobody used can decide no case any more.
    d.write("policies/mine.toml", &suggested.stdout);
    d.run(&["check", "--strict"]).exits(0);
    d.policy(OWN_RULES.split("[[rule]]\nid = 'interns-wipe'").next().unwrap());
    assert_sound(&d, &[]);

    d.offering("later", TRUSTED, &["search"]);
    let gateway = d.serve();
    for (who, expected) in [
        ("sam", &["search"][..]),
        ("sue", &["search"]),
        ("fay", &["refund"]),
        ("bo", &["search", "refund", "close"]),
        ("ian", &[]),
        ("solo", &["audit"]),
    ] {
        let call =
            |tool: &str| decision(&gateway, &format!("{who}-key"), tool, json!({ "amount": 1 }));
        let open = TOOLS.into_iter().filter(|tool| call(&format!("a__{tool}")) == "allow");
        assert_eq!(Vec::from_iter(open), expected, "{who}");
        assert_eq!(call("later__search"), "deny");
    }
    assert_eq!(decision(&gateway, "fay-key", "a__refund", json!({ "amount": 700 })), "ask");
}

#[test]
fn a_draft_is_right_beside_the_policy_and_in_a_folder_and_replaces_no_file_unasked() {
    let d = after_one_read();
    d.policy("[[rule]]\nid = 'no-writes'\ntools = ['a__write']\naction = 'deny'");
    d.run(&["call", "a__write", "--principal", "ann"]).exits(1);

    d.write("alone/draft.toml", d.run(&["policy", "suggest"]).exits(0).stdout);
    assert_sound(&d, &["--policies", "alone"]);
    assert!(kept(&d, &["--principal", "bob", "--policies", "alone"]).is_empty());

    d.run(&["policy", "suggest", "--out", "whole"]).exits(0);
    assert_eq!(d.read("whole/policy.toml"), d.read("policies/policy.toml"));
    assert_sound(&d, &["--policies", "whole"]);

    d.write("whole/policy.toml", "# Mine.");
    let refused = d.run(&["policy", "suggest", "--out", "whole"]).exits(1);
    assert_contains(&refused.stderr, "--force");
    assert_eq!(d.read("whole/policy.toml"), "# Mine.");
    assert_contains(&d.run(&["policy", "suggest", "--policies", "whole"]).exits(2).stderr, "--out");
}

#[test]
fn a_later_draft_replaces_the_earlier_and_never_widens_it() {
    let d = after_one_read();
    let since = chrono::Utc::now().to_rfc3339();
    d.run(&["call", "a__write", "--principal", "bob"]).exits(0);
    d.run(&["policy", "suggest", "--out", "policies"]).exits(0);
    assert_eq!(kept(&d, &["--group", "ops"]), ["a__read"]);

    let file = "policies/least-privilege.toml";
    let first = d.read(file);
    let again = ["policy", "suggest", "--out", "policies", "--force"];
    d.write(file, format!("{first}\n[[rule]]\nid = 'mine'\naction = 'ask'"));
    assert_contains(&d.run(&again).exits(1).stderr, "it has `mine`");

    d.configure(&format!("{ANN_AND_BOB}[principals.cleo]\ngroups = ['ops']"));
    d.write(file, first.replace(r#"groups     = ["!ops"]"#, r#"principals = ["!ann"]"#));
    assert_contains(&d.run(&again).exits(1).stderr, "it keeps `a__read` from `cleo`");

    d.write(file, &first);
    d.run(&[&again[..], &["--since", &since]].concat()).exits(0);
    assert!(kept(&d, &["--group", "ops"]).is_empty());
    assert_eq!(kept(&d, &["--principal", "bob"]), ["a__write"]);
    d.run(&["policy", "replay", "--strict", "--since", &since]).exits(0);
}

#[test]
fn a_providers_users_and_odd_names_mean_only_themselves() {
    let d = Deployment::new();
    let provider = Provider::new();
    d.configure(&provider.settings());
    let tools = ["read", "re*", "it's \"x\"", "{a,b}"].map(|name| tool(name, json!({})));
    let script = json!({ "tools": tools, "prompts": [{ "name": "used" }, { "name": "unused" }] });
    d.scripted("a", Transport::Stdio, TRUSTED, script);
    let gateway = d.serve();
    let as_user = |name: &str, groups: Value| {
        gateway.modern().with_key(&provider.token(json!({ "sub": name, "groups": groups })))
    };
    let odd_group = "Domain \"Users\" *";
    let ann = as_user("ann", json!([odd_group]));
    for listed in names(&ann.list()).iter().filter(|name| *name != "a__read") {
        assert_eq!(outcome(&ann.call(listed.as_str().unwrap(), json!({}))), "ok");
    }
    assert!(ann.request("prompts/get", json!({ "name": "a__used" })).get("result").is_some());
    assert_eq!(outcome(&as_user("!b*", Value::Null).call("a__read", json!({}))), "ok");
    let both = as_user("cleo", json!(["x\\y", "it's"]));
    assert_eq!(outcome(&both.call("a__read", json!({}))), "ok");
    d.ledger_of(6);

    d.run(&["policy", "suggest", "--out", "policies"]).exits(0);
    assert_sound(&d, &[]);
    let expected = ["a__it's \"x\"", "a__prompts/used", "a__re*", "a__{a,b}"];
    assert_eq!(kept(&d, &["--group", odd_group]), expected);
    assert!(kept(&d, &["--group", "Domain \"Users\" 2", "--group", "it's"]).is_empty());
    d.events("reloaded", 1);
    for (name, groups, expected) in [
        ("!b*", Value::Null, "ok"),
        ("!bob", Value::Null, "unknown"),
        ("dan", json!(["it's", "x\\y", "more"]), "ok"),
        ("dan", json!(["it's"]), "unknown"),
    ] {
        assert_eq!(outcome(&as_user(name, groups).call("a__read", json!({}))), expected, "{name}");
    }
}

#[test]
fn the_baselines_cases_still_pass_and_a_clients_own_tools_are_kept_or_denied() {
    let d = crate::hooks::session::project();
    d.configure(ANN_AND_BOB);
    let read = json!({ "file_path": d.path("notes.md") });
    let shell = json!({ "command": "ls" });
    assert_eq!(hook_decision(&d, "ann", "Bash", shell.clone()), "none");
    assert_eq!(hook_decision(&d, "bob", "Read", read.clone()), "none");
    assert_eq!(hook_decision(&d, "bob", "Bash", json!({ "command": "cat .env" })), "deny");
    d.ledger_of(3);

    let report = d.run(&["policy", "suggest", "--out", "policies", "--json"]).exits(0).json();
    let by_ops = json!({ "groups": ["ops"], "tool": "builtin__shell", "calls": 1 });
    assert!(report["kept"].as_array().unwrap().contains(&by_ops), "{report}");
    assert_sound(&d, &[]);
    assert_eq!(hook_decision(&d, "ann", "Bash", shell.clone()), "none");
    assert_eq!(hook_decision(&d, "ann", "Read", read), "deny");
    assert_eq!(hook_decision(&d, "bob", "Bash", shell), "deny");
}

#[test]
fn a_tool_that_is_served_without_a_pin_is_kept_too() {
    let d = Deployment::new();
    let upstream = d.offering("a", "trust = 'trusted'\non_drift = 'warn'", &["old"]);
    d.run(&["lock"]).exits(0);
    upstream.set_script(json!({ "tools": [tool("old", json!({})), tool("new", json!({}))] }));
    d.run(&["call", "a__new"]).exits(0);
    d.run(&["policy", "suggest", "--out", "policies"]).exits(0);
    assert_sound(&d, &[]);
    assert_eq!(kept(&d, &[]), ["a__new"]);
    d.run(&["call", "a__new"]).exits(0);
    d.run(&["call", "a__old"]).exits(1);
}

#[test]
fn with_no_calls_nothing_is_drafted() {
    let empty = Deployment::new();
    let refused = empty.run(&["policy", "suggest", "--out", "policies"]).exits(1);
    assert_contains(&refused.stderr, "a draft would deny everything");
    assert!(!empty.path("policies").exists() && !empty.path(".toolgate").exists());

    let later = after_one_read().run(&["policy", "suggest", "--since", "2999-01-01"]).exits(1);
    assert_contains(&later.stderr, "in that time");
    assert_eq!(later.stdout, "");
}
