//! What is cut where no operator has set a budget, and what fits each client when something is.

use super::{tokens, typed, with_budget};
use crate::support::*;

fn source(bytes: usize) -> String {
    let lines = (0..).map(|n| format!("say(\"ligne n°{n}\");\n"));
    let mut source = String::new();
    for line in lines {
        if source.len() >= bytes {
            break;
        }
        source += &line;
    }
    source
}

#[test]
fn only_text_that_no_client_would_take_whole_is_cut() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let client = gateway.legacy();
    let file = json!({ "type": "text", "text": "é".repeat(499_000) });
    let image = json!({ "type": "image", "mimeType": "image/png", "data": "QUJD".repeat(150_000) });
    let blob = json!({ "uri": "x:y", "mimeType": "application/pdf", "blob": image["data"] });
    for whole in [
        json!({ "content": [file], "structuredContent": { "n": file["text"] } }),
        json!({ "content": vec![&image; 3] }),
        json!({ "content": [image], "structuredContent": { "content": [image] } }),
        json!({ "content": [{ "type": "resource", "resource": blob }] }),
    ] {
        assert!(client.call("a__read", answering(whole.clone()))["result"] == whole);
    }
    for cut in [
        json!({ "content": [{ "type": "text", "text": source(600_000) }] }),
        json!({ "content": [], "structuredContent": { "n": source(600_000) } }),
    ] {
        let response = client.call("a__read", answering(cut));
        assert!(tokens(&response) <= 8000 && artifact_id(&response).len() == 32);
    }
}

#[test]
fn a_namespace_served_alone_lists_and_answers_as_its_server_does_until_it_has_a_budget() {
    let d = Deployment::new();
    let mut script = typed();
    script["tools"][0]["inputSchema"]["properties"] = json!({ "raw": { "type": "string" } });
    d.scripted("a", Transport::Stdio, TRUSTED, script.clone());
    let large = json!({
        "content": [{ "type": "text", "text": source(700_000) }],
        "structuredContent": { "rows": [1] },
    });
    let list_and_call = || {
        let mut client = d.stdio_with(&["--namespace", "a"]);
        client.initialize("2025-11-25");
        let tools = client.request("tools/list", json!({}))["result"]["tools"].take();
        (tools, client.call("read", answering(large.clone()))["result"].take())
    };
    let (tools, result) = list_and_call();
    assert_eq!(tools, script["tools"]);
    assert!(result == large);

    d.policy("[[output]]\nid = 'o'\nmax_tokens = 500");
    let (tools, result) = list_and_call();
    assert_eq!(each(tools.as_array().unwrap(), "name"), ["read", READ_ARTIFACT]);
    assert_eq!(artifact_id(&result).len(), 32);
    assert!(jsonschema::is_valid(&tools[0]["outputSchema"], &result["structuredContent"]));
}

#[test]
fn a_redacted_result_never_breaks_the_servers_own_schema() {
    let d = Deployment::new();
    d.policy("[[redact]]\nid = 'credentials'");
    let mut read = tool("read", json!({ "readOnlyHint": true }));
    read["outputSchema"] = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": { "text": { "type": "string" }, "key": { "pattern": "^npm_" } },
    });
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": [read] }));
    let mut client = d.stdio_with(&["--namespace", "a"]);
    client.initialize("2025-11-25");
    let key = format!("npm_{}", "Qq".repeat(18));
    let mut call = |member: &str| {
        let content = json!([{ "type": "text", "text": key }]);
        let result = json!({ "content": content, "structuredContent": { member: key } });
        let response = client.call("read", answering(result));
        assert!(!response.to_string().contains(&key));
        response
    };

    let fitting = call("text");
    let with_notice = format!("[redacted-by-toolgate]\n\n{}", block(&fitting, 1));
    assert_eq!(fitting["result"]["structuredContent"], json!({ "text": with_notice }));
    assert_contains(block(&fitting, 1), "this result was altered");

    let unfit = call("key");
    assert_contains(text(&unfit), "the call succeeded");
    assert_contains(block(&unfit, 3), r#""key":"[redacted-by-toolgate]""#);
    assert!(unfit["result"]["isError"] == true && unfit["result"]["structuredContent"].is_null());
}

#[test]
fn previews_and_pages_fit_the_client_and_what_is_within_the_budget_is_left_to_it() {
    let d = with_budget("max_tokens = 30000");
    d.upstream("a", TRUSTED);
    for (name, most) in [("Cline", 8000), ("claude-code", 50_000), ("other", usize::MAX)] {
        let mut client = d.stdio();
        let info = json!({ "name": name, "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info });
        client.request("initialize", hello);
        let within = source(60_000);
        assert!(text(&client.call("a__read", saying(&within))) == within);

        let preview = client.call("a__read", saying(&source(200_000)));
        let page = client.call(READ_ARTIFACT, json!({ "id": artifact_id(&preview) }));
        assert!(source(200_000).starts_with(block(&page, 1)));
        for part in [preview, page] {
            let bytes = part["result"].to_string().len();
            assert!((most.min(120_000) / 3..=most).contains(&bytes), "{name}: {bytes}");
        }
    }
}
