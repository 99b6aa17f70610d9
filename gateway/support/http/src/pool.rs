//! Keeps connections to one server for reuse.
//!
//! An idle connection may have been closed by the server. A request moves on to another connection
//! only when hyper hands it back unwritten, or an HTTP/2 server says that it has not processed it.
//! So it runs at most once.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::{SendGate, UpstreamError};

use super::dial::Dialer;
use super::{Lease, with_causes};

const MAX_IDLE_CONNECTIONS: usize = 128;
const MAX_IDLE: Duration = Duration::from_secs(30);
/// Node and uvicorn close a connection after 5 idle seconds. A write that crossed that close would
/// end as `uncertain`, so writes keep clear of it.
const MAX_IDLE_FOR_WRITES: Duration = Duration::from_secs(4);

pub type OutgoingRequest = http::Request<Full<Bytes>>;

pub enum SendError {
    /// No byte of the request was written, or the server is known not to have processed it.
    NotSent(UpstreamError),
    /// The server may have received the request.
    Unknown(UpstreamError),
}

impl SendError {
    /// For a caller to whom it does not matter whether the request was written.
    pub fn into_cause(self) -> UpstreamError {
        match self {
            Self::NotSent(cause) | Self::Unknown(cause) => cause,
        }
    }
}

pub struct Pool {
    pub dialer: Dialer,
    /// The most recently used is last.
    idle: Mutex<VecDeque<(Lease, Instant)>>,
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, idle: Mutex::default() }
    }

    /// Delivers `request` at most once. Its response's body is still [encoded](crate::decoded).
    pub async fn send(
        &self,
        mut request: OutgoingRequest,
        gate: &SendGate,
        is_read: bool,
    ) -> Result<(http::Response<Incoming>, Lease), SendError> {
        let max_idle = if is_read { MAX_IDLE } else { MAX_IDLE_FOR_WRITES };
        let not_sent = |why: String| SendError::NotSent(UpstreamError::unavailable(why));
        loop {
            let (mut lease, is_reused) = match self.take_idle(max_idle) {
                Some(lease) => (lease, true),
                None => (Box::pin(self.dialer.connect()).await.map_err(SendError::NotSent)?, false),
            };
            if !lease.is_ready().await && is_reused {
                continue;
            }
            if !gate.pass().await {
                return Err(not_sent("the call was given up".into()));
            }
            let failure = match lease.send(request, is_read).await {
                Ok(response) => return Ok((response, lease)),
                Err(failure) => *failure,
            };
            let has_fallen_back = failure.requires_http1() && self.dialer.fall_back_to_http1();
            let why = format!("the connection failed: {}", with_causes(&failure.error));
            let unknown = || SendError::Unknown(UpstreamError::unavailable(&why));
            request = failure.unprocessed.ok_or_else(unknown)?;
            gate.retract();
            if !is_reused && !has_fallen_back {
                return Err(not_sent(why));
            }
        }
    }

    /// Keeps for reuse a connection whose last response has been read to its end.
    pub fn put_back(&self, lease: Lease) {
        let now = Instant::now();
        let mut idle = self.idle.lock();
        while idle.len() >= MAX_IDLE_CONNECTIONS
            || idle.front().is_some_and(|(_, since)| now - *since > MAX_IDLE)
        {
            idle.pop_front();
        }
        idle.push_back((lease, now));
    }

    fn take_idle(&self, max_idle: Duration) -> Option<Lease> {
        let mut idle = self.idle.lock();
        let (_, since) = idle.back()?;
        if since.elapsed() > max_idle {
            return None;
        }
        idle.pop_back().map(|(lease, _)| lease)
    }
}
