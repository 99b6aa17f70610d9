//! Sends the call to its own upstream: again, if that is safe and may help.
//!
//! An attempt ends in one of four ways. `NotSent` and `Refused` show that the tool did not run, so
//! any call may be tried again. After `Unknown` it may have run, so only a call that is safe to
//! repeat is, and a write that ends there is `uncertain`. Adapters never retry on their own.

mod attempt;
mod clearance;
mod deadline;
mod questions;
mod relay;
mod retry;
mod screen;
mod verdict;

use std::sync::Arc;

pub use attempt::LateAttempt;
pub use relay::abilities;
pub use screen::Screen;
use toolgate_adapter::Delegation;

use crate::call::{Call, Draft, Failure};
use crate::path::record::Recorded;
use crate::path::validate::Outbound;
use crate::upstream::{Lease, Permit};

pub struct Dispatched {
    pub outcome: Result<Delivered, Failure>,
    /// The attempt at a write that was given up on, which may still be answered.
    pub late: Option<Box<LateAttempt>>,
}

/// An upstream's result, which nothing has looked at yet.
pub struct Delivered {
    outbound: Arc<Outbound>,
    result: String,
    is_from_instance: bool,
}

impl Delivered {
    /// Whether it came over the caller's own connection, in an isolated namespace.
    pub fn is_from_instance(&self) -> bool {
        self.is_from_instance
    }

    /// The call that was sent, and its result as JSON text.
    pub fn into_parts(self) -> (Arc<Outbound>, String) {
        (self.outbound, self.result)
    }
}

/// What is sent, and over which connection. It is the same for all attempts.
struct Route<'a> {
    call: &'a Call<'a>,
    outbound: &'a Arc<Outbound>,
    delegation: Option<&'a Arc<Delegation>>,
    /// The caller's own connection, in an isolated namespace.
    instance: Option<&'a Lease>,
    /// The same for all calls with one idempotency key, for an upstream that drops repeats.
    upstream_key: &'a str,
}

impl Route<'_> {
    fn target(&self) -> &Lease {
        self.instance.unwrap_or(self.outbound.resolved().upstream())
    }
}

pub async fn dispatch(call: &Call<'_>, draft: &mut Draft, recorded: &Recorded<'_>) -> Dispatched {
    let permits = match recorded.permits() {
        Ok(permits) => permits,
        Err(obstacle) => return attempt::forgo(call, draft, obstacle.clone()),
    };
    let route = Route {
        call,
        outbound: recorded.authorized().outbound(),
        delegation: recorded.authorized().delegation(),
        instance: permits.instance.as_ref().map(Permit::upstream),
        upstream_key: recorded.idempotency_key().unwrap_or(&call.id),
    };
    retry::send(&route, draft).await
}
