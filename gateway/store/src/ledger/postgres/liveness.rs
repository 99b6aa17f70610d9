//! Which replicas are alive. Each holds a lock for as long as it is connected, and renews a lease.
//! One is dead only once it has neither, so no slow replica and no broken connection passes for one.

use std::time::Duration;

use crate::error::Outcome;
use crate::ledger::append::Appender;
use crate::ledger::recovery;
use crate::postgres::Connection;
use crate::sql::Db;

const LOCK: &str = "hashtextextended('owner ' || ?1, 0)";
/// A lease runs out only while the database is there to take its renewal.
const IS_OVERDUE: &str = "seen_at + lease < now_us()
    AND lease < least(?1, CAST(extract(epoch FROM now() - pg_postmaster_start_time()) * 1000000 AS BIGINT))";

/// For a connection that does nothing else, as the server ends one that stalls in a transaction.
pub fn hold(db: Db<'_>, me: &str) -> Outcome<()> {
    db.run(&format!("SELECT pg_advisory_lock_shared({LOCK})"), &[&me]).map(drop)
}

/// Returns the serial of the last entry that `me` has committed.
pub fn join(db: Db<'_>, me: &str, lease: Duration) -> Outcome<i64> {
    // This waits for any transaction of an earlier connection, which will have written this row first.
    let sql = "INSERT INTO owners VALUES (?1, ?2, now_us()) ON CONFLICT (id) DO UPDATE SET seen_at = now_us() RETURNING written";
    db.number(sql, &[&me, &micros(lease)])
}

/// Renews the lease, and notes that the entries up to `serial` are committed once this transaction is.
pub fn renew(db: Db<'_>, me: &str, serial: i64) -> Outcome<()> {
    db.run(
        "UPDATE owners SET seen_at = now_us(), written = greatest(written, ?2) WHERE id = ?1",
        &[&me, &serial],
    )
    .map(drop)
}

pub fn leave(db: Db<'_>, me: &str) -> Outcome<()> {
    db.run(
        "DELETE FROM owners WHERE id = ?1 AND NOT EXISTS (SELECT FROM open_calls WHERE owner = ?1)",
        &[&me],
    )
    .map(drop)
}

/// `in_touch` is how long this process has had the database. What kept it away may have kept the others away too.
pub fn settle_orphans(connection: &Connection, me: &str, in_touch: Duration) -> Outcome<()> {
    let (db, in_touch) = (connection.db(), micros(in_touch));
    let overdue = format!(
        "SELECT id FROM owners o WHERE {IS_OVERDUE} AND EXISTS (SELECT FROM open_calls WHERE owner = o.id)"
    );
    for owner in db.column::<String>(&overdue, &[&in_touch])?.iter().filter(|owner| *owner != me) {
        let transaction = db.begin()?;
        // From here it cannot come back until its calls are settled. It may have been back in the meantime.
        if db.number(&format!("SELECT pg_try_advisory_xact_lock({LOCK})"), &[owner])? == 1
            && db.number(
                &format!(
                    "SELECT 1 FROM owners WHERE {IS_OVERDUE} AND id = ?2 FOR UPDATE SKIP LOCKED"
                ),
                &[&in_touch, owner],
            )? == 1
        {
            recovery::settle_calls_of(owner, Appender::new(db, me)?)?;
            transaction.commit()?;
        }
    }
    Ok(())
}

/// A week on, none will come back to ask what it had written.
pub fn forget_the_dead(db: Db<'_>) -> Outcome<()> {
    let sql = "DELETE FROM owners o WHERE seen_at < now_us() - 7 * 86400000000 AND NOT EXISTS (SELECT FROM open_calls WHERE owner = o.id)";
    db.run(sql, &[]).map(drop)
}

fn micros(time: Duration) -> i64 {
    time.as_micros().try_into().unwrap_or(i64::MAX)
}
