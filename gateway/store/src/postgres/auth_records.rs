//! The table `auth_records`.

use async_trait::async_trait;

use super::Postgres;
use super::connection::{Param, Row};
use crate::auth_records::{AuthQuery, AuthRow, PAGE_ROWS, WriteIf};
use crate::backend::AuthRows;
use crate::clock;
use crate::error::Result;

#[async_trait]
impl AuthRows for Postgres {
    async fn auth_row(&self, kind: &str, id: &str) -> Result<Option<AuthRow>> {
        let sql = "SELECT * FROM auth_records
            WHERE kind = $1 AND id = $2 AND coalesce(expires_at > $3, TRUE)";
        let row = self.server.for_call().await?.row(sql, &[&kind, &id, &clock::now()]).await?;
        row.as_ref().map(read_row).transpose()
    }

    async fn auth_rows(&self, query: AuthQuery) -> Result<Vec<AuthRow>> {
        let AuthQuery { kind, principal, after } = &query;
        // One principal's are few and indexed, and calls wait for them.
        let (of_principal, connection) = match principal {
            Some(_) => ("principal = $2", self.server.for_call().await?),
            None => ("$2::TEXT IS NULL", self.server.for_operator().await?),
        };
        let sql = format!(
            "SELECT * FROM auth_records
            WHERE coalesce(kind = $1, TRUE) AND {of_principal}
                AND (kind, id) > ($3, $4) AND coalesce(expires_at > $5, TRUE)
            ORDER BY kind, id LIMIT $6"
        );
        let params: [Param<'_>; 6] =
            [kind, principal, &after.0, &after.1, &clock::now(), &PAGE_ROWS];
        let rows = connection.rows(&sql, &params).await?;
        rows.iter().map(read_row).collect()
    }

    async fn write_auth_row(&self, row: AuthRow, condition: WriteIf) -> Result<bool> {
        const UPSERT: &str = "INSERT INTO auth_records VALUES ($1, $2, $3, $4, $5, $6, $7)
            ON CONFLICT (kind, id) DO UPDATE
            SET principal = $3, key_id = $4, body = $5, version = $6, expires_at = $7";
        const UPDATE: &str = "UPDATE auth_records
            SET principal = $3, key_id = $4, body = $5, version = $6, expires_at = $7
            WHERE kind = $1 AND id = $2 AND coalesce(expires_at > $8, TRUE) AND version = $9";
        let AuthRow { kind, id, principal, key_id, body, version, expires_at } = &row;
        let now = clock::now();
        let mut params: Vec<Param<'_>> =
            vec![kind, id, principal, key_id, body, version, expires_at];
        let sql = match &condition {
            WriteIf::Always => UPSERT.to_owned(),
            WriteIf::Absent => {
                params.push(&now);
                format!("{UPSERT} WHERE auth_records.expires_at <= $8")
            }
            WriteIf::Version(expected) => {
                params.push(&now);
                params.push(expected);
                UPDATE.to_owned()
            }
        };
        Ok(self.server.for_call().await?.run(&sql, &params).await? > 0)
    }

    async fn take_auth_row(&self, kind: &str, id: &str) -> Result<Option<AuthRow>> {
        let sql = "DELETE FROM auth_records
            WHERE kind = $1 AND id = $2 AND coalesce(expires_at > $3, TRUE) RETURNING *";
        let row = self.server.for_call().await?.row(sql, &[&kind, &id, &clock::now()]).await?;
        row.as_ref().map(read_row).transpose()
    }

    async fn remove_auth_rows_of(&self, principal: &str) -> Result<Vec<String>> {
        let sql = "DELETE FROM auth_records
            WHERE principal = $1 AND coalesce(expires_at > $2, TRUE) RETURNING kind";
        self.server.for_call().await?.column(sql, &[&principal, &clock::now()]).await
    }
}

fn read_row(row: &Row) -> Result<AuthRow> {
    Ok(AuthRow {
        kind: row.get(0)?,
        id: row.get(1)?,
        principal: row.get(2)?,
        key_id: row.get(3)?,
        body: row.get(4)?,
        version: row.get(5)?,
        expires_at: row.get(6)?,
    })
}
