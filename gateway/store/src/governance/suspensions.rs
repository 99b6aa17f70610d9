//! Tools, namespaces, principals and keys that an operator has stopped.

use std::collections::HashSet;

use toolgate_policy::ToolFacts;

use super::{Outcome, Tables};
use crate::StoreError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Tool,
    Namespace,
    Principal,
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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Suspension {
    pub target: Target,
    pub name: String,
    pub by: String,
    pub reason: Option<String>,
}

impl Suspension {
    pub fn stops(&self, principal: &str, tool: &ToolFacts) -> bool {
        match self.target {
            Target::Tool => self.name == tool.name,
            Target::Namespace => self.name == tool.namespace,
            Target::Principal => self.name == principal,
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "kind": self.target.as_str(), "name": self.name, "by": self.by, "reason": self.reason })
    }
}

/// All that is stopped.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stopped {
    pub suspensions: Vec<Suspension>,
    /// Their digests, in hex.
    pub revoked_keys: HashSet<String>,
}

impl Tables<'_> {
    pub fn suspensions(&self) -> Outcome<Vec<Suspension>> {
        Ok(self.stopped()?.suspensions)
    }

    /// It is one query, as calls wait for it.
    pub fn stopped(&self) -> Outcome<Stopped> {
        let sql = r#"SELECT kind, name, "by", reason FROM suspensions
            UNION ALL SELECT 'key', digest, '', NULL FROM revoked_keys ORDER BY 1, 2"#;
        let mut stopped = Stopped::default();
        self.db.each(sql, &[], |row| {
            let kind: String = row.get(0)?;
            let name = row.get(1)?;
            match Target::ALL.into_iter().find(|target| target.as_str() == kind) {
                Some(target) => stopped.suspensions.push(Suspension {
                    target,
                    name,
                    by: row.get(2)?,
                    reason: row.get(3)?,
                }),
                None if kind == "key" => _ = stopped.revoked_keys.insert(name),
                None => {
                    return Err(StoreError::Transaction(format!(
                        "a suspension is of the unknown kind {kind:?}"
                    )));
                }
            }
            Ok(())
        })?;
        Ok(stopped)
    }

    pub fn revoke_key(&self, digest: &str, principal: &str) -> Outcome<()> {
        self.db
            .run(
                "INSERT INTO revoked_keys VALUES (?1, ?2) ON CONFLICT DO NOTHING",
                &[&digest, &principal],
            )
            .map(drop)
    }

    pub fn suspend(&self, Suspension { target, name, by, reason }: &Suspension) -> Outcome<()> {
        let sql = r#"INSERT INTO suspensions VALUES (?1, ?2, ?3, ?4) ON CONFLICT (kind, name) DO UPDATE SET "by" = ?3, reason = ?4"#;
        self.db.run(sql, &[&target.as_str(), name, by, reason]).map(drop)
    }

    /// Says whether it was suspended.
    pub fn resume(&self, target: Target, name: &str) -> Outcome<bool> {
        Ok(self.db.run(
            "DELETE FROM suspensions WHERE kind = ?1 AND name = ?2",
            &[&target.as_str(), &name],
        )? > 0)
    }
}
