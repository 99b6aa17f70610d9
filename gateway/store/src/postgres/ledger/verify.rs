//! [Verifies](crate::ledger::verify) every chain, and looks for entries outside them.

use super::{LAST_CHAIN, first_entry, prune, recorded_ends};
use crate::error::Result;
use crate::ledger::chain::{Cell, HASHED_COLUMNS};
use crate::ledger::reader::Progress;
use crate::ledger::verify::{ChainWalk, PAGE, Stretch, WalkedChain};
use crate::postgres::connection::{Connection, Row};
use crate::{Flaw, Head, Verification};

pub async fn verify(
    snapshot: &Connection,
    kept: Option<&Head>,
    progress: Progress<'_>,
) -> Result<Verification> {
    let ends = recorded_ends(snapshot).await?;
    let anchors = prune::anchors(snapshot).await?;
    let work = ends.entries().saturating_sub(anchors.entries());
    let mut chains = Vec::new();
    let mut done = 0;
    for chain in 0..=LAST_CHAIN {
        let stretch = Stretch::whole(chain, &anchors, kept);
        let walked = walk(snapshot, stretch, &mut |more| progress(done + more, work)).await?;
        done += walked.entries as i64;
        chains.push(walked);
    }
    let mut report = Verification::of(chains, &ends, kept);
    let sql = "SELECT count(*) FROM entries WHERE chain < 0 OR chain > $1";
    let strays = snapshot.scalar(sql, &[&LAST_CHAIN]).await?;
    if strays > 0 {
        report.note(0, Flaw::Strays(strays));
    }
    Ok(report)
}

/// `progress` is told how many entries of the chain have been checked.
pub async fn walk(
    connection: &Connection,
    stretch: Stretch,
    progress: &mut (dyn FnMut(i64) + Send),
) -> Result<WalkedChain> {
    let sql = format!(
        "SELECT * FROM entries WHERE chain = $1 AND seq BETWEEN $2 AND $3 ORDER BY seq LIMIT {PAGE}"
    );
    let mut next = first_entry(connection, stretch.chain).await?;
    let mut walk = ChainWalk::new(stretch, next);
    while let Some(first) = next.take() {
        for row in connection.rows(&sql, &[&stretch.chain, &first, &stretch.through]).await? {
            next = check(&mut walk, &row)?.checked_add(1);
        }
        progress(walk.done());
    }
    Ok(walk.finish())
}

/// Returns the entry's number.
fn check(walk: &mut ChainWalk, row: &Row) -> Result<i64> {
    let seq = row.get(0)?;
    let cells = (0..HASHED_COLUMNS).map(|index| row.get(index)).collect::<Result<Vec<Cell>>>()?;
    let columns = Vec::from_iter(cells.iter().map(Cell::as_column));
    walk.check(seq, &columns, row.get::<Cell>(HASHED_COLUMNS)?.as_column());
    Ok(seq)
}
