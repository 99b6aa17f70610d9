//! Caps the calls in flight to each upstream, so that a stuck one cannot fill the gateway.

use tokio::sync::SemaphorePermit;

use super::authorize::Authorized;
use crate::failure::{Code, Failure, Stage};

pub(super) struct Admitted<'a> {
    authorized: Authorized<'a>,
    _slot: SemaphorePermit<'a>,
}

impl<'a> Admitted<'a> {
    pub fn authorized(&self) -> &Authorized<'a> {
        &self.authorized
    }
}

pub(super) fn limit(authorized: Authorized<'_>) -> Result<Admitted<'_>, Failure> {
    let upstream = authorized.valid().resolved().upstream();
    let slot = upstream.slots.try_acquire().map_err(|_| {
        let (name, max) = (&upstream.namespace.name, upstream.namespace.max_in_flight);
        let message = format!(
            "Upstream {name} is at its limit of {max} running calls. Try again when one has ended."
        );
        Stage::Limit.refuses(Code::RateLimited, message)
    })?;
    Ok(Admitted { authorized, _slot: slot })
}
