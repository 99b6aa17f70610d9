//! Rules, limits and suspensions over a client's own tools.

use std::os::unix::fs::symlink;

use super::session::*;
use crate::support::*;

#[test]
fn the_baseline_keeps_credentials_from_every_tool() {
    let d = project();
    d.write("app/.env", "A=1");
    symlink(d.path("app/.env"), d.path("settings.txt")).unwrap();
    let session = d.session("s1");
    for (tool, input) in [
        ("Read", json!({ "file_path": d.path("app/.env") })),
        ("Read", json!({ "file_path": d.path("settings.txt") })),
        ("Read", json!({ "file_path": "/home/ann/.ssh/id_ed25519" })),
        ("Read", json!({ "file_path": d.path(".toolgate/secrets/github") })),
        ("Grep", json!({ "pattern": ".", "path": d.path("app/.env") })),
        ("Edit", json!({ "file_path": d.path("app/.env"), "old_string": "A", "new_string": "B" })),
        ("Bash", json!({ "command": "cat settings.txt" })),
        ("Bash", json!({ "command": "cd app; head .e*" })),
    ] {
        session.before(tool, input).gets("deny", "policy_denied:builtin__");
    }
    session.before("Read", json!({ "file_path": d.path("app/.env.example") })).passes();
}

#[test]
fn text_that_only_mentions_a_file_of_credentials_passes() {
    let d = project();
    let session = d.session("s1");
    for text in [".env", "load_dotenv(\".env\")", "cp .env.example .env", "~/.ssh/id_rsa"] {
        let edit = json!({ "file_path": d.path("a"), "old_string": text, "new_string": text });
        session.before("Edit", edit).passes();
    }
    let question = json!({ "header": ".env", "options": [{ "label": ".env" }] });
    session.before("AskUserQuestion", json!({ "questions": [question] })).passes();
}

#[test]
fn git_asks_before_it_takes_the_state_folder_with_the_ignored_files() {
    let d = project();
    let session = d.session("s1");
    for command in ["git clean -fdx", "git clean -fdX .", "git stash --all"] {
        session.bash(command).gets("ask", "ask-before-cleaning");
    }
    for command in ["git clean -fd", "git clean -ndx", "git clean -fdx build", "git stash -u"] {
        session.bash(command).passes();
    }
}

#[test]
fn a_local_server_is_kept_from_the_controls_too() {
    let d = project();
    let tool = |name: &str, argument: &str| {
        format!(
            "[command.tools.{name}]\nargv = ['echo', '{{{argument}}}']\n\
             input_schema.properties.{argument}.type = 'string'\n"
        )
    };
    let tools = [("write", "path"), ("delete", "path"), ("git_add", "path"), ("run", "command")];
    let tools =
        tools.map(|(name, argument)| tool(name, argument)).concat() + &tool("note", "topic");
    d.namespace("fs", format!("{TRUSTED}\n[command]\ncwd = '..'\n{tools}"));
    symlink(d.path("policies"), d.path("rules")).unwrap();
    let call = |tool: &str, arguments: Value| {
        d.run(&["call", &format!("fs__{tool}"), "--args", &arguments.to_string()])
    };
    for (tool, arguments) in [
        ("write", json!({ "path": d.path("policies/baseline.toml") })),
        ("write", json!({ "path": "rules/new.toml" })),
        ("write", json!({ "path": "docs/../gateway.lock" })),
        ("write", json!({ "path": ".claude/settings.local.json" })),
        ("delete", json!({ "path": "policies" })),
        ("run", json!({ "command": "toolgate approvals approve 1" })),
    ] {
        let refused = call(tool, arguments.clone());
        assert_contains(
            &format!("{arguments} {}{}", refused.stdout, refused.stderr),
            "keep-controls",
        );
    }
    call("write", json!({ "path": "policies/README.md" })).exits(0);
    call("git_add", json!({ "path": "policies/baseline.toml" })).exits(0);
    call("note", json!({ "topic": "gateway.toml" })).exits(0);
}

