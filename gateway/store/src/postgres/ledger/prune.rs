//! [Prunes](crate::ledger::prune) all chains up to one time, as that is all that orders the entries
//! of different chains. A `+` before a column keeps the planner from choosing its index.

use std::time::Instant;

use ulid::Ulid;

use super::append::Appender;
use super::{first_entry, first_entry_since, recorded_ends, verify};
use crate::error::Result;
use crate::ledger::prune::{self, Plan, RUNS_PER_DELETE};
use crate::ledger::reader::Progress;
use crate::postgres::connection::Connection;
use crate::postgres::locks::AdvisoryLock;
use crate::{Head, Mark, Pruned};

const ENTRIES_PER_DELETE: i64 = 4096;

/// The last entry of each chain that has been pruned. The latest such event names them all.
pub async fn anchors(connection: &Connection) -> Result<Head> {
    let mut anchors = latest_anchors(connection, "+chain > 0").await?;
    // A ledger that was moved here brings the events of its own prunings.
    if anchors.of(0).is_none() {
        anchors.marks.extend(latest_anchors(connection, "+chain = 0").await?.of(0));
    }
    Ok(anchors)
}

async fn latest_anchors(connection: &Connection, among: &str) -> Result<Head> {
    let sql = format!(
        "SELECT detail FROM entries WHERE kind = 'event' AND code = 'pruned' AND {among}
         ORDER BY +written_at DESC, +seq DESC LIMIT 1"
    );
    Ok(prune::anchors_in(connection.value(&sql, &[]).await?))
}

pub async fn plan(snapshot: &Connection, before: i64) -> Result<Plan> {
    let sql = "SELECT id, written_at FROM entries
        WHERE id IN (SELECT id FROM open_calls) AND +written_at < $1
        ORDER BY +written_at LIMIT 1";
    let (running, kept_since) = match snapshot.row(sql, &[&before]).await? {
        Some(running) => (Some(running.get(0)?), running.get(1)?),
        None => (None, before),
    };
    let sql = "SELECT id FROM doubts
        WHERE EXISTS (SELECT FROM entries WHERE id = doubts.id AND +written_at < $1) ORDER BY id";
    let mut plan = Plan::keeping(running, snapshot.column(sql, &[&kept_since]).await?);
    for end in recorded_ends(snapshot).await?.marks {
        if let Some(first) = first_entry(snapshot, end.chain).await? {
            let first_kept = first_entry_since(snapshot, end.chain, kept_since).await?;
            plan.add_chain(first, end, first_kept);
        }
    }
    Ok(plan)
}

pub async fn prune(
    connection: &Connection,
    before: i64,
    by: &str,
    progress: Progress<'_>,
) -> Result<Pruned> {
    let snapshot = connection.snapshot().await?;
    let plan = plan(&snapshot, before).await?;
    let new_anchors = verify_cuts(&snapshot, &plan, progress).await?;
    snapshot.commit().await?;
    if plan.cuts.is_empty() {
        return Ok(plan.pruned);
    }
    record(connection, new_anchors, &plan.pruned.uncertain, by).await?;
    remove(connection, &plan, progress).await?;
    if plan.removes_runs() {
        // The outer condition is checked again for a run that has been used meanwhile.
        let sql = "DELETE FROM runs WHERE active_at < $1 AND (principal, run) IN (
            SELECT principal, run FROM runs WHERE active_at < $1 LIMIT $2)";
        while connection.run(sql, &[&before, &RUNS_PER_DELETE]).await? > 0 {}
    }
    Ok(plan.pruned)
}

/// Returns the last entry of each cut.
async fn verify_cuts(
    snapshot: &Connection,
    plan: &Plan,
    progress: Progress<'_>,
) -> Result<Vec<Mark>> {
    let earlier = anchors(snapshot).await?;
    let mut new_anchors = Vec::new();
    let mut done = 0;
    for cut in &plan.cuts {
        let report = &mut |more| progress(done + more, plan.work());
        let walked = verify::walk(snapshot, cut.stretch(&earlier), report).await?;
        done += walked.entries as i64;
        new_anchors.push(prune::anchor_after(walked)?);
    }
    Ok(new_anchors)
}

async fn record(
    connection: &Connection,
    new_anchors: Vec<Mark>,
    uncertain: &[String],
    by: &str,
) -> Result<()> {
    let me = Ulid::generate().to_string();
    let transaction = connection.begin().await?;
    transaction.lock(&[AdvisoryLock::Pruning]).await?;
    if let Some(event) = prune::event(anchors(&transaction).await?, new_anchors, by) {
        let mut appender = Appender::new(&transaction, &me).await?;
        appender.append_event(&event);
        for id in uncertain {
            appender.carry_over(id).await?;
        }
        appender.flush().await?;
    }
    transaction.commit().await
}

async fn remove(connection: &Connection, plan: &Plan, progress: Progress<'_>) -> Result<()> {
    let sql = "DELETE FROM entries WHERE chain = $1 AND seq BETWEEN $2 AND $3";
    let mut done = plan.pruned.entries;
    for cut in &plan.cuts {
        for slice in cut.slices(ENTRIES_PER_DELETE) {
            let began = Instant::now();
            done += connection.run(sql, &[&cut.chain, slice.start(), slice.end()]).await? as i64;
            progress(done, plan.work());
            // It leaves the server half of its time for calls.
            tokio::time::sleep(began.elapsed()).await;
        }
    }
    Ok(())
}
