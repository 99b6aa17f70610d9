//! A model API whose every turn the test decides. It speaks Anthropic's, OpenAI's and Google's
//! streams.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(120);
const LAST_WORDS: &str = "Done.";

/// A tool's name, and its arguments.
type Call = (String, Value);

pub struct Model {
    service: Service,
    requests: mpsc::Receiver<Value>,
    calls: mpsc::SyncSender<Option<Call>>,
}

impl Model {
    pub fn new() -> Self {
        let ((request, requests), (calls, next_call)) =
            (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let next_call = Mutex::new(next_call);
        let service = Service::new(move |received| {
            let body: Value = serde_json::from_slice(&received.body).unwrap_or_default();
            // Agents also ask for titles, models and token counts.
            let is_streamed = body["stream"] == true || received.target.contains(":stream");
            let is_turn = is_streamed && body["tools"].get(0).is_some();
            let history = body["messages"].as_array().or(body["input"].as_array());
            let id = format!("call_{}", history.map_or(0, Vec::len));
            if !is_turn || request.send(body).is_err() {
                return Reply::json(404, "{}");
            }
            let Ok(call) = next_call.lock().unwrap().recv() else {
                return Reply::json(404, "{}");
            };
            let stream = match &received.target {
                target if target.contains("/messages") => anthropic(&id, call),
                target if target.contains("/responses") => openai_responses(&id, call),
                target if target.contains(":stream") => gemini(call),
                _ => openai_chat(&id, call),
            };
            Reply::new(200, "text/event-stream", stream)
        });
        Self { service, requests, calls }
    }

    pub fn url(&self) -> &str {
        &self.service.url
    }

    /// The agent's next request, which waits for [`Self::call`].
    pub fn turn(&self) -> Option<Value> {
        self.requests.recv_timeout(PATIENCE).ok()
    }

    pub fn call(&self, tool: String, arguments: Value) {
        self.calls.send(Some((tool, arguments))).unwrap();
    }

    /// Answers with words, which ends the agent's turn.
    pub fn finish(&self) {
        self.calls.send(None).unwrap();
    }
}

/// The text of the newest tool result in a request.
pub fn last_result(request: &Value) -> String {
    if let Some(items) = request["input"].as_array() {
        return items.iter().rev().find_map(|item| item.get("output")).unwrap().to_string();
    }
    if let Some(contents) = request["contents"].as_array() {
        return contents.last().unwrap()["parts"].to_string();
    }
    let messages = request["messages"].as_array().unwrap().iter();
    let blocks = messages
        .flat_map(|message| message["content"].as_array().into_iter().flatten().chain([message]));
    let mut results =
        blocks.filter(|block| block["role"] == "tool" || block["type"] == "tool_result");
    match &results.next_back().unwrap()["content"] {
        Value::Array(parts) => {
            Vec::from_iter(parts.iter().filter_map(|part| part["text"].as_str())).join("\n")
        }
        text => text.as_str().unwrap().to_owned(),
    }
}

fn named_events(events: &[Value]) -> String {
    let write =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    events.iter().map(write).collect()
}

fn anthropic(id: &str, call: Option<Call>) -> String {
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "scripted",
        "content": [], "usage": usage,
    });
    let (block, delta, stop_reason) = match call {
        Some((name, arguments)) => (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": arguments.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": LAST_WORDS }),
            "end_turn",
        ),
    };
    named_events(&[
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}

fn openai_chat(id: &str, call: Option<Call>) -> String {
    let (name, arguments) = call.expect("Cline ends its run by a call");
    let function = json!({ "name": name, "arguments": arguments.to_string() });
    let call = json!({ "index": 0, "id": id, "type": "function", "function": function });
    let choices = [
        json!({ "index": 0, "delta": { "role": "assistant", "tool_calls": [call] } }),
        json!({ "index": 0, "delta": {}, "finish_reason": "tool_calls" }),
    ];
    let chunk = |choice| {
        json!({
            "id": id, "object": "chat.completion.chunk", "model": "scripted", "choices": [choice],
        })
    };
    choices.map(|choice| format!("data: {}\n\n", chunk(choice))).concat() + "data: [DONE]\n\n"
}

/// A tool in a namespace is named `NAMESPACE.TOOL`.
fn openai_responses(id: &str, call: Option<Call>) -> String {
    let item = match call {
        Some((name, arguments)) => {
            let (namespace, name) =
                name.split_once('.').map_or((None, &*name), |(a, b)| (Some(a), b));
            json!({
                "type": "function_call", "call_id": id, "namespace": namespace, "name": name,
                "arguments": arguments.to_string(),
            })
        }
        None => {
            let content = json!([{ "type": "output_text", "text": LAST_WORDS }]);
            json!({ "type": "message", "role": "assistant", "content": content })
        }
    };
    named_events(&[
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id } }),
    ])
}

fn gemini(call: Option<Call>) -> String {
    let part = match call {
        Some((name, arguments)) => json!({ "functionCall": { "name": name, "args": arguments } }),
        None => json!({ "text": LAST_WORDS }),
    };
    let candidate =
        json!({ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" });
    format!("data: {}\n\n", json!({ "candidates": [candidate] }))
}
