//! A real service, registered from the description that it serves.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::*;
use crate::support::peers::{Node, gitea};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65_534;
const POLICY: &str = "[[rule]]\nid = 'keep'\ntools = ['gitea__*']\neffects = ['destructive']\nwhen = 'args.repo == \"notes\"'\naction = 'deny'\nreason = 'It is in use.'";

struct Gitea {
    url: String,
    _process: Process,
    _home: tempfile::TempDir,
}

impl Gitea {
    fn start(installed: &Path) -> Self {
        let (home, port) = (tempfile::tempdir().unwrap(), unused_port());
        let (root, program, is_root) =
            (home.path(), home.path().join("gitea"), rustix::process::geteuid().is_root());
        // The project may lie where another user cannot read. A copy by this process could be
        // "busy".
        assert!(Command::new("cp").arg(installed).arg(&program).status().unwrap().success());
        let settings = format!(
            "WORK_PATH = {root}\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nPATH = {root}/gitea.db\n[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
             [oauth2]\nENABLED = false\n[cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error\n",
            root = root.display(),
        );
        std::fs::write(root.join("app.ini"), settings).unwrap();
        for path in [root.to_owned(), root.join("app.ini")].iter().filter(|_| is_root) {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
        let command = |words: &str| {
            let mut command = Command::new(&program);
            command
                .args(words.split(' '))
                .arg("--config")
                .arg(root.join("app.ini"))
                .current_dir(root)
                .env_clear();
            command.env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", root);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        for words in [
            "migrate",
            "admin user create --username tester --password hush-hush-7 --email tester@example.com --must-change-password=false",
        ] {
            let output = command(words).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let process = Process(command("web").stdout(Stdio::null()).spawn().unwrap());
        until("Gitea listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url: format!("http://127.0.0.1:{port}"), _process: process, _home: home }
    }
}

#[test]
fn a_client_creates_a_repository_and_an_issue_and_policy_refuses_deleting_it() {
    let Some((installed, node)) = gitea().zip(Node::find()) else { return };
    let (gitea, mut d) = (Gitea::start(&installed), Deployment::new());
    d.set_env("GITEA_PASSWORD", "hush-hush-7");
    let (spec, base) = (format!("{}/swagger.v1.json", gitea.url), format!("{}/api/v1", gitea.url));
    let auth =
        ["--auth", "BasicAuth.username=tester", "--auth", "BasicAuth.password=${GITEA_PASSWORD}"];
    let added = d
        .run(
            &[
                &[
                    "add",
                    "gitea",
                    "--openapi",
                    &spec,
                    "--base-url",
                    &base,
                    "--trust",
                    "trusted",
                    "--json",
                ],
                &auth[..],
            ]
            .concat(),
        )
        .exits(0)
        .json();
    assert_eq!(
        (&added["tools"], &added["skipped"], &added["warnings"]),
        (&json!(467), &json!([]), &json!([]))
    );
    d.policy(POLICY);
    d.run(&["lock"]).exits(0);

    let gateway = d.serve();
    let call = |tool: &str, mut arguments: Value| {
        if tool != "createCurrentUserRepo" {
            (arguments["owner"], arguments["repo"]) = ("tester".into(), "notes".into());
        }
        json!({ "name": format!("gitea__{tool}"), "arguments": arguments })
    };
    let calls = [
        call("createCurrentUserRepo", json!({ "name": "notes", "auto_init": true })),
        call("issueCreateIssue", json!({ "title": "Café & more", "body": "Line one\nline two" })),
        call(
            "issueCreateIssueAttachment",
            json!({ "index": 1, "attachment": { "text": "hello", "filename": "hello.txt" } }),
        ),
        call("repoCreateFile", json!({ "filepath": "docs/a b.md", "content": "aGk=" })),
        call("repoDelete", json!({})),
        call("repoGet", json!({})),
        call("issueGetIssue", json!({ "index": 1 })),
        call("issueListIssues", json!({ "state": "open" })),
        call("repoGetRawFile", json!({ "filepath": "docs/a b.md" })),
        call("issueGetIssue", json!({ "index": 2 })),
    ];
    let seen = calls.map(|call| {
        node.drive("v1", &d, Some(gateway.url()), json!([call]))["calls"][0]["result"].take()
    });
    let [.., deleted, repository, issue, list, file, missing] = &seen;
    assert_failure(deleted, "policy_denied", "gitea__repoDelete");
    assert_eq!(repository["structuredContent"]["full_name"], "tester/notes", "{seen:?}");
    let issue = &issue["structuredContent"];
    assert_eq!(
        (&issue["title"], &issue["body"], &issue["assets"][0]["size"]),
        (&json!("Café & more"), &json!("Line one\nline two"), &json!(5))
    );
    assert_eq!(list["structuredContent"]["toolgate_headers"]["x-total-count"], "1");
    assert_eq!(text(file), "hi");
    assert_contains(text(missing), "HTTP 404");
    let ledger = d.ledger_of(10);
    assert_eq!(
        each(&ledger[..5], "state"),
        ["succeeded", "succeeded", "succeeded", "succeeded", "refused"]
    );
}
