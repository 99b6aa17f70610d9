//! A real service, registered from the description that it serves.

use super::*;
use crate::support::peers::{Node, gitea};

const POLICY: &str = "[[rule]]\nid = 'keep'\ntools = ['gitea__*']\neffects = ['destructive']\nwhen = 'args.repo == \"notes\"'\naction = 'deny'\nreason = 'It is in use.'";

#[test]
fn a_client_creates_a_repository_and_an_issue_and_policy_refuses_deleting_it() {
    let Some((installed, node)) = gitea().zip(Node::find()) else { return };
    let (gitea, mut d) = (Gitea::start(&installed, &["tester"]), Deployment::new());
    d.set_env("GITEA_PASSWORD", Gitea::PASSWORD);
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
