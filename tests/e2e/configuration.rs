//! The files, as people write them and as they get them wrong.

use crate::support::*;

#[test]
fn an_empty_configuration_is_valid_and_check_touches_nothing() {
    let d = Deployment::new();
    d.write("gateway.toml", "");
    let upstream = d.upstream("a", "");
    assert_eq!(
        d.run(&["check"]).exits(0).stdout,
        "Checked 1 namespace, 0 pinned tools and 0 rules: 0 errors, 0 warnings.\n"
    );
    assert!(
        upstream.starts().is_empty()
            && !d.path(".toolgate").exists()
            && !d.path("gateway.lock").exists()
    );
}

#[test]
fn every_problem_is_reported_at_once_with_its_place_and_a_way_out() {
    let d = Deployment::new();
    d.write("gateway.toml", "lisen = \"127.0.0.1:8700\"\nfrozen = \"yes\"\n");
    d.namespace("broken", "[mcp\nurl = \"http://127.0.0.1:1\"\ntrust = reviewed\n");
    d.namespace(
        "files",
        "trust = \"reviwed\"\ntimeout = 30\n\n[mcp]\n\
        command = \"npx server\"\nprefix = \"f\"\n\n[tools.read]\nefect = \"read\"\n",
    );
    let expected = include_str!("snapshots/problems.txt");
    assert_eq!(d.run(&["check"]).exits(1).stdout, expected);

    let refused = d.run(&["serve"]).exits(1);
    assert!(
        expected.starts_with(&refused.stderr) && refused.stderr.contains("efect"),
        "{refused:?}"
    );
    let first = d.run(&["check", "--json"]).exits(1).json()["problems"][0].take();
    let help = "did you mean `listen`?";
    assert_eq!(
        first,
        json!({
            "severity": "error",
            "message": "unknown key `lisen`",
            "file": "gateway.toml",
            "line": 1,
            "help": help,
        })
    );
}

#[test]
fn each_mistake_in_a_namespace_is_named() {
    let url = "mcp.url = 'http://127.0.0.1:1'";
    let cases = [
        (String::new(), "the namespace names no server"),
        ("[mcp]".into(), "`[mcp]` names no server"),
        ("[mcp]\ncomand = ['x']".into(), "did you mean `command`?"),
        ("command = ['x']".into(), "put it under an `[mcp]` line"),
        ("mcp.command = ['x']\nmcp.args = ['y']".into(), "put the arguments in `command`"),
        ("trust =\u{a0}'trusted'".into(), "the line has the character U+00A0"),
        ("mcp.command = []".into(), "`command` names no program"),
        ("mcp.command = ['x', 8080]".into(), "must be a string, not an integer"),
        ("mcp.command = ['${X']".into(), "`${` is never closed"),
        ("mcp.url = 'localhost:80/mcp'".into(), "`url` is not an HTTP URL"),
        ("mcp.url = 'http://localhost:99999/mcp'".into(), "`url` is not an HTTP URL"),
        ("mcp.url = 'http://me:secret@localhost/'".into(), "holds a user name or password"),
        (format!("{url}\nmcp.command = ['x']"), "`url` cannot stand beside `command`"),
        (format!("{url}\nmcp.env = {{ A = 'b' }}"), "`env` does not go with `url`"),
        (
            format!("{url}\nmcp.headers = {{ Mcp-Session-Id = 'x' }}"),
            "is set by the gateway itself",
        ),
        (format!("{url}\nmcp.headers = {{ A = \"b\\r\\nEvil: c\" }}"), "holds a line break"),
        (format!("{url}\nmcp.protocol = '2025-11-26'"), "did you mean `2025-11-25`?"),
        (format!("{url}\nmcp.max_message = 'big'"), "is not a usable size"),
        (format!("{url}\ntimeout = '0s'"), "is not a usable time"),
        (format!("{url}\nmax_in_flight = -1"), "is out of range"),
        (format!("{url}\nprefix = 'a__b'"), "cannot begin a tool's name"),
        (format!("{url}\nprefix = 'toolgate'"), "is reserved"),
        (format!("{url}\nprefix = 'other'"), "is also that of the namespace `other`"),
        (format!("{url}\nTrust = 'trusted'"), "did you mean `trust`?"),
        (format!("{url}\n[tools.'a[']"), "this is not a glob"),
        ("#".repeat(2 << 20), "larger than 1 MiB"),
    ];
    let d = Deployment::new();
    d.namespace("other", url);
    for (text, problem) in cases {
        d.namespace("a", &text);
        let report = d.run(&["check"]).exits(1).stdout;
        assert_contains(&report, problem);
        assert_contains(&report, "1 error, 0 warnings");
    }
}

