//! A credential from the configuration reaches its own upstream, and nothing else.

use crate::support::*;

#[test]
fn no_credential_leaves_in_a_result_an_error_a_log_or_a_record() {
    let mut d = Deployment::new();
    d.set_env("SOME_VALUE", "s3cr3t-header");
    d.write("namespaces/token.txt", "s3cr3t-file\r\n");
    let mut leaky = tool("read", json!({ "readOnlyHint": true }));
    leaky["description"] = "Uses s3cr3t-env.".into();
    let env = "mcp.env = { API_TOKEN = 's3cr3t-env', DB = 'postgres://u:s3cr3t-db@h/d' }";
    d.scripted(
        "child",
        Transport::Stdio,
        &format!("{TRUSTED}\n{env}"),
        json!({ "tools": [leaky], "banner": "s3cr3t-env" }),
    );
    let remote = d.scripted("remote", Transport::Http, "", json!({}));
    let headers = "mcp.headers = { Authorization = 'Bearer ${file:token.txt}', X-Own = '${SOME_VALUE}', Cookie = 'a=s3cr3t-cookie; b=c' }";
    d.namespace(
        "remote",
        format!(
            "{TRUSTED}\nmcp.url = 'http://127.0.0.1:{}/mcp?key=s3cr3t-query'\n{headers}",
            remote.port
        ),
    );

    let gateway = Gateway::start(d.command(&["serve", "--log-level", "debug"]));
    let all = "s3cr3t-header s3cr3t-file s3cr3t-query s3cr3t-env s3cr3t-db";
    let escaped = r#"{"content":[{"type":"text","text":"s\u0033cr3t-file"}]}"#;
    let mut outputs = vec![gateway.modern().list().to_string()];
    for (tool, arguments) in [
        ("child__read", json!({ "env": true })),
        ("remote__write", json!({ "echo": all })),
        ("remote__read", json!({ "error": all })),
        ("remote__read", json!({ "error": r"s\u0033cr3t-file s3cr3t-cookie" })),
        ("remote__read", json!({ "status": 401, "body": format!("{}{all}", "x".repeat(490)) })),
        ("child__read", json!({ "stderr": all, "exit": 1 })),
    ] {
        outputs.push(gateway.modern().call(tool, arguments).to_string());
    }
    let params = json!({ "name": "remote__read", "arguments": { "progress": all, "raw": escaped }, "_meta": { "progressToken": 1 } });
    let mut stream = gateway.modern().send("tools/call", params, &[]).response();
    outputs.extend([stream.next_event().unwrap().to_string(), stream.json().to_string()]);
    outputs.push(gateway.stop());
    outputs.extend([
        d.read("gateway.lock"),
        String::from_utf8_lossy(&std::fs::read(d.path(".toolgate/ledger.db")).unwrap()).into(),
    ]);
    for output in outputs {
        assert!(
            !output.contains("s3cr3t") && output.contains("[redacted-by-toolgate]"),
            "{output}"
        );
    }

    let sent = &remote.calls()[0];
    assert_eq!(
        [&sent["request"], &sent["headers"]["authorization"]],
        ["POST /mcp?key=s3cr3t-query HTTP/1.1", "Bearer s3cr3t-file"]
    );
}

#[test]
fn a_diagnostic_does_not_quote_a_credential() {
    let d = Deployment::new();
    d.namespace("a", "[mcp]\nurl = 'https://me:s3cr3t@localhost/'\nheaders = { Authorization = 'Bearer s3cr3t', 'bad name' = 's3cr3t' }");
    d.namespace("b", "[mcp.headers]\nX-Own = \"s3cr3t");
    d.namespace("c", "[mcp]\ncommand = 'server --api-key s3cr3t'");
    let report = d.run(&["check"]).exits(1).stdout;
    assert!(!report.contains("s3cr3t") && report.contains("4 errors"), "{report}");
}

#[test]
fn a_password_that_is_a_word_neither_renames_a_tool_nor_disturbs_another_namespace() {
    let d = Deployment::new();
    let script = || json!({ "tools": [tool("postgres_query", json!({ "title": "postgres" }))] });
    d.scripted("a", Transport::Stdio, TRUSTED, script());
    d.run(&["lock"]).exits(0);
    let own = d.scripted(
        "b",
        Transport::Stdio,
        &format!("{TRUSTED}\nmcp.env.PGPASSWORD = 'postgres'"),
        script(),
    );
    assert_eq!(names(&d.tools()["tools"]), ["a__postgres_query", "b__postgres_query"]);
    d.call("b__postgres_query", json!({}));
    assert_eq!(own.calls()[0]["json"]["params"]["name"], "postgres_query");
}
