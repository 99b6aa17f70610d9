//! What fronts ask about a caller outside its calls: whether it may stay, and what it can see.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use toolgate_catalog::{Endpoint, Notice, View};
use toolgate_core::{Digest, Identity, Proof};
use toolgate_store::{StoreError, Suspension, Target};

use crate::engine::Engine;
use crate::notices::Recipient;
use crate::upstream::{Owner, OwnerScope};

/// A handshake waits this long for first listings. Clients give it less time than a list.
const INSTRUCTIONS_PATIENCE: Duration = Duration::from_secs(2);
/// The same for a namespace that is served alone, whose client would have waited for the server
/// itself. Instructions come only with the handshake, and Cline gives that 10 s.
const OWN_INSTRUCTIONS_PATIENCE: Duration = Duration::from_secs(8);

impl Engine {
    /// The tools that `principal` can see now.
    pub async fn view(
        &self,
        principal: &Identity,
        endpoint: &Endpoint,
    ) -> Result<Arc<View>, StoreError> {
        let suspensions = self.suspensions.seen_by(principal).await?;
        Ok(self.snapshot().view(principal, endpoint, &suspensions))
    }

    /// False once `principal` is suspended, or its credential is revoked.
    pub async fn admits(&self, principal: &Identity) -> Result<bool, StoreError> {
        let names_it =
            |stop: &Suspension| stop.target == Target::Principal && stop.name == principal.name;
        let is_suspended = self.suspensions.seen_by(principal).await?.iter().any(names_it);
        Ok(!is_suspended && self.is_configured(principal))
    }

    pub async fn is_revoked(&self, key: &Digest) -> Result<bool, StoreError> {
        self.suspensions.is_revoked(key).await
    }

    /// Whether the credential that `principal` came with is known to be good no longer.
    pub async fn has_lost_credential(&self, principal: &Identity) -> bool {
        let is_revoked = match &principal.proof {
            Proof::Key(key) => matches!(self.is_revoked(key).await, Ok(true)),
            _ => false,
        };
        is_revoked || !self.is_configured(principal)
    }

    fn is_configured(&self, principal: &Identity) -> bool {
        self.snapshot().config.gateway.principals.resolve(principal).is_some()
    }

    /// Waits for the listings that a list of tools at `endpoint` should reflect.
    pub async fn first_listings_at(&self, endpoint: &Endpoint) {
        self.first_listings().await;
        self.abort_calls.run_until_cancelled(self.snapshot().own_first_attempt(endpoint)).await;
    }

    /// The tools that `principal` can see now, and what it is told of those that it is missing.
    pub async fn view_with_notices(
        &self,
        principal: &Identity,
        endpoint: &Endpoint,
    ) -> Result<(Arc<View>, Vec<Notice>), StoreError> {
        let suspensions = self.suspensions.seen_by(principal).await?;
        let snapshot = self.snapshot();
        let recipient = Recipient::new(self, &snapshot, principal, endpoint, &suspensions);
        let notices = recipient.notices();
        Ok((recipient.view, notices))
    }

    /// What the gateway, and the upstreams that `principal` can use, have to say to its model.
    pub async fn instructions(&self, principal: &Identity, endpoint: &Endpoint) -> Option<String> {
        let is_alone = endpoint.namespace.is_some();
        let patience = if is_alone { OWN_INSTRUCTIONS_PATIENCE } else { INSTRUCTIONS_PATIENCE };
        let _ = timeout(patience, self.first_listings_at(endpoint)).await;
        let suspensions = self.suspensions.seen_by(principal).await.ok()?;
        let snapshot = self.snapshot();
        let recipient = Recipient::new(self, &snapshot, principal, endpoint, &suspensions);
        // Clients cut long instructions short, so the notices come first.
        let notices = recipient.notices().into_iter().map(|notice| notice.text);
        let all = Vec::from_iter(notices.chain(snapshot.instructions(&recipient.view, endpoint)));
        if all.is_empty() { None } else { Some(all.join("\n\n")) }
    }

    /// Stops what isolated namespaces run for this session.
    pub fn end_session(&self, principal: &str, session: String) {
        let owner = Owner { principal: principal.to_owned(), scope: OwnerScope::Session(session) };
        for upstream in &self.snapshot().upstreams {
            upstream.instances.release(&owner);
        }
    }
}
