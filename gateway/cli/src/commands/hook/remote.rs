//! Hands a hook's event to a shared gateway, for clients that have no HTTP hooks of their own.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::Value;
use toolgate_config::HttpEndpoint;
use toolgate_hooks::Answer;
use toolgate_http::{Dialer, once, post, whole};
use toolgate_server::hooks::{HOME_HEADER, PROJECT_HEADER};
use toolgate_wire::headers::JSON;
use url::Url;

use super::socket::Request;
use super::{HookError, MAX_EVENT_BYTES};
use crate::process::block_on;

const KEY_VARIABLE: &str = "TOOLGATE_KEY";

pub fn ask(
    base: &Url,
    ca_file: Option<PathBuf>,
    request: &Request,
    event: &str,
) -> Result<Answer, HookError> {
    // People have the URL of the MCP endpoint at hand.
    let base = base.as_str().trim_end_matches('/').trim_end_matches("/mcp");
    let url = format!("{base}/hooks/{}", request.client).parse();
    let url = url.map_err(|_| HookError::Remote("--url is no HTTP address".into()))?;
    let endpoint = HttpEndpoint { url, headers: HeaderMap::new(), ca_file };
    let mut outgoing = post(JSON, event.to_owned());
    outgoing.headers_mut().extend(headers_for(request)?);
    let exchange = async {
        let dialer = Dialer::new(&endpoint).await?;
        let (mut response, _lease) = once(dialer, outgoing).await?;
        Ok((response.status(), whole(response.body_mut(), MAX_EVENT_BYTES).await?))
    };
    let exchanged: Result<_, toolgate_adapter::UpstreamError> =
        block_on(async { Ok(exchange.await) })?;
    let (status, body) = exchanged.map_err(|error| HookError::Remote(error.message))?;
    let json = serde_json::from_slice::<Value>(&body).ok();
    match status {
        // A proxy's own page must not pass for no objection.
        StatusCode::OK if body.is_empty() || json.as_ref().is_some_and(Value::is_object) => {
            Ok(Answer { stdout: String::from_utf8_lossy(&body).into_owned(), ..Answer::default() })
        }
        StatusCode::UNAUTHORIZED => {
            Err(HookError::Remote(format!("it needs a valid key or token in {KEY_VARIABLE}")))
        }
        status => {
            let words = json.as_ref().and_then(|json| json.get("error")?.as_str());
            let words = words.unwrap_or("that is no gateway's answer");
            Err(HookError::Remote(format!("it answered {status}: {words}")))
        }
    }
}

fn headers_for(request: &Request) -> Result<HeaderMap, HookError> {
    let mut headers = HeaderMap::new();
    if let Ok(key) = std::env::var(KEY_VARIABLE) {
        let value = HeaderValue::try_from(format!("Bearer {}", key.trim()));
        let unfit = |_| HookError::Remote(format!("{KEY_VARIABLE} holds a control character"));
        headers.insert(AUTHORIZATION, value.map_err(unfit)?);
    }
    for (name, folder) in [(HOME_HEADER, &request.home), (PROJECT_HEADER, &request.project)] {
        // A folder whose name fits no header is left for the event to tell.
        let value =
            folder.as_ref().map(|path| HeaderValue::from_bytes(path.as_os_str().as_bytes()));
        if let Some(Ok(value)) = value {
            headers.insert(HeaderName::from_static(name), value);
        }
    }
    Ok(headers)
}
