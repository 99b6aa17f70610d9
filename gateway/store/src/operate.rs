//! What an operator does, from the command line or through the admin API. Each act is stored, and then recorded.

use std::time::Duration;

use toolgate_core::{Digest, Event};

use crate::Tables;
use crate::{Approval, Durability, GrantScope, Ruling, Store, StoreError, Suspension};

/// Of an approval for any arguments.
#[derive(Debug, Clone, Copy)]
pub enum Reach {
    Run,
    Time(Duration),
}

impl Reach {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let time = humantime::parse_duration(text)
            .ok()
            .filter(|time| (1..=30 * 86_400).contains(&time.as_secs()));
        let run = text.eq_ignore_ascii_case("run").then_some(Self::Run);
        run.or(time.map(Self::Time)).ok_or("write `run`, or a time from 1 s to 30 days")
    }

    /// The ruling, and how long it lasts. `usual` is for one that has no time of its own.
    pub fn ruling(reach: Option<Self>, usual: Duration) -> (Ruling, Duration) {
        match reach {
            None => (Ruling::Approved(GrantScope::Once), usual),
            Some(Self::Run) => (Ruling::Approved(GrantScope::Run), usual),
            Some(Self::Time(time)) => (Ruling::Approved(GrantScope::Time), time),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NotRuled {
    #[error("there is no request {0}, or it has expired")]
    NoRequest(String),
    #[error("the request {id} has been decided already, by {by}")]
    AlreadyDecided { id: String, by: String },
    #[error("the request is your own, so another operator must approve it")]
    OwnRequest,
}

impl Store {
    /// `principal` is the operator, where that is known. It can approve a call of its own only as
    /// any user could: once, and where the rules let a user answer.
    pub async fn rule(
        &self,
        id: &str,
        (ruling, lifetime): (Ruling, Duration),
        by: String,
        principal: Option<String>,
    ) -> Result<Result<Approval, NotRuled>, StoreError> {
        let id = id.trim().to_uppercase();
        let ruled = self.governance.write(Durability::Synced, move |tables| {
            let Some(found) = tables.approval(&id)? else {
                return Ok(Err(NotRuled::NoRequest(id)));
            };
            let is_own =
                ruling != Ruling::Rejected && principal.as_ref() == Some(&found.ask.principal);
            if is_own && ruling != Ruling::Approved(GrantScope::Once) {
                return Ok(Err(NotRuled::OwnRequest));
            }
            Ok(tables.rule(&id, ruling, &by, is_own, lifetime)?.ok_or(match found.decided_by {
                Some(by) => NotRuled::AlreadyDecided { id, by },
                None if is_own => NotRuled::OwnRequest,
                None => NotRuled::NoRequest(id),
            }))
        });
        Ok(ruled.await?.inspect(|approval| self.ledger.append_event(approval.event())))
    }

    pub async fn suspend(&self, suspension: Suspension) -> Result<(), StoreError> {
        let event = Event::now("suspended", suspension.to_json());
        self.governance
            .update(Durability::Synced, move |tables| tables.suspend(&suspension))
            .await?;
        self.ledger.append_event(event);
        Ok(())
    }

    /// For good, and for every process that uses this store.
    pub async fn revoke_keys(&self, principal: &str, keys: &[Digest]) -> Result<(), StoreError> {
        let event = Event::now(
            "keys_revoked",
            serde_json::json!({ "principal": principal, "keys": keys.len() }),
        );
        let principal = principal.to_owned();
        let digests = Vec::from_iter(keys.iter().map(Digest::hex));
        let revoke = move |tables: &Tables<'_>| {
            digests.iter().try_for_each(|digest| tables.revoke_key(digest, &principal))
        };
        self.governance.update(Durability::Synced, revoke).await?;
        self.ledger.append_event(event);
        Ok(())
    }

    /// Says whether it was suspended.
    pub async fn resume(&self, lifted: Suspension) -> Result<bool, StoreError> {
        let event = Event::now("resumed", lifted.to_json());
        let was_suspended = self
            .governance
            .update(Durability::Synced, move |tables| tables.resume(lifted.target, &lifted.name))
            .await?;
        if was_suspended {
            self.ledger.append_event(event);
        }
        Ok(was_suspended)
    }
}
