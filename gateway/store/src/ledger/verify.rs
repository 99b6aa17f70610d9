//! Walks the chain and names every place where it does not hold.

use std::fmt;

use rusqlite::{Connection, OptionalExtension};

use super::chain::{self, GENESIS, HASHED_COLUMNS};
use super::{Head, Progress, blocks, prune};

const MAX_FLAWS: usize = 100;
const ID_COLUMN: usize = 4;

#[derive(Debug, Default)]
pub struct Verification {
    pub entries: u64,
    /// The last entry's hash, in hex.
    pub head: String,
    /// The first hundred, in order.
    pub flaws: Vec<Flaw>,
    /// The number of the last entry.
    pub last: i64,
    /// How many entries have been pruned.
    pub pruned: i64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Flaw {
    Altered {
        seq: i64,
        id: String,
    },
    Missing {
        first: i64,
        last: i64,
    },
    /// The ledger does not end in the entry that it records as its last.
    Head,
    /// A block's summary differs from its entries.
    Index {
        first: i64,
        last: i64,
    },
    /// The head that was kept elsewhere is not in the chain.
    Rewritten,
    Shortened {
        last: i64,
        had: i64,
    },
    HeadPruned {
        seq: i64,
    },
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Altered { seq, id } => {
                write!(f, "entry {seq} ({id}) was edited or moved: its hash does not fit")
            }
            Self::Missing { first, last } if first == last => write!(f, "entry {first} is missing"),
            Self::Missing { first, last } => write!(f, "entries {first} to {last} are missing"),
            Self::Head => f.write_str("the last entry is not the one that the ledger's head names"),
            Self::Index { first, last } => write!(
                f,
                "the index of entries {first} to {last} was edited, so filters may miss calls"
            ),
            Self::Rewritten => f.write_str(
                "no entry has the given head's hash: the ledger was rewritten, or is another one",
            ),
            Self::Shortened { last, had } => {
                write!(f, "the ledger ends at entry {last}, and the given head is entry {had}")
            }
            Self::HeadPruned { seq } => write!(
                f,
                "the given head, entry {seq}, has been pruned, so it proves nothing; give a later one"
            ),
        }
    }
}

/// `kept` is a head from earlier, which must still be in the chain.
pub fn verify(
    db: &Connection,
    kept: Option<&Head>,
    progress: Progress<'_>,
) -> rusqlite::Result<Verification> {
    let mut report = chain_through(db, i64::MAX, kept, &mut |done, all| progress(done, 2 * all))?;
    match chain::head(db).optional()? {
        Some((seq, hash)) if seq == report.last && hex::encode(hash) == report.head => {}
        Some((seq, _)) if seq > report.last => {
            report.note(Flaw::Missing { first: report.last + 1, last: seq })
        }
        _ => report.note(Flaw::Head),
    }
    if report.flaws.is_empty() {
        let all = report.last - report.pruned;
        for block in (report.pruned + 1) / blocks::ENTRIES
            ..blocks::next(db)?.min(report.last / blocks::ENTRIES + 2)
        {
            let (first, last) = blocks::entries_of(block).into_inner();
            if !blocks::is_faithful(db, block)? {
                report.note(Flaw::Index { first: first.max(1), last });
            }
            progress(all + last - report.pruned, 2 * all);
        }
    }
    Ok(report)
}

pub fn chain_through(
    db: &Connection,
    through: i64,
    kept: Option<&Head>,
    progress: Progress<'_>,
) -> rusqlite::Result<Verification> {
    let (anchor, anchor_hash) = prune::anchor(db)?.unwrap_or((0, hex::encode(GENESIS)));
    let ends = "SELECT coalesce((SELECT min(seq) FROM entries), 1), coalesce((SELECT max(seq) FROM entries), 0)";
    let (first, end): (i64, i64) = db.query_row(ends, [], |row| row.try_into())?;
    // Entries up to the anchor are still there while a pruning is under way.
    let pruned = anchor.min(first.saturating_sub(1)).max(0);
    let (mut last, mut previous) = (
        pruned,
        if pruned == 0 {
            Some(GENESIS.to_vec())
        } else {
            hex::decode(&anchor_hash).ok().filter(|_| pruned == anchor)
        },
    );
    let is_kept = |seq: i64, hash: &[u8]| {
        kept.is_some_and(|kept| kept.hash == hash && kept.seq.is_none_or(|own| own == seq))
    };
    let mut has_kept = previous.as_ref().is_some_and(|hash| is_kept(pruned, hash));

    let mut report = Verification { pruned, ..Verification::default() };
    let mut query = db.prepare("SELECT * FROM entries WHERE seq <= ?1 ORDER BY seq")?;
    let mut rows = query.query([through])?;
    while let Some(row) = rows.next()? {
        let seq: i64 = row.get(0)?;
        let columns = (0..HASHED_COLUMNS).map(|n| row.get_ref(n)).collect::<Result<Vec<_>, _>>()?;
        let stored = row.get_ref(HASHED_COLUMNS)?.as_bytes().unwrap_or_default();
        if seq.saturating_sub(last) > 1 {
            // The entry after a gap cannot be checked, as the hash it builds on is gone.
            report.note(Flaw::Missing { first: last + 1, last: seq - 1 });
        } else if previous.is_some_and(|previous| chain::link(&previous, columns) != stored) {
            report.note(Flaw::Altered { seq, id: row.get(ID_COLUMN).unwrap_or_default() });
        }
        has_kept |= is_kept(seq, stored);
        report.entries += 1;
        (last, previous) = (seq, Some(stored.to_vec()));
        if seq % blocks::ENTRIES == 0 {
            progress(seq - pruned, end.saturating_sub(pruned));
        }
    }
    match kept.filter(|_| !has_kept).map(|kept| kept.seq) {
        Some(Some(had)) if had > last => report.note(Flaw::Shortened { last, had }),
        Some(Some(seq)) if seq < pruned => report.note(Flaw::HeadPruned { seq }),
        Some(_) => report.note(Flaw::Rewritten),
        None => {}
    }
    (report.last, report.head) = (last, hex::encode(previous.unwrap_or_default()));
    Ok(report)
}

impl Verification {
    fn note(&mut self, flaw: Flaw) {
        if self.flaws.len() < MAX_FLAWS {
            self.flaws.push(flaw);
        }
    }
}
