//! Which replicas are alive.
//!
//! Each holds an advisory lock for as long as it is connected, and renews a lease in `owners`. One
//! is dead only once it has neither, so no slow replica and no broken connection passes for dead.

use std::time::Duration;

use toolgate_core::span_micros;

use super::append::Appender;
use crate::error::Result;
use crate::postgres::connection::{Connection, Transaction};

/// The lock of the replica `$1`.
const LOCK: &str = "hashtextextended('owner ' || $1, 0)";
/// A lease runs out only while the server is there to take its renewal, and only if the one who
/// judges has been connected for as long, which is `$1`.
const IS_OVERDUE: &str = "seen_at + lease < now_us() AND lease < least(
    $1, (extract(epoch FROM now() - pg_postmaster_start_time()) * 1000000)::BIGINT)";
const HAS_OPEN_CALLS: &str = "EXISTS (SELECT FROM open_calls WHERE owner = owners.id)";
/// How long a dead replica's row is kept. After that none will come back to ask what it had
/// written.
const REMEMBERED: Duration = Duration::from_secs(7 * 24 * 3600);

/// Takes the lock of `me`. The connection must do nothing else, as the server ends one that stalls
/// in a transaction.
pub async fn hold_lock(connection: &Connection, me: &str) -> Result<()> {
    connection.run(&format!("SELECT pg_advisory_lock_shared({LOCK})"), &[&me]).await?;
    Ok(())
}

/// Takes out or renews the lease. Returns the serial of the last record that `me` has committed.
pub async fn join(connection: &Connection, me: &str, lease: Duration) -> Result<i64> {
    // This waits for any batch of an earlier connection, which will have written this row first.
    let sql = "INSERT INTO owners VALUES ($1, $2, now_us())
        ON CONFLICT (id) DO UPDATE SET seen_at = now_us() RETURNING written";
    connection.scalar(sql, &[&me, &span_micros(lease)]).await
}

pub async fn renew(connection: &Connection, me: &str) -> Result<()> {
    connection.run("UPDATE owners SET seen_at = now_us() WHERE id = $1", &[&me]).await?;
    Ok(())
}

/// Renews the lease, and notes that the records up to `serial` are committed once `transaction` is.
pub async fn note_written(transaction: &Transaction<'_>, me: &str, serial: i64) -> Result<()> {
    let sql = "UPDATE owners SET seen_at = now_us(), written = greatest(written, $2) WHERE id = $1";
    transaction.run(sql, &[&me, &serial]).await?;
    Ok(())
}

/// A replica that still has open calls stays, so that others settle them once its lease is over.
pub async fn leave(connection: &Connection, me: &str) -> Result<()> {
    let sql = format!("DELETE FROM owners WHERE id = $1 AND NOT {HAS_OPEN_CALLS}");
    connection.run(&sql, &[&me]).await?;
    Ok(())
}

/// Ends the calls that dead replicas left `started`. `connected_for` is how long this process has
/// had the database: whatever kept it away before may have kept the others away too.
pub async fn settle_orphans(
    connection: &Connection,
    me: &str,
    connected_for: Duration,
) -> Result<()> {
    let connected_for = span_micros(connected_for);
    let sql = format!("SELECT id FROM owners WHERE {IS_OVERDUE} AND id <> $2 AND {HAS_OPEN_CALLS}");
    for suspect in connection.column::<String>(&sql, &[&connected_for, &me]).await? {
        let transaction = connection.begin().await?;
        if confirm_dead(&transaction, &suspect, connected_for).await? {
            let mut appender = Appender::new(&transaction, me).await?;
            appender.settle_calls_of(&suspect).await?;
        }
        transaction.commit().await?;
    }
    Ok(())
}

pub async fn forget_the_long_dead(connection: &Connection) -> Result<()> {
    let sql = format!("DELETE FROM owners WHERE seen_at < now_us() - $1 AND NOT {HAS_OPEN_CALLS}");
    connection.run(&sql, &[&span_micros(REMEMBERED)]).await?;
    Ok(())
}

/// If the replica is dead, it cannot come back until `transaction` ends.
async fn confirm_dead(
    transaction: &Transaction<'_>,
    suspect: &str,
    connected_for: i64,
) -> Result<bool> {
    let sql = format!("SELECT pg_try_advisory_xact_lock({LOCK})");
    if !transaction.scalar::<bool>(&sql, &[&suspect]).await? {
        return Ok(false);
    }
    // It may have been back since it was first found overdue.
    let sql =
        format!("SELECT id FROM owners WHERE {IS_OVERDUE} AND id = $2 FOR UPDATE SKIP LOCKED");
    Ok(transaction.row(&sql, &[&connected_for, &suspect]).await?.is_some())
}
