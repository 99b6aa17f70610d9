//! What no policy changes arrives unchanged.

mod differences;
mod differential;
pub mod project;

use crate::support::*;

const RESULT: &str = concat!(
    r#"{"zeta":1,"content":[{"type":"hologram","depth":1.10},{"type":"text","text":"\ud800 \u00e9 é \/"}],"#,
    r#""structuredContent":{"z":9007199254740993,"a":123456789012345678901234567890,"e":1e400,"m":-0.0},"#,
    r#""_meta":{"x/y":null}}"#
);
const ARGUMENTS: &str =
    r#"{"z":9007199254740993, "a":[1.10,1E2,123456789012345678901234567890],"s":"\u00e9\/"}"#;

#[test]
fn results_arrive_byte_for_byte_on_every_transport_and_era() {
    let d = Deployment::new();
    let _servers = [
        d.upstream("stdio", TRUSTED),
        d.scripted("json", Transport::Http, TRUSTED, json!({})),
        d.scripted("stream", Transport::Http, TRUSTED, json!({ "stream": true, "modern": true })),
    ];
    let (gateway, mut stdio) = (d.serve(), d.stdio());
    stdio.initialize("2025-11-25");
    let legacy = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{RESULT}}}"#);
    let modern = format!(r#"{},"resultType":"complete"}}}}"#, legacy.strip_suffix("}}").unwrap());
    for tool in ["stdio__read", "json__read", "stream__write"] {
        let arguments = json!({ "raw": RESULT });
        assert_eq!(gateway.legacy().start_call(tool, arguments.clone()).response().text(), legacy);
        assert_eq!(gateway.modern().start_call(tool, arguments.clone()).response().text(), modern);
        stdio.send(1, "tools/call", json!({ "name": tool, "arguments": arguments }));
        let answer = std::iter::repeat_with(|| stdio.next_line())
            .find(|line| !line.contains("list_changed"));
        assert_eq!(answer.unwrap(), legacy);
    }
}

#[test]
fn a_legacy_client_gets_a_modern_servers_result_without_the_members_of_that_era() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let meta = json!({ "io.modelcontextprotocol/serverInfo": { "name": "a" }, "x/y": 1 });
    let modern = json!({ "content": [], "resultType": "complete", "_meta": meta });
    let [by_legacy, by_modern] = [gateway.legacy(), gateway.modern()]
        .map(|client| client.call("a__read", answering(modern.clone()))["result"].take());
    assert_eq!([by_legacy, by_modern], [json!({ "content": [], "_meta": { "x/y": 1 } }), modern]);
}

#[test]
fn arguments_and_unknown_params_arrive_byte_for_byte() {
    for transport in Transport::BOTH {
        let d = Deployment::new();
        let upstream = d.scripted("a", transport, TRUSTED, json!({}));
        let meta = r#"{"toolgate/run":"r","traceparent":"00-1","x/n":1.0}"#;
        let params = format!(
            r#"{{"name":"a__write","arguments":{ARGUMENTS},"future":{{"b":1.0,"a":2}},"_meta":{meta}}}"#
        );
        d.serve().legacy().call_raw(&params);
        let sent = format!(
            r#"{{"name":"write","arguments":{ARGUMENTS},"future":{{"b":1.0,"a":2}},"_meta":{{"traceparent":"00-1","x/n":1.0}}}}"#
        );
        assert_contains(upstream.calls()[0]["message"].as_str().unwrap(), &sent);
        assert_contains(&d.run(&["ledger", "list", "--json"]).stdout, ARGUMENTS);
    }
}

#[test]
fn definitions_keep_their_order_digits_and_unknown_fields_through_the_lock() {
    let d = Deployment::new();
    let rest = r#""inputSchema":{"type":"object","properties":{"z":{"maximum":18446744073709551617},"a":{"default":1.10}}},"x-new":[],"_meta":{"k":"\u00e9"}}"#;
    let tools = json!([format!(r#"{{"title":"T","name":"t",{rest}"#)]);
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": tools }));
    let listed = format!(r#"{{"title":"T","name":"a__t",{rest}"#);
    assert_contains(&d.run(&["tools", "--json"]).stdout, &listed);
    upstream.set_script(json!({ "start_when": "never" }));
    assert_contains(
        &d.serve().legacy().send("tools/list", json!({}), &[]).response().text(),
        &listed,
    );
}

#[test]
fn line_breaks_between_tokens_never_split_a_line_based_message() {
    let d = Deployment::new();
    d.upstream("child", TRUSTED);
    let _remote = d.scripted("remote", Transport::Http, TRUSTED, json!({}));
    let pretty = "{\"name\":\"child__read\",\"arguments\":{\r\n\"a\":\"x\\ny\"\n}}";
    assert_eq!(text(&d.serve().legacy().call_raw(pretty).json()), r#"{"a":"x\ny"}"#);

    let mut stdio = d.stdio();
    stdio.initialize("2025-11-25");
    assert_eq!(
        stdio.call("remote__read", json!({ "raw": "{\n\"content\":\r\n[]\n}" }))["result"],
        json!({ "content": [] })
    );
}

#[test]
fn a_tools_own_error_passes_as_it_is_and_is_recorded_as_a_failure() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    let error = json!({ "content": [{ "type": "text", "text": "no such file" }], "isError": true, "structuredContent": { "n": 2 } });
    let gateway = d.serve();
    assert_eq!(
        gateway.legacy().call("a__write", json!({ "raw": error.to_string() }))["result"],
        error
    );
    let entry = &d.ledger_of(1)[0];
    assert_eq!(
        [&entry["state"], &entry["code"], &entry["message"]],
        ["failed", "tool_error", "no such file"]
    );
}

#[test]
fn ids_come_back_as_they_were_written() {
    let d = Deployment::new();
    let gateway = d.serve();
    for id in [r#""a\u0062""#, "9007199254740993", "-1", r#""""#] {
        let ping = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
        let answer = gateway.legacy().http("POST", &[], &ping).response().text();
        assert_eq!(answer, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    }
}
