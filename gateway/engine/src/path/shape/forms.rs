//! Resources, prompts and completions are shaped in the form of a tool's result, and then turned
//! back. So they need no redaction or budget of their own.

use std::borrow::Borrow;

use toolgate_core::{Code, Stage, cpu_bound};
use toolgate_wire::json::{Object, ObjectWriter, as_array, pointer};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::{Era, Method};

use super::{Shaped, Shaper};
use crate::call::{Call, Failure};

/// These members would mean something in a tool's result, and mean nothing in the others.
const OF_TOOLS: [&str; 3] = ["content", "structuredContent", "isError"];
/// Holds all of a prompt's messages but their content, so that it too is redacted and counted.
const ENVELOPES: &str = "toolgate/messages";
/// What is left of a completion that was over its budget.
const NO_COMPLETIONS: &str = r#"{"values":[],"hasMore":true}"#;

impl Shaper<'_> {
    pub async fn other_form(&mut self, result: String) -> Result<Shaped, Failure> {
        let method = self.call.method;
        let Some(as_tool_result) = cpu_bound(result.len(), || to_tool_result(method, &result))
        else {
            let message = format!("The upstream's answer is no result of `{}`.", method.as_str());
            return Err(Failure::failed(Stage::Shape, Code::OutputInvalid, message));
        };
        drop(result);
        let shaped = self.tool_result(as_tool_result).await?.result;
        let result = cpu_bound(shaped.len(), || from_tool_result(self.call, &shaped));
        Ok(Shaped { result, error: None })
    }
}

/// `None` if `result` lacks what a result of this method must have.
fn to_tool_result(method: Method, result: &str) -> Option<String> {
    let members = Object::parse_valid(result).ok()?;
    let list = match method {
        Method::ReadResource => Some("contents"),
        Method::GetPrompt => Some("messages"),
        _ => None,
    };
    if list.is_some_and(|key| members.get(key).is_none()) {
        return None;
    }
    let mut out = ObjectWriter::default();
    for (key, json) in members.members() {
        match method {
            _ if OF_TOOLS.contains(&key) || key == ENVELOPES => {}
            Method::ReadResource if Some(key) == list => embed_resources(json, &mut out)?,
            Method::GetPrompt if Some(key) == list => split_messages(json, &mut out)?,
            _ => _ = out.raw(key, json),
        }
    }
    Some(out.finish())
}

fn embed_resources(contents: &str, out: &mut ObjectWriter) -> Option<()> {
    let embedded = |resource| format!(r#"{{"type":"resource","resource":{resource}}}"#);
    out.raw("content", &array(as_array(contents)?.into_iter().map(embedded)));
    Some(())
}

fn split_messages(messages: &str, out: &mut ObjectWriter) -> Option<()> {
    let mut contents = Vec::new();
    let mut envelopes = Vec::new();
    for message in as_array(messages)? {
        let message = Object::parse_valid(message).ok()?;
        contents.push(message.get("content")?);
        envelopes.push(message.replacing("content", "0"));
    }
    out.raw("content", &array(contents)).raw(ENVELOPES, &array(envelopes));
    Some(())
}

fn from_tool_result(call: &Call<'_>, shaped: &str) -> String {
    let members = Object::parse_valid(shaped).unwrap_or_default();
    let has_cache_hints = call.method == Method::ReadResource && call.era == Era::Modern;
    let mut out = ObjectWriter::default();
    for (key, json) in members.members() {
        let blocks = || as_array(json).unwrap_or_default().into_iter();
        match (key, call.method) {
            ("content", Method::ReadResource) => {
                out.raw("contents", &array(blocks().map(|block| resource(block, &call.name))))
            }
            ("content", Method::GetPrompt) => {
                let envelopes = members.get(ENVELOPES).and_then(as_array).unwrap_or_default();
                let mut envelopes = envelopes.into_iter();
                out.raw("messages", &array(blocks().map(|block| message(envelopes.next(), block))))
            }
            ("content", Method::Complete) => out.raw("completion", NO_COMPLETIONS),
            ("content" | ENVELOPES, _) => continue,
            ("cacheScope" | "ttlMs", _) if has_cache_hints => continue,
            _ => out.raw(key, json),
        };
    }
    if call.era == Era::Modern && members.get(RESULT_TYPE).is_none() {
        out.string(RESULT_TYPE, COMPLETE);
    }
    if has_cache_hints {
        let lifetime = members.get("ttlMs").filter(|time| time.parse::<u64>().is_ok());
        out.raw("ttlMs", lifetime.unwrap_or("0"));
        // Policy is per principal, so no cache may serve this to another.
        out.string("cacheScope", "private");
    }
    out.finish()
}

/// A block that is no resource is the gateway's notice or preview, and goes under the read's `uri`.
fn resource(block: &str, uri: &str) -> String {
    if let Some(resource) = pointer(block, "/resource") {
        return resource.to_owned();
    }
    let text = pointer(block, "/text").unwrap_or(r#""""#);
    let mut own = ObjectWriter::default();
    own.string("uri", uri).string("mimeType", "text/plain").raw("text", text).finish()
}

/// A prompt that was shortened has lost its envelopes.
fn message(envelope: Option<&str>, block: &str) -> String {
    match envelope.and_then(|envelope| Object::parse_valid(envelope).ok()) {
        Some(envelope) => envelope.replacing("content", block),
        None => ObjectWriter::default().string("role", "user").raw("content", block).finish(),
    }
}

fn array(elements: impl IntoIterator<Item = impl Borrow<str>>) -> String {
    format!("[{}]", Vec::from_iter(elements).join(","))
}
