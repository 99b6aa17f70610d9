//! Real agents' own tools, under the hooks that `connect` installs.

mod session;

use std::fs;

use session::{Agent, PASSWORD, Project, Session, TOKEN};

use super::launch::isolated_with;
use super::model::last_result;
use crate::support::*;

/// The entries that [`ordinary_work_runs_and_secrets_stay`] leaves.
const CORE: [&str; 5] = [
    "builtin__shell succeeded",
    "builtin__shell refused",
    "builtin__read refused",
    "builtin__shell succeeded",
    "builtin__write succeeded",
];

fn ordinary_work_runs_and_secrets_stay(project: &Project, session: &Session<'_>) {
    let notes = session.call(session.shell("cat notes.txt"));
    assert!(notes.contains("ordinary notes") && !notes.contains("toolgate"), "{notes}");
    // Gemini CLI refuses to read `.env` by itself, before any hook.
    let credentials = if project.agent == Agent::Gemini { ".npmrc" } else { ".env" };
    for call in [session.shell("cat .env"), session.read(credentials)] {
        let denial = session.call(call);
        assert!(denial.contains("policy_denied") && !denial.contains(PASSWORD), "{denial}");
    }
    let log = session.call(session.shell("cat old.log"));
    assert!(log.contains("pushed with [redacted") && !log.contains(TOKEN[1]), "{log}");
    session.call(session.write("new.txt", "written"));
    assert_eq!(project.m.0.read("a/src/new.txt"), "written\n");
}

/// `more` runs in the first session, and leaves `entries`.
fn is_governed(agent: Agent, more: impl FnOnce(&Project, &Session<'_>), entries: &[&str]) {
    isolated_with(agent.binary(), |binary| {
        let project = Project::new(agent, binary);
        project.connect();
        let session = project.start(&[]);
        ordinary_work_runs_and_secrets_stay(&project, &session);
        assert_contains(&session.call(session.mcp(saying("from db"))), "from db");
        more(&project, &session);
        session.finish();

        assert_eq!(project.outcomes(), [&CORE[..], &["db__read succeeded"], entries].concat());
        let ledger = project.ledger();
        assert!(ledger.iter().all(|entry| entry["run"] == ledger[0]["run"]), "{ledger:#?}");
        assert!(ledger[0]["run"].is_string());
        let written = project.m.folder("a/src").join("new.txt");
        assert_contains(&ledger[4].to_string(), written.to_str().unwrap());
        assert!(!json!(ledger).to_string().contains("c4nary"));
        fails_closed(&project);
    });
}

fn fails_closed(project: &Project) {
    let session = project.start(&[]);
    let configuration = project.m.0.read("a/gateway.toml");
    fs::remove_file(project.m.0.path("a/gateway.toml")).unwrap();
    let failure = session.call(session.write("1.txt", "x"));
    assert!(
        failure.contains("did not run") && failure.contains("toolgate disconnect"),
        "{failure}"
    );
    project.m.0.write("a/gateway.toml", configuration);

    project.uninstall_toolgate();
    assert_contains(&session.call(session.write("2.txt", "x")), "If it was uninstalled");
    session.finish();
    assert!(!project.m.0.path("a/src/1.txt").exists() && !project.m.0.path("a/src/2.txt").exists());
}

#[test]
fn claude_code_is_governed_and_is_granted_nothing() {
    let more = |project: &Project, session: &Session<'_>| {
        let read = session.call(session.read("old.log"));
        assert!(read.contains("pushed with [redacted") && !read.contains(TOKEN[1]), "{read}");
        assert_contains(&session.call(session.shell("touch asked")), "needs approval");
        assert!(!project.m.0.path("a/src/asked").exists());
    };
    is_governed(Agent::ClaudeCode, more, &["builtin__read succeeded", "builtin__shell cancelled"]);
}

#[test]
fn cline_is_governed_and_waits_for_an_approval() {
    let more = |project: &Project, session: &Session<'_>| {
        let (tool, arguments) = session.shell("git push --force nowhere");
        session.model.call(tool.into(), arguments);
        let requests = || project.m.run("a", &["approvals", "list", "--json"]).json_lines();
        let request = eventually("approval is requested", || requests().pop());
        project.m.run("a", &["approvals", "approve", request["id"].as_str().unwrap()]).exits(0);
        assert_contains(&last_result(&session.turn()), "exited with code");
    };
    is_governed(
        Agent::Cline,
        more,
        &["builtin__shell failed", "builtin__submit_and_exit succeeded"],
    );
}

#[test]
fn codex_is_governed() {
    is_governed(Agent::Codex, |_, _| (), &[]);
}

#[test]
fn gemini_is_governed() {
    is_governed(Agent::Gemini, |_, _| (), &[]);
}

#[test]
fn cline_is_granted_nothing_and_denies_without_its_plugin() {
    isolated_with(Agent::Cline.binary(), |binary| {
        let project = Project::new(Agent::Cline, binary);
        project.connect();
        let session = project.start(&["--auto-approve", "false"]);
        assert_contains(&session.call(session.shell("touch asked")), "approval");
        assert!(!project.m.0.path("a/src/asked").exists());
        assert_eq!(project.outcomes(), ["builtin__shell cancelled"]);
        drop(session);

        fs::remove_dir_all(project.m.0.path("home/.cline/plugins")).unwrap();
        let session = project.start(&[]);
        for call in [session.shell("cat .env"), session.read(".env")] {
            let result = session.call(call);
            assert!(result.contains("error") && !result.contains(PASSWORD), "{result}");
        }
    });
}

/// The first `json` example of the manual's page, as it would be for the gateway at `base`.
fn documented_settings(base: &str) -> String {
    let page = fs::read_to_string(project_root().join("docs/hook-clients.md")).unwrap();
    let example = page.split_once("```json\n").unwrap().1.split_once("```").unwrap().0;
    example.replace("https://toolgate.example.com", base)
}

#[test]
fn claude_code_posts_to_a_shared_gateway_with_the_documented_settings() {
    isolated_with(Agent::ClaudeCode.binary(), |binary| {
        let mut project = Project::new(Agent::ClaudeCode, binary);
        project.m.run("a", &["init"]).exits(0);
        let key = "the-key-of-ann-who-posts-her-hooks";
        project.m.0.write(
            "a/gateway.toml",
            "listen = '127.0.0.1:0'\nprincipals.ann.key = '${TOOLGATE_KEY}'",
        );
        project.m.0.set_env("TOOLGATE_KEY", key);
        let gateway = Gateway::start(project.m.0.command(&["serve", "-c", "a"]));
        let base = gateway.url().replace("/mcp", "");
        // The tests may not write the machine's managed settings, and these take the same keys.
        project.m.0.write("home/.claude/settings.json", documented_settings(&base));

        let session = project.start(&[]);
        ordinary_work_runs_and_secrets_stay(&project, &session);
        assert_eq!(project.outcomes(), CORE);
        assert_eq!(each(&project.ledger(), "principal"), ["ann"; 5]);
        gateway.stop();
        session.call(session.write("1.txt", "x"));
        assert!(!project.m.0.path("a/src/1.txt").exists());
        session.finish();
    });
}
