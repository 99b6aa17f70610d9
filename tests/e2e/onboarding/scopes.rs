//! After `connect`, each server is loaded where it was before, and by the clone that is open.

use super::machine::{Machine, REPLACE, STATE, keys};
use crate::support::*;

fn local(servers: Value) -> Value {
    json!({ "mcpServers": servers })
}

#[test]
fn two_projects_keep_their_own_local_servers_wherever_the_commands_are_run() {
    let mut m = Machine::new();
    m.0.set_env("CLAUDE_CONFIG_DIR", m.folder("config").to_str().unwrap());
    let state = "config/.claude.json";
    let projects = json!({ "ROOT/a": local(json!({ "db": m.server("a") })), "ROOT/b": local(json!({ "db": m.server("b") })) });
    m.write(state, json!({ "projects": projects }));
    m.commit("a");
    m.commit("b");
    m.git("b", "worktree add ../b-fix");
    m.adopt("a/src", "claude-code");
    m.adopt("b-fix", "claude-code");
    // With the servers gone, only the entry itself tells its scope.
    assert_contains(&m.run("a/src", &REPLACE).exits(0).stdout, "needs no change");

    assert_eq!(m.read(state)["mcpServers"], Value::Null);
    assert!(!m.0.path(STATE).exists() && !m.0.path("a/src/.mcp.json").exists());
    for project in ["a", "b"] {
        let entries = m.local_servers(state, project);
        assert_eq!(keys(&entries), ["db"]);
        assert_contains(&entries["db"].to_string(), "--namespace");
        assert_eq!(m.variable(project, &entries["db"], "read", "WHO"), project);
    }
}

#[test]
fn cleaning_the_project_does_not_take_the_last_copy_of_a_personal_credential() {
    let m = Machine::new();
    let mut server = m.server("db");
    server["env"]["API_TOKEN"] = json!("c4nary-c4nary-c4nary");
    m.commit("a");
    m.write("home/.claude.json", local(json!({ "db": server })));
    m.adopt("a", "claude-code");
    m.git("a", "clean -xfd");
    assert_contains(&m.0.read("home/.claude.json.bak"), "c4nary-c4nary-c4nary");
}

#[test]
fn a_local_server_works_in_the_worktree_that_is_open() {
    let m = Machine::new();
    let mut db = m.server("a");
    db["env"]["DATA"] = json!("ROOT/a/data:ROOT/a-other");
    m.write(STATE, json!({ "projects": { "ROOT/a": local(json!({ "db": db })) } }));
    m.commit("a");
    m.adopt("a", "claude-code");
    m.git("a", "worktree add ../fix");

    let entry = &m.local_servers(STATE, "a")["db"];
    assert_eq!(m.working_folder("fix", entry, "read"), m.folder("fix"));
    assert_contains(&m.0.read("a/namespaces/db.toml"), "DATA = \"${path:..}/data:/");
    let data = format!("{0}/data:{0}-other", m.folder("a").display());
    assert_eq!(m.variable("fix", entry, "read", "DATA"), data);
}

#[test]
fn a_shared_file_and_its_namespaces_hold_in_every_clone() {
    for (client, file, table, deployment) in [
        ("claude-code", ".mcp.json", "mcpServers", "gateway.toml"),
        ("claude-code", ".mcp.json", "mcpServers", "tools/gate/gateway.toml"),
        ("cursor", ".cursor/mcp.json", "mcpServers", "gateway.toml"),
        ("vscode", ".vscode/mcp.json", "servers", "tools/gate/gateway.toml"),
    ] {
        let m = Machine::new();
        let mut db = m.server("db");
        let variable =
            if client == "claude-code" { "CLAUDE_PROJECT_DIR" } else { "workspaceFolder" };
        db["env"]["DATA"] = json!(format!("${{{variable}}}/data"));
        m.write(&format!("main/{file}"), json!({ table: { "db": db } }));
        m.git("main", "init");
        m.run("main", &["import", "-c", deployment]).exits(0);
        m.run("main", &["connect", client, "--write", "--replace", "-c", deployment]).exits(0);
        m.commit("main");
        m.git("main", "worktree add .claude/worktrees/fix");
        m.git("", "clone main clone");

        let namespace = deployment.replace("gateway.toml", "namespaces/db.toml");
        for path in [file, &namespace] {
            assert!(
                !m.0.read(&format!("clone/{path}")).contains(m.folder("main").to_str().unwrap())
            );
        }
        let entry = &m.read(&format!("clone/{file}"))[table]["db"];
        assert_eq!(entry["command"], "toolgate");
        let subfolder = (client == "claude-code").then_some("clone/src/deep");
        for folder in ["main", "main/.claude/worktrees/fix", "clone"].into_iter().chain(subfolder) {
            assert_eq!(m.working_folder(folder, entry, "read"), m.folder(folder), "{client}");
            let data = m.folder(folder).join("data");
            assert_eq!(m.variable(folder, entry, "read", "DATA"), json!(data), "{client}");
        }
    }
}

