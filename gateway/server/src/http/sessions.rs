//! Session ids that outlive a restart, since Cline never opens a second session.
//!
//! An id holds its whole session under a signature, so the gateway stores nothing for a live
//! session, and clients that vanish leave nothing behind. Only ended sessions are remembered.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use moka::sync::Cache;
use toolgate_store::{Lookups, Seal, Store, StoreError};
use toolgate_wire::{Abilities, Version};

use crate::session::Session;

const FORMAT: &str = "s1";
const LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);
const CACHED_SESSIONS: u64 = 20_000;
/// How long another process's ending of a session can go unnoticed.
const CACHE_TIME: Duration = Duration::from_secs(30);

pub struct Sessions {
    seal: Seal,
    lookups: Lookups,
    /// By id and principal: the session, or `None` for one that has ended.
    recent: Cache<String, Option<Session>>,
}

impl Sessions {
    pub fn new(store: &Store) -> Self {
        let recent =
            Cache::builder().max_capacity(CACHED_SESSIONS).time_to_live(CACHE_TIME).build();
        Self { seal: store.seal.clone(), lookups: store.lookups.clone(), recent }
    }

    pub fn id_of(&self, session: &Session, principal: &str) -> String {
        close(&self.seal, session, principal)
    }

    /// `None` if the id is forged, expired, ended or another principal's.
    pub async fn find(&self, id: &str, principal: &str) -> Result<Option<Session>, StoreError> {
        let key = format!("{id} {principal}");
        if let Some(known) = self.recent.get(&key) {
            return Ok(known);
        }
        let Some(session) = open(&self.seal, id, principal, SystemTime::now()) else {
            return Ok(None);
        };
        let has_ended = self.lookups.session_has_ended(session.id.to_string()).await?;
        // An ending that came in during the lookup must win.
        Ok(self.recent.get_with(key, || (!has_ended).then_some(session)))
    }

    pub async fn end(&self, session: &Session, principal: &str) -> Result<(), StoreError> {
        self.lookups.end_session(session.id.to_string(), session.id.datetime() + LIFETIME).await?;
        self.recent.insert(format!("{} {principal}", self.id_of(session, principal)), None);
        Ok(())
    }
}

fn close(
    seal: &Seal,
    Session { id, version, client, abilities }: &Session,
    principal: &str,
) -> String {
    let client = URL_SAFE_NO_PAD.encode(client.as_deref().unwrap_or_default());
    seal.close(&format!("{FORMAT}.{id}.{version}.{}.{client}", abilities.0), principal)
}

fn open(seal: &Seal, sealed: &str, principal: &str, now: SystemTime) -> Option<Session> {
    let [FORMAT, id, version, abilities, client] =
        seal.open(sealed, principal)?.split('.').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let client = String::from_utf8(URL_SAFE_NO_PAD.decode(client).ok()?).ok()?;
    let session = Session {
        id: id.parse().ok()?,
        version: Version::parse_legacy(version)?,
        abilities: Abilities(abilities.parse().ok()?),
        client: Some(client).filter(|client| !client.is_empty()),
    };
    (now < session.id.datetime() + LIFETIME).then_some(session)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_opens_only_unchanged_in_time_and_under_its_own_key() {
        let client = Some("Cliné.x/1".to_owned());
        let session = Session {
            id: ulid::Ulid::generate(),
            version: Version::NEWEST_LEGACY,
            client,
            abilities: Abilities::QUESTIONS,
        };
        let (seal, born) = (Seal::new([1; 32]), session.id.datetime());
        let id = close(&seal, &session, "ann");
        assert_eq!(
            open(&seal, &id, "ann", born + LIFETIME - Duration::from_secs(1)),
            Some(session)
        );
        assert_eq!(open(&seal, &id, "ann", born + LIFETIME), None);
        assert_eq!(open(&Seal::new([2; 32]), &id, "ann", born), None);
        assert_eq!(open(&seal, &id, "bob", born), None);
        for index in 0..id.len() {
            let mut forged = id.clone().into_bytes();
            forged[index] = if forged[index] == b'A' { b'B' } else { b'A' };
            assert_eq!(
                open(&seal, str::from_utf8(&forged).unwrap(), "ann", born),
                None,
                "byte {index}"
            );
        }
    }
}
