//! A call that was `started` when its process died may or may not have happened.

use rusqlite::{Connection, TransactionBehavior};

use super::State;
use super::chain::{Appender, close_call};
use super::reader::find_call;
use crate::folder::StateFolder;
use crate::owners::is_dead;

/// Appends an `uncertain` entry for each such call. Writes nothing when there is none.
pub fn settle_orphans(db: &mut Connection, folder: &StateFolder, me: &str) -> rusqlite::Result<()> {
    let owners = column(db, "SELECT DISTINCT owner FROM open_calls WHERE owner <> ?1", me)?;
    for owner in owners.iter().filter(|owner| is_dead(folder, owner)) {
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut appender = Appender::new(&transaction, me)?;
        // Read only now: another process may have settled them in the meantime.
        for id in column(&transaction, "SELECT id FROM open_calls WHERE owner = ?1", owner)? {
            let Some(mut call) =
                find_call(&transaction, &id)?.filter(|call| call.state == State::Started)
            else {
                close_call(&transaction, &id)?;
                continue;
            };
            let message = "The gateway stopped before it learned the outcome.";
            // A read is `started` only for the sake of its idempotency key.
            let is_read = call.detail.effect.as_deref() == Some("read");
            let (state, code) = if is_read {
                (State::Failed, "upstream_unavailable")
            } else {
                (State::Uncertain, "outcome_uncertain")
            };
            tracing::warn!(
                call_id = id,
                run = call.run,
                tool = call.tool,
                "{}: {message}",
                state.as_str()
            );
            (call.state, call.code) = (state, Some(code.into()));
            call.detail.stage = Some("dispatch".into());
            call.detail.message = Some(message.into());
            appender.append(&call, call.step.unwrap_or_default())?;
        }
        appender.finish()?;
        transaction.commit()?;
    }
    Ok(())
}

fn column(db: &Connection, sql: &str, parameter: &str) -> rusqlite::Result<Vec<String>> {
    db.prepare_cached(sql)?.query_map([parameter], |row| row.get(0))?.collect()
}
