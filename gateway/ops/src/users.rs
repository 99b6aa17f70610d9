//! The provider's users, as they were last seen.
//!
//! The configuration does not list them, and their groups come with each token. What is noted here
//! lets an operator ask about such a user. It never decides a request of the user's own.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolgate_store::{AuthRecord, Store, StoreError, Stored};

/// How long someone who does not come back is remembered.
const MEMORY: Duration = Duration::from_secs(400 * 24 * 3600);
/// How far `last_seen` may lag.
const PRECISION: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProviderUser {
    /// `None` if the provider did not say.
    pub groups: Option<Vec<String>>,
    pub last_seen: SystemTime,
}

impl AuthRecord for ProviderUser {
    const KIND: &'static str = "user";
    const IS_SECRET: bool = false;
}

pub async fn remember(
    store: &Store,
    name: &str,
    groups: Option<Vec<String>>,
) -> Result<(), StoreError> {
    let last_seen = SystemTime::now();
    let user = ProviderUser { groups, last_seen };
    store.records().put(&mut Stored::new(name, name, user, Some(last_seen + MEMORY))).await
}

/// Like [`remember`], but writes only if the groups have changed or the note is old.
pub async fn note_seen(
    store: &Store,
    name: &str,
    groups: Option<&[String]>,
) -> Result<(), StoreError> {
    let as_set = |groups: Option<&[String]>| groups.map(|all| BTreeSet::from_iter(all.to_vec()));
    let is_current = find(store, name).await?.is_some_and(|user| {
        SystemTime::now() < user.last_seen + PRECISION
            && as_set(user.groups.as_deref()) == as_set(groups)
    });
    if is_current { Ok(()) } else { remember(store, name, groups.map(Vec::from)).await }
}

pub async fn find(store: &Store, name: &str) -> Result<Option<ProviderUser>, StoreError> {
    Ok(store.records().get(name).await?.map(|stored| stored.value))
}

/// Each user's name, with what was last seen of them.
pub async fn all(store: &Store) -> Result<Vec<(String, ProviderUser)>, StoreError> {
    let users = store.records::<ProviderUser>().list(None).await?;
    users.into_iter().map(|user| Ok((user.principal, user.value?))).collect()
}

pub async fn names(store: &Store) -> Result<Vec<String>, StoreError> {
    let users = store.records::<ProviderUser>().list(None).await?;
    Ok(users.into_iter().map(|user| user.principal).collect())
}
