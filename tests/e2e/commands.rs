//! Programs as tools.

use crate::support::*;

fn serving(settings: &str, tools: &str) -> (Deployment, Gateway) {
    let mut d = Deployment::new();
    d.set_env("UNRELATED_TOKEN", "not-for-children");
    d.namespace("c", format!("{settings}\n[command.tools]\n{tools}"));
    let gateway = d.serve();
    (d, gateway)
}

#[test]
fn a_template_passes_each_value_as_one_word_and_never_as_an_option() {
    let (d, gateway) = serving(
        TRUSTED,
        r#"
        words.effect = "read"
        words.argv = ["printf", "[%s]", "--n={n}", ["--tag", "{tags}"], { when = "all", args = ["--all"] }, "{a}{b}", "{{a}} {x y}"]
        words.input_schema.properties = { n = { default = 5 }, tags = {}, all = {}, a = {}, b = { default = "" } }
    "#,
    );
    let call = |arguments| gateway.modern().call("c__words", arguments);
    assert_eq!(text(&call(json!({ "all": false, "a": null }))), "[--n=5][{a} {x y}]");
    assert_eq!(text(&call(json!({ "n": 20.0 }))), "[--n=20][{a} {x y}]");
    assert_eq!(text(&call(json!({ "other": 1 }))), "[--n=5][{a} {x y}]");
    let hostile = "$(touch made); `touch made` > made | * 'x' {n}\n";
    assert_eq!(
        text(&call(json!({ "n": "-1", "tags": ["x y", 2], "all": true, "a": hostile }))),
        format!("[--n=-1][--tag][x y][--tag][2][--all][{hostile}][{{a}} {{x y}}]")
    );
    assert!(!d.path("made").exists());
    for (arguments, why) in [
        (json!({ "a": "--output=made" }), "`a` begins with `-`"),
        (json!({ "a": "", "b": "-x" }), "begins with `-`"),
        (json!({ "tags": ["x", "-rf"] }), "`tags` begins with `-`"),
        (json!({ "a": "x\0y" }), "NUL"),
        (json!({ "a": "x".repeat(200_000) }), "too long"),
        (json!({ "tag": "x" }), "did you mean `tags`?"),
    ] {
        let response = call(arguments);
        assert_failure(&response, "args_invalid", "c__words");
        assert_contains(text(&response), why);
    }
}

