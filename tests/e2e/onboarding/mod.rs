//! Adopting a client and leaving it: `init`, `import`, `connect`, `status`, `remove` and
//! `disconnect`.

mod claude_code;
mod dialects;
mod entries;
mod hooks;
mod leaving;
pub mod machine;
mod restrictions;
mod roots;
mod same_work;
mod scopes;
mod status;
mod surroundings;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// A folder with no deployment, and a home in it.
pub fn fresh() -> Deployment {
    let mut d = Deployment::new();
    fs::remove_file(d.path("gateway.toml")).unwrap();
    d.set_env("HOME", d.path("home").to_str().unwrap());
    d
}

/// A client's entry for a scripted server.
pub fn server(d: &Deployment, name: &str) -> Value {
    let tools = json!([tool("read", json!({ "readOnlyHint": true })), tool("write", json!({}))]);
    d.write(&format!("peers/{name}/script.json"), json!({ "tools": tools }).to_string());
    json!({ "command": scripted_binary(), "args": [format!("peers/{name}")] })
}

#[test]
fn five_servers_are_governed_after_two_commands_and_no_secret_is_left_for_git() {
    let mut d = fresh();
    let remote = d.scripted("remote", Transport::Http, "", json!({}));
    fs::remove_dir_all(d.path("namespaces")).unwrap();
    let mut servers = json!({
        "one": server(&d, "one"), "My Server!": server(&d, "two"), "a__b": server(&d, "three"),
        "db": server(&d, "four"),
    });
    servers["one"]["env"] = json!({ "API_TOKEN": "first-secret", "REGION": "eu", "PORT": 80, "KEPT": "${FROM_SHELL}", "ODD": "${not one}" });
    servers["db"]["env"] = json!({ "DATABASE_URL": "postgres://app:second-secret@db/app" });
    servers["remote"] = json!({ "type": "http", "url": format!("http://127.0.0.1:{}/mcp", remote.port), "headers": { "Authorization": "Bearer third-secret" } });
    d.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    let imported =
        std::process::Command::output(d.command(&["import"]).env("FROM_SHELL", "shell")).unwrap();
    let said = String::from_utf8_lossy(&[imported.stdout, imported.stderr].concat()).into_owned();
    for part in [
        "Imported 5 servers from .mcp.json",
        "My-Server  2      2     0    0",
        "a_b        2      2     0    0",
        "3 credentials went to .toolgate/secrets",
    ] {
        assert_contains(&said, part);
    }
    assert!(imported.status.success() && !said.contains("-secret"));
    assert_eq!(remote.received("initialize")[0]["headers"]["authorization"], "Bearer third-secret");
    drop(remote);
    d.run(&["connect", "claude-code", "--write", "--replace"]).exits(0);

    let in_folder = |script: &str| {
        std::process::Command::new("sh")
            .args(["-c", script])
            .current_dir(d.root())
            .output()
            .unwrap()
            .stdout
    };
    let for_git = String::from_utf8(in_folder(
        "rm -r peers/remote; git init -q; git add -A; git diff --cached",
    ))
    .unwrap();
    assert!(for_git.contains("namespaces/db.toml") && !for_git.contains("-secret"), "{for_git}");
    assert_eq!(
        d.path(".toolgate/secrets/one.1.API_TOKEN").metadata().unwrap().permissions().mode()
            & 0o777,
        0o600
    );
    let entries: Value = serde_json::from_str(&d.read(".mcp.json")).unwrap();
    let args = ["stdio", "-c", "gateway.toml", "--project-entry", "a__b", "--namespace", "a_b"];
    let own = json!({ "type": "stdio", "command": "toolgate", "args": args });
    assert_eq!(entries["mcpServers"]["a__b"], own);
    assert_eq!(
        each(entries["mcpServers"].as_object().unwrap().values(), "command"),
        ["toolgate"; 5]
    );

    d.set_env("FROM_SHELL", "shell");
    let seen: Value =
        serde_json::from_str(text(&d.call("one__read", json!({ "env": true })))).unwrap();
    assert_eq!(
        ["API_TOKEN", "REGION", "PORT", "KEPT", "ODD"].map(|name| seen[name].as_str().unwrap()),
        ["[redacted-by-toolgate]", "eu", "80", "shell", "${not one}"]
    );
    assert_eq!(outcome(&d.call("db__read", json!({ "path": ".env" }))), "policy_denied");
}

