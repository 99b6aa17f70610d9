//! The principals or groups that a review is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use toolgate_config::Config;
use toolgate_policy::Principal;
use toolgate_store::Store;

use super::{AccessError, AccessQuery};
use crate::policy::{GroupSource, Subject};
use crate::users;

/// A principal, or a member of a group who has no other group and whom no rule names.
pub struct Holder {
    /// A group's member has an empty name.
    pub principal: Arc<Principal>,
    pub last_seen: Option<String>,
}

impl Holder {
    fn new(principal: Arc<Principal>, last_seen: Option<SystemTime>) -> Self {
        let last_seen = last_seen.map(|time| humantime::format_rfc3339_seconds(time).to_string());
        Self { principal, last_seen }
    }

    /// An empty `group` stands for none.
    fn member_of(group: &str) -> Self {
        let groups = if group.is_empty() { Vec::new() } else { vec![group.to_owned()] };
        Self::new(Arc::new(Principal { groups, ..Principal::default() }), None)
    }

    pub fn name(&self) -> Option<&str> {
        let name = &self.principal.name;
        if name.is_empty() { None } else { Some(name) }
    }
}

pub async fn find(
    config: &Config,
    store: Option<&Store>,
    query: &AccessQuery,
) -> Result<Vec<Holder>, AccessError> {
    if !query.principals.is_empty() {
        let mut holders = Vec::new();
        for name in &query.principals {
            let subject = Subject::find(config, store, name, query.groups.clone()).await?;
            let last_seen = match subject.source {
                GroupSource::LastSeen(time) => Some(time),
                GroupSource::Configured | GroupSource::Given => None,
            };
            holders.push(Holder::new(subject.principal, last_seen));
        }
        return Ok(holders);
    }
    let everyone = everyone(config, store).await?;
    let known = BTreeSet::from_iter(everyone.iter().flat_map(|holder| &holder.principal.groups));
    if let Some(groups) = &query.groups {
        // A provider may have groups that no token has named yet.
        if config.gateway.principals.provider.is_none()
            && let Some(unknown) = groups.iter().find(|one| !one.is_empty() && !known.contains(one))
        {
            return Err(AccessError::NoSuchGroup(unknown.clone()));
        }
        return Ok(groups.iter().map(|group| Holder::member_of(group)).collect());
    }
    if query.by_group {
        let groups = known.into_iter().map(String::as_str).chain([""]);
        return Ok(groups.map(Holder::member_of).collect());
    }
    Ok(everyone)
}

/// The configured principals and the provider's users, by name.
async fn everyone(config: &Config, store: Option<&Store>) -> Result<Vec<Holder>, AccessError> {
    let principals = &config.gateway.principals;
    let mut holders = BTreeMap::new();
    for account in principals.accounts() {
        let holder = Holder::new(Arc::clone(&account.principal), None);
        holders.insert(account.principal.name.clone(), holder);
    }
    if let Some(store) = store {
        for (name, user) in users::all(store).await? {
            if let Some(principal) = principals.provider_user(&name, user.groups.as_deref()) {
                holders.insert(name, Holder::new(principal, Some(user.last_seen)));
            }
        }
    }
    Ok(holders.into_values().collect())
}
