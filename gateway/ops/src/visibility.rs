//! Which principals an operator who is limited to their own teams may ask about.

use toolgate_config::Config;
use toolgate_store::Store;

use crate::Operator;
use crate::policy::{ExplainError, Subject};

impl Operator {
    /// Whether the principal `name` is the operator, or was last known to be in one of their teams.
    pub async fn sees_principal(
        &self,
        config: &Config,
        store: &Store,
        name: &str,
    ) -> Result<bool, ExplainError> {
        if self.visibility.groups().is_none() || self.is(name) {
            return Ok(true);
        }
        match Subject::find(config, Some(store), name, None).await {
            Ok(subject) => Ok(self.visibility.covers(&subject.principal.groups)),
            Err(ExplainError::NoSuchPrincipal(_) | ExplainError::NeverSeen(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
