//! Tools, namespaces, principals and keys that an operator has stopped. Each change is stored
//! first, and then recorded in the ledger.

use std::collections::HashSet;

use serde_json::json;
use toolgate_core::{Digest, Event};
use toolgate_policy::ToolFacts;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::faults::StoreOperation;

/// The kind that a backend gives a revoked key, to list it along with the suspensions.
pub(crate) const REVOKED_KEY: &str = "key";

/// The kind of thing that is suspended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Tool,
    Namespace,
    Principal,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Suspension {
    pub target: Target,
    pub name: String,
    pub by: String,
    pub reason: Option<String>,
}

/// All that is stopped.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stopped {
    pub suspensions: Vec<Suspension>,
    /// The keys' digests, in hex.
    pub revoked_keys: HashSet<String>,
}

impl Store {
    /// All that operators have stopped. It is one query, as calls wait for it.
    pub async fn stopped(&self) -> Result<Stopped> {
        self.perform(StoreOperation::Stopped, self.backend().stopped()).await
    }

    pub async fn suspend(&self, suspension: Suspension) -> Result<()> {
        let event = Event::now("suspended", suspension.to_json());
        self.backend().suspend(suspension).await?;
        self.append_event(event);
        Ok(())
    }

    /// Lifts a suspension, and says whether there was one.
    pub async fn resume(&self, lifted: Suspension) -> Result<bool> {
        let event = Event::now("resumed", lifted.to_json());
        let was_suspended = self.backend().resume(lifted.target, lifted.name).await?;
        if was_suspended {
            self.append_event(event);
        }
        Ok(was_suspended)
    }

    /// Revokes keys for good, and for every process that uses this store. Then it appends `event`.
    pub async fn revoke_keys(&self, principal: &str, keys: &[Digest], event: Event) -> Result<()> {
        self.backend().revoke_keys(principal, keys.iter().map(Digest::hex).collect()).await?;
        self.append_event(event);
        Ok(())
    }
}

impl Target {
    pub const ALL: [Self; 3] = [Self::Tool, Self::Namespace, Self::Principal];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Namespace => "namespace",
            Self::Principal => "principal",
        }
    }
}

impl Suspension {
    /// Whether it stops a call of `tool` by `principal`.
    pub fn stops(&self, principal: &str, tool: &ToolFacts) -> bool {
        self.stops_names(principal, &tool.namespace, &tool.name)
    }

    /// The same for a tool that is known only by its canonical name.
    pub fn stops_names(&self, principal: &str, namespace: &str, tool: &str) -> bool {
        match self.target {
            Target::Tool => self.name == tool,
            Target::Namespace => self.name == namespace,
            Target::Principal => self.name == principal,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        json!({
            "kind": self.target.as_str(),
            "name": self.name,
            "by": self.by,
            "reason": self.reason,
        })
    }
}

impl Stopped {
    /// Adds a stored suspension, or a key if `kind` is [`REVOKED_KEY`].
    pub(crate) fn add_row(
        &mut self,
        kind: String,
        name: String,
        by: String,
        reason: Option<String>,
    ) -> Result<()> {
        if kind == REVOKED_KEY {
            self.revoked_keys.insert(name);
            return Ok(());
        }
        let Some(target) = Target::ALL.into_iter().find(|target| target.as_str() == kind) else {
            return Err(StoreError::Malformed(format!("a suspension of the kind {kind:?}")));
        };
        self.suspensions.push(Suspension { target, name, by, reason });
        Ok(())
    }
}
