//! The version of the tables, and the steps from each version to the next.

use super::connection::Connection;
use super::locks::AdvisoryLock;
use crate::error::{Result, StoreError};

/// Replicas of the release before go on running through a rolling upgrade, so a step may only add.
const STEPS: [&str; 6] = [
    include_str!("schema.sql"),
    include_str!("revocations.sql"),
    include_str!("intakes.sql"),
    include_str!("announcements.sql"),
    include_str!("auth_records.sql"),
    concat!(include_str!("approvers.sql"), include_str!("quotas.sql")),
];

pub async fn is_set_up(connection: &Connection) -> Result<bool> {
    Ok(version(connection).await? > 0)
}

/// Brings the tables up to date, in one transaction. Replicas that start together take turns.
pub async fn set_up(connection: &Connection) -> Result<()> {
    if version(connection).await? == STEPS.len() {
        return Ok(());
    }
    let transaction = connection.begin_long().await?;
    transaction.lock(&[AdvisoryLock::Format]).await?;
    let sql = "SELECT current_setting('server_encoding') = 'UTF8'";
    if !transaction.scalar::<bool>(sql, &[]).await? {
        return Err(StoreError::Postgres("needs a database whose encoding is UTF8".into()));
    }
    // A role that has been given the schema need not have the right to create one.
    let sql = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'toolgate')";
    if !transaction.scalar::<bool>(sql, &[]).await? {
        transaction.script("CREATE SCHEMA toolgate").await?;
    }
    // Read again under the lock, as another replica may have been quicker.
    for step in STEPS.into_iter().skip(version(&transaction).await?) {
        transaction.script(step).await?;
    }
    transaction.run("UPDATE format SET version = $1", &[&(STEPS.len() as i64)]).await?;
    transaction.commit().await
}

/// 0 for a database that has not been set up.
async fn version(connection: &Connection) -> Result<usize> {
    // Not `to_regclass`, whose cache can miss what another replica has just committed.
    let sql = "SELECT EXISTS (
        SELECT FROM pg_tables WHERE schemaname = 'toolgate' AND tablename = 'format')";
    if !connection.scalar::<bool>(sql, &[]).await? {
        return Ok(0);
    }
    let found: i64 = connection.scalar("SELECT version FROM toolgate.format", &[]).await?;
    let known = STEPS.len();
    match usize::try_from(found) {
        Ok(version) if (1..=known).contains(&version) => Ok(version),
        _ => Err(StoreError::Postgres(format!(
            "has format version {found}, and this toolgate reads version {known}; upgrade toolgate"
        ))),
    }
}
