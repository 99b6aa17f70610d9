//! What a check's verdict does to a result, by whichever way that comes.

use super::*;
use crate::hooks::session::{printed, project};

const ON_RESULTS: &str = "on = ['result']";

#[test]
fn a_refused_result_is_stored_nowhere_and_a_write_is_said_to_have_happened() {
    let service = dlp();
    let d = Deployment::new();
    d.configure(&format!("capture = 'full'\n{}", check("dlp", &service, ON_RESULTS)));
    d.policy("[[output]]\nid = 'short'\nmax_tokens = 200");
    // The word is past what the budget would let through.
    let long = saying(&format!("{} CONFIDENTIAL", "word ".repeat(2000)));
    let answers = json!({ "answers": { "read": long, "write": long } });
    d.scripted("a", Transport::Stdio, TRUSTED, answers);
    let gateway = d.serve();

    let read = gateway.modern().call("a__read", json!({}));
    assert_failure(&read, "policy_denied", "a__read");
    assert_contains(text(&read), "The check dlp withholds the result: It is classified.");
    for _ in 0..2 {
        let write = gateway.modern().call_keyed("a__write", json!({}), "k");
        assert_contains(text(&write), "The call took effect");
    }
    let ledger = d.ledger_of(3);
    assert_eq!(each(&ledger[..2], "state"), ["failed", "succeeded"]);
    gateway.stop();
    let mut search = std::process::Command::new("grep");
    let found = search.args(["-r", "CONFIDENTIAL"]).arg(d.path(".toolgate")).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "{found:?}");
}

#[test]
fn a_rewritten_result_says_so_fits_its_schema_and_is_not_written_back() {
    let service = dlp();
    let d = Deployment::new();
    d.configure(&check("dlp", &service, ON_RESULTS));
    let mut read = tool("read", json!({ "readOnlyHint": true }));
    let card = json!({ "type": "string", "pattern": "^[0-9 ]+$" });
    read["outputSchema"] = json!({ "type": "object", "properties": { "card": card } });
    let tools = json!({ "tools": [read, tool("write", json!({}))] });
    d.scripted("a", Transport::Stdio, TRUSTED, tools);
    let gateway = d.serve();

    let content = json!([{ "type": "text", "text": CARD }]);
    let arguments = answering(json!({ "content": content, "structuredContent": { "card": CARD } }));
    let response = gateway.modern().call("a__read", arguments);
    assert!(!response.to_string().contains(CARD), "{response}");
    assert_eq!(response["result"]["_meta"]["toolgate/rewritten-by"], "dlp");
    let listed = gateway.modern().list();
    let read = listed.as_array().unwrap().iter().find(|tool| tool["name"] == "a__read").unwrap();
    jsonschema::validate(&read["outputSchema"], &response["result"]["structuredContent"]).unwrap();
    let back = gateway.modern().call("a__write", json!({ "text": text(&response) }));
    assert_eq!(outcome(&back), "args_invalid");
}

#[test]
fn a_rewrite_without_stand_ins_has_a_notice_and_cannot_hide_an_error() {
    let service = obedient();
    let d = Deployment::new();
    d.configure(&check("gate", &service, ON_RESULTS));
    d.upstream("a", TRUSTED);
    let result = json!({ "content": [{ "type": "text", "text": "Other words." }] });
    let answer = json!({ "verdict": "rewrite", "result": result });
    let result = d.call("a__read", json!({ "answer": answer, "is_error": "It broke." }));
    assert_eq!((text(&result), &result["isError"]), ("Other words.", &json!(true)));
    assert_contains(&result["content"][1].to_string(), "the check gate has rewritten this result");
}

#[test]
fn errors_resources_and_late_answers_are_checked_too() {
    let service = dlp();
    let d = Deployment::new();
    d.configure(&check("dlp", &service, ON_RESULTS));
    let contents = json!({ "contents": [{ "uri": "doc://a", "text": CARD }] });
    let script = json!({
        "resources": [{ "uri": "doc://a", "name": "a" }],
        "results": { "resources/read": contents.to_string() },
    });
    let upstream = d.scripted("a", Transport::Http, "trust = 'trusted'\ntimeout = '1s'", script);
    let gateway = d.serve();
    let client = gateway.modern();

    for words in [CARD, "CONFIDENTIAL"] {
        let in_body = json!({ "status": 400, "body": words });
        for arguments in [json!({ "error": words }), json!({ "is_error": words }), in_body] {
            let response = client.call("a__read", arguments);
            assert_eq!(response["result"]["isError"], true);
            assert!(!response.to_string().contains(words), "{response}");
        }
    }
    let resource = gateway.modern().at("/mcp/a").read("doc://a");
    assert_eq!(resource["result"]["contents"][0]["text"], STAND_IN, "{resource}");

    let mut arguments = saying(CARD);
    arguments["wait"] = "go".into();
    let call = || client.call_keyed("a__write", arguments.clone(), "k");
    let id = assert_failure(&call(), "outcome_uncertain", "a__write");
    let asked = service.received().len();
    upstream.release("go");
    until("it is settled", || d.entry(&id)["state"] == "succeeded");
    assert_eq!(service.received().len(), asked + 1);
    assert_eq!(text(&call()), STAND_IN);
}

#[test]
fn a_result_without_a_verdict_or_with_a_question_is_withheld() {
    let service = obedient();
    let d = Deployment::new();
    d.configure(&check("gate", &service, ON_RESULTS));
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    for (answer, code) in [
        (json!({ "verdict": "ask" }), "policy_denied"),
        (json!({ "verdict": "rewrite", "result": "text" }), "check_unavailable"),
        (json!({}), "check_unavailable"),
    ] {
        assert_eq!(outcome(&gateway.modern().call("a__read", json!({ "answer": answer }))), code);
    }
}

#[test]
fn the_output_of_a_clients_own_tool_is_checked() {
    let service = dlp();
    let d = project();
    d.configure(&check("dlp", &service, ON_RESULTS));
    let session = d.session("s1");
    session.runs("cat notes.md", "nothing much");
    for (words, shown) in [("CONFIDENTIAL", "It is classified."), (CARD, STAND_IN)] {
        let answer = session.after(&session.bash("cat cards.md").passes(), printed(words));
        assert!(answer["hookSpecificOutput"]["updatedToolOutput"].is_object(), "{answer}");
        assert!(!answer.to_string().contains(words), "{answer}");
        assert_contains(&answer.to_string(), shown);
    }
}
