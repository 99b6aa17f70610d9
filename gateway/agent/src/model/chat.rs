//! One request to `/chat/completions`. It changes nothing, so it is tried again.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;
use tokio::time::{sleep, timeout};
use toolgate_adapter::UpstreamError;
use toolgate_config::{HttpEndpoint, ModelSettings};
use toolgate_core::{Secrets, cpu_bound};
use toolgate_http::{Dialer, once, post, retry_after, whole};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::text::excerpt;

use super::Turn;
use super::completion::{error_message, read_turn};
use crate::context::Context;
use crate::result::{Reason, Stop};

const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// How OpenAI, llama.cpp and vLLM say that a request is too long.
const TOO_LONG: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size", "maximum context length"];

pub async fn complete(
    settings: &ModelSettings,
    context: &Context,
    is_parallel: bool,
    secrets: &Secrets,
) -> Result<Turn, Stop> {
    let failed =
        |why: String| Reason::ModelRequestFailed.because(format!("The model gave no turn: {why}"));
    let endpoint = settings
        .endpoint
        .as_ref()
        .and_then(completions)
        .ok_or_else(|| failed("its `url` cannot be used.".into()))?;
    let (body, mut pauses) = (request(settings, context, is_parallel), PAUSES.into_iter());
    loop {
        let late =
            || failed(format!("it took over {}.", humantime::format_duration(settings.timeout)));
        let (why, asked) = match timeout(settings.timeout, exchange(&endpoint, body.clone()))
            .await
            .map_err(|_| late())?
        {
            Ok((head, text)) => {
                let words = error_message(&text);
                // A router that has sent its 200 already can report a failure only in the body.
                if head.status.is_success() && words.is_none() {
                    return cpu_bound(text.len(), || read_turn(&text)).ok_or_else(|| {
                        failed(format!(
                            "this is no chat completion: {}",
                            excerpt(&secrets.redact(&text), 300)
                        ))
                    });
                }
                let why = format!(
                    "it answered {}: {}",
                    head.status,
                    excerpt(&secrets.redact(words.as_deref().unwrap_or(&text)), 600)
                );
                if TOO_LONG.iter().any(|sign| text.contains(sign)) {
                    return Err(Reason::ContextOverflow.because(format!(
                        "The model takes less than `context_tokens` says: {why}"
                    )));
                } else if !head.status.is_server_error()
                    && head.status != StatusCode::TOO_MANY_REQUESTS
                {
                    return Err(failed(why));
                }
                (why, retry_after(&head))
            }
            Err(error) => (error.message, None),
        };
        let pause =
            pauses.next().map(|usual| asked.unwrap_or(usual)).filter(|pause| *pause <= MAX_PAUSE);
        sleep(pause.ok_or_else(|| failed(why))?).await;
    }
}

fn completions(base: &HttpEndpoint) -> Option<HttpEndpoint> {
    let (url, path) =
        (&base.url, base.url.path().trim_end_matches('/').trim_end_matches("/chat/completions"));
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let url = format!("{}://{}{path}/chat/completions{query}", url.scheme_str()?, url.authority()?)
        .parse()
        .ok()?;
    Some(HttpEndpoint { url, ..base.clone() })
}

fn request(settings: &ModelSettings, context: &Context, is_parallel: bool) -> String {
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
    members.iter().for_each(|(key, value)| _ = body.raw(key, &value.to_string()));
    body.raw("messages", &json!(context.messages).to_string()).finish()
}

async fn exchange(
    endpoint: &HttpEndpoint,
    body: String,
) -> Result<(http::response::Parts, String), UpstreamError> {
    let mut request = post("application/json", body);
    request.headers_mut().extend(endpoint.headers.clone());
    let (response, _lease) = once(Dialer::new(endpoint).await?, request).await?;
    let (head, mut body) = response.into_parts();
    Ok((head, String::from_utf8_lossy(&whole(&mut body, MAX_ANSWER_BYTES).await?).into_owned()))
}