#[test]
fn a_worktree_without_the_deployment_does_not_borrow_the_main_checkouts() {
    let m = Machine::new();
    m.write("main/.mcp.json", local(json!({ "db": m.server("db") })));
    m.commit("main");
    m.git("main", "worktree add inner");
    m.adopt("main", "claude-code");
    let said = m.run("main/inner", &["stdio", "--project-entry", "db"]).exits(1).stderr;
    assert_contains(&said, "has the entry `db`; commit that file");
}

#[test]
fn servers_of_two_scopes_each_stay_in_their_own() {
    let m = Machine::new();
    let mut other_db = m.server("a");
    other_db["env"]["WHO"] = json!("everyone's");
    let users = json!({ "notes": m.server("notes"), "db": other_db });
    let projects = json!({ "ROOT/a": local(json!({ "db": m.server("a") })) });
    m.write(STATE, json!({ "mcpServers": users, "projects": projects }));
    m.adopt("a", "claude-code");
    m.run("a", &REPLACE).exits(0);

    let (own, everywhere) = (m.local_servers(STATE, "a"), &m.read(STATE)["mcpServers"]);
    assert_eq!((keys(&own), keys(everywhere)), (vec!["db"], vec!["db", "notes"]));
    assert_eq!(m.variable("a", &own["db"], "read", "WHO"), "a");
    assert_eq!(everywhere["db"], other_db);
    assert_eq!(m.working_folder("c", &everywhere["notes"], "read"), m.folder("c"));
    assert!(m.call("c", &everywhere["notes"], "db__read", json!({}))["error"].is_object());
}

#[test]
fn a_users_server_stays_off_in_the_project_that_disabled_or_restricted_it() {
    let denial = json!({ "permissions": { "deny": ["mcp__notes__read"] } });
    for (state, settings) in
        [(json!({ "disabledMcpServers": ["notes"] }), json!({})), (json!({}), denial)]
    {
        let m = Machine::new();
        let users = json!({ "notes": m.server("notes") });
        m.write(STATE, json!({ "mcpServers": users, "projects": { "ROOT/b": state } }));
        m.write("b/.claude/settings.json", settings);
        m.adopt("a", "claude-code");
        let everywhere = &m.read(STATE)["mcpServers"];
        assert_eq!(keys(everywhere), ["notes"]);
        assert_eq!(everywhere["notes"]["args"][4], "notes");
    }
}

#[test]
fn a_deployment_that_serves_all_projects_takes_no_projects_server_and_is_not_hidden() {
    let m = Machine::new();
    m.write(STATE, local(json!({ "notes": m.server("notes") })));
    m.adopt_as_one("a");
    assert_eq!(keys(&m.read(STATE)["mcpServers"]), ["toolgate"]);
    for project in ["a", "b"] {
        m.write(&format!("{project}/.mcp.json"), local(json!({ "db": m.server(project) })));
    }
    assert_contains(&m.run("a", &["import"]).exits(1).stdout, "db: it is not meant for all");
    assert!(!m.0.path("a/namespaces/db.toml").exists());
    m.adopt_as_one("b");
    assert_eq!(keys(&m.read("b/.mcp.json")["mcpServers"]), ["toolgate-project"]);
}

