//! An upstream's questions, between any two eras.

mod logs;

use crate::support::peers::{Node, serve_conformance_fixture};
use crate::support::*;

const KINDS: [(bool, Transport); 4] = [
    (false, Transport::Stdio),
    (false, Transport::Http),
    (true, Transport::Stdio),
    (true, Transport::Http),
];

fn able(client: Client) -> Client {
    client
        .declaring(json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} }))
}

/// The settings under which the scripted server `a` may ask for roots, though it is given a folder.
fn with_roots(d: &Deployment, transport: Transport) -> String {
    match transport {
        Transport::Stdio => format!("{TRUSTED}\nmcp.roots_may_widen = [{:?}]", d.path("peers/a")),
        Transport::Http => TRUSTED.into(),
    }
}

fn question(method: &str, params: Value) -> Value {
    json!({ "questions": { "q": { "method": method, "params": params } } })
}

fn form(message: &str) -> Value {
    question("elicitation/create", json!({ "message": message }))
}

fn accept(name: &str) -> Value {
    json!({ "action": "accept", "content": { "name": name } })
}

/// Repeats a call with `answer` to each of the questions that it was met with.
fn retry(client: &Client, tool: &str, arguments: &Value, asked: &Value, answer: &Value) -> Value {
    let keys =
        asked["result"]["inputRequests"].as_object().unwrap_or_else(|| panic!("{asked}")).keys();
    let responses = Value::from_iter(keys.map(|key| (key, answer.clone())));
    client.request("tools/call", json!({ "name": tool, "arguments": arguments, "requestState": asked["result"]["requestState"], "inputResponses": responses }))
}

/// Gives `answer` to every question, in the client's own era. Returns the questions and the
/// response.
fn converse(client: &Client, tool: &str, arguments: &Value, answer: &Value) -> (Vec<Value>, Value) {
    let (mut questions, mut stream) =
        (Vec::new(), client.start_call(tool, arguments.clone()).response());
    let is_stream = stream.headers["content-type"] == "text/event-stream";
    let mut message = if is_stream {
        stream.next_event().unwrap()
    } else {
        return rounds(client, tool, arguments, answer, stream.json());
    };
    while message["method"].is_string() {
        client.answer(&message, answer.clone());
        questions.push(json!({ "method": message["method"], "params": message["params"] }));
        message = stream.next_event().unwrap();
    }
    (questions, message)
}

fn rounds(
    client: &Client,
    tool: &str,
    arguments: &Value,
    answer: &Value,
    mut response: Value,
) -> (Vec<Value>, Value) {
    let mut questions = Vec::new();
    while let Some(all) = response["result"]["inputRequests"].as_object() {
        questions.extend(all.values().cloned());
        response = retry(client, tool, arguments, &response, answer);
    }
    (questions, response)
}

/// What the scripted tool was told.
#[track_caller]
fn heard(response: &Value) -> Value {
    serde_json::from_str::<Value>(text(response)).unwrap_or_else(|_| panic!("{response}"))["q"]
        .take()
}

#[test]
fn each_kind_of_question_is_bridged_between_any_eras_in_one_call() {
    for (modern, transport) in KINDS {
        let d = Deployment::new();
        let settings = with_roots(&d, transport);
        let upstream = d.scripted("a", transport, &settings, json!({ "modern": modern }));
        let gateway = d.serve();
        let methods = ["elicitation/create", "sampling/createMessage", "roots/list"];
        for client in [able(gateway.modern()), able(gateway.modern()).initialized("2025-11-25")] {
            for method in methods {
                let (arguments, answer) = (
                    question(method, json!({ "n": 9007199254740993_u64 })),
                    json!({ "for": method }),
                );
                let (questions, response) = converse(&client, "a__write", &arguments, &answer);
                let mut expected = arguments["questions"]["q"].clone();
                if method == "elicitation/create" {
                    expected["params"]["message"] = json!("The server a asks: ");
                }
                assert_eq!(questions, [expected]);
                assert_eq!(heard(&response), json!({ "result": answer }));
            }
        }
        let begun = upstream
            .calls()
            .into_iter()
            .filter(|call| call["json"]["params"]["requestState"].is_null());
        assert_eq!(begun.count(), 6, "each tool ran once");
        for (entry, method) in d.ledger_of(6).iter().zip(methods.iter().cycle()) {
            assert_eq!(
                (&entry["state"], &entry["asked"]),
                (&json!("succeeded"), &json!([{ "method": method, "outcome": "answered" }]))
            );
        }
    }
}

