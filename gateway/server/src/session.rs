//! What a legacy client said in `initialize`, which its later requests do not repeat.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use toolgate_store::Seal;
use toolgate_wire::request::{Request, RequestKind};
use toolgate_wire::{ClientCapabilities, Version};
use ulid::Ulid;

const ID_FORMAT: &str = "s1";
pub const LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Session {
    /// Also the session's run, and the time at which it began.
    pub id: Ulid,
    pub version: Version,
    pub client: Option<String>,
    pub abilities: ClientCapabilities,
}

impl Session {
    /// The session that `request` opens, if it is an `initialize`. A client that asks for a version
    /// that the gateway lacks is offered the newest, and may walk away.
    pub fn opened_by(request: &Request, id: impl FnOnce() -> Ulid) -> Option<Self> {
        let RequestKind::Initialize { version, client } = &request.kind else { return None };
        let version = version.as_deref().and_then(Version::parse_legacy);
        Some(Self {
            id: id(),
            version: version.unwrap_or(Version::NEWEST_LEGACY),
            client: client.clone(),
            // Tasks are another protocol in that era.
            abilities: request.stated.abilities
                & (ClientCapabilities::QUESTIONS | ClientCapabilities::APPS),
        })
    }

    /// The `Mcp-Session-Id`: the whole session, signed for `principal`.
    pub fn sealed(&self, seal: &Seal, principal: &str) -> String {
        let Self { id, version, client, abilities } = self;
        let client = URL_SAFE_NO_PAD.encode(client.as_deref().unwrap_or_default());
        seal.close(&format!("{ID_FORMAT}.{id}.{version}.{}.{client}", abilities.0), principal)
    }

    /// Reads an `Mcp-Session-Id`. `None` if it is forged, expired or another principal's.
    pub fn open(sealed: &str, seal: &Seal, principal: &str, now: SystemTime) -> Option<Self> {
        let [ID_FORMAT, id, version, abilities, client] =
            seal.open(sealed, principal)?.split('.').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let client = String::from_utf8(URL_SAFE_NO_PAD.decode(client).ok()?).ok()?;
        let session = Self {
            id: id.parse().ok()?,
            version: Version::parse_legacy(version)?,
            abilities: ClientCapabilities(abilities.parse().ok()?),
            client: Some(client).filter(|client| !client.is_empty()),
        };
        (now < session.id.datetime() + LIFETIME).then_some(session)
    }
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
            abilities: ClientCapabilities::QUESTIONS,
        };
        let seal = Seal::new([1; 32]);
        let born = session.id.datetime();
        let id = session.sealed(&seal, "ann");
        assert_eq!(
            Session::open(&id, &seal, "ann", born + LIFETIME - Duration::from_secs(1)),
            Some(session)
        );
        assert_eq!(Session::open(&id, &seal, "ann", born + LIFETIME), None);
        assert_eq!(Session::open(&id, &Seal::new([2; 32]), "ann", born), None);
        assert_eq!(Session::open(&id, &seal, "bob", born), None);
        for index in 0..id.len() {
            let mut forged = id.clone().into_bytes();
            forged[index] = if forged[index] == b'A' { b'B' } else { b'A' };
            assert_eq!(
                Session::open(str::from_utf8(&forged).unwrap(), &seal, "ann", born),
                None,
                "byte {index}"
            );
        }
    }
}
