//! The version of the tables, and the steps from each to the next.

use super::Connection;
use crate::StoreError;
use crate::error::Outcome;

/// Replicas of the release before go on running through a rolling upgrade, so a step may only add.
const STEPS: [&str; 2] = [include_str!("schema.sql"), include_str!("revocations.sql")];

/// Blocks.
pub fn is_set_up(connection: &Connection) -> Outcome<bool> {
    Ok(version(connection)? > 0)
}

fn version(connection: &Connection) -> Outcome<usize> {
    let db = connection.db();
    // Not `to_regclass`, whose cache can miss what another replica has just committed.
    if db.number(
        "SELECT count(*) FROM pg_tables WHERE schemaname = 'toolgate' AND tablename = 'format'",
        &[],
    )? == 0
    {
        return Ok(0);
    }
    let (found, known) = (db.number("SELECT version FROM toolgate.format", &[])?, STEPS.len());
    usize::try_from(found).ok().filter(|found| (1..=known).contains(found)).ok_or_else(|| {
        StoreError::Postgres(format!(
            "has format version {found}, and this toolgate reads version {known}; upgrade toolgate"
        ))
    })
}

/// Brings the tables up to date. Replicas that start together take turns, and all steps are one transaction. Blocks.
pub fn set_up(connection: &Connection) -> Outcome<()> {
    if version(connection)? == STEPS.len() {
        return Ok(());
    }
    let (transaction, db) = (connection.begin_long()?, connection.db());
    db.exclude("format", "")?;
    if db.value::<String>("SELECT current_setting('server_encoding')", &[])?.as_deref()
        != Some("UTF8")
    {
        return Err(StoreError::Postgres("needs a database whose encoding is UTF8".into()));
    }
    // A role that has been given the schema need not have the right to create one.
    if db.number("SELECT count(*) FROM pg_namespace WHERE nspname = 'toolgate'", &[])? == 0 {
        connection.script("CREATE SCHEMA toolgate")?;
    }
    STEPS.iter().skip(version(connection)?).try_for_each(|step| connection.script(step))?;
    db.run("UPDATE format SET version = ?1", &[&(STEPS.len() as i64)])?;
    transaction.commit()
}