#[test]
fn another_deployments_entry_is_never_overwritten() {
    for (client, file, table) in [
        ("claude-code", STATE, "mcpServers"),
        ("cursor", "home/.cursor/mcp.json", "mcpServers"),
        ("vscode", "home/.config/Code/User/mcp.json", "servers"),
        ("cline", "home/.cline/data/settings/cline_mcp_settings.json", "mcpServers"),
        ("claude-desktop", "home/.config/Claude/claude_desktop_config.json", "mcpServers"),
    ] {
        let m = Machine::new();
        let connect = ["connect", client, "--write", "--scope", "user"];
        for project in ["a", "b"] {
            m.run(project, &["init"]).exits(0);
        }
        m.run("a", &connect).exits(0);
        let before = m.0.read(file);
        m.run("a", &connect).exits(0);
        assert_contains(&m.run("b", &connect).exits(1).stderr, "`--name NAME`");
        assert_eq!(m.0.read(file), before);
        m.run("b", &[&connect[..], &["--name", "second"]].concat()).exits(0);
        assert_eq!(keys(&m.read(file)[table]), ["second", "toolgate"]);
    }
}

#[test]
fn what_holds_only_on_this_machine_stays_out_of_a_shared_file() {
    for options in [&["-c", "../gate"][..], &["--http"]] {
        let m = Machine::new();
        let servers = local(json!({ "db": m.server("db") }));
        let deployment = if options[0] == "-c" { "../gate" } else { "." };
        for file in ["a/.mcp.json", "a/.cursor/mcp.json"] {
            m.write(file, servers.clone());
        }
        m.commit("a");
        m.run("a", &["import", "-c", deployment]).exits(0);
        m.run("a", &[&REPLACE, options].concat()).exits(0);
        assert_eq!(keys(&m.local_servers(STATE, "a")), ["db"]);
        let refused = m.run("a", &[&["connect", "cursor", "--write"], options].concat()).exits(1);
        assert_contains(&refused.stderr, "every clone shares it");
        assert_eq!(
            (m.read("a/.mcp.json"), m.read("a/.cursor/mcp.json")),
            (servers.clone(), servers)
        );
    }
}

#[test]
fn an_entry_with_this_clones_paths_is_made_portable() {
    let m = Machine::new();
    let args = ["stdio", "-c", "ROOT/a/gateway.toml"];
    m.write(
        "a/.mcp.json",
        local(json!({ "toolgate": { "command": "/opt/toolgate", "args": args } })),
    );
    m.run("a", &["init"]).exits(0);
    m.run("a", &["connect", "claude-code", "--write"]).exits(0);
    assert!(!m.0.read("a/.mcp.json").contains('/'));
}

#[test]
fn an_entry_that_the_namespace_cannot_stand_in_for_is_kept() {
    let m = Machine::new();
    let mut servers = json!({ "db": m.server("db"), "helped": m.server("helped"), "moved": m.server("moved"), "asks": m.server("asks") });
    servers["db"]["env"]["API_TOKEN"] = json!("staging-secret");
    servers["helped"]["headersHelper"] = json!("./token");
    servers["moved"]["cwd"] = json!("backend");
    servers["asks"]["env"]["REGION"] = json!("${input:region}");
    m.write("a/.mcp.json", local(servers.clone()));
    m.run("a", &["import", "--offline"]).exits(0);
    servers["db"]["env"]["API_TOKEN"] = json!("production-secret");
    m.write("a/.mcp.json", local(servers.clone()));
    let said = m.run("a", &REPLACE).exits(0).stdout;
    for part in [
        "db: the namespace has another `credential`",
        "`headersHelper`",
        "variable REGION",
        "moved: Claude Code ignores its `cwd`",
    ] {
        assert_contains(&said, part);
    }
    assert_eq!(m.read("a/.mcp.json"), local(servers));
}

#[test]
fn an_entry_that_gives_a_projects_servers_to_all_is_refused_until_it_is_moved() {
    let m = Machine::new();
    let projects = json!({ "ROOT/a": local(json!({ "db": m.server("a") })) });
    m.write(STATE, json!({ "projects": projects }));
    m.run("a", &["import", "--offline"]).exits(0);
    m.run("a", &["connect", "claude-code", "--write", "--scope", "user"]).exits(0);
    assert_contains(&m.run("a", &REPLACE).exits(1).stderr, "in all projects");
    m.run("a", &[&REPLACE[..], &["--scope", "local"]].concat()).exits(0);
    assert_eq!(m.read(STATE)["mcpServers"], json!({}));
    assert_eq!(keys(&m.local_servers(STATE, "a")), ["toolgate"]);
}
