//! Models sometimes send all of a call's arguments as one string, or in a Markdown code fence.

use toolgate_adapter::schema::unwrap_json;
use toolgate_wire::json::{self, Object};

/// The arguments as an object, if they came as a string that holds one or is blank. A repeated key
/// is left in, for the caller to refuse.
pub fn whole(arguments: &str, repairs: &mut Vec<String>) -> Option<String> {
    let text = json::as_str(arguments.starts_with('"').then_some(arguments)?)?;
    let (inner, wrapping) = unwrap_json(&text);
    let inner = if inner.is_empty() { "{}" } else { inner };
    Object::parse_with_duplicates(inner).ok()?;
    repairs.push(format!("decoded the arguments from {wrapping}"));
    Some(inner.to_owned())
}
