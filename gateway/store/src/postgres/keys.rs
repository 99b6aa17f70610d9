//! The random values that all replicas must agree on.

use super::connection::Connection;
use crate::error::{Result, StoreError};
use crate::seal::{Key, random_bytes};

pub const SEAL: &str = "seal";
pub const ADMIN: &str = "admin";
/// It is no secret. It only differs from one database to the next.
pub const IDENTITY: &str = "identity";

pub async fn get(connection: &Connection, name: &str) -> Result<Option<Key>> {
    let sql = "SELECT secret FROM keys WHERE name = $1";
    let stored: Option<Vec<u8>> = connection.value(sql, &[&name]).await?;
    let malformed = |_| StoreError::Malformed(format!("a `{name}` of the wrong length in `keys`"));
    stored.map(|bytes| bytes.try_into().map_err(malformed)).transpose()
}

pub async fn get_or_make(connection: &Connection, name: &str) -> Result<Key> {
    get_or_set(connection, name, random_bytes()?).await
}

/// If there is no such key yet, `offered` becomes it.
pub async fn get_or_set(connection: &Connection, name: &str, offered: Key) -> Result<Key> {
    let sql = "INSERT INTO keys VALUES ($1, $2) ON CONFLICT DO NOTHING";
    connection.run(sql, &[&name, &offered.as_slice()]).await?;
    get(connection, name).await?.ok_or_else(|| {
        let what = format!("has no `{name}` in its table `keys`: it has just been removed");
        StoreError::Postgres(what)
    })
}
