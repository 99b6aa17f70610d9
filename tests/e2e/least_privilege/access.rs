//! `policy access`.

use std::collections::BTreeSet;

use super::*;

const RULES: &str = "
[[rule]]
id = 'ops-only'
tools = ['a__deploy']
groups = ['!ops']
action = 'deny'

[[rule]]
id = 'large'
tools = ['a__refund']
when = 'args.amount > 500'
action = 'ask'

[[rule]]
id = 'small'
tools = ['b__write']
groups = ['ops']
when = 'args.amount < 10'
action = 'allow'

[[rule]]
id = 'trial'
action = 'deny'
mode = 'audit'
";

fn rows(d: &Deployment, options: &[&str]) -> Vec<Value> {
    d.run(&[&["policy", "access", "--json"], options].concat()).exits(0).json_lines()
}

#[track_caller]
fn answer(d: &Deployment, tool: &str, options: &[&str]) -> [Value; 2] {
    let [row] = &rows(d, &[&[tool], options].concat())[..] else { panic!("not one row") };
    [row["access"].clone(), row["rule"].clone()]
}

#[test]
fn every_answer_is_what_real_calls_get() {
    let d = Deployment::new();
    let provider = Provider::new();
    let people = principals(&[("ann", &["ops"]), ("bob", &[]), ("eve", &["ops"]), ("bot", &[])]);
    d.configure(&format!("{}{people}agents = ['narrow']", provider.settings()));
    let settings = format!("{TRUSTED}\ntools.hidden.hide = true");
    d.offering("a", &settings, &["deploy", "refund", "stopped", "hidden"]);
    d.upstream("b", "trust = 'reviewed'");
    let c = d.upstream("c", "");
    d.agent("narrow", "instructions: Refund.\ntools: [a__refund]");
    d.policy(RULES);
    d.run(&["lock"]).exits(0);
    c.set_script(json!({ "tools": [tool("read", json!({})), tool("write", json!({}))] }));
    d.run(&["suspend", "tool", "a__stopped"]).exits(0);
    d.run(&["suspend", "principal", "eve"]).exits(0);
    assert_eq!(answer(&d, "c__read", &["--principal", "ann", "--live"]), ["deny", "(withheld)"]);

    let gateway = d.serve();
    let key_of = |name: &str| match name {
        "cleo" => provider.token(json!({ "groups": ["ops"] })),
        "dan" => provider.token(json!({ "sub": "dan" })),
        _ => format!("{name}-key"),
    };
    assert_eq!(decision(&gateway, "bob-key", "c__write", json!({})), "ask");
    d.rule_on_request("approve", &["--for", "1h"]);
    for user in ["cleo", "dan"] {
        assert_eq!(decision(&gateway, &key_of(user), "c__read", json!({})), "deny");
    }
    let all = eventually("the provider's users are noted", || {
        Some(rows(&d, &["?__*", "!*/*"])).filter(|all| all.len() == 7 * 8)
    });

    let mut seen = BTreeSet::new();
    for row in all.iter().filter(|row| row["principal"] != "local") {
        let [who, tool] = ["principal", "tool"].map(|key| row[key].as_str().unwrap());
        let path = if who == "bot" { "/agents/narrow/mcp" } else { "/mcp" };
        let client = gateway.modern().at(path).with_key(&key_of(who));
        let real = BTreeSet::from_iter([1, 1000].map(|amount| {
            let response = client.start_call(tool, json!({ "amount": amount })).response();
            match (response.status == 403, response.json()) {
                (false, answer) if outcome(&answer) == "ok" => "allow",
                (false, answer) if outcome(&answer) == "approval_required" => "ask",
                _ => "deny",
            }
        }));
        let grounds = row["exceptions"].as_array().unwrap().iter().chain([row]);
        let said = BTreeSet::from_iter(grounds.map(|one| one["decision"].as_str().unwrap()));
        assert_eq!(said, real, "{row}");
        assert_eq!(row["access"] == "depends", real.len() > 1, "{row}");
        seen.insert(row["rule"].as_str().unwrap());
    }
    let grounds = "(contract) (grant) (hidden) (suspended) (trust) (withheld) ops-only";
    assert_eq!(Vec::from_iter(seen).join(" "), grounds);

    gateway.stop();
    assert_eq!(answer(&d, "c__read", &["--principal", "ann"]), ["deny", "(withheld)"]);
    d.age("approvals", 61);
    assert_eq!(answer(&d, "c__write", &["--principal", "bob"]), ["ask", "(trust)"]);
}

#[test]
fn it_answers_by_group_and_as_a_table_or_csv_and_names_a_slip() {
    let d = Deployment::new();
    d.configure(&format!("{ANN_AND_BOB}[principals.'=cmd']"));
    d.offering("a", TRUSTED, &["deploy", "refund"]);
    d.upstream("b", "trust = 'guarded'");
    d.policy(RULES);
    assert_contains(&d.run(&["policy", "access"]).exits(0).stderr, "`a` is left out");
    d.run(&["lock"]).exits(0);

    let table = d.run(&["policy", "access", "a__deploy", "a__refund", "--by-group"]).exits(0);
    let expected = "\
        PRINCIPAL  GROUPS  TOOL       ACCESS   DECIDED BY\n\
        (any)      ops     a__deploy  allow    (trust)\n\
        (any)      ops     a__refund  depends  allow by (trust), or ask by large\n\
        (any)      -       a__deploy  deny     ops-only\n\
        (any)      -       a__refund  depends  allow by (trust), or ask by large\n";
    assert_eq!(table.stdout, expected);
    let guarded = &rows(&d, &["b__write", "--principal", "bob"])[0];
    assert_eq!([&guarded["access"], &guarded["exceptions"][0]["rule"]], ["depends", "(guard)"]);
    assert_eq!(answer(&d, "a__deploy", &["--principal", "bob", "--group", "ops"])[0], "allow");
    let settings = d.read("gateway.toml");
    d.write("checked.toml", format!("{settings}\n[checks.dlp]\nurl = 'http://127.0.0.1:1/'"));
    let checked = &rows(&d, &["a__deploy", "--principal", "ann", "-c", "checked.toml"])[0];
    assert_eq!([&checked["access"], &checked["exceptions"][0]["rule"]], ["depends", "check:dlp"]);

    let csv = d.run(&["policy", "access", "a__deploy", "--csv"]).exits(0).stdout;
    let lines = Vec::from_iter(csv.lines());
    assert!(lines[0].starts_with("principal,groups,last_seen,tool,effect,access,decision,rule,"));
    assert_eq!(lines[1], "'=cmd,,,a__deploy,write,deny,deny,ops-only,rule ops-only,");

    for (options, words) in [
        (["a__deplyo", "--json"], "did you mean `a__deploy`?"),
        (["--group", "opps"], "is in the group `opps`"),
        (["--principal", "nobody"], "[principals.nobody]"),
        (["--agent", "none"], "agents/none.agent.yaml"),
    ] {
        let refused = d.run(&[&["policy", "access"], &options[..]].concat()).exits(2);
        assert_contains(&refused.stderr, words);
    }
}
