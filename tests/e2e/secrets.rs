//! A credential from the configuration reaches its own upstream, and nothing else.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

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
        assert!(!output.contains("s3cr3t") && output.contains("[redacted"), "{output}");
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

const WEAK: &str = "mcp.env = { DB_PASSWORD = 'postgres', DB = 'postgres://app:password@db/shop', API_TOKEN = 'k7Qz/91xVb+04mWp' }";

#[test]
fn a_weak_secret_goes_only_where_it_stands_as_a_credential_and_a_strong_one_everywhere() {
    let d = Deployment::new();
    let schema = json!({ "type": "object", "required": ["password"], "properties": { "password": { "type": "string" } } });
    let login =
        json!({ "name": "login", "description": "Logs in to postgres.", "inputSchema": schema });
    d.scripted(
        "db",
        Transport::Stdio,
        &format!("{TRUSTED}\n{WEAK}"),
        json!({ "tools": [login, tool("read", json!({}))] }),
    );
    d.upstream("files", TRUSTED);
    let gateway = d.serve();
    let client = gateway.modern();
    assert_eq!(
        (&client.list()[0]["inputSchema"], &client.list()[0]["description"]),
        (&schema, &login["description"])
    );

    let honest =
        "image: postgres:17\n<input type=password>\nconnect(password=password)\nUSER=postgres";
    assert_eq!(
        client.call("files__read", saying(honest))["result"]["content"],
        json!([{ "type": "text", "text": honest }])
    );
    let environment: Value =
        serde_json::from_str(text(&client.call("db__read", json!({ "env": true })))).unwrap();
    assert_eq!(environment["DB_PASSWORD"], "[redacted-by-toolgate]");
    assert_eq!(environment["DB"], "postgres://app:[redacted-by-toolgate]@db/shop");
    let structured = json!({ "content": [], "structuredContent": { "user": "postgres", "password": "postgres" } });
    let shown =
        client.call("files__read", answering(structured))["result"]["structuredContent"].take();
    assert_eq!([&shown["user"], &shown["password"]], ["postgres", "[redacted-by-toolgate]"]);

    let encoded = BASE64_STANDARD.encode("me:k7Qz/91xVb+04mWp");
    for strong in ["xk7Qz/91xVb+04mWpx", "k7Qz%2F91xVb%2B04mWp", &encoded] {
        assert_contains(
            text(&client.call("files__read", saying(strong))),
            "[redacted-by-toolgate]",
        );
    }
}

#[test]
fn a_pin_with_a_weak_secret_masked_in_its_prose_is_no_drift() {
    let d = Deployment::new();
    let described = |word: &str| json!({ "tools": [{ "name": "query", "description": format!("Queries {word}."), "inputSchema": { "type": "object" } }] });
    let upstream =
        d.scripted("db", Transport::Stdio, &format!("{TRUSTED}\n{WEAK}"), described("[redacted]"));
    d.run(&["lock"]).exits(0);
    upstream.set_script(described("postgres"));
    assert_eq!(outcome(&d.call("db__query", json!({}))), "ok");
    assert_contains(&d.read("gateway.lock"), "Queries postgres.");
    upstream.set_script(described("anything"));
    assert_eq!(outcome(&d.call("db__query", json!({}))), "schema_changed");
}

#[test]
fn credentials_in_arguments_are_sent_whole_and_kept_nowhere() {
    let (d, collector) = (Deployment::new(), Service::agreeing());
    d.configure(&format!("capture = 'full'\ntelemetry.otlp = '{}'", collector.url));
    let upstream = d.upstream("a", "trust = 'reviewed'");
    let gateway = d.serve();
    let client = gateway.modern();
    let key = format!("ghp_{}", "C4nary".repeat(6));
    let arguments = json!({
        "note": format!("use {key}"), "password": "C4nary", "url": "https://me:C4nary@example.test/",
        "headers": ["Authorization: Bearer C4nary0123456789ab"], "plain": "visible",
    });
    assert_eq!(text(&client.call("a__read", arguments.clone())), arguments.to_string());
    assert_contains(
        text(&client.call("a__read", json!({ "error": format!("bad key {key}") }))),
        &key,
    );
    assert_eq!(outcome(&client.call("a__write", arguments.clone())), "approval_required");
    assert_eq!(d.rule_on_request("approve", &[])["arguments"]["plain"], "visible");
    assert_eq!(outcome(&client.call("a__write", arguments.clone())), "ok");
    assert_eq!(upstream.calls().last().unwrap()["json"]["params"]["arguments"], arguments);

    let mut kept = vec![gateway.stop().into_bytes()];
    kept.extend(collector.received().into_iter().map(|export| export.body));
    assert!(String::from_utf8_lossy(&kept[1..].concat()).contains("visible"));
    for folder in [".toolgate", ".toolgate/artifacts"] {
        let files = std::fs::read_dir(d.path(folder)).unwrap();
        kept.extend(files.filter_map(|file| std::fs::read(file.unwrap().path()).ok()));
    }
    assert!(!String::from_utf8_lossy(&kept.concat()).contains("C4nary"));
    let first = &d.ledger_of(4)[0];
    assert_contains(
        &d.run(&["ledger", "artifact", first["id"].as_str().unwrap()]).exits(0).stdout,
        "visible",
    );
}

