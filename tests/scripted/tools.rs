//! Every tool is the same tool. Its arguments say what it does first, and how it then answers.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

use crate::protocol::{Reply, error, raw_member, result};
use crate::{Folder, questions};

pub fn call(folder: &Folder, message: &Value, text: &str, send: &mut dyn FnMut(Value)) -> Reply {
    let (id, params) = (&message["id"], &message["params"]);
    let script = folder.script();
    // What a test has set for this tool stands in for its arguments, where those are under test.
    let set = params["name"].as_str().and_then(|tool| script["answers"].get(tool));
    let fault = &script["fault"];
    let asked = if strikes(folder, fault) { fault } else { set.unwrap_or(&params["arguments"]) };
    let times = asked["times"].as_u64().unwrap_or(1);
    if let Some(note) = asked["progress"].as_str() {
        let token = &params["_meta"]["progressToken"];
        let params = json!({ "progressToken": token, "progress": 1, "message": note });
        for _ in 0..times {
            send(json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params }));
        }
    }
    if let Some(line) = asked["stdout"].as_str() {
        (0..times).for_each(|_| send(line.into()));
    }
    if asked["announce"] == true {
        send(json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" }));
    }
    if let Some(method) = asked["ask"].as_str() {
        send(json!({ "jsonrpc": "2.0", "id": "question", "method": method, "params": {} }));
    }
    if let Some(uri) = asked["updated"].as_str() {
        send(
            json!({ "jsonrpc": "2.0", "method": "notifications/resources/updated", "params": { "uri": uri } }),
        );
    }
    for (level, data) in asked["log"].as_object().into_iter().flatten() {
        send(
            json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": { "level": level, "data": data } }),
        );
    }
    if let Some(words) = asked["stderr"].as_str() {
        (0..times).for_each(|_| eprintln!("{words}"));
    }
    if let Some(bytes) = asked["half_a_line"].as_u64() {
        print!("{}", "x".repeat(bytes as usize));
        folder.record(json!({ "event": "stalled" }));
        folder.wait_for("never");
    }
    if let Some(file) = asked["wait"].as_str() {
        folder.wait_for(file);
    }
    if let Some(status) = asked["exit"].as_i64() {
        std::process::exit(status as i32);
    }

    let say = |text: &str| result(id, json!({ "content": [{ "type": "text", "text": text }] }));
    if asked["questions"].is_object() {
        match questions::put(folder, message, &asked["questions"], send) {
            Ok(answers) => say(&answers.to_string()),
            Err(input_required) => result(id, input_required),
        }
    } else if let Some(raw) = asked["raw"].as_str() {
        result(id, raw)
    } else if let Some(words) = asked["error"].as_str() {
        error(id, -32603, words)
    } else if let Some(status) = asked["status"].as_u64() {
        Reply::Status(
            status as u16,
            asked["retry_after"]
                .as_str()
                .map(|wait| format!("retry-after: {wait}\r\n"))
                .unwrap_or_default(),
            asked["body"].as_str().unwrap_or_default().replace("ID", &id.to_string()),
        )
    } else if let Some(words) = asked["is_error"].as_str() {
        result(id, json!({ "content": [{ "type": "text", "text": words }], "isError": true }))
    } else if let Some(bytes) = asked["bytes"].as_u64() {
        say(&"x".repeat(bytes as usize))
    } else if let Some(count) = asked["objects"].as_u64() {
        let rows = vec![r#"{"a":1}"#; count as usize].join(",");
        result(id, format!(r#"{{"content":[],"structuredContent":{{"rows":[{rows}]}}}}"#))
    } else if asked["env"] == true {
        say(&Value::from_iter(std::env::vars()).to_string())
    } else if asked["count"] == true {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        say(&CALLS.fetch_add(1, Ordering::Relaxed).to_string())
    } else if asked["cwd"] == true {
        say(&std::env::current_dir().unwrap().to_string_lossy())
    } else if asked["hang_up"] == true {
        Reply::HangUp
    } else if asked["silence"] == true {
        Reply::Silence
    } else {
        say(raw_member(text, "params")
            .and_then(|params| raw_member(params, "arguments"))
            .unwrap_or(""))
    }
}

fn strikes(folder: &Folder, fault: &Value) -> bool {
    static DICE: LazyLock<Mutex<fastrand::Rng>> =
        LazyLock::new(|| Mutex::new(fastrand::Rng::with_seed(20)));
    // The journal outlasts a process that the fault ends.
    let calls = || {
        std::fs::read_to_string(folder.0.join("journal")).unwrap().matches("tools/call").count()
            as u64
    };
    match (fault["first"].as_u64(), fault["percent"].as_u64()) {
        (Some(first), _) => calls() <= first,
        (_, Some(percent)) => DICE.lock().unwrap().u64(0..100) < percent,
        _ => fault.is_object(),
    }
}
