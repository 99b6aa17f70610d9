//! Puts questions to the client in the way of the server's era.

use serde_json::{Value, json};

use crate::Folder;

const STATE: &str = "the server's own state";

/// The answers by key, each a `result` or an `error`; or the result that asks for them.
pub fn put(
    folder: &Folder,
    call: &Value,
    questions: &Value,
    send: &mut dyn FnMut(Value),
) -> Result<Value, Value> {
    let (params, all) = (&call["params"], questions.as_object().unwrap());
    if folder.script()["modern"] == true {
        if params["requestState"] != STATE {
            return Err(
                json!({ "resultType": "input_required", "inputRequests": questions, "requestState": STATE }),
            );
        }
        return Ok(all
            .keys()
            .map(|key| (key, json!({ "result": params["inputResponses"][key] })))
            .collect());
    }
    let id = |key: &str| format!("{}-{key}-{}", call["id"], params["arguments"]["n"]);
    for (key, question) in all {
        send(
            json!({ "jsonrpc": "2.0", "id": id(key), "method": question["method"], "params": question["params"] }),
        );
    }
    Ok(all.keys().map(|key| (key, answer_to(folder, &id(key)))).collect())
}

/// Another thread reads it, and leaves it in the journal.
fn answer_to(folder: &Folder, id: &str) -> Value {
    loop {
        let journal = std::fs::read_to_string(folder.0.join("journal")).unwrap();
        let message = |line| {
            serde_json::from_str::<Value>(
                serde_json::from_str::<Value>(line).ok()?["message"].as_str()?,
            )
            .ok()
        };
        if let Some(Value::Object(answer)) =
            journal.lines().filter_map(message).find(|message| message["id"] == id)
        {
            return answer
                .into_iter()
                .filter(|(key, _)| key == "result" || key == "error")
                .collect();
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
