//! Reads the body of a chat completion.
//!
//! A turn without calls ends its run as `completed`, so a turn counts as good only when it says so
//! in words that are known here. Servers add finish reasons of their own, and nearly all of those
//! are failures.

use toolgate_wire::json::{Object, as_array, as_str, pointer};

use super::{ModelTurn, RequestedCall, TurnFailure};
use crate::Usage;

/// Finish reasons of OpenAI, and those that compatible servers pass on from their own APIs.
const ANSWERED: [&str; 7] =
    ["stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"];
const WANTS_CALLS: [&str; 4] = ["tool_calls", "tool_call", "tool_use", "function_call"];
const TRUNCATED: [&str; 5] =
    ["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"];
/// Parts of the `native_finish_reason` of a failure that a router has reported as `stop`.
const NATIVE_FAILURES: [&str; 8] =
    ["error", "malformed", "unexpected", "safety", "recitation", "prohibited", "filter", "refusal"];
/// Types of content that are the model's notes to itself, and no part of its answer.
const REASONING: [&str; 3] = ["thinking", "redacted_thinking", "reasoning"];

#[derive(Default)]
struct MessageContent {
    text: String,
    failure: Option<TurnFailure>,
}

/// The error that a body reports, for the whole request or for its first choice.
pub fn error_message(json: &str) -> Option<String> {
    let body = Object::parse(json).ok()?;
    let is_set = |error: &&str| !["null", "false", "\"\"", "{}"].contains(error);
    let errors = [body.get("error"), pointer(json, "/choices/0/error")];
    let error = errors.into_iter().flatten().find(is_set)?;
    let message = Object::parse(error).ok().and_then(|error| error.string("message"));
    Some(message.or_else(|| as_str(error)).unwrap_or(error.into()).into_owned())
}

/// `None` if `json` is no chat completion.
pub fn read_turn(json: &str) -> Option<ModelTurn> {
    let body = Object::parse(json).ok()?;
    let choice = Object::parse(pointer(json, "/choices/0")?).ok()?;
    // A turn that was filtered may have a finish reason and no message.
    let message = match choice.present("message") {
        Some(message) => Object::parse(message).ok()?,
        None => choice.present("finish_reason").and(Object::parse("{}").ok())?,
    };
    let calls = match message.present("tool_calls") {
        Some(calls) => as_array(calls)?.into_iter().map(read_call).collect::<Option<_>>()?,
        None => Vec::new(),
    };
    let content = read_content(&message)?;

    let reason = finish_reason(&choice);
    let is_among = |known: &[&str]| {
        known.iter().any(|word| reason.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(word)))
    };
    let is_truncated = is_among(&TRUNCATED);
    let wants_calls = is_among(&WANTS_CALLS) || message.present("function_call").is_some();
    let failure = if is_truncated {
        None
    } else if content.failure.is_some() {
        content.failure
    } else if !is_among(&ANSWERED) && !is_among(&WANTS_CALLS) && reason.is_some() {
        reason.map(TurnFailure::FinishReason)
    } else if wants_calls && calls.is_empty() {
        Some(TurnFailure::MissingCalls)
    } else {
        None
    };

    let count = |key| body.object("usage")?.get(key)?.parse().ok();
    let counts = count("prompt_tokens").zip(count("completion_tokens"));
    Some(ModelTurn {
        say: (!content.text.is_empty()).then_some(content.text),
        calls,
        is_truncated,
        failure,
        usage: counts.map(|(input, output)| Usage::of_turn(input, output)),
    })
}

/// The provider's own reason if that tells of a bad turn, and otherwise the standard one.
fn finish_reason(choice: &Object<'_>) -> Option<String> {
    let read = |key| {
        let json = choice.present(key)?;
        let reason = as_str(json).unwrap_or(json.into()).trim().to_owned();
        (!reason.is_empty()).then_some(reason)
    };
    let is_bad = |native: &String| {
        let native = native.to_ascii_lowercase();
        TRUNCATED.contains(&native.as_str())
            || NATIVE_FAILURES.iter().any(|part| native.contains(part))
    };
    read("native_finish_reason").filter(is_bad).or_else(|| read("finish_reason"))
}

/// A message's content is a string, or an array of typed parts.
fn read_content(message: &Object<'_>) -> Option<MessageContent> {
    let mut content = MessageContent::default();
    if let Some(words) = message.string("refusal").filter(|words| !words.trim().is_empty()) {
        content.failure = Some(TurnFailure::Refusal(words.into()));
    }
    let Some(json) = message.present("content") else { return Some(content) };
    for part in as_array(json).unwrap_or_else(|| vec![json]) {
        if let Some(text) = as_str(part) {
            content.text.push_str(&text);
            continue;
        }
        let part = Object::parse(part).ok()?;
        match part.string("type").as_deref().unwrap_or("text") {
            "text" | "output_text" => content.text.push_str(&part.string("text")?),
            "refusal" => {
                content.failure = Some(TurnFailure::Refusal(part.string("refusal")?.into()));
            }
            kind if REASONING.contains(&kind) => {}
            kind => content.failure = Some(TurnFailure::UnknownContent(kind.into())),
        }
    }
    Some(content)
}

fn read_call(json: &str) -> Option<RequestedCall> {
    let call = Object::parse(json).ok()?;
    let function = call.object("function")?;
    // Some servers give an object where the API has its text.
    let arguments = function
        .present("arguments")
        .map(|json| as_str(json).unwrap_or(json.into()))
        .filter(|text| !text.trim().is_empty());
    Some(RequestedCall {
        id: call.string("id").unwrap_or_default().into(),
        name: function.string("name")?.into(),
        arguments: arguments.unwrap_or("{}".into()).into(),
    })
}
