//! The JSON-RPC envelope. Ids, params and results stay JSON text.

use std::borrow::Cow;

use crate::Version;
use crate::json::{self, JsonError, Object, ObjectWriter};
use crate::lines::EDGE_BYTES;

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// Legacy era only.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
/// Legacy era only.
pub const URL_ELICITATION_REQUIRED: i64 = -32042;
/// The gateway's own refusals and failures, where no tool result can carry them.
pub const GATEWAY_ERROR: i64 = -31000;

/// The id of a response to a message whose own id could not be read.
pub const NO_ID: &str = "null";
/// Ids are echoed and kept as map keys while a request runs.
const MAX_ID_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("error {code}: {message}")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    /// The error's `data`, as JSON text.
    pub data: Option<String>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn missing_capability(needed: crate::ClientCapabilities) -> Self {
        Self {
            data: Some(format!(r#"{{"requiredCapabilities":{}}}"#, needed.to_json())),
            ..Self::new(MISSING_CAPABILITY, "The client lacks a capability that this request needs")
        }
    }

    pub fn unsupported_version(requested: &str) -> Self {
        let supported = Version::ALL.map(Version::as_str);
        let data = serde_json::json!({ "supported": supported, "requested": requested });
        Self {
            data: Some(data.to_string()),
            ..Self::new(UNSUPPORTED_VERSION, "Unsupported protocol version")
        }
    }

    /// Reads a peer's error. One with no readable `message` is kept whole, as the message.
    fn read(json: &str) -> Self {
        let error = Object::parse(json).unwrap_or_default();
        Self {
            code: error.get("code").and_then(|code| code.parse().ok()).unwrap_or(INTERNAL_ERROR),
            message: error.string("message").unwrap_or(json.into()).into_owned(),
            data: error.present("data").map(str::to_owned),
        }
    }
}

#[derive(Debug)]
pub enum Message<'a> {
    Request { id: &'a str, method: Cow<'a, str>, params: Option<&'a str> },
    Notification { method: Cow<'a, str>, params: Option<&'a str> },
    Response { id: &'a str, answer: Result<&'a str, RpcError> },
}

/// Text that is not a JSON-RPC message, and how to tell its sender.
#[derive(Debug)]
pub struct Malformed {
    pub id: String,
    pub error: RpcError,
}

impl Malformed {
    pub fn new(id: &str, code: i64, message: impl Into<String>) -> Self {
        Self { id: id.to_owned(), error: RpcError::new(code, message) }
    }

    pub fn response(&self) -> String {
        error_response(&self.id, &self.error)
    }
}

impl<'a> Message<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Malformed> {
        let envelope = Object::parse_with_duplicates(text).map_err(|error| match error {
            JsonError::Syntax(_) => {
                Malformed::new(NO_ID, PARSE_ERROR, format!("Not JSON: {error}"))
            }
            _ => Malformed::new(NO_ID, INVALID_REQUEST, "A message must be a JSON object"),
        })?;
        let id = envelope.get("id");
        let usable_id = id.filter(|id| is_id(id));
        let invalid = |why: &str| Malformed::new(usable_id.unwrap_or(NO_ID), INVALID_REQUEST, why);
        if let Some(key) = envelope.duplicate() {
            return Err(invalid(&format!("The message has a duplicate key {key:?}")));
        }
        if envelope.string("jsonrpc").as_deref() != Some("2.0") {
            return Err(invalid(r#"A message needs "jsonrpc": "2.0""#));
        }
        let params = envelope.present("params");
        match (envelope.string("method"), id, usable_id) {
            (Some(method), None, _) => Ok(Self::Notification { method, params }),
            (Some(method), _, Some(id)) => Ok(Self::Request { id, method, params }),
            (Some(_), ..) => Err(invalid("An id must be a number or a string of up to 512 bytes")),
            (None, ..) => {
                let answer = match (envelope.present("error"), envelope.get("result")) {
                    (Some(error), _) => Err(RpcError::read(error)),
                    (None, Some(result)) => Ok(result),
                    (None, None) => return Err(invalid("A request needs a method")),
                };
                Ok(Self::Response { id: id.unwrap_or(NO_ID), answer })
            }
        }
    }
}

fn is_id(json: &str) -> bool {
    json.len() <= MAX_ID_BYTES && json.starts_with(|c: char| matches!(c, '"' | '-' | '0'..='9'))
}

/// The messages of a batch (2025-03-26), or `None` if `text` is not one.
pub fn batch(text: &str) -> Option<Vec<&str>> {
    if text.trim_start().starts_with('[') { json::as_array(text) } else { None }
}

/// Recovers the id of a message that is too long or too broken to parse, from its two ends.
///
/// The message's first key besides `jsonrpc` and `id` must be among `kinds`. Serialisers put the id
/// before the payload or after it, where no id inside the payload can be mistaken for it.
pub fn id_from_edges(head: &[u8], tail: &[u8], kinds: &[&str]) -> Option<String> {
    let compact = |bytes: &[u8]| {
        let text: String = String::from_utf8_lossy(bytes).split_whitespace().collect();
        text.replace(r#""jsonrpc":"2.0","#, "").replace(r#","jsonrpc":"2.0""#, "")
    };
    let head = compact(head.get(..EDGE_BYTES).unwrap_or(head));
    let tail = compact(tail.get(tail.len().saturating_sub(EDGE_BYTES)..)?);
    let (id, rest) = match head.strip_prefix(r#"{"id":"#) {
        Some(rest) => rest.split_once(',')?,
        None => {
            let (_, id) = tail.strip_suffix('}')?.rsplit_once(r#","id":"#)?;
            (id, head.strip_prefix('{')?)
        }
    };
    let is_expected = kinds.iter().any(|kind| rest.starts_with(&format!("\"{kind}\":")));
    (is_expected && is_id(id) && json::parse_strict(id).is_ok()).then(|| id.to_owned())
}

fn envelope(payload_bytes: usize) -> ObjectWriter {
    let mut message = ObjectWriter::with_capacity(payload_bytes + 96);
    message.raw("jsonrpc", r#""2.0""#);
    message
}

/// `id` must display as JSON.
pub fn request(id: impl std::fmt::Display, method: &str, params: &str) -> String {
    let id = id.to_string();
    envelope(params.len()).raw("id", &id).string("method", method).raw("params", params).finish()
}

pub fn notification(method: &str, params: &str) -> String {
    envelope(params.len()).string("method", method).raw("params", params).finish()
}

pub fn response(id: &str, result: &str) -> String {
    envelope(result.len()).raw("id", id).raw("result", result).finish()
}

pub fn error_response(id: &str, error: &RpcError) -> String {
    let mut body = ObjectWriter::default();
    body.raw("code", &error.code.to_string()).string("message", &error.message);
    if let Some(data) = &error.data {
        body.raw("data", data);
    }
    envelope(0).raw("id", id).raw("error", &body.finish()).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_carries_the_id_when_one_can_be_read() {
        let cases = [
            ("{", NO_ID, PARSE_ERROR),
            ("7", NO_ID, INVALID_REQUEST),
            (r#"{"id":1,"method":"ping"}"#, "1", INVALID_REQUEST),
            (
                r#"{"jsonrpc":"2.0","id":"a","method":"ping","method":"x"}"#,
                r#""a""#,
                INVALID_REQUEST,
            ),
            (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, NO_ID, INVALID_REQUEST),
            (r#"{"jsonrpc":"2.0","id":2,"method":3}"#, "2", INVALID_REQUEST),
        ];
        for (text, id, code) in cases {
            let refusal = Message::parse(text).unwrap_err();
            assert_eq!((refusal.id.as_str(), refusal.error.code), (id, code), "{text}");
        }
    }

    #[test]
    fn only_a_messages_own_id_is_taken_from_its_edges() {
        let id = |text: &str| id_from_edges(text.as_bytes(), text.as_bytes(), &["result"]);
        assert_eq!(id(r#"{"jsonrpc": "2.0", "id": 7, "result": {"n": NaN}}"#).unwrap(), "7");
        assert_eq!(id(r#"{"result":{"id":1,"n":NaN},"jsonrpc":"2.0","id":8}"#).unwrap(), "8");
        assert_eq!(id(r#"{"result":{"n":NaN},"id":"a","jsonrpc":"2.0"}"#).unwrap(), r#""a""#);
        assert_eq!(id(r#"{"result":{"n":NaN,"id":1}}"#), None);
        assert_eq!(id(r#"{"id":3,"level":"info"}"#), None);
        assert_eq!(id(r#"{"level":"info","id":3}"#), None);
    }

    #[test]
    fn a_null_error_beside_a_result_is_a_result() {
        let message = Message::parse(r#"{"jsonrpc":"2.0","id":1,"error":null,"result":{}}"#);
        assert!(matches!(message, Ok(Message::Response { id: "1", answer: Ok("{}") })));
    }
}
