//! The steps of offboarding a principal. None is an event, as the caller records one for all.

use toolgate_core::Digest;

use crate::auth_records::AuthQuery;
use crate::error::Result;
use crate::{Ruling, Store, Suspension};

/// What [`Store::withdraw_approvals_of`] has taken back.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct WithdrawnApprovals {
    /// Approvals that were in force.
    pub grants: usize,
    /// Requests that nobody had ruled on.
    pub requests: usize,
}

impl Store {
    /// Stores the `suspension` of a principal and revokes its `keys`. Returns how many of those had
    /// not been revoked before.
    pub async fn stop_principal(&self, suspension: Suspension, keys: &[Digest]) -> Result<usize> {
        let principal = suspension.name.clone();
        self.backend().suspend(suspension).await?;
        let revoked = self.stopped().await?.revoked_keys;
        let live =
            Vec::from_iter(keys.iter().map(Digest::hex).filter(|key| !revoked.contains(key)));
        let count = live.len();
        self.backend().revoke_keys(&principal, live).await?;
        Ok(count)
    }

    /// Removes a principal's requests and the rulings on them. Those that are spent go too, as one
    /// of them could be given back or widened.
    pub async fn withdraw_approvals_of(&self, principal: &str) -> Result<WithdrawnApprovals> {
        let mut withdrawn = WithdrawnApprovals::default();
        let removed = self.backend().remove_approvals_of(principal).await?;
        for approval in removed.iter().filter(|approval| !approval.is_spent) {
            match approval.ruling {
                None => withdrawn.requests += 1,
                Some(Ruling::Approved(_)) => withdrawn.grants += 1,
                Some(Ruling::Rejected) => {}
            }
        }
        Ok(withdrawn)
    }

    /// Whether a principal has a session, an account or any other record of signing in.
    pub async fn has_records_of(&self, principal: &str) -> Result<bool> {
        let query = AuthQuery { principal: Some(principal.to_owned()), ..AuthQuery::default() };
        Ok(!self.backend().auth_rows(query).await?.is_empty())
    }
}
