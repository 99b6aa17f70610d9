//! The HTTP headers of MCP, and the values that modern requests mirror into them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderName, HeaderValue};

use crate::json::{self, Object};

pub const PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const RUN: HeaderName = HeaderName::from_static("toolgate-run");

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// Whether a `Content-Type` value names `media_type`, whatever its parameters.
pub fn is_media_type(value: Option<&HeaderValue>, media_type: &str) -> bool {
    let named = value.and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
    named.is_some_and(|named| named.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes()))
}

fn base64_payload(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// A mirrored value: plain where a header can hold it, else in the specification's Base64 form.
pub fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && base64_payload(text).is_none();
    let value = if plain {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", STANDARD.encode(text)))
    };
    // Both forms are printable ASCII, so the fallback is never taken.
    value.unwrap_or(HeaderValue::from_static(""))
}

/// The inverse of [`encode`]. `None` for a value that is not valid in either form.
pub fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let text = value.to_str().ok()?;
    match base64_payload(text) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// An argument that a tool's schema mirrors into a header with `x-mcp-header`.
#[derive(Debug, Clone)]
pub struct ParamHeader {
    pub name: HeaderName,
    /// The chain of property names that leads to the argument.
    path: Vec<String>,
}

impl ParamHeader {
    /// `None` if `suffix` cannot be part of a header's name.
    pub fn new(suffix: &str, path: Vec<String>) -> Option<Self> {
        let name = HeaderName::try_from(format!("mcp-param-{suffix}")).ok()?;
        (!suffix.is_empty()).then_some(Self { name, path })
    }

    /// The header's value for these arguments. `None` if the argument is absent or null.
    pub fn value(&self, arguments: &str) -> Option<HeaderValue> {
        let json = self.argument(arguments)?;
        Some(encode(&json::as_str(json).unwrap_or(json.into())))
    }

    /// Whether `header` matches the argument. Numbers are compared by value.
    pub fn agrees(&self, header: Option<&HeaderValue>, arguments: &str) -> bool {
        let (header, json) = match (header, self.argument(arguments)) {
            (Some(header), Some(json)) => (header, json),
            (header, json) => return header.is_none() && json.is_none(),
        };
        let Some(header) = decode(header) else { return false };
        let number = |text: &str| text.parse::<f64>().ok();
        match json::as_str(json) {
            Some(text) => header == text,
            None => header == json || number(json).is_some_and(|n| number(&header) == Some(n)),
        }
    }

    /// The argument's name, unless it is nested within another.
    pub fn top_level_name(&self) -> Option<&str> {
        if let [name] = &self.path[..] { Some(name) } else { None }
    }

    fn argument<'a>(&self, arguments: &'a str) -> Option<&'a str> {
        self.path.iter().try_fold(arguments, |json, key| Object::parse(json).ok()?.present(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_encoded_as_in_the_specifications_table() {
        let table = [
            ("us-west1", "us-west1"),
            ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
            (" padded ", "=?base64?IHBhZGRlZCA=?="),
            ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
            ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
        ];
        for (text, header) in table {
            assert_eq!(encode(text), header);
            assert_eq!(decode(&encode(text)).unwrap(), text);
        }
    }

    #[test]
    fn integers_agree_by_value_and_null_wants_no_header() {
        let param = ParamHeader::new("N", vec!["a".into(), "n".into()]).unwrap();
        let header = HeaderValue::from_static("42");
        assert!(param.agrees(Some(&header), r#"{"a":{"n":42.0}}"#));
        assert!(!param.agrees(Some(&header), r#"{"a":{"n":43}}"#));
        assert!(!param.agrees(None, r#"{"a":{"n":42}}"#));
        assert!(param.agrees(None, r#"{"a":{"n":null}}"#));
        assert!(!param.agrees(Some(&header), "{}"));
    }
}
