//! The table `announcements`, and the clients' rows of `open_calls`.

use async_trait::async_trait;
use toolgate_core::CallRecord;

use super::Postgres;
use super::ledger::find_call;
use crate::backend::ClientCalls;
use crate::client_calls::{AnnouncedCall, MAX_OPEN_CALLS, OpenCallQuery};
use crate::clock;
use crate::error::Result;

#[async_trait]
impl ClientCalls for Postgres {
    async fn open_calls(&self, query: OpenCallQuery) -> Result<Vec<CallRecord>> {
        let sql = "SELECT id FROM open_calls WHERE owner LIKE $1 AND id < $2
            ORDER BY id DESC LIMIT $3";
        let connection = self.server.for_call().await?;
        let ids: Vec<String> =
            connection.column(sql, &[&query.owner, &query.before, &MAX_OPEN_CALLS]).await?;
        let mut calls = Vec::new();
        for id in ids {
            calls.extend(find_call(&connection, &id).await?);
        }
        Ok(calls)
    }

    async fn announce(&self, announcement: AnnouncedCall) -> Result<()> {
        let sql = "INSERT INTO announcements VALUES ($1, $2, $3, $4)
            ON CONFLICT (principal, key) DO UPDATE SET run = $3, expires_at = $4";
        let AnnouncedCall { principal, key, run, expires_at } = &announcement;
        self.server.for_call().await?.run(sql, &[principal, key, run, expires_at]).await?;
        Ok(())
    }

    async fn announced_run(&self, principal: &str, key: &str) -> Result<Option<String>> {
        let sql = "SELECT run FROM announcements
            WHERE principal = $1 AND key = $2 AND expires_at > $3";
        self.server.for_call().await?.value(sql, &[&principal, &key, &clock::now()]).await
    }

    async fn withdraw_announcement(&self, principal: &str, key: &str, run: &str) -> Result<()> {
        let sql = "DELETE FROM announcements WHERE principal = $1 AND key = $2 AND run = $3";
        self.server.for_call().await?.run(sql, &[&principal, &key, &run]).await?;
        Ok(())
    }
}
