//! Sandbox profiles, tried on files and listeners that each test makes.
#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::Path;

use crate::support::peers::{Node, announce_skip};
use crate::support::*;

/// The tool `box__sh` runs a script, and `box__py` one in Python.
fn boxed(d: &Deployment, profile: &str) {
    let tool = |name, program| {
        format!("[command.tools.{name}]\nargv = ['{program}', 'script']\neffect = 'read'\n")
    };
    d.namespace(
        "box",
        format!(
            "{TRUSTED}\nretries = 0\n{profile}\n[command]\ncwd = '../work'\n{}{}",
            tool("sh", "/bin/sh"),
            tool("py", "/usr/bin/python3")
        ),
    );
    d.write("work/script", "");
}

/// `None`, and a notice, where the kernel has no Landlock.
fn deployment(profile: &str) -> Option<Deployment> {
    let d = Deployment::new();
    boxed(&d, "sandbox.read = ['../work']");
    if d.call("box__sh", json!({})).to_string().contains("lacks Landlock") {
        announce_skip("this kernel has no Landlock");
        return None;
    }
    boxed(&d, profile);
    Some(d)
}

#[track_caller]
fn assert_runs(d: &Deployment, tool: &str, cases: &[(&str, bool)]) {
    for (script, works) in cases {
        d.write("work/script", script);
        let result = d.call(tool, json!({}));
        assert_eq!(result["isError"] != true, *works, "{script}: {result}");
    }
}

#[test]
fn the_filesystem_server_reaches_only_its_profile_whatever_folder_it_is_given() {
    let Some((node, d)) = Node::find().zip(deployment("")) else { return };
    let runtime =
        format!("{:?}, {:?}", node.program.parent().unwrap().parent().unwrap(), node.modules);
    d.configure(&format!(
        "[sandboxes.notes]\nread = ['manual', {runtime}]\nwrite = ['work']\nmemory = '1GiB'"
    ));
    d.namespace(
        "files",
        format!(
            "{TRUSTED}\nsandbox = 'notes'\nmcp.command = [{:?}, {:?}, '/']",
            node.program,
            node.server("filesystem")
        ),
    );
    d.write("manual/page", "words");
    d.write("work/note", "old");
    d.write("private/diary", "secret");
    symlink(d.path("private/diary"), d.path("work/link")).unwrap();
    let gateway = d.serve();
    let read =
        |file| gateway.modern().call("files__read_text_file", json!({ "path": d.path(file) }));
    let write = |file| {
        gateway
            .modern()
            .call("files__write_file", json!({ "path": d.path(file), "content": "new" }))
    };
    assert_eq!(
        (text(&read("manual/page")), outcome(&write("work/note")), d.read("work/note")),
        ("words", "ok".into(), "new".into())
    );
    for refused in [
        read("private/diary"),
        read("work/link"),
        read("gateway.toml"),
        read(".toolgate/seal.key"),
        write("manual/page"),
        write("gateway.toml"),
    ] {
        assert_contains(text(&refused), "EACCES");
    }
    assert!(
        d.ledger_of(8 + 1)[1..]
            .iter()
            .all(|entry| entry["sandbox"] == "notes" && entry["unenforced"].is_null())
    );
}

#[test]
fn the_gateways_own_files_stay_closed_inside_a_folder_that_is_opened() {
    let Some(d) = deployment("sandbox.write = ['..']") else { return };
    d.write("keys/token", "a-secret-token");
    d.write("keys/notes", "plain");
    d.write("elsewhere/rules.toml", "");
    std::fs::create_dir(d.path("policies")).unwrap();
    symlink(d.path("elsewhere/rules.toml"), d.path("policies/linked.toml")).unwrap();
    symlink(d.path(".toolgate"), d.path("shortcut")).unwrap();
    d.namespace("other", "mcp.url = 'http://127.0.0.1:1'\nmcp.headers.X = '${file:../keys/token}'\ntrust = 'blocked'");
    assert_runs(
        &d,
        "box__sh",
        &[
            ("echo x > new && cat new ../keys/notes && echo y > $TMPDIR/own && ls ..", true),
            ("cat ../gateway.toml", false),
            ("cat ../namespaces/box.toml", false),
            ("cat ../.toolgate/seal.key", false),
            ("cat ../shortcut/seal.key", false),
            ("cat ../keys/token", false),
            ("echo >> ../elsewhere/rules.toml", false),
            ("echo > ../policies/new.toml", false),
            ("truncate -s 0 ../gateway.lock", false),
            ("mkdir ../agents", false),
            ("mv ../policies ../gone", false),
            ("ln ../gateway.toml here", false),
            ("cat /proc/$PPID/environ", false),
        ],
    );
}

