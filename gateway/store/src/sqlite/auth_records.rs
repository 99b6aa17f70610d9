//! The table `auth_records` of `governance.db`.

use async_trait::async_trait;
use rusqlite::{Connection, Row};

use super::Sqlite;
use super::governance::Durability;
use super::statements::Statements;
use crate::auth_records::{AuthQuery, AuthRow, PAGE_ROWS, WriteIf};
use crate::backend::AuthRows;
use crate::error::Result;

#[async_trait]
impl AuthRows for Sqlite {
    async fn auth_row(&self, kind: &str, id: &str) -> Result<Option<AuthRow>> {
        let sql = "SELECT * FROM auth_records
            WHERE kind = ?1 AND id = ?2 AND coalesce(expires_at > ?3, TRUE)";
        let [kind, id] = [kind, id].map(String::from);
        self.governance.read(move |db, now| db.row(sql, (kind, id, now), read_row)).await
    }

    async fn auth_rows(&self, query: AuthQuery) -> Result<Vec<AuthRow>> {
        let AuthQuery { kind, principal, after } = query;
        // Spelt out, so that the index is used.
        let of_principal = if principal.is_some() { "principal = ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT * FROM auth_records
            WHERE coalesce(kind = ?1, TRUE) AND {of_principal}
                AND (kind, id) > (?3, ?4) AND coalesce(expires_at > ?5, TRUE)
            ORDER BY kind, id LIMIT ?6"
        );
        let read = move |db: &Connection, now| {
            db.rows(&sql, (kind, principal, after.0, after.1, now, PAGE_ROWS), read_row)
        };
        self.governance.read(read).await
    }

    async fn write_auth_row(&self, row: AuthRow, condition: WriteIf) -> Result<bool> {
        let write = move |db: &Connection, now| {
            let sql = "SELECT version FROM auth_records
                WHERE kind = ?1 AND id = ?2 AND coalesce(expires_at > ?3, TRUE)";
            let found: Option<i64> = db.value(sql, (&row.kind, &row.id, now))?;
            let may_write = match condition {
                WriteIf::Always => true,
                WriteIf::Absent => found.is_none(),
                WriteIf::Version(version) => found == Some(version),
            };
            if may_write {
                let sql = "REPLACE INTO auth_records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
                let AuthRow { kind, id, principal, key_id, body, version, expires_at } = row;
                db.run(sql, (kind, id, principal, key_id, body, version, expires_at))?;
            }
            Ok(may_write)
        };
        self.governance.write(Durability::Synced, write).await
    }

    async fn take_auth_row(&self, kind: &str, id: &str) -> Result<Option<AuthRow>> {
        let sql = "DELETE FROM auth_records
            WHERE kind = ?1 AND id = ?2 AND coalesce(expires_at > ?3, TRUE) RETURNING *";
        let [kind, id] = [kind, id].map(String::from);
        let take = move |db: &Connection, now| db.row(sql, (kind, id, now), read_row);
        self.governance.write(Durability::Synced, take).await
    }

    async fn remove_auth_rows_of(&self, principal: &str) -> Result<Vec<String>> {
        let sql = "DELETE FROM auth_records
            WHERE principal = ?1 AND coalesce(expires_at > ?2, TRUE) RETURNING kind";
        let principal = principal.to_owned();
        let remove = move |db: &Connection, now| db.column(sql, (principal, now));
        self.governance.write(Durability::Synced, remove).await
    }
}

fn read_row(row: &Row<'_>) -> Result<AuthRow> {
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
