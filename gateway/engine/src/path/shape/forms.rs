//! Resources, prompts and completions are shaped in the form of a tool's result, and then turned back.

use toolgate_catalog::Tool;
use toolgate_core::cpu_bound;
use toolgate_wire::json::{Object, ObjectWriter, as_array, pointer};
use toolgate_wire::result::{COMPLETE, RESULT_TYPE};
use toolgate_wire::{Era, Method};

use super::{Shaped, links, shape_as_tool};
use crate::failure::{Code, Ends, Failure, Stage};
use crate::path::Call;
use crate::path::dispatch::Answer;

/// They would mean something in a tool's result, and mean nothing in these.
const OF_TOOLS: [&str; 3] = ["content", "structuredContent", "isError"];
/// Holds all of the messages but their content, so that it too is redacted and counted.
const ENVELOPES: &str = "toolgate/messages";

pub async fn shape(
    call: &mut Call<'_>,
    Answer { result, tool }: Answer,
) -> Result<Shaped, Failure> {
    let method = call.params.method;
    let form = cpu_bound(result.len(), || into_form(method, &result)).ok_or_else(|| {
        let message = format!("The upstream's answer is no result of `{}`.", method.as_str());
        Stage::Shape.fails(Code::OutputInvalid, message)
    })?;
    drop(result);
    let shaped = shape_as_tool(call, Answer { result: form, tool }).await?.result;
    Ok(Shaped { result: cpu_bound(shaped.len(), || out_of_form(call, &shaped)), error: None })
}

/// The page of a pinned tool's MCP App is for the host to show, and no use in part.
pub fn is_app(call: &Call<'_>, tool: &Tool) -> bool {
    links::requested_uri(call).is_some_and(|uri| {
        let snapshot = call.engine.snapshot();
        snapshot
            .config
            .index_of(&tool.policy.tool.namespace)
            .is_some_and(|own| snapshot.catalog.resources.is_app(own, &uri))
    })
}

fn array(elements: impl IntoIterator<Item = impl std::borrow::Borrow<str>>) -> String {
    format!("[{}]", Vec::from_iter(elements).join(","))
}

fn into_form(method: Method, result: &str) -> Option<String> {
    let (members, mut form) = (Object::parse_valid(result).ok()?, ObjectWriter::default());
    let list = match method {
        Method::ReadResource => members.get("contents").map(|_| "contents")?,
        Method::GetPrompt => members.get("messages").map(|_| "messages")?,
        _ => "",
    };
    for (key, json) in
        members.members().filter(|(key, _)| !OF_TOOLS.contains(key) && *key != ENVELOPES)
    {
        match key {
            "contents" if key == list => {
                let embedded = |resource| format!(r#"{{"type":"resource","resource":{resource}}}"#);
                form.raw("content", &array(as_array(json)?.into_iter().map(embedded)))
            }
            "messages" if key == list => {
                let messages: Vec<_> = as_array(json)?
                    .into_iter()
                    .map(|message| Object::parse_valid(message).ok())
                    .collect::<Option<_>>()?;
                let content: Vec<_> =
                    messages.iter().map(|message| message.get("content")).collect::<Option<_>>()?;
                form.raw("content", &array(content)).raw(
                    ENVELOPES,
                    &array(messages.iter().map(|message| message.replacing("content", "0"))),
                )
            }
            _ => form.raw(key, json),
        };
    }
    Some(form.finish())
}

fn out_of_form(call: &Call<'_>, form: &str) -> String {
    let (members, method, mut out) = (
        Object::parse_valid(form).unwrap_or_default(),
        call.params.method,
        ObjectWriter::default(),
    );
    let has_hints = method == Method::ReadResource && call.era == Era::Modern;
    for (key, json) in members.members() {
        let blocks = || as_array(json).unwrap_or_default().into_iter();
        match (key, method) {
            ("content", Method::ReadResource) => out
                .raw("contents", &array(blocks().map(|block| resource(block, &call.params.name)))),
            ("content", Method::GetPrompt) => {
                let mut envelopes =
                    members.get(ENVELOPES).and_then(as_array).unwrap_or_default().into_iter();
                out.raw("messages", &array(blocks().map(|block| message(envelopes.next(), block))))
            }
            // It was over its budget.
            ("content", Method::Complete) => {
                out.raw("completion", r#"{"values":[],"hasMore":true}"#)
            }
            ("content" | ENVELOPES, _) => continue,
            ("cacheScope" | "ttlMs", _) if has_hints => continue,
            _ => out.raw(key, json),
        };
    }
    if call.era == Era::Modern && members.get(RESULT_TYPE).is_none() {
        out.string(RESULT_TYPE, COMPLETE);
    }
    if has_hints {
        // Policy is per principal, so no cache may serve it to another.
        out.raw(
            "ttlMs",
            members.get("ttlMs").filter(|time| time.parse::<u64>().is_ok()).unwrap_or("0"),
        )
        .string("cacheScope", "private");
    }
    out.finish()
}

/// A block that is no resource is the gateway's notice or preview.
fn resource(block: &str, uri: &str) -> String {
    pointer(block, "/resource").map_or_else(
        || {
            ObjectWriter::default()
                .string("uri", uri)
                .string("mimeType", "text/plain")
                .raw("text", pointer(block, "/text").unwrap_or(r#""""#))
                .finish()
        },
        str::to_owned,
    )
}

/// A prompt that was shortened has lost its envelopes.
fn message(envelope: Option<&str>, block: &str) -> String {
    match envelope.and_then(|envelope| Object::parse_valid(envelope).ok()) {
        Some(envelope) => envelope.replacing("content", block),
        None => ObjectWriter::default().string("role", "user").raw("content", block).finish(),
    }
}
