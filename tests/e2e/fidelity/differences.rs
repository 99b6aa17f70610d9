//! The ways in which the gateway may differ from a server in the differential test.

use crate::support::*;

/// A list without what the gateway may change in it. That is applied to both sides.
pub fn comparable(list: &Value) -> Value {
    let Some(items) = list.as_array() else { return list.clone() };
    // The gateway lists in an order of its own, as its pins have none.
    let by_name = |item: &Value| (item["name"].as_str().unwrap().to_owned(), item.clone());
    let comparable = Value::from_iter(items.iter().map(by_name));
    assert_eq!(comparable.as_object().unwrap().len(), items.len(), "a name is listed twice");
    comparable
}

/// Whether the gateway's answer departs from the server's in just the way that a step names. In
/// each of these the call fails both ways.
pub fn is_as_named(how: &str, own: &Value, given: &Value) -> bool {
    let has_failed = own["result"]["isError"] == true || own["error"].is_object();
    let words = given["result"]["content"][0]["text"].as_str().unwrap_or_default();
    has_failed
        && match how {
            // Arguments that break the tool's schema are refused in the gateway's words.
            "refused" => given["result"]["isError"] == true && words.starts_with("args_invalid:"),
            // A tool that is not listed gets the protocol's error, whatever the server's habit.
            "unknown" => given["error"]["code"] == -32602,
            // A failed read of a resource names the call, before the server's words.
            "error-with-call-id" => given["error"]["message"].as_str().is_some_and(|message| {
                message.contains("call_id=") && message.contains(own_words(own))
            }),
            _ => panic!("no difference is named {how}"),
        }
}

/// The message of a JSON-RPC error, without what the client has put before it.
fn own_words(answer: &Value) -> &str {
    answer["error"]["message"].as_str().unwrap().split_once(": ").unwrap().1
}
