//! A legacy MCP server in a few functions, for tests that change how it speaks HTTP.

use crate::support::*;

pub fn message(request: &Received) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

pub fn method(request: &Received) -> String {
    message(request)["method"].as_str().unwrap_or_default().to_owned()
}

pub fn is_call(request: &Received) -> bool {
    method(request) == "tools/call"
}

pub fn calls(service: &Service) -> Vec<Received> {
    service.received().into_iter().filter(is_call).collect()
}

pub fn result(request: &Received, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": message(request)["id"], "result": result })
}

pub fn error(id: &Value, code: i64, words: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": words } })
}

/// It has the tools `read` and `write`, which say "done". `None` for what is no request.
pub fn answer(request: &Received) -> Option<Value> {
    let id = message(request).get("id")?.clone();
    let tools = [tool("read", json!({ "readOnlyHint": true })), tool("write", json!({}))];
    let own = match &*method(request) {
        "initialize" => json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } }),
        "ping" => json!({}),
        "tools/list" => json!({ "tools": tools }),
        "tools/call" => json!({ "content": [{ "type": "text", "text": "done" }] }),
        _ => return Some(error(&id, -32601, "Method not found")),
    };
    Some(result(request, own))
}

/// The server without sessions.
pub fn plain(request: &Received) -> Reply {
    match answer(request) {
        Some(answer) => Reply::json(200, answer),
        None => Reply::new(if request.method == "POST" { 202 } else { 405 }, "", ""),
    }
}
