//! What a legacy client said in `initialize`, which its later requests do not repeat.

use toolgate_wire::request::{Kind, Request};
use toolgate_wire::{Abilities, Version};
use ulid::Ulid;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Session {
    /// Also the session's run, and the time at which it began.
    pub id: Ulid,
    pub version: Version,
    pub client: Option<String>,
    pub abilities: Abilities,
}

impl Session {
    /// The session that `request` opens, if it is an `initialize`. A client that asks for a version
    /// that the gateway lacks is offered the newest, and may walk away.
    pub fn opened_by(request: &Request, id: impl FnOnce() -> Ulid) -> Option<Self> {
        let Kind::Initialize { version, client } = &request.kind else { return None };
        let version = version.as_deref().and_then(Version::parse_legacy);
        Some(Self {
            id: id(),
            version: version.unwrap_or(Version::NEWEST_LEGACY),
            client: client.clone(),
            // Tasks are another protocol in that era.
            abilities: request.stated.abilities & (Abilities::QUESTIONS | Abilities::APPS),
        })
    }
}
