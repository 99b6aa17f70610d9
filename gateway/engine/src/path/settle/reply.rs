//! Puts a failure in the form that its caller's method and protocol version call for.

use toolgate_core::Code;
use toolgate_output::fit_text;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::result::tool_error;
use toolgate_wire::rpc::{
    GATEWAY_ERROR, INVALID_PARAMS, INVALID_REQUEST, MISSING_CAPABILITY, PARSE_ERROR,
    RESOURCE_NOT_FOUND, RpcError,
};
use toolgate_wire::{Era, Method};

use crate::call::{Call, Draft, Failure, Presentation, Reply};
use crate::path::shape::offload;

/// For `CODE:TOOL:call_id=ID`.
const PREFIX_TOKENS: usize = 50;
const MIN_MESSAGE_TOKENS: usize = 100;
const BYTES_PER_TOKEN: usize = 4;

/// The failure's words are taken from the draft, where they are redacted.
pub async fn explain(call: &Call<'_>, draft: &Draft, failure: &Failure) -> Reply {
    let entry = &draft.entry;
    let name = entry.detail.called_as.as_ref().unwrap_or(&entry.tool);
    let upstream_error = match &failure.presentation {
        Presentation::Question(result) => return Reply::Result(result.clone()),
        Presentation::UnknownTool => return Reply::Error(unknown(call, draft, name)),
        Presentation::Error(error) => Some(error),
        Presentation::Message => None,
    };
    let code = match failure.code {
        Some(code) if !call.cancel.is_cancelled() => code,
        _ => return Reply::None,
    };
    let message = message_within_budget(draft).await;
    let text = format!("{}:{name}:call_id={} {message}", code.as_str(), call.id);
    match upstream_error {
        Some(error) => Reply::Error(passed_on(call, code, error, text)),
        None if call.method == Method::CallTool => Reply::Result(tool_error(&text, call.era)),
        None if code == Code::ArgsInvalid => Reply::Error(RpcError::new(INVALID_PARAMS, text)),
        None => Reply::Error(RpcError::new(GATEWAY_ERROR, text)),
    }
}

/// An upstream's words are output like any other. The gateway's own are short, and stay whole.
async fn message_within_budget(draft: &Draft) -> String {
    let message = draft.entry.detail.message.clone().unwrap_or_default();
    let mut budget = draft.shaping.budget;
    budget.tokens = budget.tokens.saturating_sub(PREFIX_TOKENS).max(MIN_MESSAGE_TOKENS);
    budget.bytes = budget.bytes.saturating_sub(BYTES_PER_TOKEN * PREFIX_TOKENS);
    budget.bytes = budget.bytes.max(BYTES_PER_TOKEN * MIN_MESSAGE_TOKENS);
    if budget.fits_by_length(message.len()) || draft.entry.detail.attempts.is_empty() {
        return message;
    }
    offload(move || fit_text(&message, &budget)).await.unwrap_or_else(|shutdown| shutdown.message)
}

/// What a server says of a thing that it does not have.
fn unknown(call: &Call<'_>, draft: &Draft, name: &str) -> RpcError {
    let id = &call.id;
    let what = match call.method {
        Method::ReadResource => {
            return resource_not_found(call, format!("Resource not found (call_id={id})"));
        }
        Method::CallTool if name.is_empty() => {
            draft.entry.detail.message.clone().unwrap_or_default()
        }
        Method::CallTool => format!("Unknown tool: {name}"),
        Method::GetPrompt => format!("Unknown prompt: {name}"),
        Method::Complete => "Unknown prompt or resource template".to_owned(),
        Method::GetTask | Method::UpdateTask | Method::CancelTask => "Unknown task".to_owned(),
    };
    RpcError::new(INVALID_PARAMS, format!("{what} (call_id={id})"))
}

/// A protocol error with the gateway's `text`, and its own code where the caller can act on that.
fn passed_on(call: &Call<'_>, code: Code, error: &RpcError, text: String) -> RpcError {
    let is_failed_read = call.method == Method::ReadResource && code == Code::ToolError;
    match error.code {
        INVALID_PARAMS | RESOURCE_NOT_FOUND if is_failed_read => resource_not_found(call, text),
        // These are about the upstream's own hop, or of another era.
        -32099..=-32000 | PARSE_ERROR | INVALID_REQUEST if error.code != MISSING_CAPABILITY => {
            RpcError::new(GATEWAY_ERROR, text)
        }
        _ => RpcError { message: text, ..error.clone() },
    }
}

fn resource_not_found(call: &Call<'_>, message: String) -> RpcError {
    let code = if call.era == Era::Modern { INVALID_PARAMS } else { RESOURCE_NOT_FOUND };
    let data = ObjectWriter::default().string("uri", &call.secrets().redact(&call.name)).finish();
    RpcError { data: Some(data), ..RpcError::new(code, message) }
}