#[test]
fn each_clients_file_is_found_and_read_as_people_save_it() {
    let utf16 = |text: String| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes))
    };
    for (file, shape) in [
        (".mcp.json", "\u{feff}// ours\r\n{\"mcpServers\": {\"a\": ENTRY, /* old */},}\r\n"),
        (".cursor/mcp.json", r#"{"mcpServers": {"a": ENTRY}}"#),
        (".vscode/mcp.json", r#"{"inputs": [], "servers": {"a": ENTRY}}"#),
        (
            "home/.claude.json",
            r#"{"projects": {"HERE": {"mcpServers": {"a": ENTRY}}, "/other": {"mcpServers": {"b": ENTRY}}}}"#,
        ),
        (
            "home/.cline/data/settings/cline_mcp_settings.json",
            r#"{"mcpServers": {"a": {"transport": ENTRY, "timeout": 90}, "off": {"disabled": true}}}"#,
        ),
    ] {
        let d = fresh();
        let text = shape
            .replace("ENTRY", &server(&d, "a").to_string())
            .replace("HERE", d.root().canonicalize().unwrap().to_str().unwrap());
        d.write(file, if file.starts_with(".cursor") { utf16(text) } else { text.into() });
        let imported =
            d.run(&["import", "--json", "--trust", "untrusted"]).exits(0).json()["imported"].take();
        assert_eq!(
            (each(imported.as_array().unwrap(), "name"), &imported[0]["ask"]),
            (vec![json!("a")], &json!(["read", "write"])),
            "{file}"
        );
        assert_eq!(
            d.read("namespaces/a.toml").contains("timeout = \"90s\""),
            file.contains("cline")
        );
    }
}

#[test]
fn vs_codes_variables_are_translated_and_a_bad_entry_costs_only_itself() {
    let d = fresh();
    let good = json!({ "command": "run", "args": ["${workspaceFolder}/x", "--api-key", "in-an-option"], "env": { "A": "${env:B}", "TOKEN": "${input:my-token}", "KEY": "${K:-text}" } });
    d.write(
        "app/.vscode/mcp.json",
        json!({ "servers": { "good": good, "bad": { "url": "ftp://x" }, "worse": 7 } }).to_string(),
    );
    let said = d.run(&["import", "app/.vscode/mcp.json", "--offline"]).exits(1).stdout;
    for part in
        ["set the variable MY_TOKEN", "bad: `url` is not an HTTP URL", "worse: it has neither"]
    {
        assert_contains(&said, part);
    }
    let written = d.read("namespaces/good.toml");
    for part in [
        "${path:../app}/x\", \"--api-key\", \"${file:",
        "cwd = \"../app\"",
        "A = \"${B}\"",
        "TOKEN = \"${MY_TOKEN}\"",
        "KEY = \"$${K:-text}\"",
    ] {
        assert_contains(&written, part);
    }
    d.namespace("good", "trust = 'blocked'\nmcp.command = ['mine']");
    assert_contains(
        &d.run(&["import", "app/.vscode/mcp.json"]).stdout,
        "good: namespaces/good.toml exists",
    );
    assert_contains(&d.read("namespaces/good.toml"), "mine");
}

#[test]
fn connect_keeps_the_rest_of_the_file_and_every_backup() {
    let d = fresh();
    d.configure("");
    d.namespace("a", "mcp.command = ['x']");
    d.namespace("b", "mcp.command = ['another server of that name']");
    let before = "{\r\n  // mine\r\n  \"z\": 1.0,\r\n  \"mcpServers\": {\"a\": {\"command\": \"x\"}, \"b\": {\"command\": \"y\"}}\r\n}\r\n";
    d.write(".mcp.json", before);
    let connect = |options: &[&str]| {
        d.run(&[&["connect", "claude-code", "--write", "--json"], options].concat()).exits(0).json()
    };
    assert_eq!(
        connect(&["--no-hooks"]),
        json!({ "file": ".mcp.json", "backup": ".mcp.json.bak", "removed": [], "bypassing": ["a", "b"], "hooks": null })
    );
    assert_eq!(connect(&[])["backup"], Value::Null);
    assert_eq!(connect(&["--replace"])["backup"], ".mcp.json.bak.2");
    let after = d.read(".mcp.json");
    assert!(
        after.starts_with("{\r\n  // mine\r\n  \"z\": 1.0,")
            && after.contains("\"y\"")
            && !after.contains("\"x\""),
        "{after}"
    );
    assert_eq!(d.read(".mcp.json.bak"), before);
    d.write(".mcp.json", "{broken");
    d.run(&["connect", "claude-code", "--write"]).exits(1);
    assert_eq!(d.read(".mcp.json"), "{broken");
}

#[test]
fn connect_edits_the_file_that_was_imported_and_names_any_other_with_the_same_servers() {
    let d = fresh();
    let servers =
        json!({ "mcpServers": { "a": { "url": "http://127.0.0.1:9/mcp?token=first-secret" } } })
            .to_string();
    d.write("home/.claude.json", &servers);
    d.run(&["import", "--offline"]).exits(0);
    let connect = ["connect", "claude-code", "--write", "--replace"];
    d.run(&connect).exits(0);
    assert!(!d.read("home/.claude.json").contains("first-secret") && !d.path(".mcp.json").exists());
    [".mcp.json", "home/.claude.json"].iter().for_each(|file| d.write(file, &servers));
    assert_contains(&d.run(&connect).exits(0).stdout, "home/.claude.json");
}

#[test]
fn init_gives_the_examples_rules_and_replaces_nothing() {
    let d = fresh();
    d.run(&["init", "-c", "gate"]).exits(0);
    d.run(&["check", "-c", "gate"]).exits(0);
    let (own, example) = (
        d.read("gate/policies/baseline.toml"),
        fs::read_to_string(project_root().join("policies/baseline.toml")).unwrap(),
    );
    assert_contains(&example, &own[own.find("[[rule]]").unwrap()..]);
    d.write("gate/gateway.toml", "lazy = true");
    d.run(&["init", "-c", "gate"]).exits(0);
    assert_eq!(d.read("gate/gateway.toml"), "lazy = true");
}
