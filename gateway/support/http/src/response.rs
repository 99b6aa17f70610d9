//! Reading a response, decoded and within a limit.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use toolgate_adapter::UpstreamError;
use toolgate_core::memory::Claim;

use crate::coding::Decoding;
use crate::with_causes;

/// A response's body without its content codings, whether or not they were asked for.
pub struct Body {
    incoming: Incoming,
    decoding: Option<Decoding>,
}

pub fn decoded(response: http::Response<Incoming>) -> http::Response<Body> {
    let decoding = Decoding::of(response.headers());
    response.map(|incoming| Body { incoming, decoding })
}

/// The wait that `Retry-After` asks for, in seconds or as a date.
pub fn retry_after(head: &http::response::Parts) -> Option<Duration> {
    let text = head.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into())).or_else(until)
}

/// Reads a body to its end, unless it comes to over `limit` bytes.
pub async fn whole(body: &mut Body, limit: usize) -> Result<Vec<u8>, UpstreamError> {
    read_whole(body, limit, None).await
}

/// Like [`whole`], for a call's result. It reads on only when `memory` has room.
pub async fn whole_result(
    body: &mut Body,
    limit: usize,
    memory: &Claim,
) -> Result<Vec<u8>, UpstreamError> {
    read_whole(body, limit, Some(memory)).await
}

async fn read_whole(
    body: &mut Body,
    limit: usize,
    memory: Option<&Claim>,
) -> Result<Vec<u8>, UpstreamError> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(body).await? {
        let announced = if body.decoding.is_some() { 0 } else { body.incoming.size_hint().lower() };
        let announced = usize::try_from(announced).unwrap_or(usize::MAX);
        let total = announced.saturating_add(bytes.len() + chunk.len());
        if total > limit {
            return Err(UpstreamError::too_large(limit));
        }
        if let Some(memory) = memory {
            memory.hold_result(total).await;
        }
        bytes.reserve(announced + chunk.len());
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The next part of a body, which may be empty. `None` at its end.
pub async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, UpstreamError> {
    let Body { incoming, decoding } = body;
    let Some(decoding) = decoding else { return next_frame(incoming).await };
    let corrupt =
        |error| UpstreamError::malformed(format!("its answer cannot be decompressed: {error}"));
    loop {
        if let Some(chunk) = decoding.step().map_err(corrupt)? {
            // One frame can expand for a long time, and other tasks must run meanwhile.
            tokio::task::coop::consume_budget().await;
            return Ok(Some(chunk));
        }
        match next_frame(incoming).await? {
            Some(frame) => decoding.feed(frame),
            None => return decoding.finish().map(|()| None).map_err(corrupt),
        }
    }
}

async fn next_frame(body: &mut Incoming) -> Result<Option<Bytes>, UpstreamError> {
    match body.frame().await {
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(error)) => Err(UpstreamError::unavailable(format!(
            "its answer was cut off: {}",
            with_causes(&error)
        ))),
        None => Ok(None),
    }
}