#[test]
fn several_questions_at_once_are_all_answered_and_one_that_is_skipped_is_put_again() {
    for modern in [false, true] {
        let d = Deployment::new();
        let settings = with_roots(&d, Transport::Stdio);
        d.scripted("a", Transport::Stdio, &settings, json!({ "modern": modern }));
        let gateway = d.serve();
        let (client, mut arguments) = (able(gateway.modern()), form("one"));
        arguments["questions"]["r"] = json!({ "method": "roots/list", "params": {} });
        let mut asked = client.call("a__write", arguments.clone());
        let first = asked["result"]["inputRequests"].take();
        asked["result"]["inputRequests"] = json!({ "other": {} });
        let again = retry(&client, "a__write", &arguments, &asked, &json!({}));
        assert_eq!(again["result"]["inputRequests"], first);
        let (questions, response) = rounds(&client, "a__write", &arguments, &json!({}), again);
        assert_eq!(
            (questions.len(), text(&response)),
            (2, r#"{"q":{"result":{}},"r":{"result":{}}}"#)
        );
    }
}

#[test]
fn request_state_works_once_for_its_own_principal_and_request_and_hides_the_upstreams() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| able(gateway.modern()).with_key(key));
    let (arguments, yes) = (form("Who?"), accept("Ann"));
    let asked = ann.call("a__write", arguments.clone());
    assert!(!asked.to_string().contains("own state"));
    let mut tampered = asked.clone();
    tampered["result"]["requestState"] =
        format!("{}x", asked["result"]["requestState"].as_str().unwrap()).into();

    assert_error(
        &retry(&bob, "a__write", &arguments, &asked, &yes),
        -32602,
        "args_invalid:a__write:",
    );
    assert_error(&retry(&ann, "a__read", &arguments, &asked, &yes), -32602, "args_invalid:");
    assert_error(&retry(&ann, "a__write", &form("Other"), &asked, &yes), -32602, "args_invalid:");
    assert_error(&retry(&ann, "a__write", &arguments, &tampered, &yes), -32602, "args_invalid:");
    assert_eq!(upstream.calls().len(), 1);
    assert_eq!(heard(&retry(&ann, "a__write", &arguments, &asked, &yes)), json!({ "result": yes }));
    assert_error(&retry(&ann, "a__write", &arguments, &asked, &yes), -32602, "args_invalid:");
    assert_eq!(upstream.calls().len(), 2);
}

#[test]
fn an_answer_that_comes_after_the_input_timeout_goes_nowhere() {
    for modern in [false, true] {
        let d = Deployment::new();
        let upstream = d.scripted(
            "a",
            Transport::Stdio,
            &format!("{TRUSTED}\nmcp.input_timeout = '200ms'"),
            json!({ "modern": modern }),
        );
        let gateway = d.serve();
        let client = able(gateway.modern());
        let asked = client.call("a__read", form("Who?"));
        assert_eq!(d.ledger_of(1)[0]["asked"][0]["outcome"], "unanswered");
        let late = retry(&client, "a__read", &form("Who?"), &asked, &accept("Too late"));
        assert_contains(text(&late), "No answer came within 200ms (`input_timeout`)");
        assert!(!json!(upstream.journal()).to_string().contains("Too late"));
        assert_eq!(upstream.calls().len(), 1);
    }
}

#[test]
fn the_tools_timeout_stands_still_while_its_caller_is_asked() {
    let d = Deployment::new();
    d.upstream("a", &format!("{TRUSTED}\ntimeout = '2s'\nretries = 0"));
    d.upstream("b", &format!("{TRUSTED}\ntimeout = '3s'\nretries = 0"));
    let gateway = d.serve();
    let client = able(gateway.modern());
    let asked = client.call("a__write", form("Who?"));
    assert_eq!(outcome(&client.call("b__read", json!({ "silence": true }))), "tool_timeout");
    assert_eq!(
        heard(&retry(&client, "a__write", &form("Who?"), &asked, &accept("Ann")))["result"],
        accept("Ann")
    );
}

#[test]
fn a_parked_call_does_not_hold_up_shutdown() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    able(gateway.modern()).call("a__write", form("Who?"));
    assert!(!gateway.stop().contains("still running"));
    assert_eq!(d.ledger_of(1)[0]["state"], "failed");
}

