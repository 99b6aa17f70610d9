//! What both transports answer.

use std::collections::HashMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Folder, tools};

pub enum Reply {
    /// JSON text.
    Message(String),
    Silence,
    /// Over HTTP only: a status, further header lines, and its body.
    Status(u16, String, String),
    /// Over HTTP only: closes the connection.
    HangUp,
}

pub fn result(id: &Value, result: impl std::fmt::Display) -> Reply {
    Reply::Message(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#))
}

pub fn error(id: &Value, code: i32, message: &str) -> Reply {
    let error =
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } });
    Reply::Message(error.to_string())
}

/// One member of a JSON object, exactly as it was written.
pub fn raw_member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let members: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    members.get(key).copied().map(RawValue::get)
}

/// `send` takes the messages that come before the reply.
pub fn handle(folder: &Folder, text: &str, send: &mut dyn FnMut(Value)) -> Reply {
    let (message, script): (Value, _) = (serde_json::from_str(text).unwrap(), folder.script());
    let (id, params) = (&message["id"], &message["params"]);
    let Some(method) = message["method"].as_str().filter(|_| !id.is_null()) else {
        return Reply::Silence;
    };
    let is_modern = script["modern"] == true;
    if is_modern != (params["_meta"]["io.modelcontextprotocol/protocolVersion"] == "2026-07-28") {
        return match script["probe"].as_str() {
            Some("silent") => Reply::Silence,
            Some("exit") => std::process::exit(1),
            _ if is_modern => error(id, -32022, "only 2026-07-28 is spoken here"),
            _ => error(id, -32601, "Method not found"),
        };
    }
    let mut about = json!({ "capabilities": { "tools": { "listChanged": !script["subscription"].is_null() } } });
    if !script["prompts"].is_null() {
        about["capabilities"]["prompts"] = json!({});
    }
    if !script["resources"].is_null() {
        about["capabilities"]["resources"] = json!({ "subscribe": true });
    }
    about["capabilities"]["logging"] = json!({});
    match &script["results"][method] {
        Value::String(raw) => return result(id, raw),
        Value::Number(code) => return error(id, code.as_i64().unwrap() as i32, "its own words"),
        _ => {}
    }
    if !script["instructions"].is_null() {
        about["instructions"] = script["instructions"].clone();
    }
    match method {
        "server/discover" => {
            about["supportedVersions"] = json!(["2026-07-28"]);
            result(id, about)
        }
        "initialize" => {
            about["protocolVersion"] = params["protocolVersion"].clone();
            result(id, about)
        }
        "prompts/list" if script["prompts"] == "broken" => error(id, -32603, "no prompts today"),
        "prompts/list" => result(id, json!({ "prompts": script["prompts"] })),
        "prompts/get" => result(
            id,
            json!({ "messages": [{ "role": "assistant", "content": { "type": "text", "text": params["name"] } }] }),
        ),
        "resources/list" => result(id, json!({ "resources": script["resources"] })),
        "resources/templates/list" => result(
            id,
            json!({ "resourceTemplates": script["templates"].as_array().unwrap_or(&Vec::new()) }),
        ),
        "resources/read" => {
            let text = format!(
                "{} {}",
                script["name"].as_str().unwrap_or_default(),
                params["uri"].as_str().unwrap()
            );
            result(id, json!({ "contents": [{ "uri": params["uri"], "text": text }] }))
        }
        "completion/complete" => {
            result(id, json!({ "completion": { "values": [params["ref"].to_string()] } }))
        }
        "ping"
        | "logging/setLevel"
        | "resources/subscribe"
        | "resources/unsubscribe"
        | "tasks/update"
        | "tasks/cancel" => result(id, "{}"),
        "subscriptions/listen" if !script["subscription"].is_null() => {
            folder.hold_subscription(|message| {
                send(message);
                true
            });
            result(id, "{}")
        }
        "tools/list" if script["unlistable"] == true => error(id, -32603, "not now"),
        "tools/list" => result(id, page(&script, params["cursor"].as_str())),
        "tools/call" => tools::call(folder, &message, text, send),
        _ => error(id, -32601, "Method not found"),
    }
}

fn page(script: &Value, cursor: Option<&str>) -> String {
    let all = script["tools"].as_array().unwrap();
    let start: usize = cursor.map_or(0, |cursor| cursor.parse().unwrap());
    if script["endless"] == true {
        let tool = json!({ "name": format!("tool_{start}"), "inputSchema": { "type": "object" } });
        return json!({ "tools": [tool], "nextCursor": (start + 1).to_string() }).to_string();
    }
    let end =
        script["page"].as_u64().map_or(all.len(), |size| all.len().min(start + size as usize));
    let text = |tool: &Value| tool.as_str().map_or_else(|| tool.to_string(), str::to_owned);
    let tools: Vec<_> = all[start..end].iter().map(text).collect();
    let next = (end < all.len()).then_some(end);
    let next = next.map(|next| format!(r#","nextCursor":"{next}""#)).unwrap_or_default();
    format!(r#"{{"tools":[{}]{next}}}"#, tools.join(","))
}
