//! Browsers' sessions, on the site and in the console.
//!
//! A session is a row under the hash of a secret that only the browser has, so removing the row
//! ends it on every replica. The row holds what the person proved, and no right: each request holds
//! that proof against the configuration then in force.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolgate_core::Digest;
use toolgate_store::{AuthRecord, Store, StoreError, Stored};

/// A principal's oldest sessions end when it has more than this many.
const MAX_SESSIONS: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct BrowserSession {
    pub realm: Realm,
    pub proof: SessionProof,
    pub began: SystemTime,
}

/// What a session opens. It never opens the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Realm {
    Site,
    Console,
}

/// What a session was begun with. It ends with that. Each `sha256` is in hex.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SessionProof {
    /// `provider` is a fingerprint of the settings that gave the name and the groups their meaning.
    SignOn { provider: String, groups: Option<Vec<String>> },
    /// A pasted token of the provider's, for the admin API's `audience`.
    Token { provider: String, groups: Option<Vec<String>>, audience: String },
    /// A key for tools on the site, and an operator's key in the console.
    Key { sha256: String },
    /// The state folder's token, or a link that was made with it.
    AdminToken { sha256: String },
}

impl AuthRecord for BrowserSession {
    const KIND: &'static str = "session";
    const IS_SECRET: bool = false;
}

/// `principal` is empty for whoever has the state folder's token.
pub async fn begin(
    store: &Store,
    secret: &str,
    principal: &str,
    session: BrowserSession,
    expires: SystemTime,
) -> Result<(), StoreError> {
    let records = store.records::<BrowserSession>();
    let mut earlier = records.list(Some(principal)).await?;
    earlier.sort_by_key(|own| own.value.as_ref().ok().map(|session| session.began));
    for oldest in earlier.iter().rev().skip(MAX_SESSIONS - 1) {
        records.remove(&oldest.id).await?;
    }
    records.put(&mut Stored::new(&id_of(secret), principal, session, Some(expires))).await
}

pub async fn find(
    store: &Store,
    realm: Realm,
    secret: &str,
) -> Result<Option<Stored<BrowserSession>>, StoreError> {
    let found = store.records::<BrowserSession>().get(&id_of(secret)).await?;
    Ok(found.filter(|session| session.value.realm == realm))
}

/// Ends the session with this id, and says whether there was one.
pub async fn end(store: &Store, id: &str) -> Result<bool, StoreError> {
    store.records::<BrowserSession>().remove(id).await
}

pub async fn end_all_of(store: &Store, principal: &str) -> Result<(), StoreError> {
    for session in store.records::<BrowserSession>().list(Some(principal)).await? {
        end(store, &session.id).await?;
    }
    Ok(())
}

/// The id of the session that has this secret.
pub fn id_of(secret: &str) -> String {
    Digest::of(secret).hex()
}
