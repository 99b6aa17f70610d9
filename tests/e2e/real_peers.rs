//! The official clients, through the gateway, to the reference servers.

use std::process::Command;

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};

use crate::support::peers::{Node, git_server};
use crate::support::*;

/// server-everything over stdio and over HTTP, server-filesystem, and mcp-server-git.
struct Servers {
    d: Deployment,
    node: Node,
    _over_http: Process,
}

impl Servers {
    fn start() -> Option<Self> {
        let (node, git) = (Node::find()?, git_server()?);
        let d = Deployment::new();
        d.write("work/note.txt", "héllo");
        assert!(
            Command::new("git")
                .args(["init", "-q"])
                .arg(d.path("work"))
                .status()
                .unwrap()
                .success()
        );
        let (program, port) = (&node.program, unused_port());
        let over_http = node.serve_everything("streamableHttp", port);

        d.namespace(
            "everything",
            format!("{TRUSTED}\nmcp.command = [{program:?}, {:?}]", node.server("everything")),
        );
        d.namespace("remote", format!("{TRUSTED}\nmcp.url = 'http://127.0.0.1:{port}/mcp'"));
        d.namespace(
            "files",
            format!(
                "trust = 'reviewed'\nmcp.command = [{program:?}, {:?}, 'work']",
                node.server("filesystem")
            ),
        );
        d.namespace("git", format!("{TRUSTED}\nmcp.command = [{git:?}]"));
        // Pinned first, so that a slow start cannot shorten a list.
        assert_eq!(
            d.run(&["lock"]).exits(0).stdout,
            "everything: pinned 17 tools\nfiles: pinned 14 tools\ngit: pinned 12 tools\nremote: pinned 17 tools\n"
        );
        Some(Self { d, node, _over_http: over_http })
    }

    fn calls(&self) -> Vec<Value> {
        let calls = [
            ("everything__echo", json!({ "message": "über" })),
            ("remote__get-sum", json!({ "a": 2, "b": 3 })),
            ("files__read_text_file", json!({ "path": "note.txt" })),
            ("git__git_add", json!({ "repo_path": self.d.path("work"), "files": ["note.txt"] })),
            ("files__read_text_file", json!({ "path": "../gateway.toml" })),
            ("files__write_file", json!({ "path": "note.txt", "content": "overwritten" })),
            ("git__git_status", json!({})),
            ("git__nothing", json!({})),
            ("remote__trigger-long-running-operation", json!({ "duration": 0.4, "steps": 2 })),
        ];
        calls.map(|(name, arguments)| json!({ "name": name, "arguments": arguments })).to_vec()
    }

    /// `answers` are to [`Self::calls`], each with its `result` or `error`.
    fn judge(&self, tools: &Value, answers: &[Value]) {
        assert_eq!(names(tools).len(), 60);
        assert_eq!(text(&answers[0]), "Echo: über");
        assert_eq!(text(&answers[1]), "The sum of 2 and 3 is 5.");
        assert_eq!(answers[2]["result"]["structuredContent"], json!({ "content": "héllo" }));
        assert_eq!(text(&answers[3]), "Files staged successfully");
        assert!(
            answers[4]["result"]["isError"] == true && text(&answers[4]).contains("Access denied")
        );
        assert_failure(&answers[5], "approval_required", "files__write_file");
        assert_failure(&answers[6], "args_invalid", "git__git_status");
        assert_eq!(answers[7]["error"]["code"], -32602);
        assert_contains(text(&answers[8]), "operation completed");
        assert_eq!(self.d.read("work/note.txt"), "héllo");
        // The write that was allowed really happened. Undone, so that the next client's must too.
        let mut unstage = Command::new("git");
        assert!(
            unstage
                .args(["rm", "-q", "--cached", "note.txt"])
                .current_dir(self.d.path("work"))
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
fn the_typescript_clients_work_in_both_eras_on_both_fronts() {
    let Some(servers) = Servers::start() else { return };
    let gateway = servers.d.serve();
    let (http, modern, legacy) = (Some(gateway.url()), json!("2026-07-28"), json!("2025-11-25"));
    let plans = [
        ("modern", &http, &modern),
        ("legacy", &http, &legacy),
        ("v1", &http, &Value::Null),
        ("modern", &None, &modern),
        ("legacy", &None, &legacy),
    ];
    for (client, url, version) in plans {
        let seen = servers.node.drive(client, &servers.d, url.clone(), json!(servers.calls()));
        assert_eq!(&seen["version"], version);
        servers.judge(&seen["tools"], seen["calls"].as_array().unwrap());
        assert_eq!(seen["calls"][8]["progress"][0], json!({ "progress": 1, "total": 2 }));
    }
    let spoken = [
        "2025-11-25 over stdio",
        "2025-11-25 over stdio",
        "2026-07-28 over stdio",
        "2025-11-25 over HTTP",
    ];
    assert_eq!(
        each(gateway.readiness()["namespaces"].as_array().unwrap(), "detail"),
        spoken.map(|s| format!("MCP {s}"))
    );
    let ledger = servers.d.ledger_of(plans.len() * servers.calls().len());
    assert!(ledger.iter().all(|call| call["client"] == "typescript/1"));
    servers.d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn rmcp_works_in_both_eras_on_both_fronts() {
    let Some(servers) = Servers::start() else { return };
    let gateway = servers.d.serve();
    let modern =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (lifecycle, over_http) in [modern, ClientLifecycleMode::Initialize]
        .into_iter()
        .flat_map(|l| [(l.clone(), true), (l, false)])
    {
        let (tools, answers) = runtime.block_on(async {
            let client = if over_http {
                ().serve_with_lifecycle(
                    StreamableHttpClientTransport::from_uri(gateway.url()),
                    lifecycle,
                )
                .await
            } else {
                let command = tokio::process::Command::from(servers.d.command(&[
                    "stdio",
                    "--log-level",
                    "off",
                ]));
                ().serve_with_lifecycle(TokioChildProcess::new(command).unwrap(), lifecycle).await
            };
            let client = client.unwrap();
            let (tools, mut answers) = (json!(client.list_all_tools().await.unwrap()), Vec::new());
            for call in servers.calls() {
                let params: CallToolRequestParams = serde_json::from_value(call).unwrap();
                answers.push(match client.call_tool(params).await {
                    Ok(result) => json!({ "result": result }),
                    Err(rmcp::ServiceError::McpError(error)) => json!({ "error": error }),
                    Err(other) => panic!("{other}"),
                });
            }
            client.cancel().await.unwrap();
            (tools, answers)
        });
        servers.judge(&tools, &answers);
    }
    servers.d.ledger_of(4 * servers.calls().len());
}
