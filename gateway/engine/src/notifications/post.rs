//! One attempt to post a notice, and what its answer means.

use std::time::Duration;

use tokio::time::timeout;
use toolgate_config::{MessageFormat, Receiver};
use toolgate_http::{Dialer, once, retry_after, signed_post};
use toolgate_wire::text::excerpt;

use super::notice::Notice;
use super::{Context, message};

pub const TIMEOUT: Duration = Duration::from_secs(10);
/// Request Timeout, Too Early and Too Many Requests.
const PASSING_CLIENT_ERRORS: [u16; 3] = [408, 425, 429];
const MAX_PROBLEM_BYTES: usize = 500;

#[derive(Debug)]
pub struct PostFailure {
    pub problem: String,
    pub kind: FailureKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The same message would be refused again.
    Refused,
    /// It may pass, and the destination may have said when.
    Passing(Option<Duration>),
    /// No answer came.
    Silent,
}

impl PostFailure {
    pub fn silence() -> Self {
        Self { problem: "it did not answer in time".into(), kind: FailureKind::Silent }
    }
}

/// A redirect is not followed, as the message and its headers are for this address alone.
pub async fn send(
    context: &Context,
    format: MessageFormat,
    receiver: &Receiver,
    notice: &Notice,
) -> Result<(), PostFailure> {
    let body = message::body(format, notice, context.console().as_deref());
    let request =
        signed_post(&receiver.endpoint, &notice.message_id, body, receiver.secret.as_ref());
    let exchange = async { once(Dialer::new(&receiver.endpoint).await?, request).await };
    let answer = timeout(TIMEOUT, exchange).await.map_err(|_| PostFailure::silence())?;
    let (response, _connection) = answer.map_err(|error| PostFailure {
        problem: excerpt(&context.secrets.redact(&error.message), MAX_PROBLEM_BYTES).into_owned(),
        kind: FailureKind::Passing(None),
    })?;
    let (head, _) = response.into_parts();
    let status = head.status;
    if status.is_success() {
        return Ok(());
    }
    let may_pass = status.is_server_error() || PASSING_CLIENT_ERRORS.contains(&status.as_u16());
    let kind =
        if may_pass { FailureKind::Passing(retry_after(&head)) } else { FailureKind::Refused };
    Err(PostFailure { problem: format!("it answered {status}"), kind })
}