#[test]
fn a_template_that_would_let_a_value_take_over_is_refused_at_load() {
    let d = Deployment::new();
    for (argv, why) in [
        (r#"["{x}"]"#, "a program that no argument chooses"),
        (r#"["ls", "--{x}"]"#, "lets an argument choose an option"),
        (r#"["env", "/bin/bash", "-ec", "echo {x}"]"#, "into a script"),
        (r#"["bash", "-ceo", "pipefail", "echo {x}"]"#, "into a script"),
        (r#"["bash", "-c", "-o", "pipefail", "y={x}"]"#, "into a script"),
        (r#"["find", "-exec", "sh", "-c", "echo {x}", ";"]"#, "into a script"),
        (r#"["python3.13", "-W", "ignore", "-c", "print({x})"]"#, "into a script"),
        (r#"["node", "--eval={x}"]"#, "into a script"),
        (r#"["awk", "/{x}/", "file"]"#, "into a script"),
        (r#"["timeout", "5", "env", "A=1", "{x}"]"#, "choose a program"),
        (r#"["ls", "-l{x}"]"#, "lets an argument choose an option"),
        (r#"["ls", "{xx}"]"#, "did you mean `x`?"),
        (r#""ls {x}""#, "must be an array"),
    ] {
        d.namespace(
            "c",
            format!("[command.tools.t]\nargv = {argv}\ninput_schema.properties.x = {{}}"),
        );
        assert_contains(&d.run(&["check"]).exits(1).stdout, why);
    }
    for argv in [
        r#"["bash", "-ceo", "pipefail", 'wc "$1"', "sh", "{x}"]"#,
        r#"["env", "A={x}", "grep", "python", "{x}"]"#,
        r#"["python3", "-m", "json.tool", "{x}"]"#,
        r#"["awk", "-v", "n={x}", "NR == n", "{x}"]"#,
    ] {
        d.namespace(
            "c",
            format!("[command.tools.t]\nargv = {argv}\ninput_schema.properties.x = {{}}"),
        );
        d.run(&["check"]).exits(0);
    }
    d.namespace("c", "[command.tools.t]\nargv = ['ls']\ninput_schema.properties.x.type = 'text'");
    assert_contains(&d.run(&["check"]).exits(1).stdout, "c__t: its input schema cannot be used");
    d.namespace("c", "[command.tools.t]\nargv = ['ls']\n[openapi]\nspec = 'x'");
    assert_contains(&d.run(&["check"]).exits(1).stdout, "`command` cannot stand beside `openapi`");
}

#[test]
fn a_json_program_gets_the_arguments_as_they_came_and_a_failure_keeps_its_own_words() {
    let (d, gateway) = serving(
        "trust = 'trusted'\ncommand.env = { OWN_TOKEN = 'hush-hush' }",
        r#"
        echo = { argv = ["cat"], json = true }
        prose = { argv = ["echo", "hello"], json = true, effect = "read" }
        env = { argv = ["env"] }
        input = { argv = ["cat"] }
        fails = { argv = ["sh", "-c", "seq 9000 >&2; echo broke $OWN_TOKEN >&2; echo half; exit 3"] }
        differs = { argv = ["sh", "-c", "echo no match; exit 1"], success = [0, 1] }
        absent = { argv = ["no-such-program"] }
    "#,
    );
    let raw = gateway
        .legacy()
        .call_raw(r#"{"name":"c__echo","arguments":{"z":1.10,"a":9007199254740993}}"#)
        .text();
    assert_contains(&raw, r#""structuredContent":{"z":1.10,"a":9007199254740993}"#);
    let call = |tool: &str| gateway.modern().call(&format!("c__{tool}"), json!({}));
    assert_eq!(
        gateway.modern().call("c__echo", json!({ "big": "x".repeat(300_000) }))["result"]["isError"],
        Value::Null
    );
    assert_eq!(outcome(&call("prose")), "output_invalid");
    let mut variables = Vec::from_iter(
        text(&call("env")).lines().map(|line| line.split('=').next().unwrap().to_owned()),
    );
    variables.sort();
    assert_eq!(variables, ["OWN_TOKEN", "PATH"]);
    assert_eq!((text(&call("input")), text(&call("differs"))), ("", "no match\n"));

    let failed = call("fails");
    let words = text(&failed);
    assert!(failed["result"]["isError"] == true && words.len() < 9000, "{failed}");
    assert!(
        words.starts_with("The command exited with status 3.\nstderr:\n")
            && words.ends_with("9000\nbroke [redacted-by-toolgate]\nstdout:\nhalf"),
        "{words}"
    );
    for _ in 0..6 {
        assert_contains(text(&call("absent")), "the program `no-such-program` was not found");
    }
    assert_eq!(outcome(&call("env")), "ok");
    assert!(!json!(d.ledger()).to_string().contains("hush"));
}

#[test]
fn a_timeout_or_too_much_output_ends_the_program_and_all_that_it_started() {
    let (d, gateway) = serving(
        "trust = 'trusted'\ncommand.max_output = '10KB'\ntools.'hang*'.timeout = '1s'",
        r#"
        hang_read = { argv = ["sh", "-c", "sleep 600 & echo $! > read.pid; wait"], effect = "read" }
        hang_write = { argv = ["sh", "-c", "trap '' TERM; sleep 600 & echo $! > write.pid; wait"] }
        leave = { argv = ["sh", "-c", "sleep 600 & echo $! > left.pid; echo done"] }
        flood = { argv = ["sh", "-c", "echo $$ > flood.pid; exec yes"], effect = "read" }
        chatter = { argv = ["sh", "-c", "seq 50000; touch finished"] }
    "#,
    );
    let call = |tool: &str| gateway.modern().call(&format!("c__{tool}"), json!({}));
    for (tool, code, file) in [
        ("hang_read", "tool_timeout", "read"),
        ("hang_write", "outcome_uncertain", "write"),
        ("leave", "ok", "left"),
        ("flood", "output_too_large", "flood"),
    ] {
        assert_eq!(outcome(&call(tool)), code);
        let pid = d.read(&format!("{file}.pid")).trim().parse().unwrap();
        until("the process has ended", || !is_running(pid));
    }
    assert_contains(text(&call("chatter")), "over `max_output`");
    assert!(d.path("finished").exists());
}

#[test]
fn an_effect_beside_a_command_is_the_operators_word() {
    let (d, gateway) = serving(
        "trust = 'untrusted'\ntools.a.rename = 'b'",
        "a = { argv = ['true'], effect = 'read' }",
    );
    assert_eq!(outcome(&gateway.modern().call("c__b", json!({}))), "approval_required");
    assert_eq!(d.ledger_of(1)[0]["effect"], "read");
}
