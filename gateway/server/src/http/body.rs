//! Reads a request's body, within the limits on its size, its time, and all bodies together.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::reply::{Refusal, refusal};
use crate::{MAX_MESSAGE_BYTES, TOO_LARGE};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Up to here the limit on requests is bound enough, so large calls never crowd out ordinary ones.
const SMALL_BYTES: usize = 16 << 10;

pub struct Bodies(Arc<Semaphore>);

impl Bodies {
    pub fn new(max_bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(max_bytes.max(MAX_MESSAGE_BYTES))))
    }

    /// With the room that it takes until that is dropped.
    pub async fn read(
        &self,
        body: Incoming,
    ) -> Result<(Bytes, Option<Arc<OwnedSemaphorePermit>>), Refusal> {
        let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, TOO_LARGE);
        let announced = body.size_hint().exact().unwrap_or(MAX_MESSAGE_BYTES as u64);
        let announced = u32::try_from(announced)
            .ok()
            .filter(|bytes| *bytes as usize <= MAX_MESSAGE_BYTES)
            .ok_or_else(too_large)?;
        let room = (announced as usize > SMALL_BYTES)
            .then(|| Arc::clone(&self.0).try_acquire_many_owned(announced))
            .transpose();
        let mut room = room.map_err(|_| {
            refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "The gateway has too many large requests running. Try again shortly",
            )
        })?;
        let body = match timeout(TIMEOUT, Limited::new(body, MAX_MESSAGE_BYTES).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(error)) => {
                return Err(refusal(
                    StatusCode::BAD_REQUEST,
                    format!("The body was cut off: {error}"),
                ));
            }
            Err(_) => {
                return Err(refusal(
                    StatusCode::REQUEST_TIMEOUT,
                    "The body took over 60 s to arrive",
                ));
            }
        };
        let room = room
            .as_mut()
            .filter(|_| body.len() > SMALL_BYTES)
            .and_then(|room| room.split(body.len()));
        Ok((body, room.map(Arc::new)))
    }
}