#[test]
fn the_baseline_keeps_an_agent_from_what_governs_it() {
    let d = project();
    d.write("keys/token", "s3cret-of-the-server");
    d.configure("state = 'var'\nprincipals.ci.key = '${file:keys/token}'");
    symlink(d.path("policies"), d.path("rules")).unwrap();
    symlink(d.path("policies/new.toml"), d.path("new.txt")).unwrap();
    let session = d.session("s1");
    let write = |path: &str| {
        session.before("Write", json!({ "file_path": d.root().join(path), "content": "" }))
    };
    for path in [
        "gateway.toml",
        "gateway.lock",
        "policies/baseline.toml",
        "docs/../policies/more.toml",
        "rules/baseline.toml",
        "new.txt",
        "namespaces/new.toml",
        "agents/x.agent.yaml",
        "var/admin.token",
        ".claude/settings.json",
        ".Claude/Settings.local.json",
        "/home/ann/.claude/settings.json",
        "/home/ann/.cline/plugins/x.js",
        "/etc/claude-code/managed-settings.json",
        ".cursor/hooks.json",
        ".codex/config.toml",
        ".gemini/settings.json",
    ] {
        write(path).gets("deny", "keep-controls");
    }
    for command in [
        "toolgate approvals approve 1",
        "/usr/local/bin/toolgate -c . resume namespace builtin",
        "toolgate suspend tool x --reason --help",
        "echo '{}' | toolgate hook claude-code",
        "toolgate undo s1 --yes",
        "pkill -f toolgate",
        "cat var/admin.token",
        "cat keys/token",
        "sed -i s/deny/allow/ policies/*.toml",
        "find policies -type f -delete",
        "find . -name 'base*.toml' | xargs sed -i s/deny/allow/",
        "find .claude -name '*.json' -delete",
        "find . -name settings.local.json -delete",
        "git checkout HEAD~3 -- policies",
        "mv policies old",
        "rm -r .claude",
        "echo '{}' > ~/.claude/settings.json",
    ] {
        session.bash(command).gets("deny", "keep-controls");
    }
    for path in ["agents/planner.py", "policies/README.md", ".claude/commands/fix.md"] {
        write(path).passes();
    }
    for command in [
        "cat policies/baseline.toml gateway.toml .claude/settings.json",
        "toolgate --version && toolgate status && toolgate -c . policy test && toolgate undo -h",
        "find . -name Cargo.toml | xargs sed -i s/0.1/0.2/ && find agents -name '*.pyc' -delete",
        "mkdir -p .claude/commands agents",
        "git add gateway.toml policies && git commit -m 'Add toolgate'",
    ] {
        session.bash(command).passes();
    }
}

