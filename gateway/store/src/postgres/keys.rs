//! The secrets that all replicas must agree on.

use crate::StoreError;
use crate::error::Outcome;
use crate::seal::{Key, random_key};
use crate::sql::Db;

pub const SEAL_KEY: &str = "seal";
pub const ADMIN_KEY: &str = "admin";

/// If there is none yet, `offered` or a random one becomes it.
pub fn key(db: Db<'_>, name: &str, offered: Option<Key>) -> Outcome<Key> {
    let unmade =
        |why: String| StoreError::Postgres(format!("has no `{name}` in its table `keys`: {why}"));
    let new = offered.map_or_else(random_key, Ok).map_err(|error| unmade(error.to_string()))?;
    db.run("INSERT INTO keys VALUES (?1, ?2) ON CONFLICT DO NOTHING", &[&name, &new])?;
    db.value("SELECT secret FROM keys WHERE name = ?1", &[&name])?
        .ok_or_else(|| unmade("it has just been removed".into()))
}
