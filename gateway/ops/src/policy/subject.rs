//! The principal that an operator asks about, who need not be in the configuration.

use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use toolgate_config::Config;
use toolgate_core::{Identity, Proof};
use toolgate_policy::Principal;
use toolgate_store::Store;
use utoipa::ToSchema;

use super::ExplainError;
use crate::users;

pub struct Subject {
    pub identity: Identity,
    pub principal: Arc<Principal>,
    pub source: GroupSource,
}

/// Where the groups come from, beside any in `[principals.NAME]`, which always count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GroupSource {
    Configured,
    Given,
    /// The provider named them at this time.
    LastSeen(SystemTime),
}

/// Whom an answer is about.
#[derive(Debug, Serialize, ToSchema)]
pub struct SubjectSummary {
    name: String,
    groups: Vec<String>,
    /// False if the provider did not say, so that the principal may be in any group.
    groups_known: bool,
    /// `configured`, `given` or `last_seen`.
    groups_from: &'static str,
    #[schema(required)]
    last_seen: Option<String>,
}

impl Subject {
    /// An empty name among the `given` groups stands for none. `store` is `None` for a deployment
    /// that has no state yet.
    pub async fn find(
        config: &Config,
        store: Option<&Store>,
        name: &str,
        given: Option<Vec<String>>,
    ) -> Result<Self, ExplainError> {
        let principals = &config.gateway.principals;
        let is_providers = principals.provider_user(name, None).is_some();
        let seen = match store {
            Some(store) if is_providers && given.is_none() => users::find(store, name).await?,
            _ => None,
        };
        let (proof, source) = match (given, seen) {
            (Some(groups), _) => {
                let groups = groups.into_iter().filter(|group| !group.is_empty()).collect();
                (Proof::Assumed(Some(groups)), GroupSource::Given)
            }
            (None, Some(user)) => {
                (Proof::Assumed(user.groups.map(Into::into)), GroupSource::LastSeen(user.last_seen))
            }
            (None, None) => (Proof::Process, GroupSource::Configured),
        };
        let identity = Identity { name: name.to_owned(), proof };
        match principals.resolve(&identity) {
            Some(principal) => Ok(Self { identity, principal, source }),
            None if is_providers => Err(ExplainError::NeverSeen(identity.name)),
            None => Err(ExplainError::NoSuchPrincipal(identity.name)),
        }
    }

    pub fn summary(&self) -> SubjectSummary {
        let (groups_from, last_seen) = match self.source {
            GroupSource::Configured => ("configured", None),
            GroupSource::Given => ("given", None),
            GroupSource::LastSeen(time) => ("last_seen", Some(time)),
        };
        SubjectSummary {
            name: self.principal.name.clone(),
            groups: self.principal.groups.clone(),
            groups_known: self.principal.missing_groups_claim.is_none(),
            groups_from,
            last_seen: last_seen.map(|time| humantime::format_rfc3339_seconds(time).to_string()),
        }
    }
}
