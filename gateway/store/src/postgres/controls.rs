//! Suspensions, revoked keys and reviews.

use async_trait::async_trait;

use super::Postgres;
use super::connection::Connection;
use super::locks::AdvisoryLock;
use crate::backend::Controls;
use crate::error::Result;
use crate::suspensions::REVOKED_KEY;
use crate::{ShownChanges, ShownUpdate, Stopped, Suspension, Target};

#[async_trait]
impl Controls for Postgres {
    async fn stopped(&self) -> Result<Stopped> {
        let sql = r#"SELECT kind, name, "by", reason FROM suspensions
            UNION ALL SELECT $1, digest, '', NULL FROM revoked_keys ORDER BY 1, 2"#;
        let rows = self.server.for_call().await?.rows(sql, &[&REVOKED_KEY]).await?;
        let mut stopped = Stopped::default();
        for row in rows {
            stopped.add_row(row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?)?;
        }
        Ok(stopped)
    }

    async fn suspend(&self, suspension: Suspension) -> Result<()> {
        let sql = r#"INSERT INTO suspensions VALUES ($1, $2, $3, $4)
            ON CONFLICT (kind, name) DO UPDATE SET "by" = $3, reason = $4"#;
        let Suspension { target, name, by, reason } = &suspension;
        self.server.for_call().await?.run(sql, &[&target.as_str(), name, by, reason]).await?;
        Ok(())
    }

    async fn resume(&self, target: Target, name: String) -> Result<bool> {
        let sql = "DELETE FROM suspensions WHERE kind = $1 AND name = $2";
        Ok(self.server.for_call().await?.run(sql, &[&target.as_str(), &name]).await? > 0)
    }

    async fn revoke_keys(&self, principal: &str, digests: Vec<String>) -> Result<()> {
        let sql = "INSERT INTO revoked_keys SELECT unnest($1::TEXT[]), $2::TEXT
            ON CONFLICT DO NOTHING";
        self.server.for_call().await?.run(sql, &[&digests, &principal]).await?;
        Ok(())
    }

    async fn shown(&self, namespace: &str) -> Result<ShownChanges> {
        read_shown(&*self.server.for_call().await?, namespace).await
    }

    async fn update_shown(&self, updates: Vec<ShownUpdate>) -> Result<()> {
        let connection = self.server.for_call().await?;
        let transaction = connection.begin().await?;
        transaction.lock(&[AdvisoryLock::Reviews]).await?;
        for update in &updates {
            let namespace = &update.namespace;
            let earlier = read_shown(&transaction, namespace).await?;
            let Some(shown) = update.apply(earlier) else { continue };
            let (items, hashes): (Vec<_>, Vec<_>) = shown.into_iter().unzip();
            transaction.run("DELETE FROM shown WHERE namespace = $1", &[namespace]).await?;
            let sql = "INSERT INTO shown SELECT $1::TEXT, * FROM unnest($2::TEXT[], $3::TEXT[])";
            transaction.run(sql, &[namespace, &items, &hashes]).await?;
        }
        transaction.commit().await
    }
}

async fn read_shown(connection: &Connection, namespace: &str) -> Result<ShownChanges> {
    let sql = "SELECT item, hash FROM shown WHERE namespace = $1";
    let rows = connection.rows(sql, &[&namespace]).await?;
    rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
}