#[test]
fn a_missing_or_undecodable_file_says_what_to_do() {
    let d = Deployment::new();
    assert_contains(
        &d.run(&["-c", "nowhere.toml"]).exits(1).stderr,
        "an empty gateway.toml is valid",
    );
    d.write("gateway.toml", b"# ok\n# caf\xe9\n");
    let report = d.run(&["check"]).exits(1).stdout;
    assert_contains(&report, "line 2 is not UTF-8");
    assert_contains(&report, "save it as UTF-8");
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let d = Deployment::new();
    d.upstream("a", "trust = ' Trusted '\ntimeout = '30 S'\n[tools.read]\neffect = 'WRITE'\n");
    let clean = d.read("namespaces/a.toml");
    let windows = format!("\u{feff}{}", clean.replace('\n', " \r\n"));
    d.namespace("a", &windows);
    d.write(
        "namespaces/b.TOML",
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    for stray in [
        "a.toml~",
        "a.toml.bak",
        ".a.toml.swp",
        "#a.toml#",
        "._a.toml",
        "README.md",
        "a copy.toml",
        "old.toml/x",
    ] {
        d.write(&format!("namespaces/{stray}"), b"\xff not toml");
    }
    std::os::unix::fs::symlink("gone", d.path("namespaces/.#a.toml")).unwrap();

    let tools = d.run(&["tools"]).exits(0);
    let rows = "TOOL      EFFECT  DECISION  TRAITS\na__read   write   allow\na__write  write   allow\n\
        b__read   write   allow\nb__write  write   allow\n";
    assert_eq!(tools.stdout.split("\nNAMESPACE").next(), Some(rows));
    assert_contains(&tools.stderr, "`a copy` cannot name a namespace");
    d.write("gateway.lock", format!("\u{feff}{}", d.read("gateway.lock").replace('\n', "\r\n")));
    d.run(&["lock", "--check"]).exits(0);
}

#[test]
fn an_unset_variable_costs_as_much_as_the_file_that_names_it() {
    let d = Deployment::new();
    let needy =
        d.upstream("needy", &format!("{TRUSTED}\nmcp.env.A = '${{NEEDED}} ${{file:missing.txt}}'"));
    d.upstream("ok", TRUSTED);
    assert_eq!(names(&d.tools()["tools"]), ["ok__read", "ok__write"]);
    let result = d.call("needy__read", json!({}));
    assert_failure(&result, "upstream_unavailable", "needy__read");
    assert_contains(
        text(&result),
        "`NEEDED` is not set; the secret file `missing.txt` cannot be read",
    );
    assert!(needy.starts().is_empty());

    d.configure("state = '${STATE}'");
    assert_contains(
        &d.run(&["serve"]).exits(1).stderr,
        "error: the environment variable `STATE` is not set",
    );
    assert_contains(&d.run(&["check"]).exits(0).stdout, "0 errors, 3 warnings");
}

#[test]
fn only_loopback_can_be_listened_on() {
    let d = Deployment::new();
    for address in ["0.0.0.0:8700", "[::]:8700"] {
        d.write("gateway.toml", format!("listen = '{address}'"));
        assert_contains(&d.run(&["check"]).exits(1).stdout, "`listen` is not a loopback address");
        assert_contains(&d.run(&["serve"]).exits(1).stderr, "`listen` is not a loopback address");
    }
}

#[test]
fn a_safeguard_that_would_not_be_enforced_is_refused() {
    let d = Deployment::new();
    d.configure("store.limits_fail_open = true");
    d.upstream("a", "[openapi]");

    let refused = d.run(&["serve"]).exits(1).stderr;
    for part in [
        "error: `limits_fail_open` goes only with `redis`",
        "error: `openapi` cannot stand beside `mcp`",
    ] {
        assert_contains(&refused, part);
    }
}

#[test]
fn check_warns_of_an_exposed_configuration_and_of_a_rule_for_no_tool() {
    let d = Deployment::new();
    d.upstream("a", "[tools.raed]\neffect = 'read'");
    d.run(&["lock"]).exits(0);
    d.namespace("files", "mcp.command = ['server', 'peers', '--root=.', '--also=..']");
    let report = d.run(&["check"]).exits(0).stdout;
    for part in [
        "this folder holds the gateway's configuration",
        "`raed` matches no pinned tool",
        "did you mean `read`?",
        "2 warnings",
    ] {
        assert_contains(&report, part);
    }
}
