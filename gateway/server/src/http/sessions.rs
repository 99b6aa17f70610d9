//! Session ids that outlive a restart, since Cline never opens a second session.
//!
//! An id holds its whole session under a signature, so the gateway stores nothing for a live
//! session, and clients that vanish leave nothing behind. Only ended sessions are remembered.

use std::time::{Duration, SystemTime};

use moka::sync::Cache;
use toolgate_store::{Store, StoreError};

use crate::session::{LIFETIME, Session};

const CACHED_SESSIONS: u64 = 20_000;
/// How long another process's ending of a session can go unnoticed.
const CACHE_TIME: Duration = Duration::from_secs(30);

pub struct SessionIds {
    store: Store,
    /// By id and principal: the session, or `None` for one that has ended.
    recent: Cache<String, Option<Session>>,
}

impl SessionIds {
    pub fn new(store: &Store) -> Self {
        let recent =
            Cache::builder().max_capacity(CACHED_SESSIONS).time_to_live(CACHE_TIME).build();
        Self { store: store.clone(), recent }
    }

    pub fn id_of(&self, session: &Session, principal: &str) -> String {
        session.sealed(self.store.seal(), principal)
    }

    /// `None` if the id is forged, expired, ended or another principal's.
    pub async fn find(&self, id: &str, principal: &str) -> Result<Option<Session>, StoreError> {
        let key = format!("{id} {principal}");
        if let Some(known) = self.recent.get(&key) {
            return Ok(known);
        }
        let Some(session) = Session::open(id, self.store.seal(), principal, SystemTime::now())
        else {
            return Ok(None);
        };
        let has_ended = self.store.session_has_ended(&session.id.to_string()).await?;
        // An ending that came in during the lookup must win.
        Ok(self.recent.get_with(key, || (!has_ended).then_some(session)))
    }

    pub async fn end(&self, session: &Session, principal: &str) -> Result<(), StoreError> {
        self.store.end_session(&session.id.to_string(), session.id.datetime() + LIFETIME).await?;
        self.recent.insert(format!("{} {principal}", self.id_of(session, principal)), None);
        Ok(())
    }
}
