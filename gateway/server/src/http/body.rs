//! Reads a request's body, within the limits on its size, its time, and all bodies together.
//!
//! A large body reserves its announced size from a budget before any of it is read, and keeps what
//! it turns out to need for as long as its request holds the reservation.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::{MAX_MESSAGE_BYTES, TOO_LARGE};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Up to this size the limit on requests is bound enough, so large calls never crowd out others.
const SMALL_BYTES: usize = 16 << 10;

/// A large body's share of the budget, which is given back when the last clone is dropped.
pub type BodyReservation = Arc<OwnedSemaphorePermit>;

pub struct BodyReader {
    /// One permit a byte.
    budget: Arc<Semaphore>,
}

pub struct WholeBody {
    pub bytes: Bytes,
    pub reservation: Option<BodyReservation>,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("{TOO_LARGE}")]
    TooLarge,
    #[error("The gateway has too many large requests running. Try again shortly")]
    OverBudget,
    #[error("The body was cut off: {0}")]
    CutOff(Box<dyn Error + Send + Sync>),
    #[error("The body took over 60 s to arrive")]
    TooSlow,
}

impl BodyError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::OverBudget => StatusCode::SERVICE_UNAVAILABLE,
            Self::CutOff(_) => StatusCode::BAD_REQUEST,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
        }
    }
}

impl BodyReader {
    /// Whatever `budget_bytes` is, there is room for one body of the largest size.
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget: Arc::new(Semaphore::new(budget_bytes.max(MAX_MESSAGE_BYTES))) }
    }

    pub async fn read<B>(&self, body: B) -> Result<WholeBody, BodyError>
    where
        B: Body<Data = Bytes, Error: Error + Send + Sync + 'static>,
    {
        let announced = body.size_hint().exact().unwrap_or(MAX_MESSAGE_BYTES as u64);
        let reserved = self.reserve(announced)?;
        let bytes = match timeout(TIMEOUT, Limited::new(body, MAX_MESSAGE_BYTES).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(BodyError::TooLarge),
            Ok(Err(error)) => return Err(BodyError::CutOff(error)),
            Err(_) => return Err(BodyError::TooSlow),
        };
        let needed = match reserved {
            Some(mut reserved) if bytes.len() > SMALL_BYTES => reserved.split(bytes.len()),
            _ => None,
        };
        Ok(WholeBody { bytes, reservation: needed.map(Arc::new) })
    }

    fn reserve(&self, bytes: u64) -> Result<Option<OwnedSemaphorePermit>, BodyError> {
        match u32::try_from(bytes) {
            Ok(bytes) if bytes as usize <= SMALL_BYTES => Ok(None),
            Ok(bytes) if bytes as usize <= MAX_MESSAGE_BYTES => {
                let reserved = Arc::clone(&self.budget).try_acquire_many_owned(bytes);
                reserved.map(Some).map_err(|_| BodyError::OverBudget)
            }
            _ => Err(BodyError::TooLarge),
        }
    }
}
