//! What the gateway puts in place of a user's text never comes back as their data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::*;

const REDACTED: &str = "[redacted-by-toolgate]";
const REDACTING: &str = "[[redact]]\nid = 'keys'\n";

fn api_key() -> String {
    format!("sk_{}_{}", "live", "Ab3".repeat(9))
}

#[test]
fn a_redacted_file_cannot_be_written_back_and_a_narrow_edit_can() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.policy(REDACTING);
    let gateway = d.serve();
    let client = gateway.modern();
    let file = format!("port = 3000\nkey = {}\n", api_key());
    let content = json!([{ "type": "text", "text": file }]);
    let read = client.call(
        "a__read",
        answering(json!({ "content": content, "structuredContent": { "text": file } })),
    );
    assert_contains(block(&read, 1), "this result was altered");
    assert_eq!(read["result"]["structuredContent"]["toolgate_notice"], block(&read, 1));

    let edited = text(&read).replace("3000", "4000");
    for arguments in [
        json!({ "content": edited }),
        json!({ "files": [{ "lines": Vec::from_iter(edited.lines()) }] }),
        json!({ "content": BASE64_STANDARD.encode(&edited) }),
        json!({ "json": json!({ "text": edited }).to_string().to_uppercase() }),
        json!({ REDACTED: 1 }),
    ] {
        let response = client.call("a__write", arguments);
        assert_failure(&response, "args_invalid", "a__write");
        assert_contains(text(&response), "narrower edit");
    }
    let escaped = r#"{"name":"a__write","arguments":{"content":"[redacted\u002dby-toolgate]"}}"#;
    assert_eq!(outcome(&gateway.legacy().call_raw(escaped).json()), "args_invalid");
    assert_eq!(upstream.calls().len(), 1);

    for (tool, arguments) in [
        ("a__write", json!({ "old": "port = 3000", "new": "port = 4000" })),
        ("a__write", json!({ "content": "The court wrote [redacted] here." })),
        ("a__read", json!({ "search": REDACTED })),
    ] {
        assert_eq!(outcome(&client.call(tool, arguments)), "ok");
    }
    assert!(!json!(upstream.calls()[1..]).to_string().contains(&api_key()));
}

#[test]
fn no_part_of_a_preview_can_be_written_back() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy("[[output]]\nid = 'small'\nmax_tokens = 400");
    let gateway = d.serve();
    let client = gateway.modern();
    let is_refused = |text: &str| {
        outcome(&client.call("a__write", json!({ "content": text }))) == "args_invalid"
    };
    for whole in [
        "a line of the file\n".repeat(2000),
        json!(Vec::from_iter(0..5000)).to_string(),
        Value::from_iter((0..2000).map(|n| (format!("key{n}"), n))).to_string(),
        json!({ "text": "many words ".repeat(2000) }).to_string(),
        json!({ "many words ".repeat(2000): 1 }).to_string(),
        json!({ "image": "QUJD".repeat(9000) }).to_string(),
        format!("<html><script>{}</script><p>Hello</p></html>", "let a;".repeat(4000)),
    ] {
        let read = client.call("a__read", saying(&whole));
        assert_contains(text(&read), "Never write it back");
        assert!(is_refused(block(&read, 0)) && is_refused(block(&read, 1)), "{read}");
    }

    let id = artifact_id(&client.call("a__read", saying(&"the real text ".repeat(2000))));
    let page = client.call(READ_ARTIFACT, json!({ "id": id }));
    assert!(is_refused(block(&page, 0)) && !is_refused(block(&page, 1)));
}

#[test]
fn the_notice_stays_within_the_budget_and_is_not_repeated_by_a_replay() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.policy(&format!("{REDACTING}[[output]]\nid = 'small'\nmax_bytes = 1000"));
    let gateway = d.serve();
    let client = gateway.legacy();
    for filler in (700..1000).step_by(20) {
        let read = client.call("a__read", saying(&format!("{} {}", api_key(), "x".repeat(filler))));
        let result = read["result"].to_string();
        assert!(result.len() <= 1000 && result.contains("Never write it back"), "{result}");
    }
    for _ in 0..2 {
        let result = client.call_keyed("a__write", saying(&api_key()), "k").to_string();
        assert_eq!(result.matches("was altered").count(), 1, "{result}");
    }
}

#[test]
fn bytes_that_are_not_text_are_marked_and_cannot_be_written_back() {
    let d = Deployment::new();
    d.write("latin1.txt", b"caf\xe9\n");
    d.namespace(
        "c",
        format!(
            "{TRUSTED}\n[command.tools]\ncat = {{ effect = 'read', argv = ['cat', 'latin1.txt'] }}"
        ),
    );
    d.upstream("a", TRUSTED);
    let read = d.call("c__cat", json!({}));
    assert_eq!(text(&read), "caf[omitted-by-toolgate: not text]\n");
    assert_eq!(outcome(&d.call("a__write", json!({ "content": text(&read) }))), "args_invalid");
}

#[test]
fn a_stand_in_does_not_reach_a_write_as_the_answer_to_its_question() {
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let client = gateway.modern().declaring(json!({ "sampling": {} })).initialized("2025-11-25");
    let questions = json!({ "q": { "method": "sampling/createMessage", "params": {} } });
    let mut stream = client.start_call("a__write", json!({ "questions": questions })).response();
    client.answer(
        &stream.next_event().unwrap(),
        json!({ "content": { "type": "text", "text": REDACTED } }),
    );
    assert_contains(text(&stream.json()), "so it is withheld");
    assert!(!json!(upstream.journal()).to_string().contains(REDACTED));
}
