//! Each client's own keys and variables mean what they mean to that client.

use super::machine::Machine;
use crate::support::*;

fn variables(m: &Machine, tool: &str) -> Value {
    let result =
        m.run("a", &["call", tool, "--json", "--args", r#"{"env": true}"#]).exits(0).json();
    serde_json::from_str(text(&result)).unwrap()
}

#[test]
fn gemini_has_bare_variables_and_passes_on_only_those_that_an_entry_names() {
    let mut m = Machine::new();
    m.0.set_env("REGION", "eu");
    m.0.set_env("SHOP_KEY", "c4nary-of-the-shop");
    let far = m.0.scripted("far", Transport::Http, "", json!({}));
    let mut near = m.server("near");
    near["env"] = json!({ "WHERE": "$REGION/${REGION}/${NONE:-x}/$1", "API_KEY": "$SHOP_KEY" });
    near["trust"] = json!(true);
    near["timeout"] = json!(3000);
    let url = format!("http://127.0.0.1:{}/mcp", far.port);
    let remote = json!({ "httpUrl": url, "headers": { "Authorization": "Bearer $SHOP_KEY" } });
    let file = "a/.gemini/settings.json";
    let before =
        json!({ "ui": { "theme": "dark" }, "mcpServers": { "near": near, "far": remote } });
    m.write(file, before.clone());
    m.adopt("a", "gemini");

    assert_eq!(variables(&m, "near__read")["WHERE"], "eu/eu/x/$1");
    assert_contains(&m.0.read("a/namespaces/near.toml"), "timeout = \"3s\"");
    assert_eq!(
        far.received("initialize")[0]["headers"]["authorization"],
        "Bearer c4nary-of-the-shop"
    );
    assert!(!m.0.path("a/.toolgate/secrets").exists());
    let after = &m.read(file)["mcpServers"];
    assert_eq!(after["far"]["env"], json!({ "SHOP_KEY": "${SHOP_KEY}" }));
    assert_eq!((&after["near"]["trust"], &after["far"]["httpUrl"]), (&json!(true), &Value::Null));
    assert_eq!(after["near"]["env"]["NONE"], "${NONE:-}");
    m.run("a", &["disconnect", "gemini"]).exits(0);
    assert_eq!(m.read(file), before);
}

#[test]
fn codex_has_a_toml_file_whose_comments_and_other_settings_stay() {
    for (file, home) in
        [("a/.codex/config.toml", None), ("elsewhere/config.toml", Some("elsewhere"))]
    {
        let mut m = Machine::new();
        m.0.set_env("SHOP_KEY", "c4nary-of-the-shop");
        m.0.set_env("TEAM", "the-blue-team");
        home.into_iter()
            .for_each(|home| m.0.set_env("CODEX_HOME", m.folder(home).to_str().unwrap()));
        let far = m.0.scripted("far", Transport::Http, "", json!({}));
        let near = m.server("near");
        let before = format!(
            "# Mine.\nmodel = 'some'\n\n[mcp_servers.near]\ncommand = {} # Pinned.\nargs = {}\n\
             tool_timeout_sec = 900.0 # Builds.\ndisabled_tools = ['getaway']\nenv_vars = ['TEAM']\n\n\
             [mcp_servers.near.env]\nPLAIN = '${{TEAM}}'\n\n\
             [mcp_servers.near.tools.read]\napproval_mode = 'approve'\n\n\
             [mcp_servers.far]\nurl = 'http://127.0.0.1:{}/mcp'\nbearer_token_env_var = 'SHOP_KEY'\n\
             http_headers = {{ X-Region = 'eu' }}\nenv_http_headers = {{ X-Team = 'TEAM' }}\n\n\
             [mcp_servers.off]\ncommand = 'none'\nenabled = false\n",
            near["command"], near["args"], far.port
        );
        m.0.write(file, &before);
        m.git("a", "init");
        m.adopt("a", "codex");

        let headers = &far.received("initialize")[0]["headers"];
        assert_eq!(
            ["authorization", "x-region", "x-team"].map(|name| headers[name].as_str().unwrap()),
            ["Bearer c4nary-of-the-shop", "eu", "the-blue-team"]
        );
        assert_eq!(variables(&m, "near__read")["PLAIN"], "${TEAM}");
        m.run("a", &["call", "near__getaway"]).exits(1);
        let parse = |text: &str| toml::from_str::<Value>(text).unwrap()["mcp_servers"].take();
        let text = m.0.read(file);
        assert!(
            text.starts_with("# Mine.\nmodel = 'some'\n")
                && text.contains("900.0 # Builds.")
                && text.contains("\" # Pinned.")
        );
        let after = parse(&text);
        assert_eq!(after["far"]["env_vars"], json!(["SHOP_KEY", "TEAM"]));
        assert_eq!(after["near"]["tools"], parse(&before)["near"]["tools"]);
        assert_eq!(after["off"], parse(&before)["off"]);
        assert_eq!(m.working_folder("a/src", &after["near"], "read"), m.folder("a/src"));
        m.run("a", &["disconnect", "codex"]).exits(0);
        assert_eq!(parse(&m.0.read(file)), parse(&before));
    }
}

#[test]
fn a_broken_toml_file_is_named_by_its_line_and_not_quoted() {
    let m = Machine::new();
    m.0.write("a/.codex/config.toml", "[mcp_servers.a]\nenv = { TOKEN = \"c4nary }\n");
    let said = m.run("a", &["import"]).exits(1).stderr;
    assert!(said.contains("on line 2") && !said.contains("c4nary"), "{said}");
}

#[test]
fn a_reference_that_the_client_leaves_to_the_program_stays_text() {
    for (file, table) in [
        ("a/.mcp.json", "mcpServers"),
        ("a/.cursor/mcp.json", "mcpServers"),
        ("a/.vscode/mcp.json", "servers"),
        ("home/.cline/data/settings/cline_mcp_settings.json", "mcpServers"),
        ("home/.config/Claude/claude_desktop_config.json", "mcpServers"),
    ] {
        let m = Machine::new();
        let inner = m.server("inner");
        let script = format!("SEEN=${{OWN}} exec {} {}", inner["command"], inner["args"][0]);
        let entry = json!({ "command": "sh", "args": ["-c", script], "env": { "OWN": "its own" } });
        m.write(file, json!({ table: { "db": entry } }));
        m.run("a", &["import"]).exits(0);
        assert_eq!(variables(&m, "db__read")["SEEN"], "its own", "{file}");
    }
}

#[test]
fn the_client_goes_on_supplying_each_variable_in_its_own_way() {
    let m = Machine::new();
    let mut db = m.server("db");
    db["env"] = json!({ "A": "${env:SET}", "B": "${input:api-key}", "C": "${input:path}", "D": "${config:db.name}", "E": "${workspaceFolderBasename}" });
    m.write("a/.vscode/mcp.json", json!({ "servers": { "db": db } }));
    m.adopt("a", "vscode");
    let forwarded = json!({ "SET": "${env:SET}", "API_KEY": "${input:api-key}", "INPUT_PATH": "${input:path}", "CONFIG_DB_NAME": "${config:db.name}", "WORKSPACE_FOLDER_BASENAME": "${workspaceFolderBasename}" });
    let mut entry = m.read("a/.vscode/mcp.json")["servers"]["db"].take();
    assert_eq!(entry["env"], forwarded);
    entry["env"]["INPUT_PATH"] = json!("typed");
    assert_eq!(m.variable("a", &entry, "read", "C"), "typed");

    // Claude Code passes an unset variable on as it is written. That is no credential to redact.
    let mut hr = m.server("hr");
    hr["env"] = json!({ "API_TOKEN": "${UNSET_TOKEN}" });
    m.write("b/.mcp.json", json!({ "mcpServers": { "hr": hr } }));
    m.adopt("b", "claude-code");
    let entry = &m.read("b/.mcp.json")["mcpServers"]["hr"];
    assert_eq!(m.variable("b", entry, "read", "API_TOKEN"), "${UNSET_TOKEN}");
}

#[test]
fn an_entry_stays_if_its_client_does_without_a_variable_that_the_namespace_needs() {
    let m = Machine::new();
    let file = "a/.codex/config.toml";
    let before = "[mcp_servers.far]\nurl = 'http://127.0.0.1:9/mcp'\nenv_http_headers = { X-Team = 'TEAM' }\n";
    m.0.write(file, before);
    m.run("a", &["import", "--offline"]).exits(0);
    let said = m.run("a", &["connect", "codex", "--write", "--replace"]).exits(0).stdout;
    assert_contains(&said, "far: the namespace needs the variable TEAM");
    assert_eq!(m.0.read(file), before);
}

#[test]
fn a_default_that_is_a_credential_stays_out_of_the_namespace() {
    let m = Machine::new();
    let mut db = m.server("db");
    db["env"] = json!({ "KEY": "${K:-default-secret}" });
    m.write("a/.mcp.json", json!({ "mcpServers": { "db": db } }));
    m.run("a", &["import", "--offline"]).exits(0);
    assert_contains(&m.0.read("a/namespaces/db.toml"), "KEY = \"${K}\"");
    let said = m.run("a", &super::machine::REPLACE).exits(0).stdout;
    assert_contains(&said, "db: the namespace needs the variable K");
}

#[test]
fn vs_codes_other_files_are_read_when_they_are_named() {
    for (file, path) in [
        ("shop.code-workspace", "/settings/mcp/servers"),
        (".devcontainer/devcontainer.json", "/customizations/vscode/mcp/servers"),
        ("../home/.config/Code/User/profiles/1a/mcp.json", "/servers"),
    ] {
        let m = Machine::new();
        let steps = path.rsplit('/').filter(|step| !step.is_empty());
        let contents =
            steps.fold(json!({ "db": m.server("db") }), |inner, key| json!({ key: inner }));
        m.folder("a");
        m.write(&format!("a/{file}"), contents);
        m.run("a", &["import", file]).exits(0);
        m.run("a", &["connect", "vscode", "--write", "--replace", "--file", file]).exits(0);
        let after = m.read(&format!("a/{file}"));
        assert_eq!(after.pointer(path).unwrap()["db"]["args"][0], "stdio", "{file}");
    }
}
