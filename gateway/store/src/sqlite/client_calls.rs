//! The table `announcements` of `governance.db`, and the clients' rows of `open_calls`.

use async_trait::async_trait;
use rusqlite::Connection;
use toolgate_core::CallRecord;

use super::Sqlite;
use super::governance::Durability;
use super::ledger::find_call;
use super::statements::Statements;
use crate::backend::ClientCalls;
use crate::client_calls::{AnnouncedCall, MAX_OPEN_CALLS, OpenCallQuery};
use crate::error::Result;

#[async_trait]
impl ClientCalls for Sqlite {
    async fn open_calls(&self, query: OpenCallQuery) -> Result<Vec<CallRecord>> {
        let sql = "SELECT id FROM open_calls WHERE owner LIKE ?1 AND id < ?2
            ORDER BY id DESC LIMIT ?3";
        let read = move |db: &Connection| {
            let mut calls = Vec::new();
            for id in db.column::<String>(sql, (query.owner, query.before, MAX_OPEN_CALLS))? {
                calls.extend(find_call(db, &id)?);
            }
            Ok(calls)
        };
        self.look_up(read).await
    }

    async fn announce(&self, announcement: AnnouncedCall) -> Result<()> {
        let AnnouncedCall { principal, key, run, expires_at } = announcement;
        let insert = move |db: &Connection, _| {
            let sql = "REPLACE INTO announcements VALUES (?1, ?2, ?3, ?4)";
            db.run(sql, (principal, key, run, expires_at))?;
            Ok(())
        };
        self.governance.write(Durability::Written, insert).await
    }

    async fn announced_run(&self, principal: &str, key: &str) -> Result<Option<String>> {
        let sql = "SELECT run FROM announcements
            WHERE principal = ?1 AND key = ?2 AND expires_at > ?3";
        let [principal, key] = [principal, key].map(String::from);
        self.governance.read(move |db, now| db.value(sql, (principal, key, now))).await
    }

    async fn withdraw_announcement(&self, principal: &str, key: &str, run: &str) -> Result<()> {
        let params = [principal, key, run].map(String::from);
        let delete = move |db: &Connection, _| {
            let sql = "DELETE FROM announcements WHERE principal = ?1 AND key = ?2 AND run = ?3";
            db.run(sql, params)?;
            Ok(())
        };
        self.governance.write(Durability::Written, delete).await
    }
}