#[test]
fn a_write_that_times_out_between_rounds_is_in_doubt_and_does_not_start_over() {
    let d = Deployment::new();
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        &format!("{TRUSTED}\nattempt_timeout = '1s'"),
        json!({ "modern": true }),
    );
    let stalling = answering(json!({ "resultType": "input_required", "requestState": "busy" }));
    assert_eq!(outcome(&d.call("a__write", stalling)), "outcome_uncertain");
    assert_eq!(
        upstream
            .calls()
            .iter()
            .filter(|call| call["json"]["params"]["requestState"].is_null())
            .count(),
        1
    );
}

#[test]
fn paths_start_at_a_forms_fields_and_answers_that_come_unasked_are_redacted_too() {
    let d = Deployment::new();
    d.policy("[[redact]]\nid = 'pins'\npaths = ['$.pin', '$..ssn']\nin = ['results', 'arguments']");
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let (client, form) = (
        able(gateway.modern()),
        json!({ "requestedSchema": { "properties": { "ssn": { "type": "string" } } } }),
    );
    upstream.set_script(
        json!({ "modern": true, "fault": question("elicitation/create", form.clone()) }),
    );
    let answer = json!({ "content": { "pin": 1234 } });
    let (questions, _) = converse(&client, "a__read", &json!({}), &answer);
    assert_eq!(questions[0]["params"]["requestedSchema"], form["requestedSchema"]);
    client.request("tools/call", json!({ "name": "a__read", "inputResponses": { "q": answer } }));
    for call in &upstream.calls()[1..] {
        assert_eq!(
            call["json"]["params"]["inputResponses"]["q"]["content"]["pin"],
            "[redacted-by-toolgate]"
        );
    }
}

#[test]
fn only_the_caller_is_asked_and_nobody_where_a_shared_pipe_leaves_that_in_doubt() {
    for (transport, isolation, is_clear) in [
        (Transport::Http, "shared", true),
        (Transport::Stdio, "principal", true),
        (Transport::Stdio, "shared", false),
    ] {
        let d = Deployment::new();
        d.configure(ANN_AND_BOB);
        let upstream = d.scripted(
            "a",
            transport,
            &format!("{TRUSTED}\nmcp.isolation = '{isolation}'"),
            json!({}),
        );
        let gateway = d.serve();
        let [ann, bob] = ["ann-key", "bob-key"].map(|key| able(gateway.modern()).with_key(key));
        let mut anns = form("For Ann");
        (anns["wait"], anns["n"]) = ("ann".into(), 1.into());
        std::thread::scope(|scope| {
            let asking = scope.spawn(|| converse(&ann, "a__write", &anns, &accept("Ann")));
            upstream.wait_for_calls(1);
            let other = bob.start_call("a__write", json!({ "wait": "bob" }));
            upstream.wait_for_calls(2);
            upstream.release("ann");
            let (questions, response) = asking.join().unwrap();
            upstream.release("bob");
            assert_eq!(text(&other.response().json()), r#"{"wait":"bob"}"#);
            assert_eq!(
                (questions.len(), heard(&response)["result"] == accept("Ann")),
                (usize::from(is_clear), is_clear)
            );
        });
    }
}

#[test]
fn the_question_of_an_abandoned_call_does_not_reach_the_next_principal() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| able(gateway.modern()).with_key(key));
    let mut anns = form("For Ann");
    anns["wait"] = "ann".into();
    let abandoned = ann.start_call("a__read", anns);
    upstream.wait_for_calls(1);
    drop(abandoned);
    d.ledger_of(1);
    let other = bob.start_call("a__read", json!({ "wait": "bob" }));
    upstream.wait_for_calls(2);
    upstream.release("ann");
    until("the question is refused", || !upstream.received("").is_empty());
    upstream.release("bob");
    assert_eq!(text(&other.response().json()), r#"{"wait":"bob"}"#);
}

