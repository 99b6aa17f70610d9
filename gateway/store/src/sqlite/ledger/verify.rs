//! [Verifies](crate::ledger::verify) the chain, and then the index and the witness.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{CHAIN, blocks, first_entry, identity, prune, recorded_end};
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::chain::{Column, HASHED_COLUMNS};
use crate::ledger::reader::Progress;
use crate::ledger::verify::{ChainWalk, PAGE, Stretch, WalkedChain};
use crate::{Flaw, Head, Verification};

pub fn verify(
    db: &Connection,
    folder: &StateFolder,
    kept: Option<&Head>,
    progress: Progress<'_>,
) -> Result<Verification> {
    // Asked before the snapshot, which a gateway's witness could otherwise get ahead of.
    let is_replaced = identity::is_replaced(db, folder);
    let _snapshot = db.unchecked_transaction()?;
    let end = recorded_end(db)?;
    let anchors = prune::anchors(db)?;
    // The entries are read a second time for the index.
    let work = end.entries().saturating_sub(anchors.entries()).saturating_mul(2);
    let stretch = Stretch::whole(CHAIN, &anchors, kept);
    let walked = walk(db, stretch, &mut |done| progress(done, work))?;
    let mut report = Verification::of(vec![walked], &end, kept);
    if report.flaws.is_empty() {
        check_index(db, &mut report, progress)?;
    }
    // Any other flaw says more exactly what has happened to the ledger.
    if report.flaws.is_empty() && is_replaced? {
        report.note(CHAIN, Flaw::Replaced);
    }
    Ok(report)
}

/// `progress` is told how many entries have been checked.
pub fn walk(
    db: &Connection,
    stretch: Stretch,
    progress: &mut dyn FnMut(i64),
) -> Result<WalkedChain> {
    let mut walk = ChainWalk::new(stretch, first_entry(db)?);
    let mut query = db.prepare("SELECT * FROM entries WHERE seq <= ?1 ORDER BY seq")?;
    let mut rows = query.query([stretch.through])?;
    while let Some(row) = rows.next()? {
        let seq: i64 = row.get(0)?;
        let mut columns = [Column::Null; HASHED_COLUMNS];
        for (index, column) in columns.iter_mut().enumerate() {
            *column = column_of(row.get_ref(index)?);
        }
        walk.check(seq, &columns, column_of(row.get_ref(HASHED_COLUMNS)?));
        if seq % PAGE == 0 {
            progress(walk.done());
        }
    }
    progress(walk.done());
    Ok(walk.finish())
}

fn check_index(db: &Connection, report: &mut Verification, progress: Progress<'_>) -> Result<()> {
    let entries = report.last - report.pruned;
    let first_block = (report.pruned + 1) / blocks::ENTRIES;
    // The bound keeps a made-up block number from making this loop endless.
    let end_block = blocks::first_unsummarised(db)?.min(report.last / blocks::ENTRIES + 2);
    for block in first_block..end_block {
        let (first, last) = blocks::entries_of(block).into_inner();
        if !blocks::is_faithful(db, block)? {
            report.note(CHAIN, Flaw::Index { first: first.max(1), last });
        }
        progress(entries + last - report.pruned, 2 * entries);
    }
    Ok(())
}

fn column_of(value: ValueRef<'_>) -> Column<'_> {
    match value {
        ValueRef::Null => Column::Null,
        ValueRef::Integer(number) => Column::Integer(number),
        ValueRef::Text(text) => Column::Text(text),
        ValueRef::Real(number) => Column::Real(number),
        ValueRef::Blob(bytes) => Column::Blob(bytes),
    }
}
