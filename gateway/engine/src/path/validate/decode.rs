//! Models sometimes send all of a call's arguments as one string, or in a Markdown code fence.
//! PHP and Lua write an empty object as a list.

use toolgate_adapter::schema::unwrap_json;
use toolgate_wire::json::{self, Object};

/// The arguments as an object, if they came as an empty list, or as a string that holds an object
/// or nothing. A repeated key is left in, for the caller to refuse.
pub fn whole(arguments: &str, repairs: &mut Vec<String>) -> Option<String> {
    if is_empty_list(arguments) {
        repairs.push("converted the arguments from an empty list".into());
        return Some("{}".into());
    }
    let text = json::as_str(arguments.starts_with('"').then_some(arguments)?)?;
    let (inner, wrapping) = unwrap_json(&text);
    let inner = if inner.is_empty() || is_empty_list(inner) { "{}" } else { inner };
    Object::parse_with_duplicates(inner).ok()?;
    repairs.push(format!("decoded the arguments from {wrapping}"));
    Some(inner.to_owned())
}

fn is_empty_list(json: &str) -> bool {
    json.strip_prefix('[').is_some_and(|rest| rest.trim_ascii() == "]")
}
