//! Reads a request's body, within the limits on its size, its time, and all bodies together.
//!
//! A large body reserves its announced size from `limits.bodies` before any of it is read, and keeps
//! what it turns out to need for as long as its request holds the reservation. It is read only as
//! fast as there is memory for it.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::timeout;
use toolgate_core::memory::{Claim, NoMemory};
use toolgate_core::{Holder, Pool, Share};

use crate::{MAX_MESSAGE_BYTES, SMALL_MESSAGE_BYTES, TOO_LARGE};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A large body's share of the budget, which is given back when the last clone is dropped.
pub type BodyReservation = Arc<Share>;

pub struct BodyReader {
    /// In bytes.
    budget: Pool,
}

pub struct WholeBody {
    pub bytes: Bytes,
    pub reservation: Option<BodyReservation>,
    pub memory: Claim,
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("{TOO_LARGE}")]
    TooLarge,
    #[error("The gateway has too many large requests running. Try again shortly")]
    OverBudget,
    #[error(transparent)]
    NoMemory(#[from] NoMemory),
    #[error("The body was cut off: {0}")]
    CutOff(Box<dyn Error + Send + Sync>),
    #[error("The body took over 60 s to arrive")]
    TooSlow,
}

impl BodyError {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::OverBudget | Self::NoMemory(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::CutOff(_) => StatusCode::BAD_REQUEST,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
        }
    }
}

impl BodyReader {
    /// Whatever `budget_bytes` is, there is room for one body of the largest size.
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget: Pool::new(budget_bytes.max(MAX_MESSAGE_BYTES)) }
    }

    pub async fn read<B>(&self, body: B, holder: Holder) -> Result<WholeBody, BodyError>
    where
        B: Body<Data = Bytes, Error: Error + Send + Sync + 'static> + Unpin,
    {
        let announced = body.size_hint().exact().unwrap_or(MAX_MESSAGE_BYTES as u64);
        let mut reserved = self.reserve(announced, &holder)?;
        let memory = Claim::new(holder);
        let bytes = timeout(TIMEOUT, collect(body, &memory)).await;
        let bytes = bytes.map_err(|_| BodyError::TooSlow)??;
        if bytes.len() > SMALL_MESSAGE_BYTES {
            memory.hold_request(bytes.len()).await?;
        }
        reserved.take_if(|_| bytes.len() <= SMALL_MESSAGE_BYTES);
        if let Some(reserved) = &mut reserved {
            reserved.shrink_to(bytes.len());
        }
        Ok(WholeBody { bytes, reservation: reserved.map(Arc::new), memory })
    }

    fn reserve(&self, bytes: u64, holder: &Holder) -> Result<Option<Share>, BodyError> {
        match usize::try_from(bytes) {
            Ok(..=SMALL_MESSAGE_BYTES) => Ok(None),
            Ok(bytes @ ..=MAX_MESSAGE_BYTES) => {
                self.budget.try_take(holder, bytes).map(Some).ok_or(BodyError::OverBudget)
            }
            _ => Err(BodyError::TooLarge),
        }
    }
}

async fn collect<B>(mut body: B, memory: &Claim) -> Result<Bytes, BodyError>
where
    B: Body<Data = Bytes, Error: Error + Send + Sync + 'static> + Unpin,
{
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| BodyError::CutOff(error.into()))?;
        let Ok(chunk) = frame.into_data() else { continue };
        let to_come = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let total = to_come.saturating_add(bytes.len() + chunk.len());
        if total > MAX_MESSAGE_BYTES {
            return Err(BodyError::TooLarge);
        }
        if total > SMALL_MESSAGE_BYTES {
            memory.hold_unfinished_request(total).await?;
        }
        if bytes.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        bytes.reserve(total - bytes.len());
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}
