//! Reading a response, within a limit.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use toolgate_adapter::UpstreamError;

use crate::with_causes;

/// The wait that `Retry-After` asks for, in seconds or as a date.
pub fn retry_after(head: &http::response::Parts) -> Option<Duration> {
    let text = head.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
}

/// Reads a body to its end, unless it is over `limit` bytes.
pub async fn whole(body: &mut Incoming, limit: usize) -> Result<Vec<u8>, UpstreamError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(body).await? {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced.saturating_add(bytes.len() + chunk.len()) > limit {
            return Err(UpstreamError::too_large(limit));
        }
        bytes.reserve(announced + chunk.len());
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub async fn next_chunk(body: &mut Incoming) -> Result<Option<Bytes>, UpstreamError> {
    match body.frame().await {
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(error)) => Err(UpstreamError::unavailable(format!(
            "its answer was cut off: {}",
            with_causes(&error)
        ))),
        None => Ok(None),
    }
}
