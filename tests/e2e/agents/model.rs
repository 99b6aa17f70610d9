//! A model API whose every turn the test decides. It speaks Anthropic's and OpenAI's streams.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Model {
    service: Service,
    requests: mpsc::Receiver<Value>,
    calls: mpsc::SyncSender<(String, Value)>,
}

impl Model {
    pub fn new() -> Self {
        let ((request, requests), (calls, next_call)) =
            (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let next_call = Mutex::new(next_call);
        let service = Service::new(move |received| {
            let body: Value = serde_json::from_slice(&received.body).unwrap_or_default();
            // Agents also ask for titles, models and token counts.
            let is_turn = body["stream"] == true && body["tools"].get(0).is_some();
            let id = format!("call_{}", body["messages"].as_array().map_or(0, Vec::len));
            if !is_turn || request.send(body).is_err() {
                return Reply::json(404, "{}");
            }
            let Ok((name, arguments)) = next_call.lock().unwrap().recv() else {
                return Reply::json(404, "{}");
            };
            let (name, arguments): (String, Value) = (name, arguments);
            let write = if received.target.contains("/messages") { anthropic } else { openai };
            Reply::new(200, "text/event-stream", write(&id, &name, &arguments.to_string()))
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
        self.calls.send((tool, arguments)).unwrap();
    }
}

/// The text of the newest tool result in a request.
pub fn last_result(request: &Value) -> String {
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

fn anthropic(id: &str, name: &str, arguments: &str) -> String {
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({ "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "tool_use", "id": id, "name": name, "input": {} } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "input_json_delta", "partial_json": arguments } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    events
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()))
        .concat()
}

fn openai(id: &str, name: &str, arguments: &str) -> String {
    let call = json!({ "index": 0, "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
    let choices = [
        json!({ "index": 0, "delta": { "role": "assistant", "tool_calls": [call] } }),
        json!({ "index": 0, "delta": {}, "finish_reason": "tool_calls" }),
    ];
    let chunk = |choice| json!({ "id": id, "object": "chat.completion.chunk", "model": "scripted", "choices": [choice] });
    choices.map(|choice| format!("data: {}\n\n", chunk(choice))).concat() + "data: [DONE]\n\n"
}
