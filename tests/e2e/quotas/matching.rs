//! Which calls a limit counts, and for which groups.

use crate::hooks::session::project;
use crate::support::*;

fn passes(client: &Client, tool: &str, arguments: Value) -> bool {
    outcome(&client.call(tool, arguments)) == "ok"
}

#[test]
fn a_limit_counts_a_call_unless_its_condition_is_false() {
    let d = Deployment::new();
    d.offering("a", &format!("{TRUSTED}\ntools.peek.labels = 'seen'"), &["big", "peek", "send"]);
    d.policy(
        "[[limit]]\nid = 'big'\ntools = 'a__big'\nwhen = 'args.n > 10'\nrate = '2/day'\n\
         [[limit]]\nid = 'after'\ntools = 'a__send'\nwhen = '\"seen\" in run.labels'\n\
         quota = '1/day'",
    );
    let gateway = d.serve();
    let client = gateway.modern().in_run("r");
    let calls = [json!(1), json!(11), json!("?"), json!(11), json!("?"), json!(1)];
    let passed = calls.map(|n| passes(&client, "a__big", json!({ "n": n })));
    assert_eq!(passed, [true, true, true, false, false, true]);

    let tools = ["a__send", "a__send", "a__peek", "a__send", "a__send"];
    let passed = tools.map(|tool| passes(&client, tool, json!({})));
    assert_eq!(passed, [true, true, true, true, false]);
}

#[test]
fn a_condition_gets_the_runs_history_live_and_in_a_replay() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let policy = "[[limit]]\nid = 'unread'\ntools = 'a__write'\nquota = '1/day'\n\
        when = 'size(succeeded(\"a__read\")) == 0'";
    d.policy(policy);
    let gateway = d.serve();
    let client = gateway.modern().in_run("r");
    let tools = ["a__write", "a__write", "a__read", "a__write", "a__write"];
    let passed = tools.map(|tool| passes(&client, tool, json!({})));
    assert_eq!(passed, [true, false, true, true, true]);
    d.write("draft/a.toml", policy.replace("1/day", "1/h"));
    d.run(&["policy", "replay", "--policies", "draft", "--strict"]).exits(0);
}

#[test]
fn a_condition_gets_the_guards_findings_where_no_rule_reads_them() {
    let d = Deployment::new();
    let settings = format!("{TRUSTED}\ntools.browse.labels = 'untrusted-content'");
    d.offering("a", &settings, &["browse", "act"]);
    d.policy(
        "[[limit]]\nid = 'l'\ntools = 'a__act'\nquota = '1/day'\n\
         when = '\"untrusted-content\" in run.traits'",
    );
    let gateway = d.serve();
    let client = gateway.modern().in_run("r");
    let tools = ["a__act", "a__act", "a__browse", "a__act", "a__act"];
    let passed = tools.map(|tool| passes(&client, tool, json!({})));
    assert_eq!(passed, [true, true, true, true, false]);
}

#[test]
fn each_team_has_a_thousand_a_day() {
    let (d, provider) = (Deployment::new(), Provider::new());
    d.configure(&provider.settings());
    d.upstream("a", TRUSTED);
    let recipe = &manual::recipe("teams", "limit");
    // At first, one call stands for many.
    d.policy(&format!("{recipe}\ncost = 'args.calls'"));
    let gateway = d.serve();
    let call = |name: &str, groups: Value, calls: u32| {
        let token = provider.token(json!({ "sub": name, "groups": groups }));
        gateway.modern().with_key(&token).call("a__read", json!({ "calls": calls }))
    };
    let in_both = || json!(["staff", "team-a", "team-b", "team-a"]);
    assert_eq!(outcome(&call("ann", json!(["staff", "team-a"]), 500)), "ok");
    assert_eq!(outcome(&call("bob", in_both(), 500)), "ok");
    assert_contains(text(&call("bob", in_both(), 1)), "(1000/day for the group team-a) has 0 left");
    // `staff` has no counter, and `team-b` was charged for Bob's first call alone.
    assert_eq!(outcome(&call("cleo", json!(["staff", "team-b"]), 499)), "ok");
    assert_eq!(outcome(&call("dan", json!(["staff"]), 5000)), "ok");

    d.policy(recipe);
    gateway.wait_for_log("reloaded the configuration");
    let outcomes = ["cleo", "eve"].map(|name| outcome(&call(name, json!(["team-b"]), 0)));
    assert_eq!(outcomes, ["ok", "rate_limited"]);

    let without_claim = call("ann", Value::Null, 1);
    assert_failure(&without_claim, "policy_denied", "a__read");
    assert_contains(text(&without_claim), "its token has no claim `groups`");
}

#[test]
fn callers_in_no_group_share_a_counter_and_group_combines_with_tool() {
    for bound in ["quota = '1/day'", "rate = '1/day'", "rate = '1/59s'"] {
        let d = Deployment::new();
        d.configure(&format!(
            "{ANN_AND_BOB}[principals.cleo]\nkey = 'cleo-key'\n\
             [principals.dan]\nkey = 'dan-key'\ngroups = ['ops']"
        ));
        d.upstream("a", TRUSTED);
        d.policy(&format!("[[limit]]\nid = 'l'\nper = ['group', 'tool']\n{bound}"));
        let gateway = d.serve();
        for (key, tool, expected) in [
            ("ann-key", "a__read", true),
            ("dan-key", "a__read", false),
            ("dan-key", "a__write", true),
            ("bob-key", "a__read", true),
            ("cleo-key", "a__read", false),
        ] {
            let client = gateway.modern().with_key(key);
            assert_eq!(passes(&client, tool, json!({})), expected, "{bound}: {key} {tool}");
        }
    }
}

#[test]
fn a_clients_own_calls_are_counted_by_the_same_conditions() {
    let d = project();
    d.policy(
        "[[limit]]\nid = 'builds'\ntools = 'builtin__shell'\nquota = '2/day'\nconcurrency = 1\n\
         when = 'shell.commands.exists(command, command.name == \"make\")'",
    );
    let session = d.session("s");
    session.bash("ls").passes();
    let first = session.bash("make one").passes();
    session.bash("make two").gets("deny", "(1 at once) is reached");
    session.after(&first, json!({ "stdout": "" }));
    session.runs("make two", "");
    session.bash("make three").gets("deny", "(2/day) has 0 left");
    session.bash("ls -l").passes();
}