#[test]
fn the_network_is_off_unless_it_is_on_and_unix_sockets_always_are() {
    let Some(d) = deployment("sandbox.read = ['../work']") else { return };
    if !Path::new("/usr/bin/python3").exists() {
        return announce_skip("there is no /usr/bin/python3");
    }
    let (service, datagrams) =
        (Service::agreeing(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let _unix = std::os::unix::net::UnixListener::bind(d.path("work/socket")).unwrap();
    let tcp = format!(
        "from socket import *; create_connection(('127.0.0.1', {}))",
        service.url.rsplit(':').next().unwrap()
    );
    let udp = format!(
        "from socket import *; socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
        datagrams.local_addr().unwrap().port()
    );
    let (unix, pair) = (
        "from socket import *; socket(AF_UNIX).connect('socket')",
        "from socket import *; socketpair()",
    );
    assert_runs(&d, "box__py", &[(pair, true), (&tcp, false), (&udp, false), (unix, false)]);
    boxed(&d, "sandbox = { read = ['../work'], network = true }");
    assert_runs(&d, "box__py", &[(&tcp, true), (&udp, true), (unix, false)]);
}

#[test]
fn memory_and_the_environment_are_limited() {
    let Some(mut d) = deployment(
        "sandbox = { read = ['../work'], memory = '64MiB', inherit_env = ['PATH', 'CHOSEN'] }",
    ) else {
        return;
    };
    d.set_env("CHOSEN", "1");
    d.set_env("HOME", "/nowhere");
    let allocate = |size| format!("dd if=/dev/zero of=/dev/null bs={size} count=1");
    assert_runs(
        &d,
        "box__sh",
        &[
            (&allocate("8M"), true),
            (&allocate("128M"), false),
            ("ulimit -d unlimited", false),
            ("printenv CHOSEN", true),
            ("printenv HOME", false),
        ],
    );
}

#[test]
fn a_profile_that_cannot_be_enforced_starts_nothing_unless_it_is_best_effort() {
    let Some(d) = deployment("sandbox.read = ['../work', '../missing']") else { return };
    assert_contains(text(&d.call("box__sh", json!({}))), "missing, which does not exist");
    if rustix::process::getuid().is_root() {
        boxed(&d, "sandbox = { write = ['../work'], processes = 8 }");
        d.write("work/script", "touch ran");
        assert_contains(
            text(&d.call("box__sh", json!({}))),
            "cannot be enforced: `processes` does not bind root",
        );
        assert!(!d.path("work/ran").exists());
        boxed(&d, "sandbox = { write = ['../work'], processes = 8, best_effort = true }");
        assert_runs(&d, "box__sh", &[("cat ../gateway.toml", false), ("touch ran", true)]);
        assert_eq!(d.ledger().pop().unwrap()["unenforced"], json!(["processes"]));
    }
    for wrong in
        ["sandbox = 'none'\nmcp.command = ['x']", "sandbox = {}\nmcp.url = 'http://127.0.0.1:1'"]
    {
        d.namespace("box", wrong);
        d.run(&["check"]).exits(1);
    }
}

#[test]
fn a_user_who_is_not_root_gets_the_whole_profile_with_its_limit_on_processes() {
    let Some(d) = deployment("sandbox = { read = ['../work'], processes = 50 }") else { return };
    let is_root = rustix::process::getuid().is_root();
    // An id that nothing else runs as, with a binary that it can reach.
    let user = 200_000 + std::process::id();
    std::fs::copy(toolgate_binary(), d.path("toolgate")).unwrap();
    let run = |script: &str| {
        d.write("work/script", script);
        let mut command = std::process::Command::new(d.path("toolgate"));
        if is_root {
            assert!(
                std::process::Command::new("chown")
                    .args(["-R", &user.to_string()])
                    .arg(d.root())
                    .status()
                    .unwrap()
                    .success()
            );
            command.uid(user).gid(user);
        }
        let output = command
            .args(["call", "box__sh"])
            .current_dir(d.root())
            .env_clear()
            .envs(d.env.clone())
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    let spawn = |count| format!("for n in $(seq {count}); do sleep 60 >/dev/null 2>&1 & done");
    assert!(run(&spawn(3)).0);
    assert_contains(&run(&spawn(500)).1.to_lowercase(), "fork");
    assert_contains(&run("cat ../gateway.toml").1, "Permission denied");
}