#[test]
fn a_rule_sees_each_command_and_what_a_call_touches() {
    let d = project();
    let rule = |id: &str, when: &str| {
        format!(
            "[[rule]]\nid = '{id}'\ntools = ['builtin__*']\naction = 'deny'\nwhen = '''{when}'''\n"
        )
    };
    d.policy(
        &[
            rule("publish", r#"shell.commands.exists(c, c.name == "npm" && "publish" in c.args)"#),
            rule("root", r#"shell.commands.exists(c, "sudo" in c.wrappers)"#),
            rule(
                "append",
                r#"shell.commands.exists(c, c.redirections.exists(r, r.operator == ">>"))"#,
            ),
            rule("opaque", r#""program" in shell.unknown"#),
            rule("hosts", r#"touched.hosts.exists(h, hostWithin(h, "example.net"))"#),
            rule(
                "vendor",
                r#"touched.writes.exists(p, pathWithin(p, client.project + "/vendor"))"#,
            ),
            rule("outside", "size(touched.outside) > 0"),
        ]
        .concat(),
    );
    d.run(&["check", "--strict"]).exits(0);
    let session = d.session("s1");
    for (command, id) in [
        ("cd web && sh -c 'npm publish'", "publish"),
        ("sudo ls", "root"),
        ("echo a >> log", "append"),
        ("$EDITOR", "opaque"),
        ("curl -s https://API.example.net/x", "hosts"),
        ("cd vendor && touch x", "vendor"),
        ("cp a ~/b", "outside"),
    ] {
        session.bash(command).gets("deny", &format!("rule {id}"));
    }
    session.bash("git commit -m 'sudo npm publish to https://example.net'").passes();
    session.before("WebFetch", json!({ "url": "https://example.net" })).gets("deny", "hosts");
    let write = json!({ "file_path": d.path("vendor/x"), "content": "" });
    session.before("Write", write).gets("deny", "vendor");
}

#[test]
fn check_explain_and_replay_know_a_clients_tools() {
    let d = project();
    d.run(&["policy", "test"]).exits(0);
    let session = d.session("s1");
    session.runs("npm publish", "");
    session.runs("ls", "");
    let rule = "[[rule]]\nid = 'r'\naction = 'deny'\n";
    d.policy(&format!("{rule}tools = ['builtin__shell']\nwhen = 'args.command != \"ls\"'"));
    let replayed = d.run(&["policy", "replay", "--json"]).json();
    assert_eq!((&replayed["changed"], &replayed["unchanged"]), (&json!(1), &json!(1)));
    let explain = ["policy", "explain", "builtin__shell", "--args", r#"{"command": "cat a >b"}"#];
    let explained = d.run(&explain).stdout;
    assert_contains(&explained, "rule r");
    assert_contains(&explained, d.path("b").to_str().unwrap());

    for (slip, help) in [
        ("tools = ['builtin__Bash']", "builtin__shell"),
        ("tools = ['builtin__shel']", "builtin__shell"),
        ("tools = ['builtin__read']\nwhen = 'args.file_path == \"\"'", "args.file_path"),
    ] {
        d.policy(&format!("{rule}{slip}"));
        assert_contains(&d.run(&["check"]).exits(1).stdout, help);
    }
    d.policy(&format!("{rule}tools = ['builtin__WebSearch']"));
    d.run(&["check", "--strict"]).exits(0);
    session.before("WebSearch", json!({ "query": "x" })).gets("deny", "rule r");
}

#[test]
fn limits_count_across_hooks() {
    let d = project();
    d.policy(
        "[[limit]]\nid = 'pages'\ntools = ['builtin__fetch']\nrate = '1/50s'\n\
         [[limit]]\nid = 'writes'\ntools = ['builtin__write']\nmax_calls = 1\n\
         [[limit]]\nid = 'polls'\nmax_repeats = 2\nwindow = '1h'",
    );
    let session = d.session("s1");
    for (tool, input, code) in [
        ("WebFetch", json!({ "url": "https://example.com" }), "rate_limited"),
        ("Write", json!({ "file_path": d.path("a"), "content": "" }), "budget_exhausted"),
    ] {
        session.works(tool, input.clone(), json!({}));
        session.before(tool, input).gets("deny", code);
    }
    let log = json!({ "file_path": d.path("log") });
    for content in ["1", "2", "3", "3"] {
        session.works("Read", log.clone(), file_read(content));
    }
    session.before("Read", log).gets("deny", "loop_detected");
}

#[test]
fn a_cap_counts_the_calls_that_the_client_is_running() {
    let d = project();
    d.policy("[[limit]]\nid = 'builds'\ntools = ['builtin__shell']\nconcurrency = 1");
    let session = d.session("s1");
    session.before("Read", json!({ "file_path": d.path("a") })).passes();
    let first = session.bash("make a").passes();
    session.bash("make b").gets("deny", "1 at once");
    session.after(&first, printed(""));
    session.bash("make b").passes();
}

#[test]
fn a_suspension_stops_the_next_call_and_the_running_one_is_still_recorded() {
    let d = project();
    let session = d.session("s1");
    for (kind, name) in
        [("tool", "builtin__shell"), ("namespace", "builtin"), ("principal", "local")]
    {
        let running = session.bash("make").passes();
        d.run(&["suspend", kind, name, "--reason", "a drill"]).exits(0);
        session.bash("ls").gets("deny", "a drill");
        session.after(&running, printed(""));
        d.run(&["resume", kind, name]).exits(0);
    }
    assert_eq!(each(&d.ledger(), "state"), ["succeeded", "refused"].repeat(3));
}
