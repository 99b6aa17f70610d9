//! An imported server has the variables and the working folder that it had.

use super::machine::{Machine, STATE};
use crate::support::*;

#[test]
fn it_gets_the_clients_variables_less_the_credentials_of_others() {
    let mut m = Machine::new();
    let variables = [
        ("DISPLAY", ":7"),
        ("AWS_PROFILE", "staging"),
        ("UNCLAIMED_TOKEN", "c4nary-unclaimed"),
        ("SHOP", "c4nary-of-the-shop"),
        ("SHOP_AGAIN", "Bearer c4nary-of-the-shop"),
        ("DB_PASSWORD", "hunter22"),
        ("TOOLGATE_LOG", "error"),
        ("FORWARDED", "${FORWARDED}"),
    ];
    variables.iter().for_each(|(name, value)| m.0.set_env(name, *value));
    let mut servers = json!({ "web": m.server("web"), "shop": m.server("shop") });
    servers["shop"]["env"] = json!({ "API_KEY": "${SHOP}", "DB_PASSWORD": "${DB_PASSWORD}" });
    m.write("a/.mcp.json", json!({ "mcpServers": servers }));
    m.run("a", &["import"]).exits(0);
    let seen_by = |tool| -> Vec<&str> {
        let seen = m.run("a", &["call", tool, "--args", r#"{"env": true}"#]).exits(0).stdout;
        let names = variables.iter().map(|(name, _)| *name);
        names.filter(|name| seen.contains(&format!("\"{name}\""))).collect()
    };
    assert_eq!(seen_by("web__read"), ["DISPLAY", "AWS_PROFILE", "UNCLAIMED_TOKEN"]);
    assert_eq!(seen_by("shop__read")[3..], ["SHOP", "DB_PASSWORD"]);

    let crash = r#"{"stderr": "token c4nary-unclaimed is bad", "exit": 1}"#;
    let said = m.run("a", &["call", "web__read", "--args", crash, "--log-level", "debug"]).exits(1);
    assert_contains(&said.stdout, "is bad");
    assert!(!format!("{said:?}").contains("c4nary"), "{said:?}");

    let file = "a/namespaces/web.toml";
    m.0.write(file, m.0.read(file).replace("inherit_env = true", ""));
    assert_eq!(seen_by("web__read"), [""; 0]);
}

#[test]
fn it_is_told_only_of_questions_that_its_client_answers() {
    for (file, expected) in [
        ("a/.mcp.json", &["elicitation", "roots"][..]),
        ("a/.gemini/settings.json", &["roots"]),
        ("home/.cline/data/settings/cline_mcp_settings.json", &[]),
    ] {
        let m = Machine::new();
        m.write(file, json!({ "mcpServers": { "db": m.server("db") } }));
        m.run("a", &["import"]).exits(0);
        let journal = m.0.read("peers/db/journal");
        let handshake = journal.lines().find(|line| line.contains("initialize\\\"")).unwrap();
        let told = ["elicitation", "roots", "sampling"].into_iter();
        assert_eq!(
            Vec::from_iter(told.filter(|kind| handshake.contains(kind))),
            expected,
            "{file}"
        );
    }
}

#[test]
fn a_server_for_all_projects_works_in_the_one_that_is_open() {
    for (client, file, table) in [
        ("claude-code", STATE, "mcpServers"),
        ("cline", "home/.cline/data/settings/cline_mcp_settings.json", "mcpServers"),
        ("gemini", "home/.gemini/settings.json", "mcpServers"),
        ("cursor", "home/.cursor/mcp.json", "mcpServers"),
        ("vscode", "home/.config/Code/User/mcp.json", "servers"),
    ] {
        let m = Machine::new();
        let mut notes = m.server("notes");
        let is_editor = ["cursor", "vscode"].contains(&client);
        if is_editor {
            notes["env"]["DATA"] = json!("${workspaceFolder}/data");
        }
        m.write(file, json!({ table: { "notes": notes } }));
        m.adopt("a", client);
        let entry = &m.read(file)[table]["notes"];
        assert_eq!(entry["args"][0], "stdio", "{client}");
        assert_eq!(m.working_folder("b", entry, "read"), m.folder("b"), "{client}");
        if is_editor {
            assert_eq!(m.variable("b", entry, "read", "DATA"), json!(m.folder("b").join("data")));
        }
    }
}
