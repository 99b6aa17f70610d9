//! Suspensions, revoked keys and reviews in `governance.db`.

use async_trait::async_trait;
use rusqlite::Connection;

use super::Sqlite;
use super::governance::Durability;
use super::statements::Statements;
use crate::backend::Controls;
use crate::error::Result;
use crate::suspensions::REVOKED_KEY;
use crate::{ShownChanges, ShownUpdate, Stopped, Suspension, Target};

#[async_trait]
impl Controls for Sqlite {
    async fn stopped(&self) -> Result<Stopped> {
        let read = |db: &Connection, _| {
            let sql = r#"SELECT kind, name, "by", reason FROM suspensions
                UNION ALL SELECT ?1, digest, '', NULL FROM revoked_keys ORDER BY 1, 2"#;
            let mut stopped = Stopped::default();
            db.rows(sql, [REVOKED_KEY], |row| {
                stopped.add_row(row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)
            })?;
            Ok(stopped)
        };
        self.governance.read(read).await
    }

    async fn suspend(&self, suspension: Suspension) -> Result<()> {
        let suspend = move |db: &Connection, _| {
            let sql = r#"INSERT INTO suspensions VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (kind, name) DO UPDATE SET "by" = ?3, reason = ?4"#;
            let Suspension { target, name, by, reason } = suspension;
            db.run(sql, (target.as_str(), name, by, reason))?;
            Ok(())
        };
        self.governance.write(Durability::Synced, suspend).await
    }

    async fn resume(&self, target: Target, name: String) -> Result<bool> {
        let resume = move |db: &Connection, _| {
            let sql = "DELETE FROM suspensions WHERE kind = ?1 AND name = ?2";
            Ok(db.run(sql, (target.as_str(), name))? > 0)
        };
        self.governance.write(Durability::Synced, resume).await
    }

    async fn revoke_keys(&self, principal: &str, digests: Vec<String>) -> Result<()> {
        let principal = principal.to_owned();
        let revoke = move |db: &Connection, _| {
            let sql = "INSERT INTO revoked_keys VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            for digest in digests {
                db.run(sql, (digest, &principal))?;
            }
            Ok(())
        };
        self.governance.write(Durability::Synced, revoke).await
    }

    async fn shown(&self, namespace: &str) -> Result<ShownChanges> {
        let namespace = namespace.to_owned();
        self.governance.read(move |db, _| read_shown(db, &namespace)).await
    }

    async fn update_shown(&self, updates: Vec<ShownUpdate>) -> Result<()> {
        let update = |db: &Connection, _| {
            for update in updates {
                let namespace = &update.namespace;
                let Some(shown) = update.apply(read_shown(db, namespace)?) else { continue };
                db.run("DELETE FROM shown WHERE namespace = ?1", [namespace])?;
                for (item, hash) in shown {
                    db.run("INSERT INTO shown VALUES (?1, ?2, ?3)", (namespace, item, hash))?;
                }
            }
            Ok(())
        };
        self.governance.write(Durability::Synced, update).await
    }
}

fn read_shown(db: &Connection, namespace: &str) -> Result<ShownChanges> {
    let sql = "SELECT item, hash FROM shown WHERE namespace = ?1";
    let rows = db.rows(sql, [namespace], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.into_iter().collect())
}
