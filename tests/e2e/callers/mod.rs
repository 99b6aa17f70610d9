//! Upstreams that are told who is calling, or that take an account of each caller's.

mod accounts;
mod entries;
mod names;
mod signed;

use crate::support::*;

const ENCRYPTION_KEY: &str = "store.encryption_key = 'the-first-key-of-these-tests-0123456789'";

/// A modern MCP server with the tool `who`, which answers with the request's `header`.
fn echo_header(request: &Received, header: &str) -> Reply {
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let result = json!({
        "supportedVersions": ["2026-07-28"],
        "instructions": format!("You are {}.", request.header("x-name")),
        "tools": [tool("who", json!({}))],
        "content": [{ "type": "text", "text": request.header(header) }],
    });
    Reply::json(200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

/// The namespace `api`, whose one operation `who` is at `service`.
fn service_at(d: &Deployment, service: &Service, settings: &str) {
    let parameters = json!([{ "name": "X-User", "in": "header", "schema": {} }]);
    let operation = json!({ "operationId": "who", "parameters": parameters });
    d.api(&description(json!({ "/who": { "get": operation } })), &service.url, settings);
}

/// The namespace `remote`, at `service`.
fn server_at(d: &Deployment, service: &Service, settings: &str) {
    d.namespace("remote", format!("{TRUSTED}\nmcp.url = '{}/mcp'\n{settings}", service.url));
}

fn call_as(gateway: &Gateway, credential: &str, tool: &str) -> Value {
    gateway.modern().with_key(credential).call(tool, json!({}))
}

/// A variable of the scripted child that serves `credential`'s calls to the namespace `child`.
fn variable_of_child(gateway: &Gateway, credential: &str, name: &str) -> Value {
    let response =
        gateway.modern().with_key(credential).call("child__read", json!({ "env": true }));
    let all: Value = serde_json::from_str(text(&response)).unwrap_or_else(|_| panic!("{response}"));
    all[name].clone()
}
