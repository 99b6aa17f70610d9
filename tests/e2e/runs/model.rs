//! What is sent to a chat endpoint, and what is made of its answers.

use std::collections::VecDeque;
use std::sync::Mutex;

use granit_parser::{Event, Parser, ScalarStyle};

use super::{steps, trace};
use crate::support::*;

const KEY: &str = "sk-the-models-own-key";

fn completion(message: Value, finish_reason: &str) -> Value {
    let choice =
        json!({ "index": 0, "message": message, "finish_reason": finish_reason, "logprobs": null });
    json!({ "id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": { "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 } })
}

fn wanting(tool: &str, arguments: &str) -> Value {
    let call = json!({ "id": "call_a", "type": "function", "function": { "name": tool, "arguments": arguments } });
    completion(
        json!({ "role": "assistant", "content": null, "refusal": null, "tool_calls": [call] }),
        "tool_calls",
    )
}

fn answer(words: &str) -> Value {
    completion(json!({ "role": "assistant", "content": words, "refusal": null }), "stop")
}

fn model(
    d: &Deployment,
    settings: &str,
    reply: impl Fn(Value) -> Reply + Send + Sync + 'static,
) -> Service {
    let service =
        Service::new(move |request| reply(serde_json::from_slice(&request.body).unwrap()));
    d.configure(&format!(
        "[model]\nurl = '{}/v1/'\nname = 'm'\nkey = '{KEY}'\n{settings}",
        service.url
    ));
    service
}

fn replying(d: &Deployment, settings: &str, replies: impl IntoIterator<Item = Reply>) -> Service {
    let replies = Mutex::new(VecDeque::from_iter(replies));
    model(d, settings, move |_| replies.lock().unwrap().pop_front().unwrap())
}

fn requests(service: &Service) -> Vec<Value> {
    service
        .received()
        .iter()
        .map(|request| serde_json::from_slice(&request.body).unwrap())
        .collect()
}

fn run(d: &Deployment, input: Value) -> Value {
    d.run(&["run", "--agent", "x", "--json", "--input", &input.to_string()]).json()
}

/// Enough of YAML for the one description.
fn read_yaml<'a>(first: Event<'a>, rest: &mut dyn FnMut() -> Event<'a>) -> Option<Value> {
    let mut children = || Vec::from_iter(std::iter::from_fn(|| read_yaml(rest(), rest)));
    match first {
        Event::MappingEnd { .. } | Event::SequenceEnd { .. } => None,
        Event::SequenceStart { .. } => Some(children().into()),
        Event::MappingStart { .. } => Some(
            children()
                .chunks(2)
                .map(|pair| {
                    (pair[0].as_str().map_or(pair[0].to_string(), Into::into), pair[1].clone())
                })
                .collect(),
        ),
        Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => {
            Some(serde_json::from_str(&value).unwrap_or(json!(value)))
        }
        Event::Scalar { value, .. } => Some(json!(value)),
        Event::Alias { .. } => Some(json!({})),
        _ => read_yaml(rest(), rest),
    }
}

/// The schemas of a request and of a response, as the API's owner publishes them.
fn published() -> Option<[jsonschema::Validator; 2]> {
    let text = std::fs::read_to_string(peers::corpus("openapi")?.join("openai.yaml")).unwrap();
    let mut events = Parser::new_from_str(&text).map(|event| event.unwrap().0);
    let description = read_yaml(events.next()?, &mut || events.next().unwrap())?;
    Some(["Request", "Response"].map(|kind| {
        let pointer = format!("#/components/schemas/CreateChatCompletion{kind}");
        let schema = json!({ "$ref": pointer, "components": description["components"] });
        jsonschema::validator_for(&schema).unwrap()
    }))
}

#[test]
fn the_conversation_is_as_the_published_api_describes_it() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.agent("x", "instructions: Be brief.\ntools: a__read");
    let replies = [
        wanting("a__read", "{oops"),
        wanting("a__read", r#"{"n":1}"#),
        answer(&format!("Done, {KEY}.")),
    ];
    let service = replying(
        &d,
        "options = { temperature = 0 }",
        replies.iter().map(|reply| Reply::json(200, reply)),
    );
    let answer = run(&d, json!({ "task": [" Look. \n"], "key": KEY }));
    assert_eq!(
        (&answer["status"], &answer["usage"]),
        (
            &json!("completed"),
            &json!({ "turns": 3, "input_tokens": 300, "output_tokens": 30, "total_tokens": 330 })
        )
    );
    assert_eq!(
        (&*service.last().target, service.last().header("authorization")),
        ("/v1/chat/completions", &*format!("Bearer {KEY}"))
    );
    let sent = requests(&service);
    let messages = sent[2]["messages"].as_array().unwrap();
    assert_eq!(
        each(messages, "role"),
        ["system", "user", "assistant", "tool", "assistant", "tool"]
    );
    assert_contains(messages[1]["content"].as_str().unwrap(), r#"["Look."]"#);
    assert_contains(messages[3]["content"].as_str().unwrap(), "args_invalid:a__read");
    assert_eq!(
        messages[5],
        json!({ "role": "tool", "tool_call_id": "call_a", "content": r#"{"n":1}"# })
    );
    assert_eq!(
        (
            &sent[0]["tools"][0]["function"]["name"],
            &sent[0]["parallel_tool_calls"],
            &sent[0]["temperature"]
        ),
        (&json!("a__read"), &json!(false), &json!(0))
    );
    assert!(!json!([sent, answer, trace(&d, &answer)]).to_string().contains(KEY));

    let Some([request, response]) = published() else { return };
    sent.iter().for_each(|body| request.validate(body).unwrap());
    replies.iter().for_each(|body| response.validate(body).unwrap());
    assert!(
        !request
            .is_valid(&json!({ "model": "m", "messages": [{ "role": "tool", "content": "" }] }))
    );
}

#[test]
fn a_models_failures_are_told_apart_and_only_passing_ones_are_tried_again() {
    let error = |status, code: &str| {
        Reply::json(status, json!({ "error": { "message": format!("No, {KEY}."), "code": code } }))
            .with("retry-after", "0")
    };
    let cut_off = completion(json!({ "role": "assistant", "content": "Half" }), "length");
    for (replies, reason, words) in [
        (vec![error(429, ""), error(503, ""), Reply::json(200, answer("Done."))], None, ""),
        (vec![error(500, ""), error(500, ""), error(500, "")], Some("model_request_failed"), "500"),
        (vec![error(401, "")], Some("model_request_failed"), "401 Unauthorized: No,"),
        (
            vec![Reply::new(200, "text/html", "<html>")],
            Some("model_request_failed"),
            "no chat completion",
        ),
        (vec![error(400, "context_length_exceeded")], Some("context_overflow"), "context_tokens"),
        (vec![Reply::json(200, cut_off)], Some("model_output_truncated"), "max_output_tokens"),
    ] {
        let (d, count) = (Deployment::new(), replies.len());
        d.agent("x", "tools: []");
        let service = replying(&d, "", replies);
        let answer = run(&d, json!("Hello."));
        assert_eq!(
            (answer["reason"].as_str(), service.received().len()),
            (reason, count),
            "{answer}"
        );
        assert!(
            answer.to_string().contains(words) && !answer.to_string().contains(KEY),
            "{answer}"
        );
    }
}

#[test]
fn a_turn_that_failed_does_not_complete_the_run_and_is_asked_for_again() {
    let saying = |content: Value, reason| completion(json!({ "content": content }), reason);
    let with = |mut body: Value, place: &str, key: &str, value: Value| {
        body.pointer_mut(place).unwrap()[key] = value;
        body
    };
    let (error, choice) = (json!({ "message": format!("Overloaded, {KEY}.") }), "/choices/0");
    let (failed, truncated) = ("model_request_failed", "model_output_truncated");
    let d = Deployment::new();
    let upstream = d.upstream("a", TRUSTED);
    d.agent("x", "tools: a__read");
    for (body, reason, words) in [
        (saying(json!(null), "function_call_filter: MALFORMED_FUNCTION_CALL"), failed, "MALFORMED"),
        (saying(json!("Half"), "content_filter: RECITATION"), failed, "RECITATION"),
        (saying(json!("Half"), "never_seen_before"), failed, "never_seen_before"),
        (
            with(wanting("a__read", "{}"), choice, "finish_reason", json!("error")),
            failed,
            "`error`",
        ),
        (with(answer("Half"), choice, "native_finish_reason", json!("SAFETY")), failed, "SAFETY"),
        (json!({ "error": error }), failed, "Overloaded"),
        (with(answer("Half"), "", "error", json!("Overloaded")), failed, "Overloaded"),
        (with(answer("Half"), choice, "error", error.clone()), failed, "Overloaded"),
        (json!({ "error": { "code": "context_length_exceeded" } }), "context_overflow", "context_"),
        (answer(" \n"), failed, "neither text nor"),
        (
            saying(json!([{ "type": "thinking", "thinking": "Hm." }]), "stop"),
            failed,
            "neither text",
        ),
        (saying(json!("I will look."), "tool_calls"), failed, "announces a tool call"),
        (completion(json!({ "refusal": format!("Not {KEY}.") }), "stop"), failed, "refused: Not"),
        (saying(json!([{ "type": "refusal", "refusal": "No." }]), "stop"), failed, "refused: No"),
        (saying(json!([{ "type": "tool_use", "name": "a__read" }]), "stop"), failed, "`tool_use`"),
        (saying(json!("Half"), "MAX_TOKENS"), truncated, "max_output_tokens"),
        (saying(json!(null), "model_length"), truncated, "max_output_tokens"),
    ] {
        let _service =
            replying(&d, "", [Reply::json(200, &body), Reply::json(200, answer("Done."))]);
        let first = d.run(&["run", "--agent", "x", "--json", "--input", "1"]).exits(1).json();
        assert_eq!(
            (&first["status"], &first["reason"], &first["final_output"]),
            (&json!("failed"), &json!(reason), &Value::Null),
            "{body}"
        );
        assert_contains(first["message"].as_str().unwrap(), words);

        let id = first["execution_id"].as_str().unwrap();
        let resumed = d.run(&["run", "--resume", id, "--json"]).exits(0).json();
        assert_eq!(resumed["final_output"], "Done.", "{body}");
        assert!(!json!([first, trace(&d, &resumed)]).to_string().contains(KEY));
    }
    assert!(upstream.calls().is_empty());
}

#[test]
fn an_answer_is_read_however_the_server_spells_it() {
    let parts = json!([
        { "type": "thinking", "thinking": [{ "type": "text", "text": "Hm." }] },
        { "type": "text", "text": "Do" },
        { "type": "text", "text": "ne." },
    ]);
    let d = Deployment::new();
    d.agent("x", "tools: []");
    for body in [
        completion(json!({ "content": parts }), "stop"),
        completion(json!({ "content": "Done.", "refusal": "", "tool_calls": [] }), "end_turn"),
        completion(json!({ "content": "Done.", "function_call": null }), "STOP"),
        json!({ "error": null, "choices": [{ "message": { "content": "Done." } }] }),
    ] {
        let _service = replying(&d, "", [Reply::json(200, &body)]);
        assert_eq!(run(&d, json!("Hello."))["final_output"], "Done.", "{body}");
    }
}

#[test]
fn a_full_window_gives_up_results_for_references_and_then_old_turns() {
    let d = Deployment::new();
    d.upstream("a", TRUSTED);
    d.agent("x", "instructions: Be brief.\ntools: a__read");
    let turns = std::sync::atomic::AtomicUsize::new(0);
    let service = model(&d, "context_tokens = 1800\nmax_output_tokens = 200", move |request| {
        let reference =
            request.to_string().split_once("artifact, id ").map(|(_, rest)| rest[..32].to_owned());
        Reply::json(
            200,
            match turns.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
                0 => wanting("a__read", r#"{"bytes":12000}"#),
                1 => wanting(
                    READ_ARTIFACT,
                    &json!({ "id": reference, "offset": 11_990 }).to_string(),
                ),
                turn @ ..6 => wanting(
                    "a__read",
                    &json!({ "turn": turn, "error": "word ".repeat(300) }).to_string(),
                ),
                _ => answer("Done."),
            },
        )
    });
    let answer = run(&d, json!("The task."));
    assert_eq!(
        (&answer["status"], &steps(&answer, "state")[1]),
        (&json!("completed"), &json!("succeeded")),
        "{answer}"
    );
    assert_contains(answer["steps"][1]["output"].as_str().unwrap(), "xxxxxxxxxx");
    let contexts = each(trace(&d, &answer)["turns"].as_array().unwrap(), "context");
    assert_contains(contexts[1]["replaced"][0]["why"].as_str().unwrap(), "tokens over the 1600");
    assert_eq!(
        (&contexts[1]["dropped"], &contexts[6]["dropped"][0]["turn"]),
        (&json!([]), &json!(1))
    );
    let tokenizer = tiktoken_rs::o200k_base().unwrap();
    for (request, context) in requests(&service).iter().zip(&contexts) {
        let messages = request["messages"].as_array().unwrap();
        assert!(
            messages[0]["content"] == "Be brief."
                && messages[1]["content"].as_str().unwrap().starts_with("The task.")
        );
        let texts = messages.iter().flat_map(|message| {
            [&message["content"], &message["tool_calls"][0]["function"]["arguments"]]
        });
        let sent: usize = texts
            .filter_map(Value::as_str)
            .chain([&*request["tools"].to_string()])
            .map(|text| tokenizer.encode_ordinary(text).len())
            .sum();
        let reported: u64 =
            context["tokens"].as_object().unwrap().values().filter_map(Value::as_u64).sum();
        assert!(sent + 200 <= reported as usize && reported <= 1800, "{sent} {context}");
    }
}
