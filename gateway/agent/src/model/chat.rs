//! One request to `/chat/completions`. It changes nothing, so it is safe to retry.

use std::time::Duration;

use http::StatusCode;
use http::response::Parts;
use serde_json::json;
use tokio::time::{sleep, timeout};
use toolgate_adapter::UpstreamError;
use toolgate_config::{HttpEndpoint, ModelSettings};
use toolgate_core::{Secrets, cpu_bound};
use toolgate_http::{Dialer, once, post, retry_after, whole};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::text::excerpt;

use super::ModelTurn;
use super::completion::{error_message, read_turn};
use crate::context::ModelContext;
use crate::result::{RunStop, StopReason};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// How OpenAI, llama.cpp and vLLM say that a request is too long.
const TOO_LONG: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size", "maximum context length"];

pub async fn complete(
    settings: &ModelSettings,
    context: &ModelContext,
    is_parallel: bool,
    secrets: &Secrets,
) -> Result<ModelTurn, RunStop> {
    let endpoint = settings.endpoint.as_ref().and_then(completions_endpoint);
    let endpoint = endpoint.ok_or_else(|| no_turn("its `url` cannot be used."))?;
    let body = request_body(settings, context, is_parallel);
    let mut pauses = RETRY_PAUSES.into_iter();
    loop {
        let Ok(response) = timeout(settings.timeout, exchange(&endpoint, body.clone())).await
        else {
            let limit = humantime::format_duration(settings.timeout);
            return Err(no_turn(&format!("it took over {limit}.")));
        };
        let attempt = match response {
            Ok((head, text)) => read_response(&head, &text, secrets),
            Err(error) => Err(RequestFailure::Transient { why: error.message, retry_after: None }),
        };
        match attempt {
            Ok(turn) => return Ok(turn),
            Err(RequestFailure::Permanent(stop)) => return Err(stop),
            Err(RequestFailure::Transient { why, retry_after }) => {
                match pauses.next().map(|usual| retry_after.unwrap_or(usual)) {
                    Some(pause) if pause <= MAX_PAUSE => sleep(pause).await,
                    _ => return Err(no_turn(&why)),
                }
            }
        }
    }
}

enum RequestFailure {
    Permanent(RunStop),
    Transient { why: String, retry_after: Option<Duration> },
}

fn no_turn(why: &str) -> RunStop {
    StopReason::ModelRequestFailed.because(format!("The model gave no turn: {why}"))
}

fn read_response(head: &Parts, text: &str, secrets: &Secrets) -> Result<ModelTurn, RequestFailure> {
    let status = head.status;
    let error = error_message(text);
    // A router that has sent its 200 already can report a failure only in the body.
    if status.is_success() && error.is_none() {
        return cpu_bound(text.len(), || read_turn(text)).ok_or_else(|| {
            let text = secrets.redact(text);
            let why = format!("this is no chat completion: {}", excerpt(&text, 300));
            RequestFailure::Permanent(no_turn(&why))
        });
    }
    let error = secrets.redact(error.as_deref().unwrap_or(text));
    let why = format!("it answered {status}: {}", excerpt(&error, 600));
    if TOO_LONG.iter().any(|sign| text.contains(sign)) {
        let message = format!("The model takes less than `context_tokens` says: {why}");
        Err(RequestFailure::Permanent(StopReason::ContextOverflow.because(message)))
    } else if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        Err(RequestFailure::Transient { why, retry_after: retry_after(head) })
    } else {
        Err(RequestFailure::Permanent(no_turn(&why)))
    }
}

/// The configured URL may or may not end in `/chat/completions` already.
fn completions_endpoint(base: &HttpEndpoint) -> Option<HttpEndpoint> {
    let url = &base.url;
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let url = format!("{}://{}{path}/chat/completions{query}", url.scheme_str()?, url.authority()?)
        .parse()
        .ok()?;
    Some(HttpEndpoint { url, ..base.clone() })
}

fn request_body(settings: &ModelSettings, context: &ModelContext, is_parallel: bool) -> String {
    let mut members = settings.options.clone();
    members.insert("model".into(), json!(settings.name));
    if !members.contains_key("max_tokens") {
        members.entry("max_completion_tokens").or_insert(json!(settings.max_output_tokens));
    }
    let mut body = ObjectWriter::default();
    if !context.tools.is_empty() {
        members.entry("parallel_tool_calls").or_insert(json!(is_parallel));
        body.raw("tools", &format!("[{}]", context.tools.join(",")));
    }
    for (key, value) in &members {
        body.raw(key, &value.to_string());
    }
    body.raw("messages", &json!(context.messages).to_string()).finish()
}

async fn exchange(endpoint: &HttpEndpoint, body: String) -> Result<(Parts, String), UpstreamError> {
    let mut request = post("application/json", body);
    request.headers_mut().extend(endpoint.headers.clone());
    let (response, _lease) = once(Dialer::new(endpoint).await?, request).await?;
    let (head, mut body) = response.into_parts();
    Ok((head, String::from_utf8_lossy(&whole(&mut body, MAX_ANSWER_BYTES).await?).into_owned()))
}