#[test]
fn trust_and_may_ask_govern_what_is_declared_and_what_is_put() {
    for modern in [false, true] {
        let d = Deployment::new();
        d.policy("[[rule]]\nid = 'all'\naction = 'allow'");
        let untrusted = d.scripted("u", Transport::Stdio, "", json!({ "modern": modern }));
        d.scripted(
            "mute",
            Transport::Stdio,
            &format!("{TRUSTED}\nmcp.may_ask = []"),
            json!({ "modern": modern }),
        );
        let gateway = d.serve();
        let client = able(gateway.modern());
        for (tool, method, put) in [
            ("u__read", "elicitation/create", 1),
            ("u__read", "sampling/createMessage", 0),
            ("u__read", "roots/list", 0),
            ("mute__read", "elicitation/create", 0),
            ("u__read", "made/up", 0),
        ] {
            let (questions, response) =
                converse(&client, tool, &question(method, json!({})), &json!({}));
            assert_eq!(
                (questions.len(), text(&response).contains("does not let this server ask")),
                (put, put == 0),
                "{response}"
            );
        }
        let declared = match modern {
            true => {
                let mut meta = untrusted.calls()[0]["json"]["params"]["_meta"].take();
                meta["io.modelcontextprotocol/clientCapabilities"].take()
            }
            false => untrusted.received("initialize")[0]["json"]["params"]["capabilities"].take(),
        };
        assert_eq!(declared, json!({ "elicitation": { "form": {}, "url": {} } }));
        assert_eq!(
            d.ledger_of(5)[1]["asked"],
            json!([{ "method": "sampling/createMessage", "outcome": "refused" }])
        );
    }
    let d = Deployment::new();
    d.upstream("u", "mcp.may_ask = ['sampling']");
    let report = d.run(&["check"]).exits(1);
    assert_contains(&(report.stdout + &report.stderr), "which no untrusted namespace may ask for");
}

#[test]
fn a_caller_that_cannot_answer_fails_at_once_and_a_modern_one_is_told_what_it_lacks() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let gateway = d.serve();
    let sampling = question("sampling/createMessage", json!({}));
    for client in [gateway.modern(), gateway.modern().eliciting()] {
        let response = client.start_call("a__write", sampling.clone()).response();
        assert_eq!(response.status, 400);
        let error = response.json()["error"].take();
        assert_eq!(
            (&error["code"], &error["data"]),
            (&json!(-32021), &json!({ "requiredCapabilities": { "sampling": {} } }))
        );
    }
    assert_failure(&gateway.legacy().call("a__write", sampling), "tool_error", "a__write");
}

#[test]
fn a_legacy_session_over_http_declares_only_what_its_callers_have() {
    let d = Deployment::new();
    let upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    for client in [
        gateway.modern(),
        gateway.modern().eliciting(),
        gateway.legacy(),
        gateway.modern().eliciting(),
    ] {
        assert_eq!(text(&client.call("a__read", json!({}))), "{}");
    }
    let declared = Vec::from_iter(
        upstream
            .received("initialize")
            .iter()
            .map(|call| call["json"]["params"]["capabilities"].clone()),
    );
    assert_eq!(declared[1..], [json!({}), json!({ "elicitation": { "form": {} } })]);
}

#[test]
fn a_server_with_room_for_one_session_is_used_on_that_one() {
    for drops_the_first in [false, true] {
        let current = std::sync::Mutex::new(0);
        let service = Service::new(move |request| {
            let (message, mut current): (Value, _) = (
                serde_json::from_slice(&request.body).unwrap_or_default(),
                current.lock().unwrap(),
            );
            let result = |result| {
                Reply::json(200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
            };
            match message["method"].as_str().unwrap_or_default() {
                "initialize" if *current > 0 && !drops_the_first => {
                    Reply::new(400, "", "already initialized")
                }
                "initialize" => {
                    *current += 1;
                    result(
                        json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } }),
                    )
                    .with("mcp-session-id", &current.to_string())
                }
                _ if request.header("mcp-session-id") != current.to_string() => {
                    Reply::new(404, "", "")
                }
                "" => Reply::new(405, "", ""),
                "tools/list" => result(json!({ "tools": [tool("pay", json!({}))] })),
                _ => result(json!({ "content": [{ "type": "text", "text": "paid" }] })),
            }
        });
        let d = Deployment::new();
        d.namespace(
            "a",
            format!("{TRUSTED}\nmcp.url = '{}/mcp'\nmcp.protocol = '2025-11-25'", service.url),
        );
        let gateway = d.serve();
        for client in [gateway.modern(), gateway.modern().eliciting(), gateway.modern()] {
            assert_eq!(text(&client.call("a__pay", json!({}))), "paid");
        }
        assert_eq!(
            service
                .received()
                .iter()
                .filter(|request| request.text().contains("tools/call"))
                .count(),
            3
        );
    }
}