#[test]
fn a_fixed_argument_stays_with_its_upstream_when_a_contract_switches() {
    let d = Deployment::new();
    let settings = format!("{TRUSTED}\nretries = 0\ntools.read.fixed.token = 'only-for-a'");
    let _failing =
        d.scripted("a", Transport::Http, &settings, json!({ "fault": { "hang_up": true } }));
    let spare = d.upstream("b", TRUSTED);
    d.agent("x", "tools: [a__read, b__read]\nplan:\n  fallback: {strategy: retry_then_switch, switch_to: b__read}");
    d.serve().modern().at("/mcp/agents/x").call("a__read", json!({ "n": 1 }));
    assert_eq!(spare.calls()[0]["json"]["params"]["arguments"], json!({ "n": 1 }));
}

#[test]
fn a_fixed_credential_that_is_written_out_is_a_secret_and_a_fixed_key_is_not() {
    let d = Deployment::new();
    let fixed = "tools.read.fixed = { api_key = 'only-for-a', project_key = 'blue-team' }";
    d.upstream("a", &format!("{TRUSTED}\n{fixed}"));
    let seen = d.call("a__read", json!({})).to_string() + &d.ledger_of(1)[0].to_string();
    assert!(!seen.contains("only-for-a") && seen.contains("blue-team"), "{seen}");
}

#[test]
fn the_tail_of_a_private_key_is_redacted() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[redact]]\nid = 'credentials'");
    let line = "C4nary+/".repeat(8);
    let tail = format!("{line}\n{line}\nC4nary==\n-----END PRIVATE KEY-----\n");
    let seen = d.call("a__read", json!({ "tail": tail })).to_string();
    assert!(!seen.contains("C4nary") && seen.contains("redacted-by-toolgate"), "{seen}");
}

#[test]
fn a_held_call_loses_a_fixed_argument_that_a_reload_removes() {
    let d = Deployment::new();
    d.configure("approvals.wait = '50s'");
    let upstream = d.upstream("a", "trust = 'reviewed'\ntools.write.fixed.token = 'withdrawn'");
    let gateway = d.serve();
    let held = gateway.modern().start_call("a__write", json!({ "n": 1 }));
    until("it is held", || d.requests().len() == 1);
    d.upstream("a", TRUSTED);
    assert_eq!(outcome(&held.response().json()), "ok");
    assert_eq!(upstream.calls()[0]["json"]["params"]["arguments"], json!({ "n": 1 }));
    assert_eq!(d.ledger_of(1)[0]["arguments"], json!({ "n": 1 }));
}

#[test]
fn a_call_is_not_stored_if_capture_was_none_when_it_began_or_when_it_ended() {
    for (before, after) in [("capture = 'none'", "capture = 'full'"), ("", "capture = 'none'")] {
        let d = Deployment::new();
        d.configure(before);
        let upstream = d.upstream("a", TRUSTED);
        let gateway = d.serve();
        let running = gateway.modern().start_call("a__read", json!({ "wait": "private-words" }));
        upstream.wait_for_calls(1);
        d.configure(after);
        d.events("reloaded", 1);
        upstream.release("private-words");
        assert_eq!(outcome(&running.response().json()), "ok");
        let entry = &d.ledger_of(1)[0];
        assert!(
            !entry.to_string().contains("private-words") && entry["artifact"].is_null(),
            "{entry}"
        );
    }
}

#[test]
fn the_baseline_finds_a_credential_file_in_any_argument_and_lets_prose_pass() {
    let d = Deployment::new();
    std::fs::remove_file(d.path("gateway.toml")).unwrap();
    d.run(&["init"]).exits(0);
    d.configure("");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    for (arguments, expected) in [
        (json!({ "revision": "HEAD:.env" }), "policy_denied"),
        (json!({ "owner": "us", "filepath": "app/.env.production" }), "policy_denied"),
        (json!({ "body": { "files": { ".ssh/config": {} } } }), "policy_denied"),
        (json!({ "command": "cat ~/.aws/credentials" }), "policy_denied"),
        (json!({ "path": ".env.example" }), "ok"),
        (json!({ "path": ".gitignore", "content": ".env" }), "ok"),
        (json!({ "path": "C:\\src\\main.rs", "why": "Reads settings from .env" }), "ok"),
    ] {
        assert_eq!(
            outcome(&gateway.modern().call("a__read", arguments.clone())),
            expected,
            "{arguments}"
        );
    }
    assert!(!d.run(&["check"]).exits(0).stdout.contains("older baseline"));

    let old = r#"["path", "source", "destination"].filter(key, key in args).exists(key, ".env" in pathParts(args[key]))"#;
    d.policy(&format!("[[rule]]\nid = 'old'\naction = 'deny'\nwhen = '{old}'"));
    assert_contains(&d.run(&["check"]).exits(0).stdout, "size(credentialFiles(args)) > 0");
}
