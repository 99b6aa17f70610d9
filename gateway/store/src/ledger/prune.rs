//! Removes the oldest entries. An event says where each chain now begins and what it follows,
//! so the rest verifies as before, and nothing goes without a trace.

use std::ops::RangeInclusive;
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};
use toolgate_core::{Event, micros};
use ulid::Ulid;

use super::append::Appender;
use super::sqlite::blocks;
use super::{Head, Mark, Progress, Verification, chain};
use crate::StoreError;
use crate::error::Outcome;
use crate::sql::Db;

#[derive(Debug, Default)]
pub struct Pruned {
    pub entries: i64,
    /// A call that is old enough, and is kept with all that follows it because it has not been settled.
    pub stopped_at: Option<String>,
}

/// A chain, and the entries of it that go.
type Cut = (i64, RangeInclusive<i64>);

/// The last entry of each chain that has been pruned. The latest event names them all.
pub fn anchors(db: Db<'_>) -> Outcome<Head> {
    let latest = |among: &str| {
        let (hint, order) =
            db.either(("INDEXED BY events", "seq DESC"), ("", "+written_at DESC, +seq DESC"));
        let sql = format!(
            "SELECT detail FROM entries {hint} WHERE kind = 'event' AND code = 'pruned' AND {among} ORDER BY {order} LIMIT 1"
        );
        let detail: Value = db
            .value::<String>(&sql, &[])?
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_default();
        let head = json!({ "last": detail.get("through"), "head": detail.get("hash") });
        Ok::<_, StoreError>(Head::parse(&head.to_string()).unwrap_or_default())
    };
    let mut anchors = latest(db.either("TRUE", "+chain > 0"))?;
    // A ledger that has come from SQLite brings its own.
    if matches!(db, Db::Postgres(_)) && anchors.of(0).is_none() {
        anchors.marks.extend(latest("+chain = 0")?.of(0));
    }
    Ok(anchors)
}

pub fn plan(db: Db<'_>, before: SystemTime) -> Outcome<(Vec<Cut>, Pruned)> {
    let unsettled = format!(
        "SELECT seq, written_at, id FROM entries WHERE id IN (SELECT id FROM open_calls UNION SELECT id FROM doubts)
         AND +written_at < ?1 ORDER BY {} LIMIT 1",
        db.either("+seq", "+written_at")
    );
    let unsettled = db.row(&unsettled, &[&micros(before)], |row| {
        Ok((row.get::<i64>(0)?, row.get(1)?, row.get(2)?))
    })?;
    // Entries of different chains can be ordered only by their times.
    let (kept, young) = match unsettled {
        Some((seq, at, _)) => db.either((seq, micros(before)), (i64::MAX, at)),
        None => (i64::MAX, micros(before)),
    };
    let first_since = format!(
        "SELECT seq FROM entries WHERE {} AND +written_at >= ?2 ORDER BY seq LIMIT 1",
        chain::is_in(db, 1)
    );
    let mut cuts = Vec::new();
    for Mark { chain, seq: end, .. } in chain::ends(db)?.marks {
        let Some(first) = db.value(&first_since, &[&chain, &i64::MIN])? else { continue };
        let young = db
            .value(&first_since, &[&chain, &young])?
            .unwrap_or(end.unwrap_or_default().saturating_add(1));
        cuts.extend(
            Some((chain, first..=kept.min(young).saturating_sub(1)))
                .filter(|(_, entries)| !entries.is_empty()),
        );
    }
    let entries = cuts
        .iter()
        .map(|(_, entries)| entries.end().saturating_sub(*entries.start()).saturating_add(1))
        .fold(0, i64::saturating_add);
    Ok((cuts, Pruned { entries, stopped_at: unsettled.map(|(.., id)| id) }))
}

pub fn prune(db: Db<'_>, before: SystemTime, by: &str, progress: Progress<'_>) -> Outcome<Pruned> {
    let snapshot = db.snapshot()?;
    let ((cuts, pruned), earlier) = (plan(db, before)?, anchors(db)?);
    if cuts.is_empty() {
        return Ok(pruned);
    }
    // Otherwise pruning would remove the evidence.
    let (mut checked, mut lasts, work) =
        (Verification::default(), Vec::new(), pruned.entries.saturating_mul(2));
    for (chain, entries) in &cuts {
        let done = checked.entries as i64;
        lasts.push(checked.walk(
            db,
            *chain,
            *entries.end(),
            earlier.of(*chain),
            None,
            &mut |more| progress(done + more, work),
        )?);
    }
    if let Some(flaw) = checked.flaws.first() {
        return Err(StoreError::Altered(flaw.to_string()));
    }
    drop(snapshot);

    record(db, lasts, by)?;
    let mut done = pruned.entries;
    for cut in cuts {
        remove(db, cut, &mut |more| {
            done += more;
            progress(done, work);
        })?;
    }
    let old_runs = "DELETE FROM runs WHERE active_at < ?1 AND (principal, run) IN (SELECT principal, run FROM runs WHERE active_at < ?1 LIMIT 10000)";
    while pruned.stopped_at.is_none() && db.run(old_runs, &[&micros(before)])? > 0 {}
    Ok(pruned)
}

fn record(db: Db<'_>, mut lasts: Vec<Mark>, by: &str) -> Outcome<()> {
    let (transaction, owner) = (db.begin()?, Ulid::generate().to_string());
    db.exclude("prune", "")?;
    // Another process may have been quicker.
    let mut anchors = anchors(db)?;
    lasts.retain(|last| last.seq > Some(anchors.last_in(last.chain)));
    if lasts.is_empty() {
        return Ok(());
    }
    anchors.marks.retain(|anchor| lasts.iter().all(|last| last.chain != anchor.chain));
    anchors.marks.extend(lasts);
    let mut appender = Appender::new(db, &owner)?;
    appender.append_event(&Event::now(
        "pruned",
        json!({ "through": anchors.entries(), "hash": anchors.brief(), "by": by }),
    ))?;
    appender.finish()?;
    transaction.commit()
}

fn remove(db: Db<'_>, (chain, entries): Cut, progress: &mut dyn FnMut(i64)) -> Outcome<()> {
    if let Db::Sqlite(db) = db {
        // What is pruned must not linger in the file's free pages.
        db.pragma_update(None, "secure_delete", true)?;
    }
    let delete =
        format!("DELETE FROM entries WHERE {} AND seq >= ?2 AND seq <= ?3", chain::is_in(db, 1));
    for block in entries.start() / blocks::ENTRIES..=entries.end() / blocks::ENTRIES {
        let (began, (from, to), transaction) =
            (Instant::now(), blocks::entries_of(block).into_inner(), db.begin()?);
        let removed = db.run(&delete, &[&chain, &from, entries.end().min(&to)])?;
        if let Db::Sqlite(db) = db {
            blocks::renew(db, block)?;
        }
        transaction.commit()?;
        progress(removed as i64);
        // SQLite's lock is not fair, so calls would wait for all of the blocks.
        std::thread::sleep(began.elapsed());
    }
    Ok(())
}