#[test]
fn questions_answers_and_logs_are_redacted_and_sampling_gets_no_other_servers_context() {
    let d = Deployment::new();
    d.policy("[[redact]]\nid = 'codes'\npatterns = ['CODE-\\d+']\nin = ['results', 'arguments']");
    let upstream = d.upstream("a", TRUSTED);
    let fault = |fault| upstream.set_script(json!({ "fault": fault }));
    let gateway = d.serve();
    let client = able(gateway.modern()).initialized("2025-11-25");
    fault(question(
        "sampling/createMessage",
        json!({ "systemPrompt": "CODE-1", "includeContext": "allServers" }),
    ));
    let (questions, _) = converse(&client, "a__read", &json!({}), &json!({ "text": "CODE-2" }));
    assert_eq!(questions[0]["params"], json!({ "systemPrompt": "[redacted-by-toolgate]" }));
    assert_eq!(
        upstream.received("")[0]["json"]["result"],
        json!({ "text": "[redacted-by-toolgate]" })
    );

    fault(json!({ "log": { "info": "CODE-3" } }));
    assert_eq!(
        client.start_call("a__read", json!({})).response().next_event().unwrap()["params"]["data"],
        "[redacted-by-toolgate]"
    );
}

#[test]
fn a_page_to_visit_is_bridged_both_ways() {
    let d = Deployment::new();
    d.scripted("new", Transport::Stdio, TRUSTED, json!({ "modern": true }));
    let old = d.scripted("old", Transport::Http, TRUSTED, json!({}));
    let gateway = d.serve();
    let page = json!({ "mode": "url", "url": "https://example.com/login", "message": "Log in" });
    let legacy = able(gateway.modern()).initialized("2025-11-25");
    let (questions, _) = converse(
        &legacy,
        "new__write",
        &question("elicitation/create", page.clone()),
        &json!({ "action": "accept" }),
    );
    assert!(questions[0]["params"]["elicitationId"].is_string());

    let refusal = format!(
        r#"{{"jsonrpc":"2.0","id":ID,"error":{{"code":-32042,"message":"Log in","data":{{"elicitations":[{page}]}}}}}}"#
    );
    old.set_script(json!({ "fault": { "first": 1, "status": 200, "body": refusal } }));
    let (questions, response) =
        converse(&able(gateway.modern()), "old__write", &json!({}), &json!({ "action": "accept" }));
    let mut named = page.clone();
    named["message"] = json!("The server old asks: Log in");
    assert_eq!((&questions[0]["params"], text(&response)), (&named, "{}"));
}

#[test]
fn the_python_sdks_tools_ask_clients_of_the_other_era() {
    let (d, port) = (Deployment::new(), unused_port());
    let Some(_server) = serve_conformance_fixture(port) else { return };
    for (name, version) in [("old", "2025-11-25"), ("new", "2026-07-28")] {
        d.namespace(
            name,
            format!(
                "{TRUSTED}\n[mcp]\nurl = 'http://127.0.0.1:{port}/mcp'\nprotocol = '{version}'"
            ),
        );
    }
    let gateway = d.serve();
    let answer = json!({ "action": "accept", "content": { "response": "yes", "name": "Ann", "color": "teal" } });
    let (_, response) = converse(
        &able(gateway.modern()),
        "old__test_elicitation",
        &json!({ "message": "Well?" }),
        &answer,
    );
    assert_contains(text(&response), r#"action=accept, content={"response":"yes"}"#);
    let (questions, response) = converse(
        &able(gateway.modern()).initialized("2025-11-25"),
        "new__test_input_required_result_multi_round",
        &json!({}),
        &answer,
    );
    assert_eq!((questions.len(), text(&response)), (2, "Ann likes teal."));
}

#[test]
fn the_typescript_clients_answer_a_real_legacy_server_in_both_eras_on_both_fronts() {
    let Some(node) = Node::find() else { return };
    let d = Deployment::new();
    d.namespace(
        "e",
        format!("{TRUSTED}\nmcp.command = [{:?}, {:?}]", node.program, node.server("everything")),
    );
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    for (client, url) in
        ["modern", "legacy"].into_iter().flat_map(|era| [(era, Some(gateway.url())), (era, None)])
    {
        let seen = node.drive(
            &format!("{client}-asking"),
            &d,
            url,
            json!([{ "name": "e__trigger-elicitation-request", "arguments": {} }]),
        );
        assert_contains(text(&seen["calls"][0]), "User provided the requested information");
    }
}
