//! [Prunes](crate::ledger::prune) the chain, and keeps the index in step.

use std::time::Instant;

use rusqlite::Connection;
use ulid::Ulid;

use super::append::Appender;
use super::{blocks, first_entry, recorded_end, verify};
use crate::error::Result;
use crate::ledger::prune::{self, Cut, Plan, RUNS_PER_DELETE};
use crate::ledger::reader::Progress;
use crate::sqlite::statements::Statements;
use crate::{Head, Mark, Pruned};

/// The last entry that has been pruned, as the latest such event names it.
pub fn anchors(db: &Connection) -> Result<Head> {
    let sql = "SELECT detail FROM entries INDEXED BY events
        WHERE kind = 'event' AND code = 'pruned' ORDER BY seq DESC LIMIT 1";
    Ok(prune::anchors_in(db.value(sql, [])?))
}

pub fn plan(db: &Connection, before: i64) -> Result<Plan> {
    let sql = "SELECT id, seq FROM entries
        WHERE id IN (SELECT id FROM open_calls) AND written_at < ?1
        ORDER BY +seq LIMIT 1";
    let running = db.row(sql, [before], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let (running_id, running_seq): (_, Option<i64>) = running.unzip();
    let sql = "SELECT seq FROM entries WHERE written_at >= ?1 ORDER BY seq LIMIT 1";
    let first_young = db.value(sql, [before])?;
    let first_kept = running_seq.into_iter().chain(first_young).min();

    let sql = "SELECT id FROM doubts
        WHERE EXISTS (SELECT 1 FROM entries WHERE id = doubts.id AND seq < ?1) ORDER BY id";
    let mut plan = Plan::keeping(running_id, db.column(sql, [first_kept.unwrap_or(i64::MAX)])?);
    if let Some(first) = first_entry(db)? {
        for end in recorded_end(db)?.marks {
            plan.add_chain(first, end, first_kept);
        }
    }
    Ok(plan)
}

pub fn prune(db: &Connection, before: i64, by: &str, progress: Progress<'_>) -> Result<Pruned> {
    let snapshot = db.unchecked_transaction()?;
    let plan = plan(db, before)?;
    let Some(&cut) = plan.cuts.first() else { return Ok(plan.pruned) };
    let stretch = cut.stretch(&anchors(db)?);
    let walked = verify::walk(db, stretch, &mut |done| progress(done, plan.work()))?;
    let anchor = prune::anchor_after(walked)?;
    drop(snapshot);

    record(db, anchor, &plan.pruned.uncertain, by)?;
    remove(db, cut, &mut |removed| progress(plan.pruned.entries + removed, plan.work()))?;
    if plan.removes_runs() {
        let sql = "DELETE FROM runs WHERE (principal, run) IN (
            SELECT principal, run FROM runs WHERE active_at < ?1 LIMIT ?2)";
        while db.run(sql, (before, RUNS_PER_DELETE))? > 0 {}
    }
    Ok(plan.pruned)
}

fn record(db: &Connection, anchor: Mark, uncertain: &[String], by: &str) -> Result<()> {
    let me = Ulid::generate().to_string();
    let mut appender = Appender::begin(db, &me)?;
    if let Some(event) = prune::event(anchors(db)?, vec![anchor], by) {
        appender.append_event(&event)?;
        uncertain.iter().try_for_each(|id| appender.carry_over(id))?;
        appender.commit()?;
    }
    Ok(())
}

/// `progress` is told how many entries have been removed.
fn remove(db: &Connection, cut: Cut, progress: &mut dyn FnMut(i64)) -> Result<()> {
    // What is pruned must not linger in the file's free pages.
    db.pragma_update(None, "secure_delete", true)?;
    let mut removed = 0;
    for slice in cut.slices(blocks::ENTRIES) {
        let began = Instant::now();
        let transaction = db.begin_writing()?;
        let sql = "DELETE FROM entries WHERE seq BETWEEN ?1 AND ?2";
        removed += db.run(sql, (slice.start(), slice.end()))? as i64;
        blocks::renew(db, slice.start() / blocks::ENTRIES)?;
        transaction.commit()?;
        progress(removed);
        // SQLite's lock is not fair, so without a pause calls would wait for all of the slices.
        std::thread::sleep(began.elapsed());
    }
    Ok(())
}
