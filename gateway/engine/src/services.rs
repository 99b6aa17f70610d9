//! The namespaces that a person could call, for their own page.

use std::sync::Arc;

use toolgate_catalog::Endpoint;
use toolgate_config::{Namespace, NoCredential};
use toolgate_core::Identity;
use toolgate_store::StoreError;

use crate::engine::Engine;
use crate::notices::Recipient;

impl Engine {
    /// Those that no rule, contract, suspension or `principals` table keeps from `identity`.
    pub async fn namespaces_for(
        &self,
        identity: &Identity,
    ) -> Result<Vec<Arc<Namespace>>, StoreError> {
        let suspensions = self.suspensions.seen_by(identity).await?;
        let snapshot = self.snapshot();
        let account = snapshot.config.gateway.principals.account(&identity.name);
        let under =
            |agent: &String| Endpoint { agents: vec![agent.clone()], ..Endpoint::default() };
        let endpoints = match account.and_then(|account| account.agents.as_ref()) {
            Some(agents) => agents.iter().map(under).collect(),
            None => vec![Endpoint::default()],
        };
        let at = |endpoint| Recipient::new(self, &snapshot, identity, endpoint, &suspensions);
        let recipients = Vec::from_iter(endpoints.iter().map(at));

        let mut usable = Vec::new();
        for (index, namespace) in snapshot.config.namespaces.iter().enumerate() {
            let entry = namespace.source.per_principal().map(|all| all.of(&identity.name));
            let is_left_out = matches!(entry, Some(Err(NoCredential::LeftOut)));
            if !is_left_out && recipients.iter().any(|recipient| recipient.could_use(index)) {
                usable.push(Arc::clone(namespace));
            }
        }
        Ok(usable)
    }
}
